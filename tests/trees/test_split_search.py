import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.trees import naive
from tests.trees.growers import grow, with_reasons
from treeimpute_core.trees.histogram import new_histogram, tally
from treeimpute_core.trees.layout import gap_for
from treeimpute_core.trees.target import SAMPLE, sorted_target


@numba.njit
def compiled_tally(histogram, codes, n_codes, sample, slots, n_slots):
    return tally(histogram, codes, n_codes, sample, slots, n_slots, False)


@pytest.mark.parametrize("n_slots", [1, 5])
@pytest.mark.parametrize("n_codes", [5, 64, 4096, 9000])
def test_a_reused_histogram_matches_its_definition(n_codes, n_slots):
    rng, histogram = np.random.default_rng(0), new_histogram(n_codes, 5)
    for n_rows in (300, 1, 0, 7):
        codes = rng.integers(n_codes, size=n_rows, dtype=np.uint32)
        codes[:1] = n_codes - 1
        slots = rng.integers(n_slots, size=n_rows, dtype=np.uint8)
        sample = np.zeros(n_rows, SAMPLE)
        sample["y"], sample["weight"] = rng.normal(size=n_rows), rng.random(n_rows)
        outputs = np.eye(n_slots)[slots] if n_slots > 1 else sample["y"][:, None]

        n_bins = compiled_tally(histogram, codes, n_codes, sample, slots, n_slots)

        assert_array_equal(histogram.codes[:n_bins], np.unique(codes))
        for code, totals in zip(np.unique(codes), histogram.totals, strict=False):
            weights = sample["weight"][codes == code].astype(float)
            expected = [weights.size, weights.sum(), *(weights @ outputs[codes == code])]
            assert_allclose(totals[: 2 + n_slots], expected, atol=1e-12)


def left_rows(kind, x, n_levels, target, min_leaf=1):
    """Return which rows the root sends left, or None if it is a leaf."""
    trees, pools = grow(kind, x[:, None], [n_levels], target, min_leaf=min_leaf, max_depth=1)
    if not trees.splits.size:
        return None
    return np.isin(np.arange(x.size), target.rows[naive.members(pools, 0)])


@pytest.mark.parametrize("n_classes", [0, 2, 3, 20])
@pytest.mark.parametrize(
    ("n_levels", "gap_share", "reasons", "min_leaf"),
    [
        (0, 0, [0], 1),
        (0, 0.3, [0], 1),
        (0, 0.3, [0], 14),
        (0, 0.5, [0, 1, 2, 3], 5),
        (0, 1, [0, 1, 2, 3], 1),
        (6, 0, [0], 1),
        (4, 0.3, [0, 3], 1),
    ],
)
def test_the_split_is_the_best_of_all(n_classes, n_levels, gap_share, reasons, min_leaf):
    rng = np.random.default_rng(n_classes)
    for _ in range(4):
        x = with_reasons(1.0 * rng.integers(n_levels or 9, size=40), rng, gap_share, reasons)
        y = 1.0 * rng.integers(n_classes, size=40) if n_classes else rng.normal(size=40)
        outputs = np.eye(n_classes)[y.astype(int)] if n_classes else y[:, None]
        weights = rng.uniform(0.1, 5, 40)
        best = max(
            naive.impurity_fall(left, outputs, weights)
            for left in naive.all_splits(x, n_levels > 0)
            if min_leaf <= left.sum() <= 40 - min_leaf
        )
        # A forest puts levels in order even for many classes, which need not give the best.
        for kind in ["tree"] if n_levels and n_classes > 2 else ["tree", "forest"]:
            left = left_rows(kind, x, n_levels, sorted_target(y, n_classes, weights), min_leaf)
            assert min_leaf <= left.sum() <= 40 - min_leaf
            assert naive.impurity_fall(left, outputs, weights) == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize("kind", ["forest", "tree"])
@pytest.mark.parametrize(("cut", "gaps"), [(3, []), (3, [1, 3]), (3, [3]), (-1, [1, 3]), (-1, [1])])
def test_each_form_of_split_is_found(kind, cut, gaps):
    x = np.tile([*range(8), *gap_for(np.array([1, 3]))], 5)
    wanted = (x <= cut) | np.isin(naive.reasons(x), gaps)
    left = left_rows(kind, x, 0, sorted_target(1.0 * wanted, 0))
    assert_array_equal(left == left[0], wanted == wanted[0])


@pytest.mark.parametrize("kind", ["forest", "tree"])
@pytest.mark.parametrize("n_levels", [12, 40, 300])
def test_many_levels_are_divided_by_the_classes_that_they_hold(kind, n_levels):
    rng = np.random.default_rng(0)
    level = rng.integers(n_levels, size=40 * n_levels)
    wanted = (rng.random(n_levels) < 0.5)[level]
    y = np.where(rng.random(level.size) < 0.3, 0, 1 + 2 * wanted + rng.integers(2, size=level.size))
    left = left_rows(kind, 1.0 * level, n_levels, sorted_target(1.0 * y, 5))
    assert_array_equal(left == left[0], wanted == wanted[0])


@pytest.mark.parametrize("kind", ["forest", "tree"])
def test_no_split_leaves_too_few_rows(kind):
    x = np.repeat([0.0, 1.0], [4, 20])
    assert left_rows(kind, x, 0, sorted_target(x, 0), min_leaf=4).sum() == 4
    assert left_rows(kind, x, 0, sorted_target(x, 0), min_leaf=5) is None
