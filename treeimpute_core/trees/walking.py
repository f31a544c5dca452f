"""Taking many rows down a tree together, a node at a time, to all the leaves that they reach.

Nodes are visited depth first and left first, so the order of one row's leaves does not depend on
the other rows, and neither do sums over them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from treeimpute_core.trees.arrays import Floats, Indices, Integers, Records
from treeimpute_core.trees.jit import kernel, routine
from treeimpute_core.trees.lanes import copy_to_both
from treeimpute_core.trees.layout import LEAVES, PoolShares, Trees
from treeimpute_core.trees.routing import common_sides, left_share, tree_parts

# `position` says which of the requested rows this is, and `share` how much of it is at a node.
VISIT = np.dtype([("position", np.uint32), ("row", np.uint32), ("share", np.float64)])
NO_ROOM = -1

_ONE = np.uint64(1)
_BATCH = 64  # the bits of a word


class Walk(NamedTuple):
    going_left: Records
    waiting: Records  # the visits to each pending node, end to end
    cells: Floats  # of one batch of visits
    pending: Integers  # a stack of nodes, each with where its visits start and stop


def walked(trees: Trees, n_rows: int, attempt: Callable[[Walk], int]) -> int:
    """Call `attempt` until it has room. Rows that go both ways need more than usual."""
    pending = np.empty((np.diff(trees.starts[:, LEAVES]).max() + 1, 3), np.int64)
    going_left, cells, room = np.empty(n_rows + 1, VISIT), np.zeros(_BATCH), 3 * n_rows + 1
    while (result := attempt(Walk(going_left, np.empty(room, VISIT), cells, pending))) == NO_ROOM:
        room *= 4
    return result


@routine
def note(visit: Any, position: Any, row: Any, share: Any) -> None:
    visit["position"], visit["row"], visit["share"] = position, row, share


@routine
def start_walk(walk: Walk, root: int, n_visits: Any) -> int:
    """Begin with the first visits of `walk.waiting`; return the number of pending nodes."""
    walk.pending[0, 0], walk.pending[0, 1], walk.pending[0, 2] = root, 0, n_visits
    return int(n_visits > 0)


@routine
def _sides(split: Any, values: Floats, visits: Records, cells: Floats) -> tuple[Any, Any]:
    """Return a bit for each visit that goes left, and for each that is undecided."""
    column = values[:, split["predictor"]]
    for i in range(visits.size):
        cells[i] = column[visits[i]["row"]]
    go_left = go_right = np.uint64(0)
    # Whole vectors are faster than a remainder. The cells beyond the last are stale.
    for i in range(np.uint64((visits.size + 7) & -8)):
        left, right = common_sides(split, cells[i])
        go_left |= np.uint64(left) << i
        go_right |= np.uint64(right) << i
    used = ~np.uint64(0) >> np.uint64(_BATCH - visits.size)
    return go_left, ~(go_left | go_right) & used


@routine
def _divide(
    splits: Records,
    rare_levels: Indices,
    node: int,
    values: Floats,
    visits: Records,
    walk: Walk,
    rights: Records,
) -> tuple[Any, Any]:
    """Copy `visits` to the starts of `walk.going_left` and `rights`, where they may already be."""
    split, lefts = splits[np.uint32(node)], walk.going_left
    n_left = n_right = np.uint64(0)
    for start in range(0, visits.size, _BATCH):
        # The sides are found first, as bits, so that no load waits for the address of a store.
        batch = visits[start : start + _BATCH]
        go_left, undecided = _sides(split, values, batch, walk.cells)
        first = 0
        while first < batch.size:
            stop: Any = min(np.int64(trailing_zeros(undecided)), batch.size)
            for i in range(first, stop):
                copy_to_both(batch, i, lefts, n_left, rights, n_right)
                left = go_left >> np.uint64(i) & _ONE
                n_left, n_right = n_left + left, n_right + (left ^ _ONE)
            if undecided:
                copy_to_both(batch, stop, lefts, n_left, rights, n_right)
                part = left_share(splits, rare_levels, node, values[lefts[n_left]["row"]])
                lefts[n_left]["share"] *= part
                rights[n_right]["share"] *= 1 - part
                n_left, n_right = n_left + np.uint64(part > 0), n_right + np.uint64(part < 1)
            first, undecided = stop + 1, undecided & (undecided - _ONE)
    return np.int64(n_left), np.int64(n_right)


@routine
def next_leaf(
    splits: Records, rare_levels: Indices, values: Floats, walk: Walk, n_pending: int
) -> tuple[int, Records, int]:
    """Return a leaf, its visits, and the number of nodes still pending or NO_ROOM."""
    n_pending -= 1
    entry = walk.pending[n_pending]
    node, top = entry[0], entry[1]
    visits = walk.waiting[top : entry[2]]
    while node >= 0:
        rights, split = walk.waiting[top:], splits[np.uint32(node)]
        if rights.size <= visits.size:
            return 0, visits[:0], NO_ROOM
        n_left, n_right = _divide(splits, rare_levels, node, values, visits, walk, rights)
        if n_left:
            entry = walk.pending[n_pending]
            entry[0], entry[1], entry[2] = split["right"], top, top + n_right
            n_pending += n_right > 0
            node, visits, top = split["left"], walk.going_left[:n_left], top + n_right
        else:
            node, visits = split["right"], rights[:n_right]
    return ~node, visits, n_pending


@kernel
def _reach(trees: Trees, values: Floats, rows: Indices, walk: Walk, out: Records) -> int:
    """Return the number of visits to leaves. `out` lists those that fit, with `row` the leaf."""
    n_visits = 0
    for tree in range(len(trees.starts) - 1):
        splits, rare_levels, root = tree_parts(trees, tree)
        for i in range(rows.size):
            note(walk.waiting[i], i, rows[i], 1.0)
        n_pending = start_walk(walk, root, rows.size)
        while n_pending:
            leaf, visits, n_pending = next_leaf(splits, rare_levels, values, walk, n_pending)
            if n_pending == NO_ROOM:
                return NO_ROOM
            leaf += trees.starts[tree, LEAVES]
            for visit in visits:
                if n_visits < out.size:
                    note(out[n_visits], visit["position"], leaf, visit["share"])
                n_visits += 1
    return n_visits


def reach_leaves(trees: Trees, values: Floats, rows: Indices) -> PoolShares:
    """Return all the leaves that each row reaches. A row's shares add up to 1."""
    n_trees = len(trees.starts) - 1
    visits = np.empty(2 * n_trees * rows.size, VISIT)

    def attempt(walk: Walk) -> int:
        return _reach(trees, values, rows, walk, visits)

    while (n_visits := walked(trees, rows.size, attempt)) > visits.size:
        visits = np.empty(n_visits, VISIT)
    order = np.argsort(visits["position"][:n_visits], kind="stable")
    positions, leaves = (visits[field][order].astype(np.int64) for field in ("position", "row"))
    return PoolShares(positions, leaves, visits["share"][order] / n_trees)
