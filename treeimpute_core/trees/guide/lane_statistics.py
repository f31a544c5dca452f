"""GUIDE's X² for 32 predictors at once, by compares and byte additions on whole rows.

A predictor's groups are its gaps and up to four ranges of codes. Each function that counts takes
every `step`-th row of a node, or more of a rare label's.
"""

from typing import Any

import numpy as np

from treeimpute_core.trees.arrays import Bytes, Integers, Records
from treeimpute_core.trees.binning import Binned
from treeimpute_core.trees.jit import routine
from treeimpute_core.trees.lanes import (
    as_bytes,
    as_floats,
    at_most,
    equal,
    lane_numbers,
    larger,
    load,
    smaller,
    total_of,
)
from treeimpute_core.trees.layout import GAP_CODES

MAX_RANGES = 4

# The rows of the traits.
FEW_CODES, HAS_REASONS = range(2)

_LAST_GAP = GAP_CODES - 1
_ROWS_TO_PROBE = 16
_ROWS_A_LABEL = 64
_ROWS_A_COUNT = 255  # that a byte can hold


def lane_traits(binned: Binned) -> Bytes:
    """Mark the lanes in which each code can have a group, and those whose gaps tell reasons."""
    traits = np.zeros((2, binned.narrow.shape[1]), np.uint8)
    few_codes = np.diff(binned.code_starts) <= GAP_CODES + MAX_RANGES
    traits[:, : few_codes.size] = few_codes & ~binned.has_reasons, binned.has_reasons
    return traits


@routine
def _probe(narrow: Bytes, lane: int, sample: Records) -> Any:
    """Return whether some evenly spaced rows have gaps, and the others' least, mean and greatest
    code, counted from the last gap's.
    """
    last_gap, one = as_bytes(_LAST_GAP), as_bytes(1)
    seen = top = sixteens = units = as_bytes(0)
    below_least = as_bytes(255)
    count = min(sample.size, _ROWS_TO_PROBE)
    spacing = max(sample.size, _ROWS_TO_PROBE)
    for i in range(count):
        at = np.uint64((2 * i + 1) * spacing) // np.uint64(2 * _ROWS_TO_PROBE)
        codes = larger(load(narrow, sample[at]["row"], lane), last_gap) - last_gap
        seen = seen + smaller(codes, one)
        below_least, top = smaller(below_least, codes - one), larger(top, codes)
        # Sixteen rows' halves of a byte fit in a byte.
        high = codes / as_bytes(16)
        sixteens, units = sixteens + high, units + (codes - high * as_bytes(16))
    mean = (as_floats(16) * as_floats(sixteens) + as_floats(units)) / as_floats(larger(seen, one))
    return at_most(seen, as_bytes(count - 1)), below_least + one, as_bytes(mean), top


@routine
def _halfway(low: Any, high: Any) -> Any:
    return low + (high - low) / as_bytes(2)


@routine
def _where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return otherwise + condition * (chosen - otherwise)


@routine
def range_cuts(narrow: Bytes, lane: int, sample: Records, traits: Bytes) -> Any:
    """Return four ascending cuts a lane. They set the gaps apart and make four ranges, or three
    below 60 rows, and one fewer where there are gaps.

    Codes are ranks, so their mean and extremes give about the quantiles. Gaps that are not
    applicable get a group of their own.
    """
    one, last_gap, unused = as_bytes(1), as_bytes(_LAST_GAP), as_bytes(255 - _LAST_GAP)
    has_gaps, least, mean, top = _probe(narrow, lane, sample)
    lower, upper = _halfway(least, mean), _halfway(mean, top)
    first_third = mean - (mean - least + as_bytes(2)) / as_bytes(3)
    second_third = mean + (top - mean) / as_bytes(3)
    if sample.size < 60:
        low, high = _where(has_gaps, mean, first_third), unused
        middle = _where(has_gaps, unused, second_third)
    else:
        low, high = _where(has_gaps, first_third, lower), _where(has_gaps, unused, upper)
        middle = _where(has_gaps, second_third, mean)
    # If the probe saw one code, any others lie below it or above it.
    is_flat = equal(least, top)
    low, middle = _where(is_flat, top - smaller(top, one), low), _where(is_flat, top, middle)
    few_codes, has_reasons = load(traits, FEW_CODES, lane), load(traits, HAS_REASONS, lane)
    low = last_gap + _where(few_codes, one, low)
    middle = last_gap + _where(few_codes, as_bytes(2), middle)
    high = last_gap + _where(few_codes, as_bytes(3), high)
    # Where gaps tell reasons, the cuts move up one place to make room for another.
    return (
        last_gap - has_reasons,
        _where(has_reasons, last_gap, low),
        _where(has_reasons, low, middle),
        _where(has_reasons, middle, high),
    )


@routine
def run_bounds(start: int, stop: int, step: int) -> tuple[int, int, int]:
    """Return the range of the rows of one label that are counted."""
    return start, stop, min(step, 1 + (stop - start) // _ROWS_A_LABEL)


@routine
def _count_groups(narrow: Bytes, lane: int, sample: Records, bounds: Any, cuts: Any) -> Any:
    gaps = low = middle = high = as_bytes(0)
    (at, stop, step), count = bounds, 0
    while at < stop:
        codes = load(narrow, sample[np.uint64(at)]["row"], lane)
        gaps, low = gaps + at_most(codes, cuts[0]), low + at_most(codes, cuts[1])
        middle, high = middle + at_most(codes, cuts[2]), high + at_most(codes, cuts[3])
        at, count = at + step, count + 1
    return (gaps, low - gaps, middle - low, high - middle, as_bytes(count) - high), count


@routine
def _run_counts(narrow: Bytes, lane: int, sample: Records, bounds: Any, cuts: Any) -> Any:
    """Count each group's rows among those from `start` to `stop`, and all of them."""
    start, stop, step = bounds
    a = b = c = d = e = as_floats(0)
    count = 0
    while start < stop:
        end = min(start + _ROWS_A_COUNT * step, stop)
        some, more = _count_groups(narrow, lane, sample, (start, end, step), cuts)
        a, b, c = a + as_floats(some[0]), b + as_floats(some[1]), c + as_floats(some[2])
        d, e = d + as_floats(some[3]), e + as_floats(some[4])
        start, count = end, count + more
    return (a, b, c, d, e), count


@routine
def _two_small_runs(
    narrow: Bytes, lane: int, sample: Records, middle: int, cuts: Any
) -> tuple[Any, Any]:
    """The commonest case. The first run's counts imply the second's, and totals fit in bytes."""
    firsts, n_first = _count_groups(narrow, lane, sample, (0, middle, 1), cuts)
    seconds, n_second = _count_groups(narrow, lane, sample, (middle, sample.size, 1), cuts)
    total, n_groups, one = as_floats(0), as_bytes(0), as_bytes(1)
    for group in range(MAX_RANGES + 1):
        count, size = as_floats(firsts[group]), firsts[group] + seconds[group]
        total = total + count * count / as_floats(larger(size, one))
        n_groups = n_groups + smaller(size, one)
    n_rows = n_first + n_second
    scale = n_rows / (n_first * n_second)
    statistic = total * as_floats(scale * n_rows) - as_floats(scale * n_first * n_first)
    return statistic, as_floats(n_groups)


@routine
def lane_statistics(
    narrow: Bytes, lane: int, sample: Records, run_ends: Integers, step: int, cuts: Any
) -> tuple[Any, Any]:
    """Return X² and the number of groups for the predictors from `lane` on."""
    if run_ends.size == 2 and sample.size <= _ROWS_A_COUNT:
        return _two_small_runs(narrow, lane, sample, run_ends[0], cuts)
    zero, one = as_floats(0), as_floats(1)
    sizes = squares = (zero, zero, zero, zero, zero)
    start = n_rows = 0
    for stop in run_ends:
        counts, count = _run_counts(narrow, lane, sample, run_bounds(start, stop, step), cuts)
        start, n_rows, per_row = stop, n_rows + count, as_floats(1 / np.float32(count))
        a, b, c, d, e = counts
        sizes = (sizes[0] + a, sizes[1] + b, sizes[2] + c, sizes[3] + d, sizes[4] + e)
        squares = (
            squares[0] + a * a * per_row,
            squares[1] + b * b * per_row,
            squares[2] + c * c * per_row,
            squares[3] + d * d * per_row,
            squares[4] + e * e * per_row,
        )
    total = n_groups = zero
    for group in range(MAX_RANGES + 1):
        total = total + squares[group] / larger(sizes[group], one)
        n_groups = n_groups + smaller(sizes[group], one)
    return as_floats(n_rows) * (total - one), n_groups


@routine
def few_levels_statistic(
    codes: Bytes, sample: Records, run_ends: Integers, step: int
) -> tuple[Any, Any]:
    """Return X² and the number of groups for one column of codes below 32, a code to a lane."""
    sizes = squares = as_floats(0)
    at = n_rows = 0
    for stop in run_ends:
        counts, count, own_step = as_floats(0), 0, run_bounds(at, stop, step)[2]
        while at < stop:
            in_part, end = as_bytes(0), min(at + _ROWS_A_COUNT * own_step, stop)
            while at < end:
                code = codes[sample[np.uint64(at)]["row"]]
                in_part = in_part + equal(as_bytes(code), lane_numbers())
                at, count = at + own_step, count + 1
            counts = counts + as_floats(in_part)
        sizes = sizes + counts
        squares = squares + counts * counts * as_floats(1 / np.float32(count))
        at, n_rows = stop, n_rows + count
    one = as_floats(1)
    total = total_of(squares / larger(sizes, one))
    return n_rows * (total - 1.0), int(total_of(smaller(sizes, one)))
