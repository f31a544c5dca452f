"""Predictors as codes, which is what the grower reads."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from treeimpute_core.trees.arrays import Booleans, Bytes, Floats, Indices, Integers, Records
from treeimpute_core.trees.jit import kernel, routine
from treeimpute_core.trees.lanes import N_LANES
from treeimpute_core.trees.layout import GAP_CODES, offsets_of

# `map`, or one that runs on threads and keeps the order.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

BYTE_CODES = 256
MAX_BINS = BYTE_CODES - GAP_CODES
_TAIL_BINS = 20
_BODY = np.linspace(0, 1, MAX_BINS - 2 * _TAIL_BINS + 1)[1:-1]
_TAIL_POWERS = np.arange(_TAIL_BINS, 0, -1) / _TAIL_BINS


class Binned(NamedTuple):
    """The codes of a matrix of predictors."""

    narrow: Bytes  # (n_rows, a multiple of N_LANES): row-major, so that a row loads as lanes
    wide: Indices  # (n_wide, n_rows): the columns whose codes do not fit a byte
    wide_slot: Integers  # per column, its row in `wide`, or -1
    categorical: Booleans
    has_reasons: Booleans  # whether any of the column's gaps tells a reason
    code_starts: Integers  # per column and one more: where its codes start in `ranges`
    ranges: Floats  # (all codes, 2): the least and greatest value that has the code


def even_parts(size: int, most: int) -> list[slice]:
    """Cut a range into parts of at most `most`: one, or an even number, which threads can share."""
    count = size if most == 1 else 1 if size <= most else 2 * -(-size // (2 * most))
    return [slice(i * size // count, (i + 1) * size // count) for i in range(min(count, size))]


def _whole_lanes(n_columns: int) -> int:
    return -(-n_columns // N_LANES) * N_LANES


def _value_ranges(observed: Floats, exact: bool) -> Floats:
    distinct, counts = np.unique(observed, return_counts=True)
    if exact or distinct.size <= MAX_BINS:
        return np.column_stack([distinct, distinct])
    # Capped, a spike such as zero gets a bin of its own but does not use up the others.
    mass = np.minimum(counts, observed.size / 100)
    position = (np.cumsum(mass) - mass / 2) / mass.sum()
    # Bins narrow towards both ends, down to one row, to keep rare extremes apart.
    tail = _BODY[0] * (_BODY[0] * mass.sum()) ** -_TAIL_POWERS
    bins = np.searchsorted(np.sort(np.concatenate([tail, _BODY, 1 - tail])), position)
    firsts = np.flatnonzero(np.diff(bins, prepend=-1))
    return np.column_stack([distinct[firsts], distinct[np.append(firsts[1:], 0) - 1]])


@kernel
def _find_codes(column: Floats, tops: Floats, codes: Indices) -> None:
    """A binary search of all cells in step, which has no branch and no load to wait for."""
    length = tops.size
    while length > 1:
        half = length >> 1
        later = tops[half - 1 :]
        for i in range(codes.size):
            codes[i] += half * (later[codes[i]] < column[i])
        length -= half
    for i in range(codes.size):
        reason = np.float64(column[i]).view(np.int64) & (GAP_CODES - 1)
        codes[i] = codes[i] + GAP_CODES if column[i] == column[i] else reason


def _bin_column(column: Floats, n_levels: int, exact: bool) -> tuple[Records, Floats]:
    if n_levels:
        ranges = np.repeat(np.arange(n_levels, dtype=np.float64)[:, None], 2, axis=1)
    else:
        ranges = _value_ranges(column[~np.isnan(column)], exact)
    found = np.zeros(column.size, np.uint32)
    _find_codes(column, ranges[:, 1].copy(), found)
    codes = found.astype(np.uint8) if len(ranges) <= MAX_BINS else found
    return codes, np.concatenate([np.full((GAP_CODES, 2), np.nan), ranges])


def bin_predictors(
    values: Floats, n_levels: Integers, *, exact: bool = False, mapper: Mapper = map
) -> Binned:
    """Code each column. `n_levels` is 0 for a numeric one.

    A numeric column gets at most `MAX_BINS` bins or, if `exact`, one for each distinct value.
    """
    n_rows, n_columns = values.shape
    columns = list(
        mapper(
            lambda j: _bin_column(values[:, j].copy(), int(n_levels[j]), exact), range(n_columns)
        )
    )
    is_wide = np.array([len(ranges) > BYTE_CODES for _, ranges in columns], dtype=bool)
    binned = Binned(
        narrow=np.zeros((n_rows, _whole_lanes(n_columns)), np.uint8),
        wide=np.empty((is_wide.sum(), n_rows), np.uint32),
        wide_slot=np.where(is_wide, np.cumsum(is_wide) - 1, -1),
        categorical=n_levels > 0,
        has_reasons=np.array([((c > 0) & (c < GAP_CODES)).any() for c, _ in columns]),
        code_starts=offsets_of(np.array([len(ranges) for _, ranges in columns])),
        ranges=np.concatenate([ranges for _, ranges in columns]),
    )
    for column, (codes, _) in enumerate(columns):
        if is_wide[column]:
            binned.wide[binned.wide_slot[column]] = codes
        else:
            binned.narrow[:, column] = codes
    return binned


@kernel
def _take_cells(matrix: Records, rows: Indices, columns: Indices, out: Records) -> None:
    for i in range(rows.size):
        row, line = matrix[rows[i]], out[i]
        for j in range(columns.size):
            line[j] = row[columns[j]]


def cells_with(matrix: Records, rows: Indices, columns: Integers, more: Records) -> Records:
    """Return a matrix of these rows and columns, followed by the columns of `more`."""
    out = np.empty((rows.size, columns.size + more.shape[1]), matrix.dtype)
    _take_cells(matrix, rows, columns.astype(np.uint32), out)
    out[:, columns.size :] = more
    return out


def with_numbers(binned: Binned, rows: Indices, columns: Integers, numbers: Floats) -> Binned:
    """Code a matrix of these rows and columns, followed by the numeric columns `numbers`."""
    added = bin_predictors(numbers, np.zeros(numbers.shape[1], np.int64))
    padded = np.zeros(
        (rows.size, _whole_lanes(columns.size + numbers.shape[1]) - columns.size), np.uint8
    )
    padded[:, : numbers.shape[1]] = added.narrow[:, : numbers.shape[1]]
    slots, starts = binned.wide_slot[columns], binned.code_starts
    is_wide = np.append(slots, added.wide_slot) >= 0
    return Binned(
        narrow=cells_with(binned.narrow, rows, columns, padded),
        wide=binned.wide[slots[slots >= 0]].take(rows, axis=1),
        wide_slot=np.where(is_wide, np.cumsum(is_wide) - 1, -1),
        categorical=np.append(binned.categorical[columns], added.categorical),
        has_reasons=np.append(binned.has_reasons[columns], added.has_reasons),
        code_starts=offsets_of(np.append(np.diff(starts)[columns], np.diff(added.code_starts))),
        ranges=np.concatenate(
            [*(binned.ranges[starts[j] : starts[j + 1]] for j in columns), added.ranges]
        ),
    )


@routine
def count_codes(binned: Binned, predictor: int) -> Any:
    return binned.code_starts[predictor + 1] - binned.code_starts[predictor]


@routine
def gather_codes(binned: Binned, predictor: int, sample: Records, codes: Indices) -> None:
    """Overwrite the start of `codes` with one predictor's code for each row of `sample`."""
    slot = binned.wide_slot[predictor]
    if slot < 0:
        narrow = binned.narrow[:, predictor]
        for i in range(sample.size):
            codes[i] = narrow[sample[i]["row"]]
    else:
        wide = binned.wide[slot]
        for i in range(sample.size):
            codes[i] = wide[sample[i]["row"]]
