import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from tests.tables import assert_same, related
from treeimpute_core import InputError, estimate_mean, response_propensities
from treeimpute_core.cli.main import main


def survey(n_rows, seed=0):
    """Return a complete table, each row's chance to respond, and who did."""
    frame = related(n_rows, seed)
    chances = expit(1 - frame.x.to_numpy())
    return frame, chances, np.random.default_rng([seed, 1]).random(n_rows) < chances


FULL, CHANCES, RESPONDED = survey(3000)
GAPPY = FULL.assign(y=FULL.y.where(RESPONDED))


def means(table, column="y", **options):
    return estimate_mean(table, column, bootstrap=0, **options)["estimate"]


def assert_bias_removed(estimates, truth):
    errors = (estimates - truth).abs()
    assert errors.drop("respondents").max() < 0.2 * errors["respondents"]


@pytest.mark.parametrize("method", ["guide-forest", "guide-tree"])
def test_propensities_are_calibrated(method):
    estimated = response_propensities(GAPPY, "y", method)
    assert np.abs(estimated - CHANCES).mean() < 0.06
    assert np.polyfit(estimated, CHANCES, 1)[0] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("method", ["guide-forest", "guide-tree"])
def test_propensities_are_not_overfitted_and_ignore_the_own_flag(method):
    responded = np.random.default_rng(3).random(len(FULL)) < 0.6
    table = FULL.assign(y=FULL.y.where(responded), y_=np.where(responded, "D", "C"))
    estimated = response_propensities(table, "y", method, reasons={"y": "y_"}, min_leaf=3)
    assert abs(estimated[responded].mean() - estimated[~responded].mean()) < 0.01


def test_weighted_estimates_remove_the_bias():
    weights = np.where(FULL.group == "west", 6.0, 1.0) * (FULL.index % 50 > 0)
    estimates = means(GAPPY.assign(w=weights), weight="w")
    assert_bias_removed(estimates, np.average(FULL.y, weights=weights))
    assert estimates["respondents"] == pytest.approx(
        np.average(FULL.y[RESPONDED], weights=weights[RESPONDED])
    )


@pytest.mark.parametrize("every", [1, 3])
def test_a_column_that_is_skipped_along_does_not_hide_the_bias(every):
    skipped = ~RESPONDED & (FULL.index % every == 0)
    assert_bias_removed(means(GAPPY.assign(z=FULL.z.mask(skipped))), FULL.y.mean())


def test_imputation_does_not_lean_on_a_twin_that_nonrespondents_lack():
    estimates = means(GAPPY.assign(twin=2 * GAPPY.y))
    assert_bias_removed(estimates, FULL.y.mean())


@pytest.mark.parametrize("labels", [("large", "small"), (True, False)])
def test_levels_get_shares(labels):
    size = pd.Series(np.where(FULL["size"] == "large", *labels), dtype=object)
    shares = means(FULL.assign(size=size.where(RESPONDED)), "size")
    assert_allclose(shares.groupby("estimator").sum(), 1)
    assert_bias_removed(shares.xs(labels[0], level="level"), (size == labels[0]).mean())


def test_codes_are_gaps_and_a_complete_column_keeps_its_mean():
    assert_array_equal(means(GAPPY.fillna(-99), missing_codes={"y": -99}), means(GAPPY))
    assert_allclose(means(FULL), FULL.y.mean())
    assert (response_propensities(FULL, "y") == 1).all()


def test_a_group_without_donors_is_named_until_it_is_settled():
    outside = FULL.group == "west"
    table = GAPPY.assign(y=GAPPY.y.mask(outside))
    with pytest.raises(InputError, match="no comparable donors where group == 'west'"):
        means(table)
    flagged = table.assign(y_=np.where(outside, "A", "D"))
    for frame, options in [
        (table, {"applies": {"y": "group != 'west'"}}),
        (flagged, {"reason_pattern": "{}_", "not_applicable": "A"}),
    ]:
        assert_bias_removed(means(frame, **options), FULL.y[~outside].mean())
        assert_array_equal(np.isnan(response_propensities(frame, "y", **options)), outside)
    assert np.isfinite(means(table, fill_anyway="y")).all()


def test_standard_errors_match_the_spread_of_estimates():
    def run(seed, bootstrap):
        frame, _, responded = survey(300, seed)
        table = frame.assign(y=frame.y.where(responded))
        return estimate_mean(table, "y", bootstrap=bootstrap, seed=seed, trees=20, fill_anyway="y")

    spread = np.std([run(seed, 0)["estimate"] for seed in range(100)], axis=0, ddof=1)
    errors = np.mean([run(seed, 25)["standard_error"] for seed in range(6)], axis=0)
    assert_allclose(errors / spread, 1, atol=0.25)


def test_clusters_undo_the_false_precision_of_repeated_rows():
    table = GAPPY[:150].assign(home=range(150))
    repeated, options = pd.concat([table] * 4), {"bootstrap": 60, "trees": 5}
    clustered = estimate_mean(repeated, "y", cluster="home", **options)["standard_error"]
    independent = estimate_mean(repeated, "y", **options)["standard_error"]
    assert 1.5 < (clustered / independent)["respondents"] < 2.8  # 2, but for noise


def test_threads_change_nothing():
    assert_same(*(estimate_mean(GAPPY[:300], "y", bootstrap=4, threads=n) for n in (1, 3)))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"y": pd.to_datetime(GAPPY.y, unit="D")}, {}, "holds dates"),
        ({"y": GAPPY.y.mask(FULL.index == 0, np.inf)}, {}, "infinite"),
        ({"y": np.nan}, {}, "nothing observed"),
        ({}, {"bootstrap": 1}, "2 or more"),
        ({}, {"cluster": "grup"}, "did you mean 'group'"),
        ({"home": 1}, {"cluster": "home"}, "only one cluster"),
        ({"home": GAPPY.y}, {"cluster": "home"}, "label in every row"),
    ],
)
def test_bad_input_is_named(changes, options, message):
    with pytest.raises(InputError, match=message):
        estimate_mean(GAPPY.assign(**changes), "y", **options)


def test_commands_equal_the_python_calls(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = GAPPY[:400]
    table.to_parquet("in.parquet")
    assert main(["mean", "in.parquet", "y", "--bootstrap", "3", "--seed", "2"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[2:6]]
    expected = estimate_mean(table, "y", bootstrap=3, seed=2)
    assert [row[0] for row in rows] == list(expected.index)
    assert_allclose(np.array([row[1:] for row in rows], float), expected, atol=1e-4)

    assert main(["propensity", "in.parquet", "out.parquet", "y"]) == 0
    written = pd.read_parquet("out.parquet")
    assert_array_equal(written.pop("y_propensity"), response_propensities(table, "y"))
    assert_same(written, table)
    assert main(["propensity", "in.parquet", "in.parquet", "y"]) == 2
    assert main(["propensity", "out.parquet", "again.parquet", "y"]) == 2
