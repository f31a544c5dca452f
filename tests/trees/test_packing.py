import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.trees.growers import grow, hard_matrix
from treeimpute_core.trees import packing
from treeimpute_core.trees.layout import single_leaf
from treeimpute_core.trees.target import sorted_target


def grown(kind):
    if kind == "leaf":
        return single_leaf(5)
    rng = np.random.default_rng(0)
    values, n_levels = hard_matrix(400, rng)
    options = {"n_trees": 5, "row_share": 0.7} if kind == "forest" else {}
    return grow(kind, values, n_levels, sorted_target(rng.normal(size=400), 0), **options)


@pytest.mark.parametrize("kind", ["forest", "cart", "leaf"])
def test_packing_loses_nothing(kind):
    trees, pools = grown(kind)
    arrays = packing.packed_trees(trees) | packing.packed_pools(pools)
    again = [*packing.unpacked_trees(arrays), *packing.unpacked_pools(arrays)]
    assert [a.tobytes() for a in again] == [a.tobytes() for a in (*trees, *pools)]


def test_shortening_keeps_whole_numbers_that_fit_and_rounds_the_rest():
    values = np.array([0, -3, 255, 257, 1 / 3, 1e300])
    short = packing.shortened(values, 8)
    assert_array_equal(short[:4], [0, -3, 255, 256])
    assert short == pytest.approx(values, rel=2**-8)


def test_sizes_that_add_up_only_by_overflowing_are_refused():
    arrays = packing.packed_trees(grown("forest")[0])
    arrays["starts"][1:-1, 0] = [3 << 61, -3 << 61, 0, 0]
    with pytest.raises(ValueError, match="invalid tree bounds"):
        packing.unpacked_trees(arrays)


def test_a_column_of_children_is_refused_before_it_is_broadcast():
    arrays = packing.packed_trees(grown("forest")[0])
    with pytest.raises(ValueError, match="invalid array shape"):
        packing.unpacked_trees(arrays | {"left": arrays["left"][:, None]})
