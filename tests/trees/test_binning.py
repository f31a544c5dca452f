import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.trees import naive
from tests.trees.growers import hard_matrix
from treeimpute_core.trees.binning import bin_predictors


def codes_of(binned, column):
    slot = binned.wide_slot[column]
    return binned.narrow[:, column] if slot < 0 else binned.wide[slot]


def bins_of(x):
    return codes_of(bin_predictors(x[:, None], np.array([0])), 0)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("n_rows", [1, 3, 2000])
def test_a_code_tells_the_reason_for_a_gap_or_a_range_that_holds_the_value(n_rows, exact):
    values, n_levels = hard_matrix(n_rows, np.random.default_rng(0))
    binned = bin_predictors(values, n_levels, exact=exact)
    for column, x in enumerate(values.T):
        codes, gaps = codes_of(binned, column), np.isnan(x)
        ranges = binned.ranges[binned.code_starts[column] : binned.code_starts[column + 1]]
        low, high = ranges[codes[~gaps]].T
        assert_array_equal(codes[gaps], naive.reasons(x)[gaps])
        assert binned.has_reasons[column] == (naive.reasons(x) > 0).any()
        assert ((low <= x[~gaps]) & (x[~gaps] <= high)).all()
        assert (ranges[4:-1, 1] < ranges[5:, 0]).all()
        assert (low == high).all() if exact or n_levels[column] else len(ranges) <= 256


def test_rare_extremes_are_kept_apart():
    x = np.sort(np.random.default_rng(0).lognormal(size=100_000))
    sizes = np.bincount(bins_of(x))[4:]
    assert sizes[0] == sizes[-1] == 1
    assert sizes.max() < x.size / 200


@pytest.mark.parametrize("share", [0.02, 0.9])
def test_a_spike_gets_its_own_bin_and_leaves_the_others_theirs(share):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(20_000) < share, 0.0, rng.normal(size=20_000))
    codes = bins_of(x)
    assert not np.isin(codes[x != 0], codes[x == 0]).any()
    assert np.unique(codes).size > 190
