"""Conditional means and class shares, averaged over trees."""

import numpy as np

from treeimpute_core.trees.arrays import Booleans, Floats, Indices, Integers
from treeimpute_core.trees.binning import Mapper, even_parts
from treeimpute_core.trees.jit import kernel
from treeimpute_core.trees.layout import LEAVES, DonorPools, LeafValues, Trees
from treeimpute_core.trees.routing import tree_parts
from treeimpute_core.trees.target import Target
from treeimpute_core.trees.walking import NO_ROOM, Walk, next_leaf, note, start_walk, walked

_ROWS_A_JOB = 16_384  # the more rows, the more of them share each visit to a node


@kernel
def _summarise(
    pools: DonorPools, y: Floats, weights: Floats, classify: bool, out: LeafValues
) -> None:
    at = -1
    for leaf in range(pools.offsets.size - 1):
        donors = pools.donors[pools.offsets[leaf] : pools.offsets[leaf + 1]]
        leaf_weight = 0.0
        for donor in donors:
            leaf_weight += weights[donor]
        output, total = -1, 0.0
        for donor in donors:
            following = int(y[donor]) if classify else 0
            is_new = following != output
            at, output, total = at + is_new, following, 0.0 if is_new else total
            total += weights[donor] / leaf_weight * (1.0 if classify else y[donor])
            out.outputs[np.uint64(at)], out.values[np.uint64(at)] = output, total
        out.offsets[leaf + 1] = at + 1


def leaf_values(pools: DonorPools, y: Floats, weights: Floats, n_classes: int) -> LeafValues:
    """Return each leaf's weighted mean or class shares."""
    room = pools.donors.size if n_classes else pools.offsets.size - 1
    out = LeafValues(np.zeros_like(pools.offsets), np.empty(room, np.uint32), np.empty(room))
    _summarise(pools, y, weights, n_classes > 0, out)
    if (used := out.offsets[-1]) == room:
        return out
    return LeafValues(out.offsets, out.outputs[:used].copy(), out.values[:used].copy())


@kernel
def _average(
    trees: Trees,
    leaves: LeafValues,
    values: Floats,
    rows: Indices,
    consulted: Booleans,
    tree_shares: Floats,
    walk: Walk,
    out: Floats,
) -> int:
    for tree in range(len(trees.starts) - 1):
        splits, rare_levels, root = tree_parts(trees, tree)
        offsets, n_visits = leaves.offsets[trees.starts[tree, LEAVES] :], np.uint64(0)
        for i in range(rows.size):
            note(walk.waiting[n_visits], i, rows[i], tree_shares[i])
            n_visits += np.uint64(consulted[tree, i])
        n_pending = start_walk(walk, root, np.int64(n_visits))
        while n_pending:
            leaf, visits, n_pending = next_leaf(splits, rare_levels, values, walk, n_pending)
            if n_pending == NO_ROOM:
                return NO_ROOM
            for i in range(offsets[leaf], offsets[leaf + 1]):
                output, value = leaves.outputs[i], leaves.values[i]
                for visit in visits:
                    out[visit["position"], output] += visit["share"] * value
    return 0


def predict(
    trees: Trees,
    leaves: LeafValues,
    n_classes: int,
    values: Floats,
    rows: Indices,
    mapper: Mapper = map,
    consulted: Booleans | None = None,
) -> Floats:
    """Return (rows,) means or (rows, classes) shares for `values[rows]`.

    `consulted`, (trees, rows), limits the trees that each row is averaged over.
    """
    out = np.empty((rows.size, max(n_classes, 1)))
    n_trees = len(trees.starts) - 1

    def predict_some(part: slice) -> None:
        some = rows[part]
        asked = np.ones((n_trees, some.size), bool) if consulted is None else consulted[:, part]
        asked, tree_shares = asked.copy(), 1 / asked.sum(axis=0)

        def attempt(walk: Walk) -> int:
            out[part] = 0
            return _average(trees, leaves, values, some, asked, tree_shares, walk, out[part])

        walked(trees, some.size, attempt)

    list(mapper(predict_some, even_parts(rows.size, _ROWS_A_JOB)))
    return out if n_classes else out[:, 0]


def predict_out_of_bag(
    trees: Trees,
    pools: DonorPools,
    target: Target,
    values: Floats,
    mapper: Mapper = map,
    donors: Integers | None = None,
    leaves: LeafValues | None = None,
) -> Floats:
    """Predict the rows of `target`, or only these `donors`, by the trees grown without each.

    A row that every tree was grown on gets the overall mean or class shares. `leaves` saves
    finding their values again.
    """
    bounds = pools.offsets[trees.starts[:, LEAVES]]
    consulted = np.ones((bounds.size - 1, target.rows.size), bool)
    for tree in range(len(consulted)):
        consulted[tree, pools.donors[bounds[tree] : bounds[tree + 1]].astype(np.intp)] = False
    rows = target.rows
    if donors is not None:
        rows, consulted = rows[donors], consulted.take(donors, axis=1)
    always_in_bag = ~consulted.any(axis=0)
    consulted[0, always_in_bag] = True
    leaves = leaves or leaf_values(pools, target.y, target.weights, target.n_classes)
    out = predict(trees, leaves, target.n_classes, values, rows, mapper, consulted)
    shares = target.weights / target.weights.sum()
    out[always_in_bag] = (
        np.bincount(target.y.astype(np.int64), shares, target.n_classes)
        if target.n_classes
        else np.sum(shares * target.y)
    )
    return out
