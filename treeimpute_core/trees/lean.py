"""A forest that only predicts. It keeps its leaves' values, and not their donors."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from treeimpute_core.trees.arrays import Floats
from treeimpute_core.trees.binning import Mapper
from treeimpute_core.trees.layout import DonorPools, LeafValues, Trees, offsets_of
from treeimpute_core.trees.packing import packed_trees, shortened, unpacked_trees
from treeimpute_core.trees.prediction import leaf_values, predict
from treeimpute_core.trees.soundness import check_trees, require
from treeimpute_core.trees.target import Target

_BITS = 9  # significant ones of a leaf's value, whose own noise is far larger


class LeanForest(NamedTuple):
    """Values are rounded, so the target should be residuals or classes."""

    trees: Trees
    leaves: LeafValues
    n_classes: int

    @classmethod
    def of(cls, trees: Trees, pools: DonorPools, target: Target) -> "LeanForest":
        leaves = leaf_values(pools, target.y, target.weights, target.n_classes)
        leaves.values[:] = shortened(leaves.values, _BITS).astype(np.float32)
        trees.splits["score"] = 0
        return cls(trees, leaves, target.n_classes)

    def predict(self, values: Floats, mapper: Mapper = map) -> Floats:
        rows = np.arange(len(values), dtype=np.uint32)
        return predict(self.trees, self.leaves, self.n_classes, values, rows, mapper)

    def arrays(self) -> dict[str, Any]:
        offsets, outputs, values = self.leaves
        leaves = {"sizes": np.diff(offsets), "outputs": outputs}
        return packed_trees(self.trees) | leaves | {"values": values.astype(np.float32)}

    @classmethod
    def restore(cls, arrays: Mapping[str, Any], n_columns: int, n_classes: int) -> "LeanForest":
        trees = unpacked_trees(arrays)
        values = arrays["values"]
        outputs = DonorPools(offsets_of(arrays["sizes"]), arrays["outputs"])
        check_trees(trees, outputs, n_columns, max(n_classes, 1))
        require(values.shape == outputs.donors.shape and np.isfinite(values).all(), "leaf values")
        return cls(trees, LeafValues(*outputs, values.astype(np.float64)), n_classes)
