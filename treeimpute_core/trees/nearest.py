"""The nearest donor within a pool."""

from typing import Any, NamedTuple

import numpy as np

from treeimpute_core.trees.arrays import Floats, Hashes, Indices, Integers
from treeimpute_core.trees.donors import count_below
from treeimpute_core.trees.jit import kernel, routine
from treeimpute_core.trees.layout import DonorPools, gather_pools, pool_of_each
from treeimpute_core.trees.streams import scramble, uniform_of

# Among many columns no order shortens the search, so a larger pool is sampled.
MAX_CANDIDATES = 256
_UNKNOWN = 0.25  # the squared distance in a column that only the donor lacks


class Space(NamedTuple):
    """Where the donors lie. Distance is Euclidean, over the columns that a recipient has."""

    rows: Floats
    donor_rows: Indices
    columns: Integers  # those compared
    units: Floats  # per column of `rows`; 0 for levels, which are 0 or 1 apart
    # True: the nearest of the whole pool, and a donor that lacks a column is the farthest.
    # False: the nearest of a sample, and no column counts for more than 1.
    exact: bool


@routine
def _distance(space: Space, donor: Any, recipient: Floats) -> float:
    row, total = space.rows[space.donor_rows[donor]], 0.0
    for column in space.columns:
        x, unit = recipient[column], space.units[column]
        square = ((x - row[column]) / unit) ** 2 if unit else np.float64(x != row[column])
        if square != square or row[column] != row[column]:
            square = 1e30 if space.exact else _UNKNOWN
        total += (square if space.exact else min(square, 1.0)) if x == x else 0.0
    return total


@routine
def _nearest(
    space: Space, donors: Indices, along: Floats, recipient: Floats, weights: Floats, key: Any
) -> Any:
    """Search outwards from the recipient's place in `along`, until no donor can be nearer."""
    x = unit = np.nan
    sampled = donors.size > MAX_CANDIDATES
    if space.exact:
        x, unit = recipient[space.columns[0]], space.units[space.columns[0]]
        for column in space.columns:
            sampled &= recipient[column] != recipient[column]
    middle = count_below(along, x) if x == x else 0
    best, least, tied_weight = donors[0], np.inf, 0.0
    for direction in (1, -1):
        at = middle if direction > 0 else middle - 1
        while 0 <= at < (MAX_CANDIDATES if sampled else donors.size):
            if x == x and (((x - along[at]) / unit) ** 2 if unit else x != along[at]) > least:
                break
            key = scramble(key)
            donor = donors[int(uniform_of(~key) * donors.size) if sampled else at]
            distance = _distance(space, donor, recipient)
            if distance <= least:
                # Of tied donors, each is kept with a chance in proportion to its weight.
                tied_weight = weights[donor] + (tied_weight if distance == least else 0.0)
                least = distance
                if uniform_of(key) * tied_weight <= weights[donor]:
                    best = donor
            at += direction
    return best


@kernel
def _search(
    space: Space,
    pools: DonorPools,
    along: Floats,
    chosen: Integers,
    recipients: Floats,
    weights: Floats,
    keys: Hashes,
    out: Integers,
) -> None:
    for i in range(chosen.size):
        start, stop = pools.offsets[chosen[i]], pools.offsets[chosen[i] + 1]
        donors = pools.donors[start:stop]
        out[i] = _nearest(space, donors, along[start:stop], recipients[i], weights, ~keys[i])


def nearest_in_pools(
    pools: DonorPools,
    chosen: Integers,
    space: Space,
    recipients: Floats,
    weights: Floats,
    keys: Hashes,
) -> Integers:
    """Return each recipient's nearest donor in its `chosen` pool. Its key breaks ties."""
    along = np.empty(0)
    if space.exact:
        pools, chosen = gather_pools(pools, chosen)
        along = space.rows[space.donor_rows[pools.donors], space.columns[0]]
        order = np.lexsort([along, pool_of_each(pools)])
        pools, along = DonorPools(pools.offsets, pools.donors[order]), along[order]
    out = np.empty(chosen.size, np.int64)
    _search(space, pools, along, chosen, recipients, weights, keys, out)
    return out
