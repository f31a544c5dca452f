"""What each column is and what it is for, and the table as the matrix that methods read."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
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
from treeimpute_core.trees.arrays import Floats, Integers


@dataclass(frozen=True)
class Column:
    """A column of the matrix."""

    name: str
    categorical: bool
    levels: pa.Array  # commonest first; for a numeric column, an empty array of its type
    fillable: bool
    predicts: bool

    @cached_property
    def _level_numbers(self) -> dict[Any, int]:
        # Python's equality matches 1 with 1.0, as when integers arrive as floats.
        return {level: number for number, level in enumerate(self.levels.to_pylist())}

    def encode(self, cells: pa.Array | pa.ChunkedArray | None) -> Floats:
        """Return numbers or level numbers. A new level gets the number after the last."""
        found = None if cells is None else family_of(cells.type)
        if cells is not None and (plain(cells) if found else cells).null_count == len(cells):
            return np.full(len(cells), np.nan)
        if found != family_of(self.levels.type):
            raise InputError(
                f"column {self.name!r} held {family_of(self.levels.type)} when the imputer was "
                f"fitted, but now holds {found or 'mixed or nested values'}"
            )
        if not self.categorical:
            return to_numbers(plain(cells))
        coded = plain(cells).dictionary_encode()
        known, new = self._level_numbers, len(self.levels)
        numbers = np.array(
            [known.get(level, new) for level in coded.dictionary.to_pylist()] + [np.nan]
        )
        return numbers.take(coded.indices.fill_null(-1).to_numpy())


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]  # by name, so that a table's own order changes nothing
    unfilled: dict[str, Reason]  # the columns that are not filled, whether in the matrix or not

    @cached_property
    def n_levels(self) -> Integers:
        """Per column; 0 for a numeric one."""
        return np.array([len(column.levels) for column in self.columns], np.int64)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {column.name: position for position, column in enumerate(self.columns)}

    def predictors_of(self, target: int) -> Integers:
        usable = [j for j, column in enumerate(self.columns) if column.predicts and j != target]
        return np.array(usable, np.int64)

    def encode(self, table: Container, *, for_fitting: bool = False) -> Floats:
        """Return the row-major matrix. For fitting, an earlier run's fills count as gaps."""
        require_columns(table, self.positions)
        by_column = np.empty((len(self.columns), table.n_rows))
        for numbers, column in zip(by_column, self.columns, strict=True):
            numbers[:] = column.encode(table.cells(column.name))
            # Arithmetic can leave bits in a NaN that would read as a reason for the gap.
            numbers[np.isnan(numbers)] = np.nan
            if for_fitting and (flags := table.earlier_flags(column.name)) is not None:
                numbers[flags] = np.nan
        return np.ascontiguousarray(by_column.T)


def require_columns(table: Container, names: Collection[str]) -> None:
    if absent := [repr(name) for name in names if name not in table.positions]:
        more = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
        raise InputError(
            f"the table lacks what the imputer was fitted on: {', '.join(absent[:5])}{more}"
        )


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


def infer_schema(table: Container, settings: Settings, also_read: Collection[str] = ()) -> Schema:
    """Decide each column's kind and role. `also_read` are in the matrix whatever their role."""
    for name in [*settings.named_columns(), *also_read]:
        if name not in table.positions:
            raise unknown_name("column", name, table.names)
    columns, unfilled = [], {}
    for name in sorted(table.names):
        flagged = name.removesuffix(FLAG_SUFFIX)
        is_flag = flagged != name and flagged in table.positions
        found: Column | Reason
        if name == settings.key or name in table.index_columns:
            found = Reason.IDENTIFIER
        elif name in settings.exclude or (is_flag and table.earlier_flags(flagged) is not None):
            found = Reason.EXCLUDED
        else:
            found = _infer_column(table, name, settings)
        if isinstance(found, Column):
            columns.append(found)
            if not found.fillable:
                unfilled[name] = Reason.EXCLUDED
            continue
        unfilled[name] = found
        if name in also_read:
            columns.append(_column_to_read(table, name))
    return Schema(tuple(columns), unfilled)


def _column_to_read(table: Container, name: str) -> Column:
    stored = table.cells(name)
    if stored is None or (family := family_of(stored.type)) is None:
        raise InputError(f"column {name!r} holds no numbers, dates or levels")
    categorical, cells = family in ("text", "booleans"), plain(stored)
    levels = _levels(cells) if categorical else pa.array([], cells.type)
    return Column(name, categorical, levels, fillable=False, predicts=False)
