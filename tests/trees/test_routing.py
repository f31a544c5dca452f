import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.trees import naive
from tests.trees.growers import grow, hard_matrix, with_reasons
from treeimpute_core.trees.prediction import leaf_values, predict, predict_out_of_bag
from treeimpute_core.trees.routing import draw_leaves
from treeimpute_core.trees.target import sorted_target
from treeimpute_core.trees.walking import reach_leaves

TREES = range(3)
# More than a block of rows, in no order.
NEW_ROWS = np.arange(289, 149, -1, dtype=np.uint32)


@pytest.fixture(scope="module", params=[0, 5], ids=["numbers", "classes"])
def forest(request):
    """A forest on the first 150 rows. The others bring new gaps and levels."""
    rng, n_classes = np.random.default_rng(0), request.param
    values, n_levels = hard_matrix(290, rng)
    values[150:] = np.apply_along_axis(with_reasons, 0, values[150:], rng, 0.5)
    values[150] = np.nan
    y = 1.0 * rng.integers(n_classes or 100, size=150)
    y[values[:150, 5] % 2 == 0] = 0  # so that some of a split's levels are beyond its masks
    target = sorted_target(y, n_classes, rng.uniform(0.1, 5, 150))
    shape = {"n_trees": 3, "row_share": 0.6, "predictor_share": 0.2, "min_leaf": 4}
    return *grow("forest", values, n_levels, target, **shape), target, values


def expected_shares(trees, row):
    shares = np.zeros(trees.starts[-1, 2])
    for tree in TREES:
        for leaf, share in naive.leaf_shares(trees, tree, row).items():
            shares[leaf] = share / len(TREES)
    return shares


def test_rows_reach_the_leaves_of_a_recursive_descent(forest):
    trees, _, _, values = forest
    reached = reach_leaves(trees, values, NEW_ROWS)
    shares = np.zeros((NEW_ROWS.size, trees.starts[-1, 2]))
    np.add.at(shares, (reached.positions, reached.pools), reached.shares)
    assert_allclose(shares, [expected_shares(trees, row) for row in values[NEW_ROWS]])
    assert (np.diff(reached.positions) >= 0).all()
    assert trees.rare_levels.size
    assert reached.pools.size > 2 * len(TREES) * NEW_ROWS.size  # many rows were undecided


def test_a_row_that_no_node_can_decide_gets_the_overall_mean():
    rng = np.random.default_rng(0)
    values, weights = np.append(rng.normal(size=(99, 2)), [[np.nan] * 2], axis=0), rng.random(99)
    target = sorted_target(np.exp(values[:99, 0]), 0, weights)
    trees, pools = grow("forest", values, [0, 0], target)
    leaves = leaf_values(pools, target.y, target.weights, 0)
    predicted = predict(trees, leaves, 0, values, np.full(300, 99, np.uint32))
    # A forest rounds its shares, by far less than a row.
    assert_allclose(predicted, np.average(target.y, weights=target.weights), rtol=3e-3)


def test_predictions_average_the_leaves_whatever_the_batch(forest):
    trees, pools, target, values = forest
    leaves = leaf_values(pools, target.y, target.weights, target.n_classes)
    predicted = predict(trees, leaves, target.n_classes, values, np.tile(NEW_ROWS, 30))
    expected = [naive.prediction(trees, pools, target, row, TREES) for row in values[NEW_ROWS]]
    assert_allclose(predicted[: NEW_ROWS.size], expected)
    assert_array_equal(predicted[: NEW_ROWS.size], predicted[-NEW_ROWS.size :])
    assert not len(predict(trees, leaves, target.n_classes, values, NEW_ROWS[:0]))


def test_out_of_bag_predictions_ask_only_trees_without_the_row(forest):
    trees, pools, target, values = forest
    bags = pools.donors.reshape(len(TREES), -1)
    outputs = np.eye(5)[target.y.astype(int)] if target.n_classes else target.y
    for donor, predicted in enumerate(predict_out_of_bag(trees, pools, target, values)):
        expected = np.average(outputs, axis=0, weights=target.weights)
        if others := [tree for tree in TREES if donor not in bags[tree]]:
            expected = naive.prediction(trees, pools, target, values[target.rows[donor]], others)
        assert_allclose(predicted, expected)


def test_leaves_are_drawn_by_their_shares(forest):
    trees, _, _, values = forest
    keys = np.arange(20_000, dtype=np.uint64)
    for row in range(150, 156):
        leaves = draw_leaves(trees, values, np.full(keys.size, row, np.uint32), keys)
        expected = expected_shares(trees, values[row])
        assert expected[leaves].all()
        assert_allclose(
            np.bincount(leaves, minlength=expected.size) / keys.size, expected, atol=0.012
        )
