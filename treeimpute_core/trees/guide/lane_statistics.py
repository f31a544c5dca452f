"""GUIDE's X² for 32 predictors at once, by compares and byte additions on whole rows.

A predictor's groups are its gaps and up to four ranges of codes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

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
    store,
    total_of,
)
from treeimpute_core.trees.layout import GAP_CODES

MAX_RANGES = 4
# The rows of the results.
STATISTIC, GROUPS = range(2)

# The rows of the traits.
FEW_CODES, HAS_REASONS = range(2)

_LAST_GAP = GAP_CODES - 1


def lane_traits(binned: Binned) -> Bytes:
    """Mark the lanes in which each code can have a group, and those whose gaps tell reasons."""
    traits = np.zeros((2, binned.narrow.shape[1]), np.uint8)
    few_codes = np.diff(binned.code_starts) <= GAP_CODES + MAX_RANGES
    traits[:, : few_codes.size] = few_codes & ~binned.has_reasons, binned.has_reasons
    return traits


@routine
def _count_at_most(narrow: Bytes, lane: int, sample: Records, cuts: Any) -> Any:
    """Count, for each of three cuts, the rows at or below it. At most 255 rows."""
    low = middle = high = as_bytes(0)
    for i in range(sample.size):
        codes = load(narrow, sample[i]["row"], lane)
        low = low + at_most(codes, cuts[0])
        middle = middle + at_most(codes, cuts[1])
        high = high + at_most(codes, cuts[2])
    return low, middle, high


@routine
def quantile_cuts(narrow: Bytes, lane: int, sample: Records, traits: Bytes) -> Any:
    """Return four ascending cuts a lane, from up to 64 evenly spaced rows of the node.

    They set the gaps apart and make four ranges, or three below 60 rows, and one fewer where
    there are gaps. Gaps that are not applicable get a group of their own.
    """
    probe = sample[:: sample.size // (32 if sample.size >= 256 else 12) + (sample.size < 12)]
    one, last_gap = as_bytes(1), as_bytes(_LAST_GAP)
    gaps = top = as_bytes(0)
    for i in range(probe.size):
        codes = load(narrow, probe[i]["row"], lane)
        gaps = gaps + at_most(codes, last_gap)
        top = larger(top, codes)
    n_ranges = as_floats(MAX_RANGES - (sample.size < 60)) - as_floats(smaller(gaps, one))
    # Rounded down, these are the ranks of the cuts. One that is not needed passes the last row.
    step = (as_floats(probe.size + 1.01) - as_floats(gaps)) / n_ranges
    ranks = (
        gaps + as_bytes(step),
        gaps + as_bytes(step + step),
        gaps + as_bytes(step + step + step),
    )
    # Find the code at each rank, one bit at a time.
    low = middle = high = as_bytes(0)
    for shift in range(8):
        bit, rest = as_bytes(128 >> shift), as_bytes(127 >> shift)
        counts = _count_at_most(narrow, lane, probe, (low + rest, middle + rest, high + rest))
        low = low + bit * at_most(counts[0] + one, ranks[0])
        middle = middle + bit * at_most(counts[1] + one, ranks[1])
        high = high + bit * at_most(counts[2] + one, ranks[2])
    # If most rows hold the top code, a cut there would leave a single group.
    low = smaller(low, top - one)
    few_codes, has_reasons = load(traits, FEW_CODES, lane), load(traits, HAS_REASONS, lane)
    by_rank = one - few_codes
    low = larger(by_rank * low, last_gap + few_codes)
    middle = larger(by_rank * middle, last_gap + few_codes * as_bytes(2))
    high = larger(by_rank * high, last_gap + few_codes * as_bytes(3))
    # Where gaps tell reasons, the cuts move up one place to make room for another.
    return (
        last_gap - has_reasons,
        low - has_reasons * (low - last_gap),
        middle - has_reasons * (middle - low),
        high - has_reasons * (high - middle),
    )


@routine
def _group_counts(narrow: Bytes, lane: int, run: Records, cuts: Any) -> Any:
    gaps = low = middle = high = as_floats(0)
    for start in range(0, run.size, 255):
        part = run[start : start + 255]
        in_gaps = in_low = in_middle = in_high = as_bytes(0)
        for i in range(part.size):
            codes = load(narrow, part[i]["row"], lane)
            in_gaps = in_gaps + at_most(codes, cuts[0])
            in_low = in_low + at_most(codes, cuts[1])
            in_middle = in_middle + at_most(codes, cuts[2])
            in_high = in_high + at_most(codes, cuts[3])
        gaps, low = gaps + as_floats(in_gaps), low + as_floats(in_low)
        middle, high = middle + as_floats(in_middle), high + as_floats(in_high)
    return gaps, low - gaps, middle - low, high - middle, as_floats(run.size) - high


def new_lane_buffer(n_lanes: int) -> NDArray[np.float32]:
    """Room for the results, then for two sums a group."""
    return np.empty((2 + 2 * (MAX_RANGES + 1), n_lanes), np.float32)


@routine
def lane_statistics(
    narrow: Bytes,
    lane: int,
    sample: Records,
    run_ends: Integers,
    cuts: Any,
    buffer: NDArray[np.float32],
) -> None:
    """Overwrite rows STATISTIC and GROUPS of `buffer` for the predictors from `lane` on."""
    zero, one = as_floats(0), as_floats(1)
    for row in range(2, 2 + 2 * (MAX_RANGES + 1)):
        store(buffer, row, lane, zero)
    start = 0
    for stop in run_ends:
        counts = _group_counts(narrow, lane, sample[start:stop], cuts)
        per_row = as_floats(1.0 / (stop - start))
        start = stop
        for group in range(MAX_RANGES + 1):
            count, sizes, squares = counts[group], 2 + 2 * group, 3 + 2 * group
            store(buffer, sizes, lane, load(buffer, sizes, lane) + count)
            store(buffer, squares, lane, load(buffer, squares, lane) + count * count * per_row)
    total = n_groups = zero
    for group in range(MAX_RANGES + 1):
        size = load(buffer, 2 + 2 * group, lane)
        total = total + load(buffer, 3 + 2 * group, lane) / larger(size, one)
        n_groups = n_groups + smaller(size, one)
    store(buffer, STATISTIC, lane, as_floats(sample.size) * (total - one))
    store(buffer, GROUPS, lane, n_groups)


@routine
def few_levels_statistic(codes: Bytes, sample: Records, run_ends: Integers) -> tuple[Any, Any]:
    """Return X² and the number of groups for one column of codes below 32, a code to a lane."""
    sizes = squares = as_floats(0)
    start = 0
    for stop in run_ends:
        counts = as_floats(0)
        for first in range(start, stop, 255):
            part, in_part = sample[first : min(first + 255, stop)], as_bytes(0)
            for i in range(part.size):
                in_part = in_part + equal(as_bytes(codes[part[i]["row"]]), lane_numbers())
            counts = counts + as_floats(in_part)
        sizes = sizes + counts
        squares = squares + counts * counts * as_floats(1.0 / (stop - start))
        start = stop
    one = as_floats(1)
    total = total_of(squares / larger(sizes, one))
    return sample.size * (total - 1.0), int(total_of(smaller(sizes, one)))
