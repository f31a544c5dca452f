"""Running expectations in a Great Expectations context that lives for one call."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import great_expectations as gx
from great_expectations.checkpoint.actions import UpdateDataDocsAction
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)

from treeimpute_core.errors import InputError
from treeimpute_expectations.base import ImputationExpectation, raised_by
from treeimpute_expectations.verdict import Check, Status

_NAME = "imputation"


def check_docs_dir(docs_dir: Path) -> None:
    """Building Data Docs overwrites and deletes pages, so the folder must hold nothing else."""
    if docs_dir.exists() and not docs_dir.is_dir():
        raise InputError(f"cannot write Data Docs to {docs_dir}: it is not a folder")
    pages = [page.name for page in (docs_dir / "expectations").glob("*")]
    in_the_way = any((docs_dir / name).exists() for name in ("index.html", "validations", "static"))
    if pages != [f"{_NAME}.html"] and (pages or in_the_way):
        raise InputError(f"cannot write Data Docs to {docs_dir}: it holds another site")


def run_checkpoint(
    frame: Any, expectations: Sequence[ImputationExpectation], docs_dir: Path | None
) -> list[Check]:
    """Return one check for each expectation, in their order, whatever became of it."""
    context = _context(docs_dir)
    asset = context.data_sources.add_pandas(_NAME).add_dataframe_asset("table")
    suite = context.suites.add(gx.ExpectationSuite(_NAME, [e.copy() for e in expectations]))
    definition = context.validation_definitions.add(
        gx.ValidationDefinition(
            name=_NAME, data=asset.add_batch_definition_whole_dataframe("whole"), suite=suite
        )
    )
    actions: list[Any] = [UpdateDataDocsAction(name="docs")] if docs_dir else []
    checkpoint = context.checkpoints.add(
        gx.Checkpoint(name=_NAME, validation_definitions=[definition], actions=actions)
    )
    run = checkpoint.run(batch_parameters={"dataframe": frame}, run_id=gx.RunIdentifier(_NAME))
    results = {
        (result.expectation_config.type, result.expectation_config.kwargs["column"]): result
        for validation in run.run_results.values()
        for result in validation.results
    }
    return [_check(e, results.get((e.expectation_type, e.column))) for e in expectations]


def _context(docs_dir: Path | None) -> Any:
    os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    context = gx.get_context(project_config=config, mode="ephemeral")
    if docs_dir is not None:
        store = {"class_name": "TupleFilesystemStoreBackend", "base_directory": str(docs_dir)}
        site: Any = {
            "class_name": "SiteBuilder",
            "show_how_to_buttons": False,
            "store_backend": store,
            "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
        }
        context.add_data_docs_site(_NAME, site)
    return context


def _check(expectation: ImputationExpectation, result: Any) -> Check:
    column, check = expectation.column_name, expectation.check
    if result is None:
        return Check(column, check, Status.ERROR, "The suite lost this check, so it did not run.")
    if problem := raised_by(result):
        return Check(column, check, Status.ERROR, problem)
    details, observed = result.result["details"], result.result["observed_value"]
    status = Status(details["status"])
    return Check(column, check, status, details["message"], observed, details["expected"])
