"""Which predictor the root splits on."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.trees.growers import grow, with_reasons
from treeimpute_core.trees.target import sorted_target

TRIALS = 500


def win_shares(kind, make):
    rng, wins = np.random.default_rng(0), []
    for _ in range(TRIALS):
        values, n_levels, target = make(rng)
        options = {"interactions": False} if kind in ("linear", "uncorrected") else {}
        trees, _ = grow(kind, values, n_levels, target, min_leaf=2, max_depth=1, **options)
        wins.extend(trees.splits["predictor"][:1])
    return np.bincount(wins, minlength=4) / TRIALS


def noise(n_rows, n_classes):
    """A 2-level, a 20-level, a continuous and a half-missing predictor of nothing."""

    def make(rng):
        numbers = rng.normal(size=n_rows), with_reasons(rng.normal(size=n_rows), rng, 0.5, [0])
        values = np.column_stack([rng.integers([2, 20], size=(n_rows, 2)), *numbers])
        y = 1.0 * rng.integers(n_classes, size=n_rows) if n_classes else rng.normal(size=n_rows)
        return values, [2, 20, 0, 0], sorted_target(y, n_classes)

    return make


@pytest.mark.parametrize("n_rows", [40, 400])
@pytest.mark.parametrize(
    ("kind", "n_classes"), [("forest", 0), ("forest", 3), ("tree", 0), ("tree", 3), ("linear", 0)]
)
def test_on_noise_every_kind_of_predictor_wins_equally_often(kind, n_classes, n_rows):
    assert_allclose(win_shares(kind, noise(n_rows, n_classes)), 0.25, atol=0.07)


def test_on_noise_cart_prefers_many_levels():
    two_levels, twenty_levels, *_ = win_shares("cart", noise(100, 0))
    assert two_levels < 0.05
    assert twenty_levels > 0.6


def linear_in_the_numbers(errors):
    """The node's model is right, so no predictor deserves the split."""

    def make(rng):
        values = np.column_stack([rng.integers([2, 20, 2], size=(200, 3)), rng.normal(size=200)])
        y = 2 * values[:, 2] + values[:, 3] + getattr(rng, errors)(size=200)
        return values, [2, 20, 0, 0], sorted_target(y, 0)

    return make


@pytest.mark.parametrize("errors", ["normal", "uniform", "laplace"])
def test_the_terms_of_a_linear_model_win_their_share(errors):
    assert_allclose(win_shares("linear", linear_in_the_numbers(errors)), 0.25, atol=0.07)


def test_without_the_correction_they_do_not():
    assert win_shares("uncorrected", linear_in_the_numbers("normal"))[2] < 0.12


@pytest.mark.parametrize("kind", ["forest", "tree"])
def test_a_predictor_that_is_mostly_at_its_top_is_found(kind):
    rng = np.random.default_rng(0)
    values = np.minimum(rng.normal(size=(500, 5)), [9, 9, 9, -1, 9])
    target = sorted_target(3.0 * (values[:, 3] < -1) + rng.normal(size=500), 0)
    assert grow(kind, values, [0] * 5, target, max_depth=1)[0].splits["predictor"][0] == 3


@pytest.mark.parametrize(("kind", "n_classes"), [("tree", 0), ("tree", 2), ("linear", 0)])
def test_interaction_tests_find_an_exclusive_or_that_main_effects_miss(kind, n_classes):
    rng, found = np.random.default_rng(0), {True: 0, False: 0}
    for _ in range(40):
        values = np.column_stack([rng.normal(size=(300, 9)), rng.integers(4, size=300)])
        y = 1.0 * ((values[:, 3] > 0) ^ (values[:, 9] % 2 == 0))
        target = sorted_target(y if n_classes else y + rng.normal(0, 0.2, 300), n_classes)
        for pairs in found:
            options = {"min_leaf": 5, "max_depth": 1, "interactions": pairs}
            trees, _ = grow(kind, values, [0] * 9 + [4], target, **options)
            found[pairs] += trees.splits["predictor"][0] in (3, 9)
    assert found[True] >= 32
    assert found[False] <= 16
