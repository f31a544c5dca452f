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
    PoolShares,
    Trees,
)
from treeimpute_core.trees.streams import scramble, uniform_of

# Rows advance a level at a time in blocks, so that the processor overlaps their loads.
BLOCK = 128

_BITS_OF_2_TO_52 = (1023 + 52) << 52
_INFINITY_BITS = 0x7FF << 52
_MAGNITUDE_BITS = 2**63 - 1

# `position` says which of the requested rows this is, and `share` how much of it is at `node`.
VISIT = np.dtype([("position", np.uint32), ("node", np.int32), ("share", np.float64)])


class Walk(NamedTuple):
    current: Records
    arrived: Records


def new_walk(trees: Trees, n_rows: int) -> Walk:
    """Room for a block of rows to reach every leaf of a tree; little of it is ever touched."""
    size = (
        min(n_rows, BLOCK) * int((trees.starts[1:, LEAVES] - trees.starts[:-1, LEAVES]).max()) + 1
    )
    return Walk(*np.empty((2, size), VISIT))


@routine
def _common_sides(split: Any, x: Any) -> tuple[Any, Any]:
    """Say, without a branch, whether the threshold or the masks send `x` left, and right."""
    # Adding 2**52 puts a whole number in the low bits; a conversion would need a guarding branch.
    level: Any = np.float64(x + (2.0**52 + GAP_CODES)).view(np.int64) - _BITS_OF_2_TO_52
    code = min(max(level, GAP_CODES), MASKED_CODES)
    bits = np.float64(x).view(np.int64)
    gap_mask = (_INFINITY_BITS - (bits & _MAGNITUDE_BITS)) >> 63
    code ^= gap_mask & (code ^ bits & (GAP_CODES - 1))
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
            return (split["left"] if left else split["right"]) / AS_LEFT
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
    current, arrived = walk.current, walk.arrived
    for i in range(n):
        current[i]["node"], current[i]["share"] = root, 1.0
    n_arrived = 0
    while True:
        # Kept apart from the step below, whose loads would otherwise wait for these cursors.
        n_moving = 0
        for i in range(n):
            position, node, share = current[i]["position"], current[i]["node"], current[i]["share"]
            _note(arrived[np.uint64(n_arrived)], position, node, share)
            _note(current[np.uint64(n_moving)], position, node, share)
            n_arrived += node < 0
            n_moving += node >= 0
        if not n_moving:
            return n_arrived
        n = n_moving
        for i in range(n_moving):
            visit = current[i]
            split, row = splits[np.uint32(visit["node"])], rows[visit["position"]]
            left, right = _common_sides(split, values[row, split["predictor"]])
            if not (left | right):
                part = left_share(splits, rare_levels, visit["node"], values[row])
                left = part > 0
                if 0 < part < 1:
                    _note(
                        current[n], visit["position"], split["right"], visit["share"] * (1 - part)
                    )
                    visit["share"] *= part
                    n += 1
            visit["node"] = split["right"] + left * (split["left"] - split["right"])


@kernel
def _reach(trees: Trees, values: Floats, rows: Indices, walk: Walk, out: Records) -> int:
    """Return the number of visits to leaves, which `out` holds only if it is large enough."""
    n_visits = 0
    for tree in range(len(trees.starts) - 1):
        for start in range(0, rows.size, BLOCK):
            n = min(BLOCK, rows.size - start)
            for i in range(n):
                walk.current[i]["position"] = start + i
            for visit in walk.arrived[: descend(trees, tree, values, rows, walk, n)]:
                if n_visits < out.size:
                    leaf = trees.starts[tree, LEAVES] + ~visit["node"]
                    _note(out[n_visits], visit["position"], leaf, visit["share"])
                n_visits += 1
    return n_visits


def reach_leaves(trees: Trees, values: Floats, rows: Indices) -> PoolShares:
    """Return all the leaves that each row reaches. A row's shares add up to 1."""
    n_trees, walk = len(trees.starts) - 1, new_walk(trees, rows.size)
    visits = np.empty(2 * n_trees * rows.size, VISIT)
    while (n_visits := _reach(trees, values, rows, walk, visits)) > visits.size:
        visits = np.empty(n_visits, VISIT)
    order = np.argsort(visits["position"][:n_visits], kind="stable")
    positions, leaves = (visits[field][order].astype(np.int64) for field in ("position", "node"))
    return PoolShares(positions, leaves, visits["share"][order] / n_trees)


@kernel
def _draw_leaves(
    trees: Trees, values: Floats, rows: Indices, keys: Hashes, leaves: Integers
) -> None:
    for i in range(rows.size):
        key = keys[i]
        tree = int(uniform_of(key) * (len(trees.starts) - 1))
        splits, rare_levels, node = _tree_parts(trees, tree)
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
