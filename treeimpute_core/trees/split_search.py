"""The best way to divide one predictor's bins in two.

The gain is the fall in the weighted sum of squares, added over the slots. With a slot for each
class, that is the fall in Gini impurity. Each search reads bins `first` to `n_bins` of a
histogram and, if the gain is positive, overwrites `goes_left`. Earlier bins stay undecided.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from treeimpute_core.trees.arrays import Floats, Integers
from treeimpute_core.trees.histogram import (
    COUNT,
    SUMS,
    UNDECIDED,
    WEIGHT,
    Histogram,
    count_gap_bins,
)
from treeimpute_core.trees.jit import routine

# The rows of Histogram.sums.
NODE, LEFT, FREE, AXIS = range(4)

# A later candidate must win by more than rounding, so that ties go to the first.
TIE_MARGIN = 1 + 1e-10
# For single trees. With more levels than this, the 2^levels subsets would take too long.
ALL_SUBSETS_UP_TO = 11


@routine
def centre(histogram: Histogram, first: int, n_bins: int, n_slots: int) -> None:
    """Subtract from each bin's sums what its weight would hold at the node's means."""
    totals, node = histogram.totals[first:n_bins], histogram.sums[NODE]
    count = weight = 0.0
    for b in range(len(totals)):
        count += totals[b, COUNT]
        weight += totals[b, WEIGHT]
    node[COUNT], node[WEIGHT] = count, weight
    for column in range(SUMS, SUMS + n_slots):
        total = 0.0
        for b in range(len(totals)):
            total += totals[b, column]
        mean = total / weight
        for b in range(len(totals)):
            totals[b, column] -= mean * totals[b, WEIGHT]


@routine
def _best_prefix(
    histogram: Histogram, order: Integers, n_slots: int, min_leaf: int
) -> tuple[float, int]:
    """Move the bins of `order` left in turn, adding to what `sums[LEFT]` holds at the start."""
    totals, node, left = histogram.totals, histogram.sums[NODE], histogram.sums[LEFT]
    most, node_weight = node[COUNT] - min_leaf, node[WEIGHT]
    count, weight, first_sum = left[COUNT], left[WEIGHT], left[SUMS]
    best_gain, best_length = 0.0, 0
    for i in range(order.size):
        b = np.uint64(order[i])
        count += totals[b, COUNT]
        weight += totals[b, WEIGHT]
        first_sum += totals[b, SUMS]
        squares = first_sum * first_sum
        for column in range(SUMS + 1, SUMS + n_slots):
            left[column] += totals[b, column]
            squares += left[column] * left[column]
        balance = weight * (node_weight - weight)
        gain = squares / balance
        better = (gain > best_gain * TIE_MARGIN) & (count >= min_leaf) & (count <= most)
        better &= balance > 0
        best_gain = gain if better else best_gain
        best_length = i + 1 if better else best_length
    return best_gain * node_weight, best_length


@routine
def _sort_by_key(order: Integers, keys: Floats) -> None:
    # Shell sort: it needs no buffer, and for a few levels it is an insertion sort.
    step = 1
    while step < order.size // 9:
        step = 3 * step + 1
    while step:
        for i in range(step, order.size):
            moved, at = order[i], i
            while at >= step and keys[order[at - step]] > keys[moved]:
                order[at] = order[at - step]
                at -= step
            order[at] = moved
        step //= 3


@routine
def _score_levels(histogram: Histogram, first: int, n_bins: int, n_slots: int) -> None:
    """Key each level by its mean or, with more classes, along their first principal axis.

    The axis is that of Coppersmith, Hong and Hosking (1999), from a few power iterations.
    """
    totals, keys = histogram.totals[first:n_bins], histogram.keys[first:n_bins]
    axis = histogram.sums[AXIS]
    for b in range(keys.size):
        keys[b] = totals[b, SUMS] / totals[b, WEIGHT]
    if n_slots == 1:
        return
    for b in range(keys.size):
        keys[b] += 0.01 / (b + 1)  # the first class alone may not tell the levels apart
    for _ in range(4):
        norm = 1e-300
        for column in range(SUMS, SUMS + n_slots):
            total = 0.0
            for b in range(keys.size):
                total += keys[b] * totals[b, column]
            axis[column] = total
            norm += abs(total)
        for b in range(keys.size):
            total = 0.0
            for column in range(SUMS, SUMS + n_slots):
                total += axis[column] * totals[b, column]
            keys[b] = total / (norm * totals[b, WEIGHT])


@routine
def best_split(
    histogram: Histogram,
    first: int,
    n_bins: int,
    n_slots: int,
    categorical: Any,
    min_leaf: int,
    all_subsets_up_to: int,
) -> float:
    """Return the best gain, or 0 if no split leaves `min_leaf` rows on both sides.

    Every search tries each subset of some *free* bins on the left, followed by each prefix of
    the others. For a numeric predictor the gaps are free, which gives `X <= c`, `X <= c or
    missing` and `X is missing`. Levels are put in order, which is optimal for a number or two
    classes; for more classes, they are all free if there are at most `all_subsets_up_to`.
    """
    if n_bins - first < 2:
        return 0.0
    centre(histogram, first, n_bins, n_slots)
    n_free = 0
    if not categorical:
        n_free = min(count_gap_bins(histogram, n_bins), n_bins - 1) - first
    elif n_slots > 1 and n_bins - first <= all_subsets_up_to:
        n_free = n_bins - first - 1
    order = histogram.order[first + n_free : n_bins]
    for i in range(order.size):
        order[i] = first + n_free + i
    if categorical and n_free == 0:
        _score_levels(histogram, first, n_bins, n_slots)
        _sort_by_key(order, histogram.keys)

    left, free = histogram.sums[LEFT], histogram.sums[FREE]
    best_gain, best_subset, best_length = 0.0, 0, 0
    for step in range(1 << n_free):
        # In Gray code order, each subset differs from the last by one bin.
        subset, moved = step ^ step >> 1, np.int64(trailing_zeros(step | 1 << n_free))
        sign = 2.0 * (subset >> moved & 1) - 1.0
        for column in range(SUMS + n_slots):
            total = free[column] + sign * histogram.totals[first + moved, column] if step else 0.0
            left[column] = free[column] = total
        gain, length = _best_prefix(histogram, order, n_slots, min_leaf)
        if gain > best_gain * TIE_MARGIN:
            best_gain, best_subset, best_length = gain, subset, length
    for b in range(first):
        histogram.goes_left[b] = UNDECIDED
    for i in range(n_free):
        histogram.goes_left[first + i] = best_subset >> i & 1
    for i in range(order.size):
        histogram.goes_left[order[i]] = i < best_length
    return best_gain
