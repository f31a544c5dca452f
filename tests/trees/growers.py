"""Each grower behind one signature, and a matrix that is hard on all of them."""

import numpy as np

from treeimpute_core.trees.binning import bin_predictors
from treeimpute_core.trees.exhaustive.cart import CartShape, cart_grower
from treeimpute_core.trees.guide.forest import ForestShape, grow_forest
from treeimpute_core.trees.guide.guide_tree import GuideShape, guide_grower
from treeimpute_core.trees.layout import gap_for
from treeimpute_core.trees.linear.linear_leaves import scale_regressors
from treeimpute_core.trees.linear.linear_tree import linear_grower, selection_boosts
from treeimpute_core.trees.target import target_sample


def grow(kind, values, n_levels, target, *, predictors=None, min_leaf=1, max_depth=60, **options):
    """Return trees and their pools. `options` are those of the kind's shape."""
    random = np.random.default_rng(0)
    predictors = np.arange(values.shape[1]) if predictors is None else np.array(predictors, int)
    binned = bin_predictors(values, np.array(n_levels), exact=kind != "forest")
    size = {"min_leaf": min_leaf, "max_depth": max_depth}
    if kind == "forest":
        shape = ForestShape(**{"n_trees": 1, "predictor_share": 1, "row_share": 1} | size | options)
        return grow_forest(binned, target, predictors, shape, random)
    if kind == "cart":
        grower = cart_grower(binned, target, predictors, CartShape(**size))
    elif kind == "tree":
        grower = guide_grower(binned, target, predictors, GuideShape(**size, **options))
    else:
        scaled = scale_regressors(values).values
        boosts = selection_boosts(binned, scaled, target, predictors, random)
        boosts = np.ones_like(boosts) if kind == "uncorrected" else boosts
        shape = GuideShape(**size, **options)
        grower = linear_grower(binned, scaled, target, predictors, boosts, shape)
    return grower(target_sample(target))


def with_reasons(x, rng, share=0.3, reasons=(0, 1, 2, 3)):
    return np.where(rng.random(x.size) < share, gap_for(rng.choice(reasons, x.size)), x)


def hard_matrix(n_rows, rng):
    """Return 36 columns, and the numbers of their levels."""
    counts = [1, 2, 4, 5, 28, 29, 252, 253, 5000]
    levels = [(n - 1.0 - rng.integers(n, size=n_rows)) for n in counts]
    numbers = [
        rng.normal(size=n_rows),
        np.full(n_rows, 7.0),
        np.full(n_rows, np.nan),
        rng.choice([-np.inf, -1.0, 0.0, 1.0, np.inf], n_rows),
        rng.choice([-np.inf, np.inf], n_rows),
        rng.uniform(-1, 1, n_rows) * 1.7e308,
        rng.integers(9, size=n_rows) * 5e-324,
        1 + rng.integers(9, size=n_rows) * 2.0**-52,
        np.minimum(rng.normal(size=n_rows), -1),
    ]
    complete = [*levels, *numbers]
    values = np.column_stack([*complete, *(with_reasons(x, rng) for x in complete)])
    return values, np.array((counts + [0] * len(numbers)) * 2)
