"""From fills as numbers to the caller's table, its flags and its summary."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from treeimpute_core.engine.filling import ColumnFills
from treeimpute_core.engine.fitted import Fitted
from treeimpute_core.errors import InputError
from treeimpute_core.settings import Settings
from treeimpute_core.summary import ColumnSummary, Reason, Summary
from treeimpute_core.tables.cells import from_numbers
from treeimpute_core.tables.containers import FLAG_SUFFIX, Container, Patch


@dataclass(frozen=True)
class Result:
    """What `Imputer.run` returns."""

    table: Any
    summary: Summary
    _build_flags: Callable[[], Any] = field(repr=False)

    @cached_property
    def flags(self) -> Any:
        """A table of the input's shape and names that is true where this run filled a cell."""
        return self._build_flags()


def _patch(fitted: Fitted, name: str, fills: ColumnFills, n_rows: int) -> Patch:
    where = np.zeros(n_rows, bool)
    where[fills.rows] = True
    column = fitted.schema.columns[fitted.schema.positions[name]]
    if fills.donors is not None:
        return Patch(where, fitted.observed[name].cells.take(fills.donors))
    if column.categorical:
        return Patch(where, column.levels.take(fills.numbers.astype(np.int64)))
    return Patch(where, from_numbers(fills.numbers, column.levels.type))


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


def _summarise(table: Container, fitted: Fitted, name: str, filled: int) -> ColumnSummary:
    schema = fitted.schema
    known = name in schema.positions
    categorical = known and schema.columns[schema.positions[name]].categorical
    reason = schema.unfilled.get(name, None if known else Reason.NOT_IN_MODEL)
    return ColumnSummary(
        name=name,
        kind="categorical" if categorical else "numeric" if known else None,
        filled=filled,
        left=int(table.gaps(name).sum()) if reason else 0,
        reason=reason,
    )


def build_result(
    table: Container, fitted: Fitted, fills: dict[str, ColumnFills], settings: Settings
) -> Result:
    patches = {name: _patch(fitted, name, fills[name], table.n_rows) for name in fills}
    nowhere = np.zeros(table.n_rows, bool)
    filled = [patches[name].where if name in patches else nowhere for name in table.names]
    beside = _add_flags(table, fitted, patches, settings.flags)
    summary = Summary(
        method=fitted.recipe.method.name,
        fill=fitted.recipe.fill.name,
        seed=settings.seed,
        rows=table.n_rows,
        columns=[
            _summarise(table, fitted, name, int(where.sum()))
            for name, where in zip(table.names, filled, strict=True)
        ],
    )
    return Result(table.patched(patches, beside), summary, lambda: table.like(filled))
