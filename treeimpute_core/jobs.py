"""Runs on files, as the CLI and the Airflow operators make them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from treeimpute_core.atomic import check_target, replacing
from treeimpute_core.engine.context import Control
from treeimpute_core.engine.results import Result
from treeimpute_core.imputer import Imputer
from treeimpute_core.settings import Settings
from treeimpute_core.summary import Summary, manifest_path
from treeimpute_core.tables.cells import family_of
from treeimpute_core.tables.files.formats import TableFile, check_format, read_table, write_table


def read_for_fitting(source: Path, imputer: Imputer) -> TableFile:
    settings = imputer.settings
    kinds = {name: "text" if k == "identifier" else k for name, k in settings.kinds.items()}
    return read_table(source, settings, kinds)


def _read_for_applying(source: Path, imputer: Imputer) -> TableFile:
    """The model settles what a text file leaves open, such as whether `7` is a level."""
    families = {c.name: family_of(c.levels.type) for c in imputer.fitted.schema.columns}
    kinds = {
        name: "categorical" if family == "text" else "numeric"
        for name, family in families.items()
        if family != "booleans"
    }
    file = read_table(source, imputer.settings, kinds)
    table = file.table
    for column in imputer.fitted.schema.columns if file.text else ():
        # A batch whose values happen to be whole must not have its fills rounded.
        at = table.schema.get_field_index(column.name)
        is_fractional = families[column.name] == "numbers" and not pa.types.is_integer(
            column.levels.type
        )
        if is_fractional and at >= 0 and pa.types.is_integer(table[at].type):
            table = table.set_column(at, column.name, table[at].cast(pa.float64(), safe=False))
    return replace(file, table=table)


def _write(result: Result, target: Path, source: TableFile) -> Summary:
    # The manifest is written first and renamed last, so a failure leaves the earlier pair.
    with replacing(manifest_path(target)) as manifest:
        manifest.write_text(result.summary.model_dump_json(indent=2), encoding="utf-8")
        write_table(target, result.table, source)
    return result.summary


def impute_file(
    source: Path, target: Path, options: Mapping[str, Any], control: Control | None = None
) -> Summary:
    imputer = Imputer(**options)
    check_format(target)
    check_target(target, source)
    file = read_for_fitting(source, imputer)
    return _write(imputer.run_once(file.table, control=control), target, file)


def fit_file(
    source: Path, model: Path, options: Mapping[str, Any], control: Control | None = None
) -> Imputer:
    imputer = Imputer(**options)
    check_target(model, source)
    imputer.fit(read_for_fitting(source, imputer).table, control=control).save(model)
    return imputer


def apply_file(
    model: Path,
    source: Path,
    target: Path,
    options: Mapping[str, Any],
    control: Control | None = None,
) -> tuple[Summary, Settings]:
    """Also return the settings in force, most of which come from the model."""
    check_format(target)
    check_target(target, source, model)
    imputer = Imputer.load(model, **options)
    file = _read_for_applying(source, imputer)
    return _write(imputer.run(file.table, control=control), target, file), imputer.settings
