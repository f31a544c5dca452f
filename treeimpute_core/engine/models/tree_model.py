"""The column model of any method whose result is trees with donors in their leaves."""

from functools import cached_property

import numpy as np

from treeimpute_core.engine.contracts import (
    Arrays,
    ColumnModel,
    Method,
    Offer,
    Recipients,
    Variable,
)
from treeimpute_core.trees.arrays import Floats, Integers
from treeimpute_core.trees.layout import DonorPools, LeafValues, PoolShares, Trees, offsets_of
from treeimpute_core.trees.prediction import leaf_values, predict
from treeimpute_core.trees.routing import draw_leaves, reach_leaves
from treeimpute_core.trees.soundness import check_trees


class TreeModel(ColumnModel):
    def __init__(self, variable: Variable, trees: Trees, pools: DonorPools) -> None:
        self.variable, self.trees, self.pools = variable, trees, pools

    @classmethod
    def restore(cls, variable: Variable, arrays: Arrays) -> "TreeModel":
        trees = Trees(arrays["splits"], arrays["rare_levels"], arrays["starts"])
        pools = DonorPools(offsets_of(arrays["leaf_sizes"]), arrays["donors"])
        check_trees(trees, pools, variable.n_levels.size, variable.y.size)
        return cls(variable, trees, pools)

    def arrays(self) -> Arrays:
        leaf_sizes = np.diff(self.pools.offsets)
        return {**self.trees._asdict(), "leaf_sizes": leaf_sizes, "donors": self.pools.donors}

    @cached_property
    def _leaves(self) -> LeafValues:
        variable = self.variable
        return leaf_values(self.pools, variable.y, variable.weights, variable.n_classes)

    def predict(self, recipients: Recipients) -> Floats:
        return predict(
            self.trees,
            self._leaves,
            self.variable.n_classes,
            recipients.matrix.values,
            recipients.rows,
            recipients.context.map,
        )

    def donor_pools(self) -> DonorPools:
        return self.pools

    def draw_pools(self, recipients: Recipients) -> Integers:
        return draw_leaves(self.trees, recipients.matrix.values, recipients.rows, recipients.keys)

    def pool_shares(self, recipients: Recipients) -> PoolShares:
        return reach_leaves(self.trees, recipients.matrix.values, recipients.rows)


class TreeMethod(Method):
    """A method whose `fit` returns a TreeModel."""

    offers = frozenset({Offer.PREDICTIONS, Offer.DONOR_POOLS})
    default_fill = "random-draw"

    def restore(self, variable: Variable, arrays: Arrays) -> ColumnModel:
        return TreeModel.restore(variable, arrays)
