import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.trees import naive
from tests.trees.growers import grow
from treeimpute_core import Imputer
from treeimpute_core.trees.linear.linear_leaves import (
    evaluate,
    fit_linear_models,
    in_own_units,
    scale_regressors,
)
from treeimpute_core.trees.losses import NodeRows
from treeimpute_core.trees.target import SAMPLE, sorted_target


def fit(x, y, weights):
    """Return the slopes by column, and the fitted values."""
    sample, regressors = np.zeros(y.size, SAMPLE), scale_regressors(x)
    sample["row"], sample["weight"], sample["y"] = np.arange(y.size), weights, y
    root = NodeRows(sample, np.array([[0, y.size]]))
    model = in_own_units(
        fit_linear_models(regressors.values, np.arange(x.shape[1]), root), regressors
    )
    fitted = evaluate(model, np.zeros(y.size, np.int64), x, sample["row"].copy())
    return dict(model.terms[["column", "slope"]].tolist()), fitted


def test_selection_and_slopes_match_least_squares():
    rng, n_dropped = np.random.default_rng(0), 0
    for n_rows in [1, 2, 3, 8, 20, 60, 60, 200, 200, 200]:
        x = rng.normal(size=(n_rows, 9))
        y = x[:, 0] + x[:, 1] + 0.3 * x[:, 2] + rng.normal(0, 0.3, n_rows)
        x[:, 3] = x[:, 0] + x[:, 1] + rng.normal(0, 0.5, n_rows)  # enters first, and leaves
        x[rng.random(n_rows) < 0.3, 2] = np.nan
        x[:, 1] = 50 + 10 * x[:, 1]
        x[:, 4], x[:, 5], x[:, 6] = 0.1, np.nan, x[:, 0]
        weights = rng.integers(1, 9, n_rows) / 8
        with np.errstate(all="ignore"):
            expected, expected_fit, dropped = naive.stepwise(x, y, weights)
        slopes, fitted = fit(x, y, weights)
        assert slopes == pytest.approx(expected)
        assert_allclose(fitted, expected_fit)
        n_dropped += dropped
    assert n_dropped


def test_an_exact_fit_takes_no_further_terms_whatever_the_units():
    x = np.random.default_rng(0).normal(size=(100, 6))
    y = x[:, 0] - x[:, 1]
    slopes, fitted = fit(x * [1e300, 1e-300, 1, 1, 1, 1], y, np.ones(100))
    assert slopes == pytest.approx({0: 1e-300, 1: -1e300}, rel=1e-9, abs=0)
    assert_allclose(fitted, y, atol=1e-9)


def test_a_model_and_a_tree_stop_at_thirty_terms():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 40))
    y = x.sum(axis=1)
    assert len(fit(x, y, np.ones(600))[0]) == 30
    assert grow("linear", x, [0] * 40, sorted_target(y, 0), min_leaf=150)[0].splits.size


def test_a_kink_is_cut_where_it_is():
    x = np.linspace(0, 1, 401)
    trees, _ = grow("linear", x[:, None], [0], sorted_target(abs(x - 0.251), 0), min_leaf=20)
    assert trees.splits["threshold"][0] == pytest.approx(0.251, abs=0.003)


def pieces(n_rows, seed):
    """Return a table whose `y` is linear in pieces, and the mean of `y` in each row."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-1, 1, (n_rows, 3)), columns=["a", "b", "c"])
    frame["group"] = rng.choice(["up", "down"], n_rows)
    mean = (
        np.where(frame["group"] == "up", 2 + 3 * frame["a"], -2 * frame["b"]) + 2 * frame["c"].abs()
    )
    return frame.assign(y=mean + rng.normal(0, 0.1, n_rows)), mean


def fills(train, new, **options):
    return Imputer(columns=["y"], **options).fit(train).transform(new.assign(y=np.nan))["y"]


def test_linear_leaves_recover_linear_pieces_far_better_than_constant_ones():
    (train, _), (new, mean) = pieces(1000, 0), pieces(500, 1)
    linear, constant = (
        np.mean((fills(train, new, method=method, fill="node-mean") - mean) ** 2)
        for method in ("guide-stepwise", "guide-tree")
    )
    assert linear < constant / 10


@pytest.fixture
def line():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 500)
    return pd.DataFrame({"x": x, "y": 3 * x + rng.normal(0, 0.3, 500)})


def test_predictions_are_clipped_and_a_gap_stands_at_the_mean(line):
    new = pd.DataFrame({"x": [-1e308, -5, 5, np.nan, 15, 1e308]})
    filled = fills(line, new, method="guide-stepwise", fill="node-mean")
    low, high = line["y"].min(), line["y"].max()
    assert_allclose(filled, [low, low, 15, line["y"].mean(), high, high], atol=0.05)
    assert filled.between(low, high).all()


@pytest.mark.parametrize("fill", ["random-draw", "hot-deck", "residual-draw", "distribution-draw"])
def test_draws_follow_the_trend_within_a_leaf(line, fill):
    new = pd.DataFrame({"x": np.linspace(0.5, 9.5, 400)})
    errors = fills(line, new, method="guide-stepwise", fill=fill, min_leaf=500) - 3 * new["x"]
    assert abs(errors.mean()) < 0.1
    assert 0.2 < errors.std() < 0.5
