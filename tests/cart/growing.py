"""CART on a frame whose first column is the response, below the public interface."""

import numpy as np
import pandas as pd

from treeimpute_core.trees.binning import bin_predictors
from treeimpute_core.trees.exhaustive.cart import CartShape, cart_grower
from treeimpute_core.trees.losses import constant_losses
from treeimpute_core.trees.pruning import grow_candidates
from treeimpute_core.trees.target import sorted_target


class Cart:
    def __init__(self, frame, min_leaf, weights=None):
        self.names, self.min_leaf = list(frame), min_leaf
        self.values, n_levels = np.empty(frame.shape), np.zeros(frame.shape[1], np.int64)
        for j, (_, column) in enumerate(frame.items()):
            if not pd.api.types.is_numeric_dtype(column):
                codes, levels = pd.factorize(column, sort=True)
                column, n_levels[j] = np.where(codes < 0, np.nan, codes), len(levels)
            self.values[:, j] = column
        self.binned = bin_predictors(self.values, n_levels, exact=True)
        self.target = sorted_target(self.values[:, 0], n_levels[0], weights)

    def grower(self, max_depth=30):
        shape = CartShape(self.min_leaf, 3 * self.min_leaf, max_depth)
        return cart_grower(self.binned, self.target, np.arange(1, len(self.names)), shape)

    def candidates(self, fold_of_row=None, *, grow=None, count_errors=False):
        """Return the tree of all rows, then those of the folds."""
        folds = np.zeros(len(self.values)) if fold_of_row is None else fold_of_row
        return grow_candidates(
            grow or self.grower(),
            constant_losses(self.target.n_classes, count_errors),
            self.target,
            None,
            self.values,
            folds[self.target.rows].astype(np.uint32),
            np.random.default_rng(0),
        )
