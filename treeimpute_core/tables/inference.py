"""Deciding what each column of a training table is, and what it is for."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treeimpute_core.errors import InputError, unknown_name
from treeimpute_core.settings import Settings
from treeimpute_core.summary import Reason
from treeimpute_core.tables.cells import family_of, plain, to_numbers
from treeimpute_core.tables.containers import FLAG_SUFFIX, Container
from treeimpute_core.tables.identifiers import MAX_LEVELS, is_identifier
from treeimpute_core.tables.reasons import flag_columns, learn_reasons
from treeimpute_core.tables.schema import Column, Schema


def _levels(cells: pa.Array) -> pa.Array:
    counts = pa.Table.from_struct_array(pc.value_counts(cells.drop_null()))
    return counts.sort_by([("counts", "descending"), ("values", "ascending")])[
        "values"
    ].combine_chunks()


def _infer_column(table: Container, name: str, settings: Settings) -> Column | Reason:
    stored, kind = table.cells(name), settings.kinds.get(name)
    if table.gaps(name).all():
        return Reason.NOTHING_OBSERVED
    if stored is None or (family := family_of(stored.type)) is None:
        return Reason.UNSUPPORTED
    cells = plain(stored)
    if (flags := table.earlier_flags(name)) is not None:
        cells = pc.if_else(pa.array(flags), None, cells)
    only_levels = family in ("text", "booleans")
    if kind == "numeric" and only_levels:
        raise InputError(f"column {name!r} cannot be numeric: it holds {family}")
    categorical = kind == "categorical" or (
        kind is None and (only_levels or pa.types.is_dictionary(stored.type))
    )
    if not (cells.null_count < len(cells) if categorical else np.isfinite(to_numbers(cells)).any()):
        return Reason.NOTHING_OBSERVED
    if kind == "identifier" or (not kind and is_identifier(name, cells, categorical=categorical)):
        return Reason.IDENTIFIER
    levels = _levels(cells) if categorical else pa.array([], cells.type)
    if len(levels) > MAX_LEVELS:
        raise InputError(f"column {name!r} has {len(levels):,} levels; the limit is {MAX_LEVELS:,}")
    fillable = not settings.columns or name in settings.columns
    return Column(name, categorical, levels, fillable, predicts=True)


def _column_to_read(table: Container, name: str) -> Column:
    stored = table.cells(name)
    if stored is None or (family := family_of(stored.type)) is None:
        raise InputError(f"column {name!r} holds no numbers, dates or levels")
    categorical, cells = family in ("text", "booleans"), plain(stored)
    levels = _levels(cells) if categorical else pa.array([], cells.type)
    return Column(name, categorical, levels, fillable=False, predicts=False)


def _roles(table: Container, settings: Settings, flags: dict[str, str]) -> dict[str, Reason]:
    """Return the columns that are neither filled nor predictors, whatever they hold."""
    flagged = [name for name in table.names if table.earlier_flags(name) is not None]
    named: dict[Reason, list[Any]] = {
        Reason.EXCLUDED: [*settings.exclude, *(name + FLAG_SUFFIX for name in flagged)],
        Reason.FLAG: list(flags.values()),
        Reason.OUTCOME: list(settings.outcome),
        Reason.WEIGHT: [settings.weight],
        Reason.IDENTIFIER: [settings.key, *table.index_columns],
    }
    return {n: reason for reason, names in named.items() for n in names if isinstance(n, str)}


def _check_predictors(schema: Schema, settings: Settings) -> None:
    for name, predictors in settings.predictors.items():
        for other in predictors:
            if (
                other not in schema.positions
                or not schema.columns[schema.positions[other]].predicts
            ):
                why = schema.unfilled[other]
                raise InputError(f"column {other!r} ({why}) cannot be a predictor of {name!r}")


def infer_schema(table: Container, settings: Settings, also_read: Collection[str] = ()) -> Schema:
    """Decide each column's kind and role. `also_read` are in the matrix whatever their role."""
    for name in [*settings.named_columns(), *sorted(also_read)]:
        if name not in table.positions:
            raise unknown_name("column", name, table.names)
    for name in set(settings.outcome).intersection(also_read):
        raise InputError(
            f"the outcome {name!r} cannot be in a condition or a distance: it would leak"
        )
    flags = flag_columns(table, settings)
    roles, reasons = _roles(table, settings, flags), learn_reasons(table, settings, flags)
    columns, unfilled = [], {}
    for name in sorted(table.names):
        found = roles.get(name) or _infer_column(table, name, settings)
        if isinstance(found, Reason):
            unfilled[name] = found
            columns += [_column_to_read(table, name)] if name in also_read else []
            continue
        columns.append(
            replace(found, predictors=settings.predictors.get(name), reasons=reasons.get(name))
        )
        if not found.fillable:
            unfilled[name] = Reason.EXCLUDED
    schema = Schema(tuple(columns), unfilled)
    _check_predictors(schema, settings)
    return schema
