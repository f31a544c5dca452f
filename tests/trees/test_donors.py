import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.trees import naive
from treeimpute_core.trees.donors import draw_between, draw_from_pools, median_donors
from treeimpute_core.trees.layout import DonorPools, PoolShares
from treeimpute_core.trees.nearest import Space, nearest_in_pools

N_DONORS = 600


def pools_sized(sizes, rng):
    donors = [np.sort(rng.choice(N_DONORS, size, replace=False)) for size in sizes]
    return DonorPools(np.cumsum([0, *sizes]), np.concatenate(donors).astype(np.uint32))


def test_weights_of_one_draw_as_other_equal_weights_do():
    rng = np.random.default_rng(0)
    start, uniforms = rng.integers(500, size=1000), np.append(rng.random(998), [0, 1 - 2**-53])
    stop = start + rng.integers(1, 100, size=1000)
    ones, twos = (draw_between(start, stop, np.full(N_DONORS, w), uniforms) for w in (1.0, 2.0))
    assert (ones == twos).all()
    assert (ones[-2], ones[-1]) == (start[-2], stop[-1] - 1)


def test_donors_are_drawn_by_weight():
    rng = np.random.default_rng(0)
    pools, weights = pools_sized([3, 1, 2, 40], rng), rng.lognormal(size=N_DONORS)
    weights[naive.members(pools, 2)] *= 1e-200
    uniforms = np.linspace(0, 1 - 2**-53, 5000)
    drawn = draw_from_pools(pools, weights, np.repeat([3, 1, 2], 5000), np.tile(uniforms, 3))
    for pool, donors in zip([3, 1, 2], drawn.reshape(3, -1), strict=True):
        own = naive.members(pools, pool)
        assert np.isin(donors, own).all()
        shares = np.bincount(donors, minlength=N_DONORS)[own] / 5000
        assert_allclose(shares, weights[own] / weights[own].sum(), atol=5e-4)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_median_is_the_first_donor_with_half_the_weight(weighted):
    rng = np.random.default_rng(0)
    pools = pools_sized([1, 2, 6, 7, 300], rng)
    weights = rng.lognormal(size=N_DONORS) if weighted else np.ones(N_DONORS)
    chosen = [np.array(some) for some in naive.subsets(range(5))[1:]]
    parts = [rng.dirichlet(np.ones(some.size)) for some in chosen]
    positions = np.repeat(np.arange(len(chosen)), [some.size for some in chosen])
    shares = PoolShares(positions, np.concatenate(chosen), np.concatenate(parts))
    for median, some, part in zip(
        median_donors(pools, weights, shares), chosen, parts, strict=True
    ):
        mass = np.zeros(N_DONORS)
        for pool, share in zip(some, part, strict=True):
            own = naive.members(pools, pool)
            mass[own] += share * weights[own] / weights[own].sum()
        assert median == np.flatnonzero(np.cumsum(mass) > 0.5 - 1e-9)[0]


def distances(donors, recipient, units, exact):
    squares = np.where(
        units > 0, ((donors - recipient) / (units + (units == 0))) ** 2, donors != recipient
    )
    squares = np.where(np.isnan(donors), 1e30 if exact else 0.25, squares)
    return (squares if exact else np.minimum(squares, 1))[:, ~np.isnan(recipient)].sum(axis=1)


@pytest.mark.parametrize(("exact", "largest"), [(True, 500), (False, 256)])
@pytest.mark.parametrize("columns", [[0], [2], [0, 1, 2], [2, 1]])
def test_the_nearest_donor_is_found(exact, largest, columns):
    rng, units = np.random.default_rng(0), np.array([2.0, 0.5, 0.0])
    rows = np.column_stack([rng.normal(size=(800, 2)).round(2), rng.integers(4, size=800)])
    rows[rng.random(rows.shape) < 0.2] = np.nan
    pools, chosen = pools_sized([1, 2, 9, largest], rng), rng.integers(4, size=200)
    donor_rows, recipients = rng.permutation(N_DONORS).astype(np.uint32), rows[N_DONORS:]
    space, keys = (
        Space(rows, donor_rows, np.array(columns), units, exact),
        np.arange(200, dtype="u8"),
    )

    found = nearest_in_pools(pools, chosen, space, recipients, np.ones(N_DONORS), keys)

    for donor, pool, recipient in zip(found, chosen, recipients, strict=True):
        apart = distances(rows[donor_rows][:, columns], recipient[columns], units[columns], exact)
        assert donor in naive.members(pools, pool)
        assert apart[donor] == pytest.approx(apart[naive.members(pools, pool)].min())


@pytest.mark.parametrize("exact", [False, True])
def test_equally_near_donors_are_drawn_by_weight(exact):
    rows, donors = np.array([[-0.5], [0.5], [0.5], [0.75]]), np.arange(4, dtype=np.uint32)
    found = nearest_in_pools(
        DonorPools(np.array([0, 4]), donors),
        np.zeros(10_000, np.int64),
        Space(rows, donors, np.array([0]), np.ones(1), exact),
        np.zeros((10_000, 1)),
        np.array([1.0, 3.0, 6.0, 99.0]),
        np.arange(10_000, dtype=np.uint64),
    )
    assert_allclose(np.bincount(found) / 10_000, [0.1, 0.3, 0.6], atol=0.015)
