"""From fills as numbers to the caller's table, its flags and its summary."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treeimpute_core.engine.context import Context
from treeimpute_core.engine.filling import ColumnFills, fill_matrix
from treeimpute_core.engine.fitted import NO_DONOR, Fitted
from treeimpute_core.errors import InputError
from treeimpute_core.settings import Settings
from treeimpute_core.summary import ColumnSummary, Reason, Summary
from treeimpute_core.tables.cells import from_numbers
from treeimpute_core.tables.conditions import joined, negation
from treeimpute_core.tables.containers import FLAG_SUFFIX, Container, Patch
from treeimpute_core.tables.inference import DONOR_SUFFIX
from treeimpute_core.tables.schema import Schema
from treeimpute_core.tables.weights import row_weights
from treeimpute_core.trace import Trace
from treeimpute_core.trees.arrays import Booleans, Floats, Hashes, Indices, Integers

_MAX_REPEATED = 100


@dataclass(frozen=True)
class Result:
    """What `Imputer.run` returns."""

    table: Any
    summary: Summary
    _build_flags: Callable[[], Any] = field(repr=False)
    _build_no_valid_value: Callable[[], Any] = field(repr=False)

    @property
    def trace(self) -> Trace:
        """The sweeps that were made when the imputer was fitted, and why they stopped."""
        return self.summary.trace

    @cached_property
    def flags(self) -> Any:
        """A table of the input's shape and names that is true where this run filled a cell."""
        return self._build_flags()

    @cached_property
    def no_valid_value(self) -> Any:
        """Like `flags`, but true where a gap was left because no value meets the rules."""
        return self._build_no_valid_value()


def _marked(rows: Indices, n_rows: int) -> Booleans:
    where = np.zeros(n_rows, bool)
    where[rows] = True
    return where


def _patch(fitted: Fitted, name: str, fills: ColumnFills, n_rows: int) -> Patch:
    where, (variable, cells, *_) = _marked(fills.rows, n_rows), fitted.observed[name]
    column = fitted.schema.columns[variable.position]
    if not column.categorical and cells.type == pa.float64():
        return Patch(where, pa.array(fills.numbers))
    if (donors := fills.donors) is None:
        if column.categorical:
            return Patch(where, column.levels.take(fills.numbers.astype(np.int64)))
        donors = np.searchsorted(variable.y, fills.numbers)
    donors = donors.clip(0, variable.y.size - 1)
    if (seen := variable.y[donors] == fills.numbers).all():
        return Patch(where, cells.take(donors))
    made = from_numbers(np.where(seen, 0, fills.numbers), column.levels.type)
    return Patch(where, pc.if_else(seen, cells.take(donors), made))


def _add_flags(
    table: Container, fitted: Fitted, patches: dict[str, Patch], wanted: bool
) -> dict[str, dict[str, pa.Array]]:
    """Return new flag columns. Those that the table has are kept true by adding to `patches`."""
    beside = {}
    for name in [column.name for column in fitted.schema.columns if column.fillable]:
        flag = name + FLAG_SUFFIX
        where = patches[name].where if name in patches else np.zeros(table.n_rows, bool)
        if table.earlier_flags(name) is not None:
            patches[flag] = Patch(where, pa.array(np.ones(where.sum(), bool)))
        elif wanted and flag in table.positions:
            raise InputError(f"cannot add flags: column {flag!r} exists and is not boolean")
        elif wanted:
            beside[name] = {flag: pa.array(where)}
    return beside


def _donor_keys(table: Container, keys: pa.Array, name: str, fills: ColumnFills | None) -> pa.Array:
    if name + DONOR_SUFFIX in table.positions:
        raise InputError(f"cannot add donor keys: column {name + DONOR_SUFFIX!r} exists")
    donors = np.full(table.n_rows, NO_DONOR)
    if fills is not None:
        donors[fills.rows] = fills.donors
    return keys.take(pa.array(donors, mask=donors == NO_DONOR))


def _explain_gaps(column: ColumnSummary, fitted: Fitted, fills: ColumnFills | None) -> None:
    """Say why a column's gaps were left."""
    if column.name in fitted.schema.unfilled or column.kind is None:
        column.reason = fitted.schema.unfilled.get(column.name, Reason.NOT_IN_MODEL)
        return
    column.reason = Reason.NOT_APPLICABLE if column.left else None
    if column.no_valid_value:
        column.reason = Reason.NO_VALID_VALUE
    if not fills or not (scope := fitted.observed[column.name].scope).without_donors:
        return
    groups = joined("or", scope.without_donors)
    if scope.applies:
        column.notes.append(f"filled although practically never observed where {groups}")
    elif fills.n_without_donors:
        column.reason, column.suggested_applies = Reason.NO_COMPARABLE_DONORS, str(negation(groups))
        column.notes.append(f"practically never observed where {groups}")
        if not_applicable := column.left - fills.n_without_donors - column.no_valid_value:
            column.notes.append(f"{not_applicable:,} of those left are not applicable")
        if len(column.suggested_applies) <= _MAX_REPEATED:
            column.notes.append(f"perhaps it applies only where {column.suggested_applies}")


def _note_rules(column: ColumnSummary, fills: ColumnFills | None) -> None:
    if 0 < column.no_valid_value < column.left:
        column.notes.append(f"{column.no_valid_value:,} of those left have no valid value")
    if fills and fills.donors is not None and (made := int((fills.donors == NO_DONOR).sum())):
        column.notes.append(f"{made:,} fills have no donor, since none meets the rules")


def _note_open_filters(columns: dict[str, ColumnSummary], fitted: Fitted) -> None:
    """A condition that reads an unfilled gap leaves a gap that may well apply."""
    for name, (_, _, scope, _) in fitted.observed.items():
        if scope.applies and columns[name].left:
            columns[name].notes += [
                f"also left where its condition hangs on a gap in {other!r}"
                for other in sorted(scope.columns())
                if columns[other].left and columns[other].reason != Reason.NOT_APPLICABLE
            ]


def _count_new_levels(schema: Schema, values: Floats) -> Integers:
    """Per column of the matrix."""
    new = [len(c.levels) if c.categorical and c.predicts else np.nan for c in schema.columns]
    return np.bincount(np.flatnonzero(values == new) % max(len(new), 1), minlength=len(new))


def _summarise(
    table: Container,
    fitted: Fitted,
    values: Floats,
    all_fills: dict[str, ColumnFills],
    settings: Settings,
) -> Summary:
    # A batch to fill need not have weights.
    absent, weight = set(settings.named_columns()) - table.positions.keys(), settings.weight
    if weight is not None and (weight in absent or table.gaps(weight).any()):
        absent, weight = absent | {weight}, None
    weights, schema, columns = row_weights(table, weight), fitted.schema, {}
    total, profiles = weights.sum() or 1.0, fitted.profile.columns if fitted.profile else {}
    new_levels = _count_new_levels(schema, values)
    for name in table.names:
        fills, position = all_fills.get(name), schema.positions.get(name)
        column = None if position is None else schema.columns[position]
        filled = fills.rows.size if fills else 0
        columns[name] = ColumnSummary(
            name=name,
            kind=column.kind if column and column.predicts else None,
            filled=filled,
            left=int(np.count_nonzero(table.gaps(name))) - filled,
            filled_share=weights[fills.rows].sum() / total if fills else 0.0,
            notes=list(fills.notes if fills else ()),
            missing_codes=list(settings.missing_codes.get(name, ())),
            flag=column.reasons.column if column and column.reasons else None,
            applies=settings.applies.get(name),
            priors=settings.priors.get(name),
            new_levels=0 if position is None else int(new_levels[position]),
            # A one-shot run fits no column without gaps, and must give the same summary.
            out_of_bag_error=profiles[name].out_of_bag_error if filled and profiles else None,
            no_valid_value=fills.without_valid_value.size if fills else 0,
            redrawn=fills.n_redrawn if fills else 0,
        )
        _explain_gaps(columns[name], fitted, fills)
        _note_rules(columns[name], fills)
    _note_open_filters(columns, fitted)
    return Summary(
        method=fitted.recipe.method.name,
        fill=fitted.recipe.fill.name,
        seed=settings.seed,
        imputation=settings.imputation,
        rows=table.n_rows,
        weight=weight,
        rules=fitted.rules.count_broken(values),
        trace=fitted.trace,
        not_applicable=list(settings.not_applicable),
        absent=sorted(absent),
        columns=list(columns.values()),
    )


def fill_table(
    table: Container,
    fitted: Fitted,
    settings: Settings,
    values: Floats,
    keys: Hashes,
    context: Context,
) -> Result:
    """Fill a table, given its matrix and its rows' keys."""
    fills = fill_matrix(fitted, table, values, keys, context)
    mapper, names = context.mapper(table.n_rows), [n for n in fills if fills[n].rows.size]
    patches = dict(mapper(lambda n: (n, _patch(fitted, n, fills[n], table.n_rows)), names))
    nowhere = np.zeros(table.n_rows, bool)
    filled = [patches[name].where if name in patches else nowhere for name in table.names]
    beside = _add_flags(table, fitted, patches, settings.flags)
    for name in fitted.observed if settings.donor_keys else ():
        keys = _donor_keys(table, fitted.observed[name].keys, name, fills.get(name))
        beside.setdefault(name, {})[name + DONOR_SUFFIX] = keys
    summary = _summarise(table, fitted, values, fills, settings)
    left = {name: column.without_valid_value for name, column in fills.items()}

    def mark_left() -> Any:
        names, n_rows = table.names, table.n_rows
        return table.like([_marked(left[n], n_rows) if n in left else nowhere for n in names])

    patched = table.patched(patches, beside, mapper)
    return Result(patched, summary, lambda: table.like(filled), mark_left)
