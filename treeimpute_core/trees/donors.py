"""Choosing donors within pools."""

import numpy as np

from treeimpute_core.trees.arrays import Floats, Integers
from treeimpute_core.trees.jit import kernel
from treeimpute_core.trees.layout import DonorPools


@kernel
def _draw(
    pools: DonorPools,
    weights: Floats,
    chosen: Integers,
    uniforms: Floats,
    order: Integers,
    running: Floats,
    out: Integers,
) -> None:
    pool, size = -1, 0
    for i in order:
        donors = pools.donors[pools.offsets[chosen[i]] :]
        if chosen[i] != pool:
            pool, total = chosen[i], 0.0
            size = pools.offsets[pool + 1] - pools.offsets[pool]
            for j in range(size):
                total += weights[donors[j]]
                running[j] = total
        wanted, low, high = uniforms[i] * running[size - 1], 0, size - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if running[middle] <= wanted else (low, middle)
        out[i] = donors[low]


def draw_from_pools(
    pools: DonorPools, weights: Floats, chosen: Integers, uniforms: Floats
) -> Integers:
    """Return a donor from each `chosen` pool, with chances in proportion to `weights`."""
    out = np.empty(chosen.size, np.int64)
    largest = (pools.offsets[chosen + 1] - pools.offsets[chosen]).max(initial=0)
    # In pool order, a large pool's weights are added up once.
    _draw(pools, weights, chosen, uniforms, np.argsort(chosen), np.empty(largest), out)
    return out
