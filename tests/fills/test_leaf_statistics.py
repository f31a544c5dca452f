"""Fills read the right statistic of a leaf, with and without weights."""

import numpy as np
import pandas as pd
import pytest

from treeimpute_core import impute


@pytest.fixture
def skewed(rng):
    """Two groups, each with a mean well above its median."""
    high = rng.random(3000) < 0.5
    return pd.DataFrame(
        {"high": high, "y": np.where(high, 20 + 3 * (e := rng.exponential(size=3000)), e)}
    )


@pytest.fixture
def weighted(rng):
    """Values near 1, 5 and 9 that are equally common, and that weigh 1, 3 and 0."""
    kind = rng.integers(3, size=3000)
    y = 1 + 4 * kind + rng.normal(size=3000) / 10
    return pd.DataFrame({"site": "one", "w": np.array([1.0, 3.0, 0.0])[kind], "y": y})


def test_distribution_draw_has_each_leafs_mean_and_variance(refill, tree_method, skewed):
    donors, filled = refill(skewed, tree_method, "distribution-draw")
    theirs, own = (part.groupby("high").y for part in (donors, filled))
    assert ((own.mean() - theirs.mean()).abs() < 0.12 * theirs.std()).all()
    assert (own.std() / theirs.std()).between(0.85, 1.15).all()
    assert not filled.y.isin(donors.y).any()


def test_the_median_is_a_donors_value_in_the_middle_of_the_leaf(refill, tree_method, skewed):
    donors, filled = refill(skewed, tree_method, "node-mean", statistic="median")
    assert filled.y.isin(donors.y).all()
    for high, fills in filled.groupby("high").y:
        ranks = donors.y[donors.high == high].sort_values().searchsorted(fills)
        assert ranks / (donors.high == high).sum() == pytest.approx(0.5, abs=0.04)


def test_the_mean_is_the_leafs(refill, tree_method, skewed):
    donors, filled = refill(skewed, tree_method, "node-mean")
    means = filled.high.map(donors.groupby("high").y.mean())
    assert filled.y.tolist() == pytest.approx(means.tolist(), abs=0.05)


def test_an_even_count_has_the_lower_median_and_levels_the_likeliest():
    frame = pd.DataFrame({"y": [1, 2, 5, 900, None], "level": ["a", "c", "c", "z", None]})
    assert impute(frame, method="mean-mode", statistic="median").iloc[4].tolist() == [2, "c"]


@pytest.mark.parametrize("fill", ["random-draw", "hot-deck", "residual-draw", "distribution-draw"])
def test_draws_follow_the_weights(refill, method, fill, weighted):
    _, filled = refill(weighted, method, fill, weight="w")
    assert filled.y.max() < 6
    assert filled.y.mean() == pytest.approx(4, abs=0.25)
    assert filled.y.var() == pytest.approx(3, rel=0.2)


@pytest.mark.parametrize("fill", ["random-draw", "hot-deck", "residual-draw", "distribution-draw"])
def test_draws_of_levels_follow_the_weights(refill, method, fill, weighted):
    levels = weighted.assign(y=weighted.y.round().astype(str))
    _, filled = refill(levels, method, fill, weight="w")
    shares = filled.y.value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({"1.0": 0.25, "5.0": 0.75}, abs=0.06)


@pytest.mark.parametrize(("statistic", "expected"), [("mean", 4), ("median", 4.96)])
def test_the_mean_and_median_follow_the_weights(refill, method, weighted, statistic, expected):
    _, filled = refill(weighted, method, "node-mean", weight="w", statistic=statistic)
    assert filled.y.to_numpy() == pytest.approx(expected, abs=0.15 if statistic == "mean" else 0.03)
