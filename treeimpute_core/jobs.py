"""Runs on files, as the CLI and the Airflow operators make them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from treeimpute_core.atomic import check_target, replacing
from treeimpute_core.engine.context import Control
from treeimpute_core.engine.results import Result
from treeimpute_core.imputer import Imputer
from treeimpute_core.settings import Settings
from treeimpute_core.summary import Summary, manifest_path
from treeimpute_core.tables.cells import family_of
from treeimpute_core.tables.files.cells import GAP_WORDS, among
from treeimpute_core.tables.files.conventions import Conventions
from treeimpute_core.tables.files.formats import TableFile, check_format, read_table, write_table


def read_for_fitting(source: Path, imputer: Imputer) -> TableFile:
    settings = imputer.settings
    kinds = {name: "text" if k == "identifier" else k for name, k in settings.kinds.items()}
    return read_table(source, settings, kinds)


def _conventions(imputer: Imputer) -> Conventions:
    """A word such as NA that is among a column's levels is a label, wherever they came from."""
    known = imputer.conventions or Conventions()
    words = dict(known.words)
    for column in imputer.fitted.schema.columns:
        if family_of(column.levels.type) == "text":
            levels = column.levels.cast(pa.string())
            labels = levels.filter(among(pc.ascii_upper(levels), GAP_WORDS)).to_pylist()
            words[column.name] = {**dict.fromkeys(labels, "label"), **words.get(column.name, {})}
    return known.model_copy(update={"words": words})


def _read_for_applying(source: Path, imputer: Imputer) -> TableFile:
    """The model settles what a text file leaves open, such as whether `7` is a level."""
    families = {c.name: family_of(c.levels.type) for c in imputer.fitted.schema.columns}
    kinds = {
        name: "categorical" if family == "text" else "numeric"
        for name, family in families.items()
        if family != "booleans"
    }
    file = read_table(source, imputer.settings, kinds, _conventions(imputer))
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
    summary = result.summary.model_copy(update={"conventions": source.conventions})
    # The manifest is written first and renamed last, so a failure leaves the earlier pair.
    with replacing(manifest_path(target)) as manifest:
        manifest.write_text(summary.model_dump_json(indent=2), encoding="utf-8")
        write_table(target, result.table, source)
    return summary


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
    file = read_for_fitting(source, imputer)
    imputer.fit(file.table, control=control)
    imputer.conventions = file.conventions
    imputer.save(model)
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
