"""The columns that an imputer knows, and a table as the matrix that methods read."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from treeimpute_core.errors import InputError
from treeimpute_core.summary import Reason
from treeimpute_core.tables.cells import coded, family_of, gaps_in, to_numbers
from treeimpute_core.tables.containers import Container
from treeimpute_core.tables.reasons import Reasons
from treeimpute_core.trees.arrays import Floats, Integers
from treeimpute_core.trees.binning import Mapper
from treeimpute_core.trees.layout import NOT_APPLICABLE, gap_for

_CELLS_A_BLOCK = 100_000  # which stay in the cache while they are transposed


@dataclass(frozen=True)
class Column:
    """A column of the matrix."""

    name: str
    categorical: bool
    levels: pa.Array  # commonest first, or in order; if numeric, an empty array of its type
    fillable: bool
    predicts: bool
    predictors: tuple[str, ...] | None = None  # if the user limits them
    reasons: Reasons | None = None
    ordered: bool = False  # a category whose level numbers are ranks

    @property
    def kind(self) -> Literal["numeric", "categorical"]:
        return "categorical" if self.categorical else "numeric"

    @cached_property
    def _level_numbers(self) -> dict[Any, int]:
        # Python's equality matches 1 with 1.0, as when integers arrive as floats.
        return {level: number for number, level in enumerate(self.levels.to_pylist())}

    def encode(self, cells: pa.Array | pa.ChunkedArray | None) -> Floats:
        """Return numbers or level numbers. A new level gets the number after the last."""
        found = None if cells is None else family_of(cells.type)
        if found != (held := family_of(self.levels.type)):
            if cells is not None and gaps_in(cells).all():
                return np.full(len(cells), np.nan)
            serials = (held, found) in (("dates", "numbers"), ("numbers", "dates"))
            raise InputError(
                f"column {self.name!r} held {held} when the imputer was fitted, but now holds "
                f"{found or 'mixed or nested values'}"
                + "; if the numbers are a spreadsheet's dates, save them as dates"
                * serials
            )
        if not self.categorical:
            return to_numbers(cells)
        (codes, levels), known, new = coded(cells), self._level_numbers, len(self.levels)
        numbers: Floats = np.array([np.nan, *(known.get(x, new) for x in levels.to_pylist())])
        return numbers.take(codes)


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]  # by name, so that a table's own order changes nothing
    unfilled: dict[str, Reason]  # the columns that are not filled, whether in the matrix or not

    @cached_property
    def n_levels(self) -> Integers:
        """Per column; 0 for a numeric one."""
        return np.array([len(column.levels) for column in self.columns], np.int64)

    @cached_property
    def n_unordered_levels(self) -> Integers:
        """Like `n_levels`, but 0 for an ordered category, which predicts as its ranks would."""
        return np.where([column.ordered for column in self.columns], 0, self.n_levels)

    def n_levels_for(self, target: int) -> Integers:
        """As the model of one column sees them: its own levels are classes, ordered or not."""
        if not self.columns[target].ordered:
            return self.n_unordered_levels
        n_levels = self.n_unordered_levels.copy()
        n_levels[target] = self.n_levels[target]
        return n_levels

    def without_unranked(self, values: Floats) -> Floats:
        """Hide new levels of ordered categories, which would else rank above the highest."""
        ordered = np.flatnonzero([column.ordered for column in self.columns])
        rows, which = np.nonzero(values[:, ordered] == self.n_levels[ordered])
        if rows.size:
            values = values.copy()
            values[rows, ordered[which]] = gap_for(np.array([NOT_APPLICABLE]))  # never filled
        return values

    @cached_property
    def positions(self) -> dict[str, int]:
        return {column.name: position for position, column in enumerate(self.columns)}

    @cached_property
    def predicting(self) -> Integers:
        return np.flatnonzero([column.predicts for column in self.columns])

    def leaving(self, name: str, reason: Reason) -> "Schema":
        """Return a schema in which one column of the matrix is not filled."""
        columns = (replace(c, fillable=False) if c.name == name else c for c in self.columns)
        return Schema(tuple(columns), self.unfilled | {name: reason})

    def predictors_of(self, target: int) -> Integers:
        usable, named = (
            self.predicting[self.predicting != target],
            self.columns[target].predictors,
        )
        return usable if named is None else usable[[self.columns[j].name in named for j in usable]]

    def encode(
        self, table: Container, *, for_fitting: bool = False, mapper: Mapper = map
    ) -> Floats:
        """Return the row-major matrix. For fitting, an earlier run's fills count as gaps."""
        return row_major(self.encode_columns(table, for_fitting=for_fitting, mapper=mapper), mapper)

    def encode_columns(self, table: Container, *, for_fitting: bool, mapper: Mapper) -> Floats:
        """Like `encode`, but column-major."""
        flag_columns = [column.reasons.column for column in self.columns if column.reasons]
        require_columns(table, [*self.positions, *flag_columns])
        values = np.empty((table.n_rows, len(self.columns)), order="F")

        def encode_column(position: int) -> None:
            column, numbers = self.columns[position], values[:, position]
            numbers[:] = column.encode(table.cells(column.name))
            if not column.categorical:
                # Arithmetic can leave bits in a NaN that would read as a reason for the gap.
                numbers[np.isnan(numbers)] = np.nan
            if for_fitting and (flags := table.earlier_flags(column.name)) is not None:
                numbers[flags] = np.nan
            if column.reasons:
                column.reasons.tag(table, numbers)

        list(mapper(encode_column, range(len(self.columns))))
        return values


def row_major(by_column: Floats, mapper: Mapper) -> Floats:
    values, step = np.empty(by_column.shape), _CELLS_A_BLOCK // (by_column.shape[1] + 1) + 1
    blocks = [slice(start, start + step) for start in range(0, len(values), step)]
    list(mapper(lambda rows: np.copyto(values[rows], by_column[rows]), blocks))
    return values


def require_columns(table: Container, names: Collection[str]) -> None:
    if absent := [repr(name) for name in names if name not in table.positions]:
        more = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
        raise InputError(
            f"the table lacks what the imputer was fitted on: {', '.join(absent[:5])}{more}"
        )
