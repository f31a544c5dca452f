"""The one loop that grows every kind of tree. A *rule* chooses its splits.

A node is a slice of one array of rows. The rows start in the order of their target and every
partition is stable, so in any node the target ascends and each class is one run.
"""

from typing import Any, NamedTuple

import numpy as np

from treeimpute_core.trees.arrays import Bytes, Indices, Integers, Records
from treeimpute_core.trees.binning import Binned, count_codes, gather_codes
from treeimpute_core.trees.histogram import UNDECIDED, WEIGHT, Histogram, new_histogram, tally
from treeimpute_core.trees.jit import routine
from treeimpute_core.trees.lanes import copy_to_both
from treeimpute_core.trees.layout import (
    GAP_CODES,
    LEAVES,
    MASKED_CODES,
    NO_SURROGATE,
    RARE_LEVELS,
    SPLIT,
    SPLITS,
    DonorPools,
    Trees,
    offsets_of,
)
from treeimpute_core.trees.target import SAMPLE

# Beyond this many classes in a node, classes share slots while a split is searched.
MAX_SLOTS = 32


class Workspace(NamedTuple):
    """Buffers for growing one tree at a time. Per-row ones follow the order of the node's rows."""

    classify: bool
    unweighted: bool  # whether every weight is known to be 1
    min_leaf: int
    max_depth: int
    sample: Records
    spare: Records
    codes: Indices  # of the predictor last tallied
    slots: Bytes
    goes_left: Bytes
    side_of_code: Bytes
    run_ends: Integers
    pending: Integers  # the stack of nodes: start, stop, depth, parent, is left
    histogram: Histogram


def new_workspace(
    binned: Binned,
    n_rows: int,
    n_classes: int,
    min_leaf: int,
    max_depth: int,
    *,
    unweighted: bool = False,
) -> Workspace:
    n_codes = int(np.diff(binned.code_starts).max())
    return Workspace(
        classify=n_classes > 0,
        unweighted=unweighted,
        min_leaf=min_leaf,
        max_depth=max_depth,
        sample=np.empty(n_rows, SAMPLE),
        spare=np.empty(n_rows, SAMPLE),
        codes=np.empty(n_rows, np.uint32),
        slots=np.empty(n_rows, np.uint8),
        goes_left=np.empty(n_rows // 8 * 8 + 8, np.uint8),
        side_of_code=np.empty(n_codes, np.uint8),
        run_ends=np.empty(max(n_classes, 2), np.int64),
        pending=np.empty((max_depth + 2, 5), np.int64),
        histogram=new_histogram(n_codes, min(max(n_classes, UNDECIDED + 1), MAX_SLOTS)),
    )


class Growth(NamedTuple):
    """Room for trees that are being grown, one after another."""

    splits: Records
    rare_levels: Indices
    leaf_sizes: Integers
    leaf_rows: Indices  # (n_trees, rows a tree): leaf after leaf
    starts: Integers  # as in Trees; the row after the current tree's marks the free space


def new_growth(binned: Binned, work: Workspace, n_trees: int, splits_a_node: int = 1) -> Growth:
    n_rows = work.sample.size
    n_leaves = max(1, n_rows // work.min_leaf)
    n_codes = np.diff(binned.code_starts)[binned.categorical].max(initial=MASKED_CODES)
    n_rare = min(n_leaves * (n_codes - MASKED_CODES), n_rows * work.max_depth)
    return Growth(
        splits=np.empty(n_trees * splits_a_node * n_leaves, SPLIT),
        rare_levels=np.empty(n_trees * splits_a_node * n_rare, np.uint32),
        leaf_sizes=np.empty(n_trees * n_leaves, np.int64),
        leaf_rows=np.empty((n_trees, n_rows), np.uint32),
        starts=np.zeros((n_trees + 1, 3), np.int64),
    )


def grown_trees(growth: Growth, donor_of_row: Indices) -> tuple[Trees, DonorPools]:
    """Return what was grown. The trees are views of the growth's larger buffers."""
    n_splits, n_rare, n_leaves = growth.starts[-1]
    return (
        Trees(growth.splits[:n_splits], growth.rare_levels[:n_rare], growth.starts),
        DonorPools(
            offsets_of(growth.leaf_sizes[:n_leaves]), donor_of_row.take(growth.leaf_rows.ravel())
        ),
    )


def choose_split(
    rule: Any, binned: Binned, work: Workspace, sample: Records, growth: Growth, tree: int
) -> bool:
    """Add the node's split, then any surrogates, and set `work.goes_left`; or return False.

    Each rule supplies its own body with `implements`.
    """
    raise NotImplementedError


@routine
def last_at_most(sample: Records, limit: float) -> int:
    """Return the last row whose target is at most `limit`, or else the first row."""
    last, length = 0, sample.size
    while length > 1:
        half = length >> 1
        last += half * (sample[np.uint64(last + half)]["y"] <= limit)
        length -= half
    return last


@routine
def find_classes(work: Workspace, sample: Records) -> tuple[int, int]:
    """Set `run_ends` and `slots` for the classes in a node; return how many there are of each.

    Two classes need one slot: the sum of their numbers is as good as their weights.
    """
    n_runs = stop = 0
    while stop < sample.size:
        stop += last_at_most(sample[stop:], sample[stop]["y"]) + 1
        work.run_ends[n_runs] = stop
        n_runs += 1
    if n_runs == 2:
        return n_runs, 1
    start = 0
    for run in range(n_runs):
        slots, start = work.slots[start : work.run_ends[run]], work.run_ends[run]
        for i in range(slots.size):
            slots[i] = run % MAX_SLOTS
    return n_runs, min(n_runs, MAX_SLOTS)


@routine
def tally_predictor(
    binned: Binned, predictor: int, work: Workspace, sample: Records, n_slots: int
) -> int:
    """Overwrite `work.codes` and `work.histogram`, and return the number of bins."""
    gather_codes(binned, predictor, sample, work.codes)
    n_codes = count_codes(binned, predictor)
    return tally(work.histogram, work.codes, n_codes, sample, work.slots, n_slots, work.unweighted)


@routine
def _threshold(binned: Binned, predictor: int, histogram: Histogram, n_bins: int) -> Any:
    """Return the midpoint between the two observed bins at which the side changes."""
    ranges = binned.ranges[binned.code_starts[predictor] :]
    b = n_bins - 1
    if histogram.goes_left[b]:
        return np.inf
    while not histogram.goes_left[b - 1]:
        b -= 1
    below, above = ranges[histogram.codes[b - 1], 1], ranges[histogram.codes[b], 0]
    middle = below / 2 + above / 2
    return middle if below <= middle < above else below


@routine
def add_split(
    binned: Binned,
    predictor: int,
    work: Workspace,
    n_bins: int,
    growth: Growth,
    tree: int,
) -> Any:
    """Record the split that the histogram holds, and set `side_of_code` for its bins.

    The grower sets the children of the record returned.
    """
    histogram, free = work.histogram, growth.starts[tree + 1]
    categorical = binned.categorical[predictor]
    split = growth.splits[free[SPLITS]]
    free[SPLITS] += 1
    split["rare_start"] = free[RARE_LEVELS] - growth.starts[tree, RARE_LEVELS]
    left_codes = right_codes = np.int64(0)
    left_weight = weight = 0.0
    for b in range(n_bins):
        code, left = np.int64(histogram.codes[b]), np.int64(histogram.goes_left[b])
        work.side_of_code[histogram.codes[b]] = left
        if left == UNDECIDED:
            continue
        weight += histogram.totals[b, WEIGHT]
        left_weight += left * histogram.totals[b, WEIGHT]
        if code < (MASKED_CODES if categorical else GAP_CODES):
            left_codes |= left << code
            right_codes |= (1 - left) << code
        elif categorical:
            growth.rare_levels[free[RARE_LEVELS]] = 2 * code + 1 - left
            free[RARE_LEVELS] += 1
    split["rare_stop"] = free[RARE_LEVELS] - growth.starts[tree, RARE_LEVELS]
    split["threshold"] = np.nan
    if not categorical and histogram.codes[n_bins - 1] >= GAP_CODES:
        split["threshold"] = _threshold(binned, predictor, histogram, n_bins)
    split["predictor"] = predictor
    split["left_codes"], split["right_codes"] = left_codes, right_codes
    split["surrogate"] = NO_SURROGATE
    split["left_share"] = left_weight / weight
    return split


@routine
def send_rows(work: Workspace, n_rows: int) -> None:
    """Set `goes_left` by the split last added."""
    for i in range(n_rows):
        work.goes_left[i] = work.side_of_code[work.codes[i]]


@routine
def _partition(work: Workspace, sample: Records) -> int:
    # Each row is written to both sides and one cursor moves: there is no branch to mispredict.
    # Sides are read eight at a time, because in virtual machines a load often has to wait for
    # the address of every earlier store.
    eight_sides = work.goes_left.view(np.uint64)
    n_left = sides = np.uint64(0)
    for i in range(sample.size):
        if i % 8 == 0:
            sides = eight_sides[i // 8]
        copy_to_both(sample, i, sample, n_left, work.spare, np.uint64(i) - n_left)
        n_left += sides & np.uint64(1)
        sides >>= np.uint64(8)
    right = sample[np.int64(n_left) :]
    for i in range(right.size):
        right[i] = work.spare[i]
    return sample.size - right.size


@routine
def _push(entry: Integers, start: int, stop: int, depth: int, parent: int, is_left: int) -> None:
    entry[0], entry[1], entry[2], entry[3], entry[4] = start, stop, depth, parent, is_left


@routine
def grow(rule: Any, binned: Binned, work: Workspace, growth: Growth, tree: int) -> None:
    """Grow tree number `tree` on `work.sample`, depth first and left first."""
    base, free, pending = growth.starts[tree], growth.starts[tree + 1], work.pending
    for column in range(3):
        free[column] = base[column]
    splits = growth.splits[base[SPLITS] :]
    _push(pending[0], 0, work.sample.size, 0, 0, 0)
    n_pending = 1
    while n_pending:
        n_pending -= 1
        top = pending[n_pending]
        start, stop, depth, parent, is_left = top[0], top[1], top[2], top[3], top[4]
        sample = work.sample[start:stop]
        node = free[SPLITS] - base[SPLITS]
        if (
            sample.size >= 2 * work.min_leaf
            and depth < work.max_depth
            and sample[0]["y"] != sample[-1]["y"]
            and choose_split(rule, binned, work, sample, growth, tree)
        ):
            middle = start + _partition(work, sample)
            _push(pending[n_pending], middle, stop, depth + 1, node, 0)
            _push(pending[n_pending + 1], start, middle, depth + 1, node, 1)
            n_pending += 2
        else:
            node = ~(free[LEAVES] - base[LEAVES])
            growth.leaf_sizes[free[LEAVES]] = sample.size
            free[LEAVES] += 1
        if depth and is_left:
            splits[parent]["left"] = node
        elif depth:
            splits[parent]["right"] = node
    for i in range(work.sample.size):
        growth.leaf_rows[tree, i] = work.sample[i]["row"]
