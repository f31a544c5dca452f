"""One tree as a table of its nodes, inner ones included, and cutting it back."""

from typing import NamedTuple

import numpy as np

from treeimpute_core.trees.arrays import Booleans, Integers, Records
from treeimpute_core.trees.jit import kernel
from treeimpute_core.trees.layout import (
    LEAVES,
    NO_SURROGATE,
    DonorPools,
    Trees,
    offsets_of,
    pool_of_each,
    pools_of,
)


class Nodes(NamedTuple):
    """In depth-first order: a node's left child is the next node, and leaves keep their order."""

    reference: Integers  # its split, or ~leaf
    parent: Integers  # -1 for the root
    after: Integers  # the first node that does not descend from it

    def leaf_ranges(self) -> Integers:
        """Return (nodes, 2): the first leaf under each node, and the one after its last."""
        leaves_before = offsets_of((self.reference < 0).astype(np.int64))
        return np.column_stack([leaves_before[:-1], leaves_before[self.after]])


@kernel
def _list_nodes(splits: Records, nodes: Nodes) -> None:
    reference, parent, after = nodes
    reference[0], parent[0] = 0 if splits.size else ~0, -1
    for node in range(reference.size - 1):
        if reference[node] >= 0:
            reference[node + 1], parent[node + 1] = splits[reference[node]]["left"], node
            continue
        finished = node
        while finished != parent[finished] + 1:  # a right child finishes its parent too
            after[finished], finished = node + 1, parent[finished]
        after[finished], parent[node + 1] = node + 1, parent[finished]
        reference[node + 1] = splits[reference[parent[finished]]]["right"]


def list_nodes(tree: Trees) -> Nodes:
    n_nodes = 2 * int(tree.starts[1, LEAVES]) - 1
    nodes = Nodes(*np.full((3, n_nodes), n_nodes))
    _list_nodes(tree.splits, nodes)
    return nodes


def cut_back(
    tree: Trees, pools: DonorPools, nodes: Nodes, keeps_split: Booleans
) -> tuple[Trees, DonorPools]:
    """Keep the splits of the marked nodes, which must include their ancestors."""
    exists = np.append(True, keeps_split[nodes.parent[1:]])
    inner, leaves = np.flatnonzero(keeps_split), np.flatnonzero(exists & ~keeps_split)
    # A node's surrogates follow its split, and stay or go with it.
    is_own = ~np.roll(tree.splits["surrogate"] != NO_SURROGATE, 1)
    kept = keeps_split[nodes.reference >= 0][np.cumsum(is_own) - 1]
    reference = np.empty(nodes.reference.size, np.int64)
    reference[inner] = (np.cumsum(kept) - 1)[nodes.reference[inner]]
    reference[leaves] = ~np.arange(leaves.size)
    splits = tree.splits[kept]
    splits["left"][reference[inner]] = reference[inner + 1]
    splits["right"][reference[inner]] = reference[nodes.after[inner + 1]]
    followed = np.flatnonzero(splits["surrogate"] != NO_SURROGATE)
    splits["surrogate"][followed] = followed + 1
    starts = offsets_of(np.array([[splits.size, tree.rare_levels.size, leaves.size]]))
    merged_into = np.repeat(np.arange(leaves.size), np.diff(nodes.leaf_ranges()[leaves])[:, 0])
    return (
        Trees(splits, tree.rare_levels, starts),
        pools_of(pools.donors, merged_into[pool_of_each(pools)], leaves.size),
    )
