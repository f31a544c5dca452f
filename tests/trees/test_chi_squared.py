import numba
import numpy as np
import pytest
from scipy.stats import chi2

from tests.trees import naive
from tests.trees.growers import grow, hard_matrix, with_reasons
from treeimpute_core.trees.binning import bin_predictors
from treeimpute_core.trees.guide import lane_statistics as lanes
from treeimpute_core.trees.guide.chi_squared import (
    exact_score,
    level_statistic,
    new_level_buffer,
    one_degree_score,
)
from treeimpute_core.trees.lanes import store
from treeimpute_core.trees.target import SAMPLE, sorted_target

# Rows and labels. Runs of more than 255 rows would overflow a byte.
NODES = [(2, 2), (11, 2), (59, 3), (255, 2), (256, 40), (1500, 2)]


@numba.njit
def run_lanes(narrow, sample, run_ends, step, traits, cuts, buffer):
    for lane in range(0, narrow.shape[1], 32):
        found = lanes.range_cuts(narrow, lane, sample, traits)
        statistics, n_groups = lanes.lane_statistics(narrow, lane, sample, run_ends, step, found)
        store(buffer, 0, lane, statistics)
        store(buffer, 1, lane, n_groups)
        for i in range(4):
            store(cuts, i, lane, found[i])


@numba.njit
def run_few_levels(codes, sample, run_ends):
    return lanes.few_levels_statistic(codes, sample, run_ends, 1)


def node_of(n_rows, n_labels, rng):
    """Return shuffled rows, their ascending labels, and where each label's run ends."""
    sample, labels = np.zeros(n_rows, SAMPLE), np.sort(np.arange(n_rows) % n_labels)
    sample["row"] = rng.permutation(n_rows)
    return sample, labels, np.cumsum(np.bincount(labels))


def lane_groups(values, n_levels, sample, run_ends, step=1):
    """Return each row's group in each column, and the lanes' results."""
    binned = bin_predictors(values, np.array(n_levels))
    width = binned.narrow.shape[1]
    cuts, buffer = np.zeros((4, width), np.uint8), np.zeros((2, width), np.float32)
    run_lanes(binned.narrow, sample, run_ends, step, lanes.lane_traits(binned), cuts, buffer)
    assert (cuts[1:] >= cuts[:-1]).all()
    return (binned.narrow[:, None, :] > cuts).sum(axis=1), buffer


@pytest.mark.parametrize(
    ("statistic", "degrees", "score"),
    [
        (94.65, 3, 78.40),
        (413.066, 8, 334.6),
        (50.069, 5, 36.75),
        (32.09, 3, 24.85),
        (27.384, 3, 21.81),
    ],
)
def test_scores_match_those_that_guide_prints(statistic, degrees, score):
    assert one_degree_score(statistic, degrees) == pytest.approx(score, rel=5e-4)


@pytest.mark.parametrize("degrees", [1, 2, 3, 19, 500])
def test_a_score_is_about_as_unlikely_as_its_statistic_and_never_above_it(degrees):
    for p in (0.3, 0.05, 1e-3):
        assert one_degree_score(chi2.isf(p, degrees), degrees) == pytest.approx(
            chi2.isf(p, 1), 0.06
        )
    assert all(one_degree_score(x, degrees) <= x for x in np.geomspace(1e-6, 1e7, 300))


@pytest.mark.parametrize("degrees", [1, 2, 3, 8, 19, 100])
def test_an_exact_score_has_the_p_value_of_a_moderate_statistic(degrees):
    for p in (1, 0.999, 0.9, 0.3, 1e-4):
        expected = pytest.approx(chi2.isf(p, 1), rel=1e-4, abs=1e-7)
        assert exact_score(chi2.isf(p, degrees), degrees) == expected
    assert exact_score(1e6, degrees) == one_degree_score(1e6, degrees)


@pytest.mark.parametrize(("n_rows", "n_labels"), NODES)
def test_tests_of_levels_match_scipy(n_rows, n_labels):
    rng, buffer = np.random.default_rng(0), new_level_buffer(300)
    sample, labels, run_ends = node_of(n_rows, n_labels, rng)
    for n_codes in (1, 2, 32, 300):
        codes = rng.integers(n_codes, size=n_rows, dtype=np.uint32)
        expected = pytest.approx(naive.pearson(labels, codes[sample["row"]]), rel=1e-5, abs=1e-3)
        assert level_statistic(codes[sample["row"]], n_codes, run_ends, buffer) == expected
        assert not buffer.any()
        if n_codes <= 32:
            assert run_few_levels(codes.astype(np.uint8), sample, run_ends) == expected


@pytest.mark.parametrize(("n_rows", "n_labels"), NODES)
def test_lanes_match_scipy(n_rows, n_labels):
    rng = np.random.default_rng(0)
    values, n_levels = hard_matrix(n_rows, rng)
    sample, labels, run_ends = node_of(n_rows, n_labels, rng)
    groups, results = lane_groups(values, n_levels, sample, run_ends)
    for column in range(values.shape[1]):
        expected = naive.pearson(labels, groups[sample["row"], column])
        assert tuple(results[:2, column]) == pytest.approx(expected, rel=1e-5, abs=1e-3)


def test_a_large_node_is_tested_on_a_sample_that_spares_a_rare_label():
    rng = np.random.default_rng(0)
    values, n_levels = hard_matrix(3050, rng)
    sample, labels = node_of(3050, 2, rng)[0], np.arange(3050) >= 3000
    groups, results = lane_groups(values, n_levels, sample, np.array([3000, 3050]), step=7)
    counted = np.r_[0:3000:7, 3000:3050]
    for column in range(values.shape[1]):
        expected = naive.pearson(labels[counted], groups[sample["row"][counted], column])
        assert tuple(results[:, column]) == pytest.approx(expected, rel=1e-4, abs=1e-3)


@pytest.mark.parametrize(
    ("n_rows", "gap_share", "n_ranges"), [(21, 0, 3), (900, 0, 4), (900, 0.4, 3)]
)
def test_lanes_cut_near_the_quantiles(n_rows, gap_share, n_ranges):
    rng = np.random.default_rng(0)
    columns = [with_reasons(rng.lognormal(size=n_rows), rng, gap_share, [0]) for _ in range(64)]
    values, (sample, _, run_ends) = np.column_stack(columns), node_of(n_rows, 2, rng)
    groups, _ = lane_groups(values, [0] * 64, sample, run_ends)
    assert ((groups == 0) == np.isnan(values)).all()
    shares = np.bincount(groups[groups > 0])[1:] / (groups > 0).sum()
    assert shares == pytest.approx([1 / n_ranges] * n_ranges, abs=0.07)


def test_lanes_set_apart_few_values_a_top_code_and_gaps_that_are_not_applicable():
    rng = np.random.default_rng(0)
    few = rng.choice(4, 900, p=[0.97, 0.01, 0.01, 0.01])
    top_coded = np.minimum(rng.normal(size=900), -1.5)
    flagged = with_reasons(rng.normal(size=900), rng)
    sample, _, run_ends = node_of(900, 2, rng)
    groups, _ = lane_groups(np.column_stack([few, top_coded, flagged]), [0] * 3, sample, run_ends)
    assert (groups[:, 0] == few + 1).all()
    assert (groups[top_coded < -1.6, 1] < groups[:, 1].max()).all()
    assert ((groups[:, 2] == 1) == (naive.reasons(flagged) == 3)).all()
    assert ((groups[:, 2] <= 1) == np.isnan(flagged)).all()


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("n_rows", [30, 59, 60, 301])
def test_a_single_tree_scores_the_published_groups(n_rows, n_classes):
    rng = np.random.default_rng(n_rows)
    normal, counts = rng.normal(size=n_rows), 1.0 * rng.poisson(2, n_rows)
    columns = [
        (normal, 0),
        (counts, 0),
        (counts % 4, 0),
        (np.minimum(normal, -0.8), 0),
        (counts, 20),
    ]
    y = 1.0 * rng.integers(3, size=n_rows) if n_classes else normal + rng.normal(size=n_rows)
    weights = rng.uniform(0.1, 5, n_rows)
    labels = y if n_classes else y > np.average(y, weights=weights)
    for complete, n_levels in columns:
        for x in (complete, with_reasons(complete, rng)):
            target = sorted_target(y, n_classes, weights)
            trees, _ = grow("tree", x[:, None], [n_levels], target, max_depth=1)
            statistic, n_groups = naive.pearson(labels, naive.guide_groups(x, n_levels > 0))
            score = exact_score(statistic, (n_groups - 1) * (2 if n_classes else 1))
            assert trees.splits["score"][0] == pytest.approx(score, rel=1e-5, abs=1e-6)
