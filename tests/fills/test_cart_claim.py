"""Iterative CART beside classical treatments, and that those are implemented fairly."""

import numpy as np
import pytest

from benchmarks import cart_claim

DRAW = "iterative-cart/random-draw"


def worst_bias(case):
    bias, _ = cart_claim.simulate(case, n_rows=1500, trials=6, labels=[DRAW])
    return bias.abs().max(axis=1)


@pytest.mark.parametrize("case", ["curved", "steps"])
def test_cart_has_the_least_bias_when_relations_are_not_linear(case):
    worst = worst_bias(case)
    assert worst[DRAW] < worst[["mean fill", "Gaussian EM"]].min() / 2
    assert worst[DRAW] < worst["cell hot deck"]


def test_em_has_the_least_bias_when_its_model_is_true():
    worst = worst_bias("linear")
    assert worst.idxmin() == "Gaussian EM"
    assert worst["Gaussian EM"] < 0.015


def test_em_reaches_the_closed_form_for_one_column_with_gaps():
    x, y = cart_claim.generate("curved", 500, seed=0)[1][:, [0, 2]].T
    seen = ~np.isnan(y)
    line = np.polyfit(x[seen], y[seen], 1)
    unexplained = np.var(y[seen] - np.polyval(line, x[seen]))
    mean, covariance = cart_claim.gaussian_em(np.column_stack([x, y]))
    assert mean[1] == pytest.approx(np.polyval(line, x.mean()), abs=1e-5)
    expected = [line[0] * x.var(), line[0] ** 2 * x.var() + unexplained]
    assert covariance[1] == pytest.approx(expected, abs=1e-5)


def test_the_cell_hot_deck_fills_every_gap_from_like_donors():
    truth, gappy = cart_claim.generate("linear", 1000, seed=0)
    filled, lost = cart_claim.cell_hot_deck(gappy, seed=0), np.isnan(gappy)
    assert np.array_equal(filled[~lost], gappy[~lost])
    for column in np.flatnonzero(lost.any(axis=0)):
        fills, rows = filled[lost[:, column], column], lost[:, column]
        assert np.isin(fills, gappy[:, column]).all()
        assert np.corrcoef(fills, truth[rows, column])[0, 1] > 0.2
