"""Which way a row goes at a node of a fitted tree.

A row that a node cannot decide, because the node saw no such gap or level, descends both
children in proportion. Sending it one way would bias every such fill.
"""

from typing import Any

import numpy as np

from treeimpute_core.trees.arrays import Floats, Hashes, Indices, Integers, Records
from treeimpute_core.trees.jit import kernel, routine
from treeimpute_core.trees.layout import (
    AS_LEFT,
    GAP_CODES,
    LEAVES,
    MASKED_CODES,
    NO_SURROGATE,
    RARE_LEVELS,
    SPLITS,
    Trees,
)
from treeimpute_core.trees.streams import scramble, uniform_of


@routine
def common_sides(split: Any, x: Any) -> tuple[Any, Any]:
    """Say, without a branch, whether the threshold or the masks send `x` left, and right."""
    bits = np.float64(x).view(np.int64)
    # Adding 2**52 puts a whole number in the low bits; a conversion would need a guarding branch.
    level = np.float64(min(abs(x), MASKED_CODES - GAP_CODES) + (2.0**52 + GAP_CODES)).view(np.int64)
    code = level & 63 if x == x else bits & (GAP_CODES - 1)
    return (
        (x <= split["threshold"]) | np.int64(split["left_codes"]) >> code & 1,
        (x > split["threshold"]) | np.int64(split["right_codes"]) >> code & 1,
    )


@routine
def left_share(splits: Records, rare_levels: Indices, node: int, row: Floats) -> Any:
    """Return how much of `row` goes left at `node`: all, none or, if undecided, a part."""
    asked = node
    while asked != NO_SURROGATE:
        split = splits[asked]
        x = row[split["predictor"]]
        left, right = common_sides(split, x)
        low, high = np.int64(split["rare_start"]), np.int64(split["rare_stop"])
        while low < high and not (left | right):
            middle = (low + high) // 2
            level = (rare_levels[middle] >> 1) - GAP_CODES
            if level == x:
                right = rare_levels[middle] & 1
                left = 1 - right
            elif level < x:
                low = middle + 1
            else:
                high = middle
        if left | right:
            if asked == node:
                return np.float64(left)
            return (split["left"] if left else split["right"]) / AS_LEFT
        asked = split["surrogate"]
    return np.float64(splits[node]["left_share"])


@routine
def tree_parts(trees: Trees, tree: int) -> tuple[Records, Indices, int]:
    """Return a tree's splits, rare levels and root."""
    splits = trees.splits[trees.starts[tree, SPLITS] : trees.starts[tree + 1, SPLITS]]
    return splits, trees.rare_levels[trees.starts[tree, RARE_LEVELS] :], 0 if splits.size else ~0


@kernel
def _draw_leaves(
    trees: Trees, values: Floats, rows: Indices, keys: Hashes, leaves: Integers
) -> None:
    for i in range(rows.size):
        key = keys[i]
        tree = int(uniform_of(key) * (len(trees.starts) - 1))
        splits, rare_levels, node = tree_parts(trees, tree)
        while node >= 0:
            key = scramble(key)
            left = uniform_of(key) < left_share(splits, rare_levels, node, values[rows[i]])
            node = splits[node]["left"] if left else splits[node]["right"]
        leaves[i] = trees.starts[tree, LEAVES] + ~node


def draw_leaves(trees: Trees, values: Floats, rows: Indices, keys: Hashes) -> Integers:
    """Return one leaf a row: in a random tree, and by a random side where it is undecided."""
    leaves = np.empty(rows.size, np.int64)
    _draw_leaves(trees, values, rows, keys, leaves)
    return leaves
