"""What a fitted tree is: plain arrays, whichever rule grew it.

Trees read a row-major float64 matrix. A categorical column holds level numbers from 0. A gap is
a NaN, whose lowest two bits may tell one of `GAP_CODES` reasons; an ordinary NaN has reason 0.
A *code* numbers a cell within its column: first the reasons for a gap, then levels or bins.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from treeimpute_core.trees.arrays import Floats, Indices, Integers, Records

GAP_CODES = 4
NOT_APPLICABLE = GAP_CODES - 1  # the last reason, so that one cut sets it apart
MASKED_CODES = 32
NO_SURROGATE = -1
# Each side of a surrogate holds how much of a row it sends left at the node, in parts of AS_LEFT.
AS_LEFT, AS_RIGHT = 2**20, 0

# Positions count from the start of the split's own tree, so trees concatenate as they are.
SPLIT = np.dtype(
    [
        ("threshold", np.float64),  # x <= threshold goes left; NaN for a categorical predictor
        ("predictor", np.uint32),
        ("left", np.int32),  # a later split, or ~leaf; in a surrogate, from AS_RIGHT to AS_LEFT
        ("right", np.int32),
        ("left_codes", np.uint32),  # one bit for each code below MASKED_CODES that goes left
        ("right_codes", np.uint32),  # a code in neither mask leaves the row undecided
        ("rare_start", np.uint32),  # higher codes: a slice of Trees.rare_levels
        ("rare_stop", np.uint32),
        ("surrogate", np.int32),  # the split to ask about an undecided row
        ("left_share", np.float32),  # how much of a row that stays undecided goes left
        ("score", np.float32),  # GUIDE's X², CART's fall in impurity or a surrogate's agreement
    ]
)

# The columns of Trees.starts.
SPLITS, RARE_LEVELS, LEAVES = range(3)


class Trees(NamedTuple):
    """One or more trees. A tree's root is its first split or, if it has none, its one leaf."""

    splits: Records
    rare_levels: Indices  # 2 * code + (1 if it goes right), ascending within a split
    starts: Integers  # (n_trees + 1, 3): each tree's first split, rare level and leaf


class DonorPools(NamedTuple):
    """Pool `p` holds `donors[offsets[p] : offsets[p + 1]]`, ascending. A leaf is a pool.

    A donor is a position among the target's observed values, which are sorted.
    """

    offsets: Integers
    donors: Indices


class PoolShares(NamedTuple):
    """Row `positions[i]` belongs to pool `pools[i]` by `shares[i]`. Positions ascend."""

    positions: Integers
    pools: Integers
    shares: Floats


class LeafValues(NamedTuple):
    """Leaf `p` predicts `values[i]` for `outputs[i]`, for `offsets[p] <= i < offsets[p + 1]`.

    A numeric target has one output, its mean. A categorical one has a share for each class, of
    which a leaf lists only those that it holds.
    """

    offsets: Integers
    outputs: Indices
    values: Floats


def gap_for(reason: Integers) -> Floats:
    """Return the NaNs that carry these reasons."""
    return (np.float64(np.nan).view(np.int64) | reason).view(np.float64)


def reason_of(gaps: Floats) -> Integers:
    return gaps.view(np.int64) & (GAP_CODES - 1)


def levels_of(split: Any, rare_levels: Indices) -> tuple[list[int], list[int]]:
    """Return the levels that a categorical split sends left, and right, given its tree's list."""
    rare = rare_levels[split["rare_start"] : split["rare_stop"]].tolist()
    left, right = (
        [
            code - GAP_CODES
            for code in range(GAP_CODES, MASKED_CODES)
            if int(split[mask]) >> code & 1
        ]
        + [entry // 2 - GAP_CODES for entry in rare if entry % 2 == side]
        for side, mask in enumerate(("left_codes", "right_codes"))
    )
    return left, right


def offsets_of(sizes: Integers) -> Integers:
    """Return the running totals of `sizes` along its first axis, from zero."""
    offsets = np.zeros((len(sizes) + 1, *sizes.shape[1:]), np.int64)
    np.cumsum(sizes, axis=0, out=offsets[1:])
    return offsets


def gather_pools(pools: DonorPools, chosen: Integers) -> tuple[DonorPools, Integers]:
    """Copy just the pools that are `chosen`, and return them with the choices renumbered."""
    used, renumbered = np.unique(chosen, return_inverse=True)
    sizes = pools.offsets[used + 1] - pools.offsets[used]
    offsets = offsets_of(sizes)
    shifts = np.repeat(pools.offsets[used] - offsets[:-1], sizes)
    return DonorPools(offsets, pools.donors[np.arange(offsets[-1]) + shifts]), renumbered


def pool_of_each(pools: DonorPools) -> Integers:
    """Return the pool of each entry of `pools.donors`."""
    return np.repeat(np.arange(pools.offsets.size - 1), np.diff(pools.offsets))


def pools_of(donors: Indices, pool_numbers: Integers, n_pools: int) -> DonorPools:
    """Group donors by their pool numbers."""
    grouped = np.sort(pool_numbers.astype(np.int64) << 32 | donors).astype(np.uint32)
    return DonorPools(offsets_of(np.bincount(pool_numbers, minlength=n_pools)), grouped)


def join_trees(parts: Sequence[tuple[Trees, DonorPools]]) -> tuple[Trees, DonorPools]:
    """Copy several groups of trees into one."""
    trees = Trees(
        # As bytes, because numpy copies records field by field.
        np.concatenate([trees.splits.view(np.uint8) for trees, _ in parts]).view(SPLIT),
        np.concatenate([trees.rare_levels for trees, _ in parts]),
        offsets_of(np.concatenate([np.diff(trees.starts, axis=0) for trees, _ in parts])),
    )
    return trees, DonorPools(
        offsets_of(np.concatenate([np.diff(pools.offsets) for _, pools in parts])),
        np.concatenate([pools.donors for _, pools in parts]),
    )


def single_leaf(n_donors: int) -> tuple[Trees, DonorPools]:
    """Return the tree that makes no split."""
    trees = Trees(np.empty(0, SPLIT), np.empty(0, np.uint32), offsets_of(np.array([[0, 0, 1]])))
    return trees, DonorPools(offsets_of(np.array([n_donors])), np.arange(n_donors, dtype=np.uint32))
