"""Growing one tree by any rule, on a sample that may be a cross-validation fold."""

from collections.abc import Callable
from typing import Any

import numpy as np

from treeimpute_core.trees.arrays import Records
from treeimpute_core.trees.binning import Binned
from treeimpute_core.trees.grower import Growth, Workspace, grown_trees, new_growth, new_workspace
from treeimpute_core.trees.layout import DonorPools, Trees, join_trees, offsets_of
from treeimpute_core.trees.target import NO_DONOR, Target, number_donors

# From some rows of a target's sample to a tree, whose donors are those of the whole target.
Grow = Callable[[Records], tuple[Trees, DonorPools]]


def grower_of(
    run: Callable[[Any, Binned, Workspace, Growth], None],
    new_rule: Callable[[int], Any],
    binned: Binned,
    target: Target,
    min_leaf: int,
    max_depth: int,
    splits_a_node: int = 1,
) -> Grow:
    """`new_rule` takes the number of rows, and `run` is the kernel compiled for that rule."""
    donor_of_row = number_donors(target, len(binned.narrow))

    def grow_tree(sample: Records) -> tuple[Trees, DonorPools]:
        work = new_workspace(binned, sample.size, target.n_classes, min_leaf, max_depth)
        work.sample[:] = sample
        growth = new_growth(binned, work, 1, splits_a_node)
        run(new_rule(sample.size), binned, work, growth)
        trees, (offsets, donors) = grown_trees(growth, donor_of_row)
        real = donors != NO_DONOR
        return join_trees(
            [(trees, DonorPools(offsets_of(real.astype(np.int64))[offsets], donors[real]))]
        )

    return grow_tree
