"""All that a plugin imports. The built-in plugins use nothing else."""

from treeimpute_core.engine.context import Context
from treeimpute_core.engine.contracts import (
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
from treeimpute_core.engine.tree_model import TreeMethod, TreeModel
from treeimpute_core.errors import InputError
from treeimpute_core.settings import ColumnNames
from treeimpute_core.trees.arrays import Floats, Indices, Integers
from treeimpute_core.trees.binning import Binned, bin_predictors
from treeimpute_core.trees.donors import draw_from_pools
from treeimpute_core.trees.forest import ForestShape, grow_forest
from treeimpute_core.trees.layout import DonorPools, single_leaf
from treeimpute_core.trees.nearest import Space, nearest_in_pools
from treeimpute_core.trees.soundness import require

__all__ = [
    "Arrays",
    "Binned",
    "ColumnModel",
    "ColumnNames",
    "Context",
    "DonorPools",
    "Donors",
    "Fill",
    "Floats",
    "ForestShape",
    "Indices",
    "InputError",
    "Integers",
    "Matrix",
    "Method",
    "Offer",
    "Problem",
    "Recipients",
    "Space",
    "TreeMethod",
    "TreeModel",
    "Values",
    "Variable",
    "bin_predictors",
    "draw_from_pools",
    "grow_forest",
    "hookimpl",
    "nearest_in_pools",
    "require",
    "single_leaf",
]
