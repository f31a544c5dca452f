"""What residual-draw and distribution-draw both promise, since they invent values."""

import numpy as np
import pandas as pd
import pytest

N = 2400
pytestmark = pytest.mark.parametrize("fill", ["residual-draw", "distribution-draw"])


def test_the_mean_and_variance_are_kept(refill, method, fill, rng):
    x = rng.normal(size=N)
    donors, filled = refill(pd.DataFrame({"x": x, "y": x + rng.normal(size=N)}), method, fill)
    assert filled.y.mean() == pytest.approx(donors.y.mean(), abs=0.15)
    assert filled.y.var() == pytest.approx(donors.y.var(), rel=0.15)


def test_the_spread_follows_the_level(refill, tree_method, fill, rng):
    x = rng.random(N)
    truth = pd.DataFrame({"x": x, "y": 10 * x + (0.5 + 3 * x) * rng.normal(size=N)})
    _, filled = refill(truth, tree_method, fill)
    noise = filled.y - 10 * filled.x
    quiet, loud = noise[filled.x < 0.3].std(), noise[filled.x > 0.7].std()
    assert loud == pytest.approx(3.05, rel=0.2)
    # The truth is 1. A pruned tree adds the trend within its leaves; one pool would give 2.2.
    assert 0.8 < quiet < 1.5


def test_incomes_keep_their_range_and_their_zeros(refill, tree_method, fill, rng):
    x = rng.normal(size=N)
    earns = rng.random(N) < np.where(x > 0, 0.9, 0.2)
    truth = pd.DataFrame({"x": x, "y": earns * np.exp(x / 2 + rng.normal(size=N) / 2)})
    donors, filled = refill(truth, tree_method, fill)
    assert filled.y.between(0, donors.y.max()).all()
    assert (filled.y[filled.x > 0] == 0).mean() == pytest.approx(0.1, abs=0.06)
    assert (filled.y[filled.x < 0] == 0).mean() == pytest.approx(0.8, abs=0.06)


def test_values_do_not_pile_up_at_the_bounds(refill, tree_method, fill, rng):
    x = rng.normal(size=N)
    truth = pd.DataFrame({"x": x, "y": 1 / (1 + np.exp(-4 * x - rng.normal(size=N)))})
    donors, filled = refill(truth, tree_method, fill)
    assert filled.y.between(donors.y.min(), donors.y.max()).all()
    assert filled.y.isin([donors.y.min(), donors.y.max()]).mean() < 0.02
    assert filled.y.isin(donors.y).mean() < 0.3


def test_whole_numbers_keep_their_step(refill, tree_method, fill, rng):
    x = rng.normal(size=600)
    truth = pd.DataFrame({"x": x, "y": 50 + 100 * np.rint(30 * x + 9 * rng.normal(size=600))})
    donors, filled = refill(truth, tree_method, fill)
    assert (filled.y % 100 == 50).all()
    assert not filled.y.isin(donors.y).all()


def test_days_stay_days(refill, fill, rng):
    x = rng.normal(size=400)
    days = pd.to_timedelta(np.rint(300 * x + 90 * rng.normal(size=400)), unit="D")
    truth = pd.DataFrame({"x": x, "y": pd.Timestamp("2020-01-01") + days})
    donors, filled = refill(truth, "guide-forest", fill)
    assert (filled.y == filled.y.dt.normalize()).all()
    assert not filled.y.isin(donors.y).all()


@pytest.mark.parametrize(
    "shares", [[0.1, 0.25, 0.3, 0.25, 0.1], [0.2] * 5, [0.75, 0.2, 0.04, 0.007, 0.003]]
)
def test_rounding_keeps_the_moments_of_a_short_scale(refill, fill, shares, rng):
    truth = pd.DataFrame({"y": rng.choice([1.0, 2, 3, 4, 5], 40_000, p=shares)})
    donors, filled = refill(truth, "mean-mode", fill)
    assert filled.y.mean() == pytest.approx(donors.y.mean(), abs=0.03 * donors.y.std())
    assert filled.y.var() == pytest.approx(donors.y.var(), rel=0.05)


def test_levels_are_drawn_by_their_shares(refill, tree_method, fill, rng):
    x = rng.normal(size=N)
    yes = rng.random(N) < np.where(x > 0, 0.8, 0.3)
    _, filled = refill(pd.DataFrame({"x": x, "y": np.where(yes, "yes", "no")}), tree_method, fill)
    shares = (filled.y == "yes").groupby(filled.x > 0).mean()
    assert shares.tolist() == pytest.approx([0.3, 0.8], abs=0.08)


@pytest.mark.parametrize("observed", [[7.5], [0.0, 0.0], [0.0, 3.5], [-1.7e308, 1.7e308]])
def test_columns_with_next_to_nothing_observed(refill, method, fill, observed):
    truth = pd.DataFrame({"y": np.repeat(observed, 2)}).assign(x=lambda t: t.index / 3)
    _, filled = refill(truth, method, fill)
    assert filled.y.between(observed[0], observed[-1]).all()
