"""All that a plugin imports. The built-in plugins use nothing else."""

from treeimpute_core.engine.context import Context
from treeimpute_core.engine.contracts import (
    CELLS_A_BATCH,
    Arrays,
    ColumnModel,
    Donors,
    Fill,
    Matrix,
    Method,
    Offer,
    Problem,
    Recipients,
    Values,
    Variable,
)
from treeimpute_core.engine.hookspecs import hookimpl
from treeimpute_core.engine.iteration import Criterion, IterativeMethod, SweepPlan
from treeimpute_core.engine.models.linear_model import LinearTreeModel
from treeimpute_core.engine.models.pruned_method import PrunedTreeMethod
from treeimpute_core.engine.models.tree_model import TreeMethod, TreeModel
from treeimpute_core.errors import InputError
from treeimpute_core.gaussian.features import NUMERIC, restored, standardised
from treeimpute_core.gaussian.guide import LinearGuide, LinearGuides
from treeimpute_core.settings import Names
from treeimpute_core.trace import Trace
from treeimpute_core.trees.arrays import Booleans, Floats, Indices, Integers
from treeimpute_core.trees.binning import Binned, bin_predictors, cells_with, with_numbers
from treeimpute_core.trees.donors import draw_between, draw_from_pools, median_donors
from treeimpute_core.trees.exhaustive.cart import CartShape, cart_grower
from treeimpute_core.trees.guide.forest import ForestShape, grow_forest
from treeimpute_core.trees.guide.guide_tree import GuideShape, guide_grower
from treeimpute_core.trees.layout import (
    DonorPools,
    PoolShares,
    gather_pools,
    pool_of_each,
    single_leaf,
)
from treeimpute_core.trees.lean import LeanForest
from treeimpute_core.trees.linear.linear_leaves import Regressors, linear_losses, scale_regressors
from treeimpute_core.trees.linear.linear_tree import linear_grower, selection_boosts
from treeimpute_core.trees.losses import constant_losses
from treeimpute_core.trees.nearest import Space, nearest_in_pools
from treeimpute_core.trees.neighbours import Plane, nearest_donors
from treeimpute_core.trees.packing import shortened
from treeimpute_core.trees.prediction import predict_out_of_bag
from treeimpute_core.trees.soundness import require
from treeimpute_core.trees.target import centre_and_exponent, scaled, sorted_target, unscaled

__all__ = [
    "CELLS_A_BATCH",
    "NUMERIC",
    "Arrays",
    "Binned",
    "Booleans",
    "CartShape",
    "ColumnModel",
    "Context",
    "Criterion",
    "DonorPools",
    "Donors",
    "Fill",
    "Floats",
    "ForestShape",
    "GuideShape",
    "Indices",
    "InputError",
    "Integers",
    "IterativeMethod",
    "LeanForest",
    "LinearGuide",
    "LinearGuides",
    "LinearTreeModel",
    "Matrix",
    "Method",
    "Names",
    "Offer",
    "Plane",
    "PoolShares",
    "Problem",
    "PrunedTreeMethod",
    "Recipients",
    "Regressors",
    "Space",
    "SweepPlan",
    "Trace",
    "TreeMethod",
    "TreeModel",
    "Values",
    "Variable",
    "bin_predictors",
    "cart_grower",
    "cells_with",
    "centre_and_exponent",
    "constant_losses",
    "draw_between",
    "draw_from_pools",
    "gather_pools",
    "grow_forest",
    "guide_grower",
    "hookimpl",
    "linear_grower",
    "linear_losses",
    "median_donors",
    "nearest_donors",
    "nearest_in_pools",
    "pool_of_each",
    "predict_out_of_bag",
    "require",
    "restored",
    "scale_regressors",
    "scaled",
    "selection_boosts",
    "shortened",
    "single_leaf",
    "sorted_target",
    "standardised",
    "unscaled",
    "with_numbers",
]
