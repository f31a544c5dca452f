"""Sending rows down fitted trees.

A row that a node cannot decide, because the node saw no such gap or level, descends both
children in proportion. Sending it one way would bias every such fill.
"""

from typing import Any, NamedTuple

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

# Rows advance a level at a time in blocks, so that the processor overlaps their loads.
BLOCK = 128

# `position` says which of the requested rows this is, and `share` how much of it is at `node`.
VISIT = np.dtype([("position", np.uint32), ("node", np.int32), ("share", np.float64)])


class Walk(NamedTuple):
    current: Records
    following: Records
    arrived: Records


def new_walk(trees: Trees, n_rows: int) -> Walk:
    """Room for a block of rows to reach every leaf of a tree; little of it is ever touched."""
    size = min(n_rows, BLOCK) * int(np.diff(trees.starts[:, LEAVES]).max()) + 1
    return Walk(*np.empty((3, size), VISIT))


@routine
def _common_sides(split: Any, x: Any) -> tuple[Any, Any]:
    """Say, without a branch, whether the threshold or the masks send `x` left, and right."""
    level = min(x, MASKED_CODES) if x > 0 else 0.0
    code = np.float64(x).view(np.int64) & (GAP_CODES - 1) if x != x else int(level) + GAP_CODES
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
        left, right = _common_sides(split, x)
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
            return np.float64((split["left"] if left else split["right"]) == AS_LEFT)
        asked = split["surrogate"]
    return np.float64(splits[node]["left_share"])


@routine
def _tree_parts(trees: Trees, tree: int) -> tuple[Records, Indices, int]:
    """Return a tree's splits, rare levels and root."""
    splits = trees.splits[trees.starts[tree, SPLITS] : trees.starts[tree + 1, SPLITS]]
    return splits, trees.rare_levels[trees.starts[tree, RARE_LEVELS] :], 0 if splits.size else ~0


@routine
def _note(visit: Any, position: Any, node: Any, share: Any) -> None:
    visit["position"], visit["node"], visit["share"] = position, node, share


@routine
def descend(trees: Trees, tree: int, values: Floats, rows: Indices, walk: Walk, n: int) -> int:
    """Take the `n` positions in `walk.current` to their leaves; return the size of `arrived`.

    The order of one row's visits does not depend on the other rows, so neither do sums.
    """
    splits, rare_levels, root = _tree_parts(trees, tree)
    current, following, arrived = walk.current, walk.following, walk.arrived
    for i in range(n):
        current[i]["node"], current[i]["share"] = root, 1.0
        arrived[i] = current[i]
    if root < 0:
        return n
    n_arrived = 0
    while n:
        n_following = 0
        for i in range(n):
            position, node, share = current[i]["position"], current[i]["node"], current[i]["share"]
            split = splits[np.uint32(node)]
            left, right = _common_sides(split, values[rows[position], split["predictor"]])
            if not (left | right):
                part = left_share(splits, rare_levels, node, values[rows[position]])
                left = part > 0
                if 0 < part < 1:
                    if split["right"] < 0:
                        _note(arrived[n_arrived], position, split["right"], share * (1 - part))
                        n_arrived += 1
                    else:
                        _note(following[n_following], position, split["right"], share * (1 - part))
                        n_following += 1
                    share *= part
            child = split["right"] + left * (split["left"] - split["right"])
            _note(arrived[np.uint64(n_arrived)], position, child, share)
            _note(following[np.uint64(n_following)], position, child, share)
            n_arrived += child < 0
            n_following += child >= 0
        current, following, n = following, current, n_following
    return n_arrived


@kernel
def draw_leaves(
    trees: Trees, values: Floats, rows: Indices, keys: Hashes, leaves: Integers
) -> None:
    """Overwrite `leaves` with one leaf a row: in a random tree, by a random side if undecided."""
    for i in range(rows.size):
        key = keys[i]
        tree = int(uniform_of(key) * (len(trees.starts) - 1))
        splits, rare_levels, node = _tree_parts(trees, tree)
        while node >= 0:
            key = scramble(key)
            left = uniform_of(key) < left_share(splits, rare_levels, node, values[rows[i]])
            node = splits[node]["left"] if left else splits[node]["right"]
        leaves[i] = trees.starts[tree, LEAVES] + ~node
