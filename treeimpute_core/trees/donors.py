"""Choosing donors within pools."""

from typing import Any

import numpy as np

from treeimpute_core.trees.arrays import Floats, Integers, Records
from treeimpute_core.trees.jit import kernel, routine
from treeimpute_core.trees.layout import DonorPools, PoolShares, gather_pools


@routine
def count_below(ascending: Records, limit: Any) -> int:
    low, high = 0, ascending.size
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < limit else (low, middle)
    return low


def draw_between(start: Integers, stop: Integers, weights: Floats, uniforms: Floats) -> Integers:
    """Return a position in each slice, with chances in proportion to `weights`."""
    if (weights == 1).all():  # the same result, without the search
        return np.minimum((start + uniforms * (stop - start)).astype(np.int64), stop - 1)
    running = np.append(0, weights.cumsum())
    wanted = running[start] + uniforms * (running[stop] - running[start])
    return (np.searchsorted(running, wanted, "right") - 1).clip(start, stop - 1)


@kernel
def _accumulate(offsets: Integers, running: Floats) -> None:
    for pool in range(offsets.size - 1):
        for i in range(offsets[pool] + 1, offsets[pool + 1]):
            running[i] += running[i - 1]


def _running_weights(pools: DonorPools, weights: Floats) -> Floats:
    """Add up the donors' weights within each pool."""
    running = weights[pools.donors]
    _accumulate(pools.offsets, running)
    return running


@kernel
def _draw(
    pools: DonorPools, running: Floats, chosen: Integers, uniforms: Floats, out: Integers
) -> None:
    for i in range(chosen.size):
        start, stop = pools.offsets[chosen[i]], pools.offsets[chosen[i] + 1]
        wanted = uniforms[i] * running[stop - 1]
        out[i] = pools.donors[start + count_below(running[start : stop - 1], wanted)]


def draw_from_pools(
    pools: DonorPools, weights: Floats, chosen: Integers, uniforms: Floats
) -> Integers:
    """Return a donor from each `chosen` pool, with chances in proportion to `weights`."""
    pools, chosen = gather_pools(pools, chosen)
    out = np.empty(chosen.size, np.int64)
    _draw(pools, _running_weights(pools, weights), chosen, uniforms, out)
    return out


@kernel
def _medians(
    pools: DonorPools, running: Floats, shares: PoolShares, n_donors: int, out: Integers
) -> None:
    first = 0
    for position in range(out.size):
        stop = first
        while stop < shares.positions.size and shares.positions[stop] == position:
            stop += 1
        # Donors ascend by value, so the median is the first donor with half the weight up to it.
        low, high = 0, n_donors - 1
        while low < high:
            middle, mass = (low + high) // 2, 0.0
            for i in range(first, stop):
                start, end = pools.offsets[shares.pools[i]], pools.offsets[shares.pools[i] + 1]
                n_below = count_below(pools.donors[start:end], middle + 1)
                if n_below:
                    mass += shares.shares[i] * running[start + n_below - 1] / running[end - 1]
            low, high = (low, middle) if mass >= 0.5 - 1e-12 else (middle + 1, high)
        out[position], first = low, stop


def median_donors(pools: DonorPools, weights: Floats, shares: PoolShares) -> Integers:
    """Return each row's weighted lower median, among the donors of all its pools."""
    pools, chosen = gather_pools(pools, shares.pools)
    out = np.empty(shares.positions[-1] + 1, np.int64)
    _medians(
        pools, _running_weights(pools, weights), shares._replace(pools=chosen), weights.size, out
    )
    return out
