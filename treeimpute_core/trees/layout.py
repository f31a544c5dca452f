"""What a fitted tree is: plain arrays, whichever rule grew it.

Trees read a row-major float64 matrix. A categorical column holds level numbers from 0. A gap is
a NaN, whose lowest two bits may tell one of `GAP_CODES` reasons; an ordinary NaN has reason 0.
A *code* numbers a cell within its column: first the reasons for a gap, then levels or bins.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treeimpute_core.trees.arrays import Floats, Indices, Integers, Records

GAP_CODES = 4
MASKED_CODES = 32
NO_SURROGATE = -1
AS_LEFT, AS_RIGHT = 1, 0  # the side of the node's own split that a surrogate's side stands for

# Positions count from the start of the split's own tree, so trees concatenate as they are.
SPLIT = np.dtype(
    [
        ("threshold", np.float64),  # x <= threshold goes left; NaN for a categorical predictor
        ("predictor", np.uint32),
        ("left", np.int32),  # a later split, or ~leaf; in a surrogate, AS_LEFT or AS_RIGHT
        ("right", np.int32),
        ("left_codes", np.uint32),  # one bit for each code below MASKED_CODES that goes left
        ("right_codes", np.uint32),  # a code in neither mask leaves the row undecided
        ("rare_start", np.uint32),  # higher codes: a slice of Trees.rare_levels
        ("rare_stop", np.uint32),
        ("surrogate", np.int32),  # the split to ask about an undecided row
        ("left_share", np.float32),  # how much of a row that stays undecided goes left
        ("score", np.float32),  # fall in impurity; for a surrogate, its agreement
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


class LeafValues(NamedTuple):
    """Leaf `p` predicts `values[i]` for `outputs[i]`, for `offsets[p] <= i < offsets[p + 1]`.

    A numeric target has one output, its mean. A categorical one has a share for each class, of
    which a leaf lists only those that it holds.
    """

    offsets: Integers
    outputs: Indices
    values: Floats


def offsets_of(sizes: Integers) -> Integers:
    """Return the running totals of `sizes` along its first axis, from zero."""
    offsets = np.zeros((len(sizes) + 1, *sizes.shape[1:]), np.int64)
    np.cumsum(sizes, axis=0, out=offsets[1:])
    return offsets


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
