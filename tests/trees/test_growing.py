import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.trees import naive
from tests.trees.growers import grow, hard_matrix
from treeimpute_core.trees.layout import pool_of_each
from treeimpute_core.trees.soundness import check_trees
from treeimpute_core.trees.target import sorted_target
from treeimpute_core.trees.walking import reach_leaves

KINDS = [
    *((kind, n_classes) for kind in ("forest", "tree") for n_classes in (0, 2, 70)),
    ("linear", 0),
]


def assert_sound(trees, pools, values, target, min_leaf):
    """Each tree is valid, and sends each of its rows wholly to the leaf that holds it."""
    check_trees(trees, pools, values.shape[1], target.y.size)
    assert np.diff(pools.offsets).min() >= min(
        min_leaf, pools.donors.size // (len(trees.starts) - 1)
    )
    reached = reach_leaves(trees, values, target.rows)
    shares = np.zeros((target.y.size, pools.offsets.size - 1))
    shares[reached.positions, reached.pools] = reached.shares * (len(trees.starts) - 1)
    assert_allclose(shares[pools.donors, pool_of_each(pools)], 1)
    for leaf in range(shares.shape[1]):
        assert (np.diff(naive.members(pools, leaf).astype(int)) > 0).all()


def random_target(n_rows, n_classes, rng, weights=None):
    y = rng.integers(n_classes, size=n_rows) if n_classes else rng.normal(size=n_rows) * 1e300
    return sorted_target(1.0 * y, n_classes, weights)


@pytest.mark.parametrize(("kind", "n_classes"), KINDS)
@pytest.mark.parametrize(
    ("n_rows", "min_leaf"), [(1, 1), (2, 1), (3, 1), (3, 9), (64, 1), (700, 5)]
)
def test_rows_reach_the_leaf_that_holds_them(kind, n_classes, n_rows, min_leaf):
    rng = np.random.default_rng(n_rows)
    values, n_levels = hard_matrix(n_rows, rng)
    options = {"n_trees": 3, "row_share": 0.7, "predictor_share": 0.3} if kind == "forest" else {}
    for weights in (None, 10 ** rng.uniform(-200, 100, n_rows)):
        target = random_target(n_rows, n_classes, rng, weights)
        trees, pools = grow(kind, values, n_levels, target, min_leaf=min_leaf, **options)
        assert_sound(trees, pools, values, target, min_leaf)
        assert n_rows < 64 or weights is not None or trees.splits.size > 5


@pytest.mark.parametrize(("kind", "n_classes"), KINDS)
def test_each_awkward_column_alone_is_split_unless_it_is_constant(kind, n_classes):
    rng = np.random.default_rng(0)
    values, n_levels = hard_matrix(300, rng)
    target = random_target(300, n_classes, rng)
    for column, x in enumerate(values.T):
        trees, pools = grow(kind, values[:, [column]], n_levels[[column]], target)
        assert_sound(trees, pools, values[:, [column]], target, 1)
        assert (trees.splits.size > 0) == (np.unique(x.view(np.int64)).size > 1), column


@pytest.mark.parametrize("kind", ["forest", "tree", "linear"])
def test_without_predictors_or_with_a_constant_target_there_is_one_leaf(kind):
    rng = np.random.default_rng(0)
    values, n_levels = hard_matrix(50, rng)
    for y, predictors in ((rng.normal(size=50), []), (np.full(50, 0.1), None)):
        trees, pools = grow(kind, values, n_levels, sorted_target(y, 0), predictors=predictors)
        assert trees.splits.size == 0
        assert_array_equal(pools.donors, np.arange(50))


@pytest.mark.parametrize("kind", ["forest", "tree"])
@pytest.mark.parametrize("max_depth", [1, 7, 100])
def test_a_lopsided_tree_stops_at_its_depth(kind, max_depth):
    x = np.arange(200.0)
    trees, _ = grow(kind, -x[:, None], [0], sorted_target(4**x, 0), max_depth=max_depth)
    depths = np.ones(trees.splits.size, int)
    for node, split in enumerate(trees.splits):
        depths[[child for child in (split["left"], split["right"]) if child >= 0]] = (
            depths[node] + 1
        )
    assert depths.max() == max_depth


def test_a_forest_takes_each_row_equally_often_and_once_a_tree():
    x = np.arange(20.0)
    _, pools = grow("forest", x[:, None], [0], sorted_target(x, 0), n_trees=2000, row_share=0.5)
    assert (np.diff(np.sort(pools.donors.reshape(2000, 10))) > 0).all()
    assert_allclose(np.bincount(pools.donors) / 2000, 0.5, atol=0.04)


@pytest.mark.parametrize("n_levels", [0, 2, 20, 300])
def test_a_forest_sets_apart_a_few_rows_among_many(n_levels):
    x = np.zeros(20_000)
    x[10_001:10_005] = 1
    _, pools = grow("forest", x[:, None], [n_levels], sorted_target(np.arange(x.size) * 1.0, 0))
    assert sorted(np.diff(pools.offsets)) == [4, 19_996]
