"""Checking trees that come from a file. Kernels trust every index, so each is checked here."""

from itertools import pairwise
from typing import Any

import numpy as np

from treeimpute_core.trees.layout import (
    LEAVES,
    NO_SURROGATE,
    RARE_LEVELS,
    SPLIT,
    SPLITS,
    DonorPools,
    Trees,
)


def require(condition: Any, what: str) -> None:
    """Raise ValueError unless `condition` holds everywhere."""
    if not np.all(condition):
        raise ValueError(f"invalid {what}")


def _check_tree(splits: Any, n_rare: int, n_leaves: int, n_columns: int) -> None:
    require(splits["predictor"] < n_columns, "predictor")
    require(splits["rare_stop"] <= n_rare, "level list")
    require(splits["left_codes"] & splits["right_codes"] == 0, "level mask")
    require((splits["left_share"] >= 0) & (splits["left_share"] <= 1), "share of rows")
    position = np.arange(splits.size)
    has_surrogate = splits["surrogate"] != NO_SURROGATE
    require(splits["surrogate"][has_surrogate] == position[has_surrogate] + 1, "surrogate")
    require(~has_surrogate[-1:], "surrogate")
    nodes = np.flatnonzero(~np.roll(has_surrogate, 1))
    children = np.stack([splits["left"][nodes], splits["right"][nodes]])
    require((children < 0) | (children > nodes), "order of nodes")
    # Every node but the root has one parent, so no row can reach a leaf twice.
    expected = np.concatenate([np.arange(-n_leaves, 0), nodes[1:]])
    require(
        np.array_equal(np.sort(children, axis=None), expected) if nodes.size else n_leaves == 1,
        "tree",
    )


def check_trees(trees: Trees, pools: DonorPools, n_columns: int, n_donors: int) -> None:
    """Raise ValueError unless every row can be routed and every leaf read within bounds."""
    splits, rare_levels, starts = trees
    dtypes = [array.dtype for array in (*trees, pools.donors)]
    require(dtypes == [SPLIT, np.uint32, np.int64, np.uint32], "array type")
    require([array.ndim == 1 for array in (splits, rare_levels, *pools)], "array shape")
    require(starts.ndim == 2 and starts.shape[1] == 3 and len(starts) > 1, "array shape")
    require(
        np.array_equal(starts[-1], [splits.size, rare_levels.size, pools.offsets.size - 1]), "size"
    )
    require([(starts[0] == 0).all(), (starts[1:] >= starts[:-1]).all()], "tree bounds")
    for start, stop in pairwise(starts):
        size = stop - start
        _check_tree(
            splits[start[SPLITS] : stop[SPLITS]], size[RARE_LEVELS], size[LEAVES], n_columns
        )
    require(pools.offsets[1:] > pools.offsets[:-1], "leaf size")
    require(pools.offsets[-1] == pools.donors.size and pools.donors.max() < n_donors, "donor")
