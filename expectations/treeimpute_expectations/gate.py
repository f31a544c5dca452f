"""The gate: the default suite, run on an imputed table."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from treeimpute_core.errors import InputError
from treeimpute_core.summary import Summary, read_manifest
from treeimpute_core.tables.containers import Container, container_of
from treeimpute_expectations.batch import build_batch
from treeimpute_expectations.checkpoint import check_docs_dir, run_checkpoint
from treeimpute_expectations.suite import default_expectations
from treeimpute_expectations.survey import applicable_cells, check_settings
from treeimpute_expectations.verdict import Verdict


def validate(
    original: Any,
    imputed: Any = None,
    *,
    manifest: Summary | str | os.PathLike[str] | None = None,
    docs_dir: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Verdict:
    """Judge the fills of `imputed`, or those of one table with `<column>_imputed` flags.

    `manifest` says why gaps were left and what each column is. Without one, both are inferred as
    `impute` would infer them from `options`, such as `kinds`, `exclude` and `applies`.
    """
    if not isinstance(manifest, Summary | None):
        manifest = read_manifest(Path(manifest))
    docs = None if docs_dir is None else Path(docs_dir).resolve()
    if docs is not None:
        check_docs_dir(docs)
    before = None if imputed is None else container_of(original)
    after = container_of(original if imputed is None else imputed)
    if manifest is not None:
        _require_same_table(manifest, after)
    settings = check_settings(after, manifest, options)
    applicable = applicable_cells(after, settings, manifest)
    batch = build_batch(before, after, settings.missing_codes, applicable)
    checks = run_checkpoint(batch.frame, default_expectations(batch, manifest, settings), docs)
    names = {label: name for name, label in batch.labels.items()}
    return Verdict(
        tuple(replace(check, column=names[check.column]) for check in checks),
        docs_index=None if docs is None else docs / "index.html",
    )


def _require_same_table(manifest: Summary, table: Container) -> None:
    """Another run's manifest could explain away gaps."""
    if manifest.rows != table.n_rows:
        raise InputError(
            f"the manifest is of another table: it has {manifest.rows:,} rows, not {table.n_rows:,}"
        )
    for column in manifest.columns:
        if column.name not in table.positions:
            raise InputError(f"the manifest is of another table: it has a column {column.name!r}")
