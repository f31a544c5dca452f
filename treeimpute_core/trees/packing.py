"""Trees and pools as the arrays of a model file, in forms that compress well. Nothing is lost."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from treeimpute_core.trees.arrays import Floats, Integers
from treeimpute_core.trees.layout import SPLIT, SPLITS, DonorPools, Trees, offsets_of
from treeimpute_core.trees.soundness import require

_CHILDREN, _MEASURES = ("left", "right"), ("left_share", "score")
_BIAS = 64  # keeps most distances positive: a leaf's number may be below its parent's


def shortened(values: Floats, bits: int) -> Floats:
    """Round to so many significant bits. A model file pays little for the zeros after them."""
    fractions, exponents = np.frexp(values)
    short: Floats = np.ldexp(np.rint(fractions * 2**bits), exponents - bits)
    return short


def _positions(starts: Integers) -> Integers:
    """Return each split's position in its tree."""
    firsts = starts[:, SPLITS]
    return np.arange(firsts[-1]) - np.repeat(firsts[:-1], np.diff(firsts))


def packed_trees(trees: Trees) -> dict[str, Any]:
    """List each distinct question once, and number children from their parent."""
    splits, positions = trees.splits, _positions(trees.starts)
    arrays = {name: splits[name] for name in _MEASURES}
    for side in _CHILDREN:
        child = splits[side]
        distance = np.where(child < 0, ~child, child) - positions
        arrays[side] = 2 * (distance + _BIAS) + (child < 0)
    questions = splits.view(np.uint8).copy().view(SPLIT)
    for name in arrays:
        questions[name] = 0
    whole = pa.Array.from_buffers(
        pa.binary(SPLIT.itemsize), splits.size, [None, pa.py_buffer(questions.view(np.uint8))]
    )
    asked = whole.dictionary_encode().indices.to_numpy()
    is_first = np.diff(np.maximum.accumulate(asked), prepend=-1) > 0
    return arrays | {
        "questions": questions[is_first],
        "asked": np.where(is_first, 0, asked + 1),  # 0 for the next new one
        "rare_levels": trees.rare_levels,
        "starts": trees.starts,
    }


def unpacked_trees(arrays: Mapping[str, Any]) -> Trees:
    """The result is still to be checked. Formats 1 and 2 hold the splits as they are."""
    if "splits" in arrays:
        return Trees(*(arrays[name] for name in Trees._fields))
    asked, starts = arrays["asked"], arrays["starts"]
    require(arrays["questions"].dtype == SPLIT and asked.ndim == 1, "array type")
    # Other shapes would broadcast, and sizes that overflow would make numpy write out of bounds.
    require([arrays[name].shape == asked.shape for name in _CHILDREN + _MEASURES], "array shape")
    require([starts[0, SPLITS] == 0, starts[-1, SPLITS] == asked.size], "size")
    require(starts[1:] >= starts[:-1], "tree bounds")
    splits = arrays["questions"].take(np.where(asked, asked, np.cumsum(asked == 0)) - 1)
    positions = _positions(starts)
    for side in _CHILDREN:
        splits[side] = ((arrays[side] >> 1) - _BIAS + positions) ^ -(arrays[side] & 1)
    for name in _MEASURES:
        splits[name] = arrays[name]
    return Trees(splits, arrays["rare_levels"], starts)


def packed_pools(pools: DonorPools) -> dict[str, Any]:
    """Donors ascend within a pool, so each but its first is stored as a step from the last."""
    steps, firsts = np.diff(pools.donors, prepend=np.uint32(0)), pools.offsets[:-1]
    steps[firsts] = pools.donors[firsts]
    return {"leaf_sizes": np.diff(pools.offsets), "donor_steps": steps}


def unpacked_pools(arrays: Mapping[str, Any]) -> DonorPools:
    sizes = arrays["leaf_sizes"]
    offsets = offsets_of(sizes)
    if "donors" in arrays:
        return DonorPools(offsets, arrays["donors"])
    steps = arrays["donor_steps"]
    require(steps.dtype == np.uint32 and steps.shape == (offsets[-1],), "donor")
    require((sizes > 0) & (sizes <= steps.size), "leaf size")
    totals = np.cumsum(steps, dtype=np.uint32)
    return DonorPools(offsets, totals - np.repeat((totals - steps)[offsets[:-1]], sizes))
