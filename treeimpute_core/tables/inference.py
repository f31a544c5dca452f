"""Deciding what each column of a training table is, and what it is for."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treeimpute_core.errors import InputError, unknown_name
from treeimpute_core.settings import Settings
from treeimpute_core.summary import Reason
from treeimpute_core.tables.cells import chunks_of, coded, family_of, plain, plain_type, to_numbers
from treeimpute_core.tables.containers import FLAG_SUFFIX, Container
from treeimpute_core.tables.files.options import MAX_COLUMNS
from treeimpute_core.tables.identifiers import MAX_LEVELS, levels_identify, numbers_identify
from treeimpute_core.tables.reasons import flag_columns, learn_reasons
from treeimpute_core.tables.schema import Column, Schema
from treeimpute_core.trees.arrays import Integers
from treeimpute_core.trees.binning import Mapper

DONOR_SUFFIX = "_donor"


def _commonest_first(levels: pa.Array, counts: Integers) -> pa.Array:
    """Return the levels that occur. Ties go by value."""
    by_value = pc.sort_indices(levels).to_numpy()
    order = by_value[np.argsort(-counts[by_value], kind="stable")]
    return levels.take(order[: np.count_nonzero(counts)])


def _in_declared_order(stored: pa.Array | pa.ChunkedArray, levels: pa.Array) -> pa.Array:
    # A chunk may list only some of the levels, so the longest list goes first.
    lists = sorted((plain(chunk.dictionary) for chunk in chunks_of(stored)), key=len, reverse=True)
    declared = pa.concat_arrays(lists).unique()
    return declared.filter(pc.is_in(declared, levels))


def _no_levels(stored: pa.Array | pa.ChunkedArray) -> pa.Array:
    return pa.array([], plain_type(stored.type))


def is_categorical(stored: pa.DataType, kind: str | None) -> bool:
    if kind == "categorical" or family_of(stored) in ("text", "booleans"):
        return True
    return kind != "numeric" and pa.types.is_dictionary(stored)


def _levels_of(
    table: Container, name: str, stored: pa.Array, kind: str | None
) -> pa.Array | Reason:
    found = coded(stored)
    if (flags := table.earlier_flags(name)) is not None:
        found.codes[flags] = 0
    if not (counts := found.counts()).any():
        return Reason.NOTHING_OBSERVED
    if kind == "identifier" or (not kind and levels_identify(counts)):
        return Reason.IDENTIFIER
    if len(levels := _commonest_first(found.levels, counts)) > MAX_LEVELS:
        raise InputError(f"column {name!r} has {len(levels):,} levels; the limit is {MAX_LEVELS:,}")
    return levels


def _why_no_numbers(
    table: Container, name: str, stored: pa.Array, kind: str | None
) -> Reason | None:
    numbers = to_numbers(stored)
    if (flags := table.earlier_flags(name)) is not None:
        numbers[flags] = np.nan
    if not np.isfinite(numbers).any():
        return Reason.NOTHING_OBSERVED
    is_id = not kind and numbers_identify(name, stored, numbers, table.stands_for)
    return Reason.IDENTIFIER if is_id or kind == "identifier" else None


def _infer_column(table: Container, name: str, settings: Settings) -> Column | Reason:
    stored, kind = table.cells(name), settings.kinds.get(name)
    if stored is None or (family := family_of(stored.type)) is None:
        return Reason.NOTHING_OBSERVED if table.gaps(name).all() else Reason.UNSUPPORTED
    if not (categorical := is_categorical(stored.type, kind)):
        levels = _why_no_numbers(table, name, stored, kind) or _no_levels(stored)
    elif kind == "numeric" and not table.gaps(name).all():
        raise InputError(f"column {name!r} cannot be numeric: it holds {family}")
    else:
        levels = _levels_of(table, name, stored, kind)
    if isinstance(levels, Reason):
        return levels
    fillable = not settings.columns or name in settings.columns
    ordered = not kind and pa.types.is_dictionary(stored.type) and stored.type.ordered
    levels = _in_declared_order(stored, levels) if ordered else levels
    return Column(name, categorical, levels, fillable, predicts=True, ordered=ordered)


def column_to_read(table: Container, name: str, kind: str | None) -> Column:
    """Describe a column that is neither filled nor a predictor, but that something reads."""
    stored = table.cells(name)
    if table.gaps(name).all():
        return Column(name, False, pa.array([], pa.float64()), fillable=False, predicts=False)
    if stored is None or family_of(stored.type) is None:
        raise InputError(f"column {name!r} holds no numbers, dates or levels")
    categorical, levels = is_categorical(stored.type, kind), _no_levels(stored)
    if categorical:
        levels = _commonest_first((found := coded(stored)).levels, found.counts())
    return Column(name, categorical, levels, fillable=False, predicts=False)


def bookkeeping_columns(table: Container) -> Iterator[str]:
    """Name the columns that an earlier run added. A donor's key stands only beside a fill."""
    for name in table.names:
        if (filled := table.earlier_flags(name)) is not None:
            yield name + FLAG_SUFFIX
            donor = name + DONOR_SUFFIX
            if donor in table.positions and (table.gaps(donor) | filled).all():
                yield donor


def _roles(table: Container, settings: Settings, flags: dict[str, str]) -> dict[str, Reason]:
    """Return the columns that are neither filled nor predictors, whatever they hold."""
    named: dict[Reason, list[Any]] = {
        Reason.EXCLUDED: [*settings.exclude, *bookkeeping_columns(table)],
        Reason.FLAG: list(flags.values()),
        Reason.OUTCOME: list(settings.outcome),
        Reason.WEIGHT: [settings.weight],
        Reason.IDENTIFIER: [settings.key, *table.index_columns],
    }
    return {n: reason for reason, names in named.items() for n in names if isinstance(n, str)}


def _check_outcome(settings: Settings, read: Collection[str], flags: dict[str, str]) -> None:
    uses: dict[str, Collection[str | None]] = {
        "in a condition or a distance": read,
        "a flag column": flags.values(),
        "the weight": [settings.weight],
        "the key": [settings.key],
    }
    for use, names in uses.items():
        for name in sorted(set(settings.outcome).intersection(names)):
            raise InputError(f"the outcome {name!r} cannot be {use}: it would leak")


def _check_options(schema: Schema, settings: Settings) -> None:
    """Refuse an option that could have no effect. A column may be empty in just one table."""
    idle = {n: why for n, why in schema.unfilled.items() if why != Reason.NOTHING_OBSERVED}
    for option in ("columns", "applies", "priors", "predictors", "fill_anyway"):
        for name in sorted(idle.keys() & set(getattr(settings, option))):
            hint = "; if it is data, set its kind" if idle[name] == Reason.IDENTIFIER else ""
            raise InputError(
                f"option {option} names {name!r}, which is not filled ({idle[name]}){hint}"
            )
    predicting = {column.name for column in schema.columns if column.predicts}
    for name, predictors in settings.predictors.items():
        if name in predictors:
            raise InputError(f"column {name!r} cannot be a predictor of itself")
        for other in sorted(idle.keys() & set(predictors) - predicting):
            raise InputError(f"column {other!r} ({idle[other]}) cannot be a predictor of {name!r}")


def infer_schema(
    table: Container, settings: Settings, also_read: Collection[str] = (), mapper: Mapper = map
) -> Schema:
    """Decide each column's kind and role. `also_read` are in the matrix whatever their role."""
    for name in [*settings.named_columns(), *sorted(also_read)]:
        if name not in table.positions:
            raise unknown_name("column", name, table.names)
    flags = flag_columns(table, settings)
    _check_outcome(settings, also_read, flags)
    roles, reasons = _roles(table, settings, flags), learn_reasons(table, settings, flags)
    if (n_columns := len(table.positions.keys() - roles)) > MAX_COLUMNS:
        raise InputError(
            f"the table has {n_columns:,} columns to model; the limit is {MAX_COLUMNS:,}, "
            "so exclude some"
        )
    columns, unfilled, names = [], {}, sorted(table.names)
    inferred = mapper(lambda name: roles.get(name) or _infer_column(table, name, settings), names)
    for name, found in zip(names, inferred, strict=True):
        if isinstance(found, Reason):
            unfilled[name] = found
            if name in also_read:
                columns.append(column_to_read(table, name, settings.kinds.get(name)))
            continue
        columns.append(
            replace(found, predictors=settings.predictors.get(name), reasons=reasons.get(name))
        )
        if not found.fillable:
            unfilled[name] = Reason.EXCLUDED
    schema = Schema(tuple(columns), unfilled)
    _check_options(schema, settings)
    return schema
