"""The column model of any method whose result is trees with donors in their leaves."""

from functools import cached_property

from treeimpute_core.engine.contracts import (
    Arrays,
    ColumnModel,
    Method,
    Offer,
    Recipients,
    Variable,
)
from treeimpute_core.trees.arrays import Floats, Integers
from treeimpute_core.trees.layout import DonorPools, LeafValues, PoolShares, Trees
from treeimpute_core.trees.packing import packed_pools, packed_trees, unpacked_pools, unpacked_trees
from treeimpute_core.trees.prediction import leaf_values, predict
from treeimpute_core.trees.routing import draw_leaves
from treeimpute_core.trees.soundness import check_trees
from treeimpute_core.trees.walking import reach_leaves


class TreeModel(ColumnModel):
    def __init__(self, variable: Variable, trees: Trees, pools: DonorPools) -> None:
        self.variable, self.trees, self.pools = variable, trees, pools

    @classmethod
    def restore(cls, variable: Variable, arrays: Arrays) -> "TreeModel":
        trees, pools = unpacked_trees(arrays), unpacked_pools(arrays)
        check_trees(trees, pools, variable.n_levels.size, variable.y.size)
        return cls(variable, trees, pools)

    def arrays(self) -> Arrays:
        return packed_trees(self.trees) | packed_pools(self.pools)

    @cached_property
    def leaves(self) -> LeafValues:
        variable = self.variable
        return leaf_values(self.pools, variable.y, variable.weights, variable.n_classes)

    def predict(self, recipients: Recipients) -> Floats:
        return predict(
            self.trees,
            self.leaves,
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
