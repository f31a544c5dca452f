import numpy as np
import pandas as pd
import pytest

from tests.tables import assert_same, related, with_gaps
from treeimpute_core import Imputer, Predictor, impute
from treeimpute_core.stats.holes import mar
from treeimpute_plugins.methods.guide_blend.mixtures import ShareMixture


def rmse(filled, truth, gaps):
    return np.sqrt(np.mean((filled[gaps] - truth[gaps]) ** 2))


def refilled(truth, column="y", **options):
    gaps = np.random.default_rng(1).random(len(truth)) < 0.3
    return impute(truth.assign(**{column: truth[column].mask(gaps)}), **options)[column], gaps


def normals(n_rows, names, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n_rows, len(names))), None, names)


def test_it_is_the_default():
    summary = Imputer().run_once(with_gaps(related(50))).summary
    assert (summary.method, summary.fill) == ("guide-blend", "matched-draw")


def test_a_linear_trend_is_not_flattened():
    truth = normals(500, [*"abcde"])
    truth["y"] = truth.sum(axis=1) + 0.1 * normals(500, ["noise"], 1).noise
    blend, gaps = refilled(truth, fill="node-mean")
    forest, _ = refilled(truth, fill="node-mean", method="guide-forest")
    assert rmse(blend, truth.y, gaps) < 0.2 < 0.7 < rmse(forest, truth.y, gaps)


def test_what_no_line_fits_is_left_to_the_forests():
    truth = normals(1500, [*"abc"])
    truth["y"] = np.sin(4 * truth.a) + 2.0 * (truth.b > 0.5)
    filled, gaps = refilled(truth, fill="node-mean")
    assert rmse(filled, truth.y, gaps) < 0.2


@pytest.mark.parametrize(("n_rows", "n_columns"), [(600, 8), (60, 150)])
def test_a_column_that_nothing_predicts_gets_its_mean_and_draws_keep_its_spread(n_rows, n_columns):
    truth = normals(n_rows, ["y", *(f"x{j}" for j in range(n_columns))])
    means, gaps = refilled(truth, fill="node-mean")
    draws, _ = refilled(truth)
    assert means[gaps].std() < 0.25
    assert draws[gaps].std() == pytest.approx(truth.y[~gaps].std(), rel=0.3)


def test_copies_in_other_units_fill_each_other():
    metres = np.random.default_rng(0).lognormal(size=600)
    truth = pd.DataFrame({"y": metres, "feet": metres * 3.281, "again": metres * 3.281})
    filled, gaps = refilled(truth, fill="node-mean")
    inside = gaps & truth.y.between(*truth.y[~gaps].quantile([0, 1]))
    assert rmse(filled, truth.y, inside) < 0.02 * truth.y.std()


def test_a_skewed_column_of_mostly_zeros_keeps_its_shape():
    rng, truth = np.random.default_rng(2), normals(4000, ["a", "b"])
    truth["y"] = np.where(truth.a + rng.normal(size=4000) > 0.7, np.exp(truth.b + 8).round(), 0)
    filled, gaps = refilled(truth)
    assert filled[gaps].isin(truth.y[~gaps]).all()
    assert (filled[gaps] == 0).mean() == pytest.approx((truth.y[gaps] == 0).mean(), abs=0.04)
    positive = gaps & (filled > 0)
    assert np.corrcoef(np.log(filled[positive]), truth.b[positive])[0, 1] > 0.7


def test_draws_keep_a_square_whose_root_has_either_sign():
    truth = normals(1000, ["x", "noise"])
    truth["y"] = truth.x**2 + 0.1 * truth.pop("noise")
    filled, gaps = refilled(truth, "x")
    assert np.corrcoef(filled[gaps] ** 2, truth.y[gaps])[0, 1] > 0.9
    assert 0.35 < (filled[gaps] > 0).mean() < 0.65


def test_class_shares_are_calibrated():
    table = normals(6000, [*"abcdef"])
    chance = 1 / (1 + np.exp(-4 * table.a * np.sign(table.b + 0.5)))
    table["y"] = np.random.default_rng(1).random(6000) < chance
    shares = Predictor("guide-blend", trees=20).fit(table[:3000], "y").predict_proba(table[3000:])
    bands = np.digitize(shares[:, 1], [0.1, 0.3, 0.7, 0.9])
    gaps = (chance[3000:] - shares[:, 1]).groupby(bands).mean()
    assert len(gaps) == 5
    assert gaps.abs().max() < 0.06


def test_a_second_pass_cuts_the_bias_from_gaps_that_cause_each_other():
    truth = normals(6000, ["a", "b"]) + 0.7 * normals(6000, ["shared"], 1).to_numpy()
    holes = mar(truth)
    errors = [
        (impute(truth.mask(holes), method=method) - truth).where(holes).stack().mean()
        for method in ("guide-blend", "guide-forest")
    ]
    assert errors[1] < -0.15
    assert abs(errors[0]) < 0.6 * abs(errors[1])


@pytest.mark.parametrize(
    ("fill", "holes", "n_sweeps"),
    [
        ("matched-draw", "random", 2),
        ("matched-draw", "unrelated", 1),
        ("matched-draw", "one column", 1),
        ("matched-draw", "paired", 2),
        ("node-mean", "random", 2),
        ("node-mean", "one column", 1),
    ],
)
def test_a_second_pass_is_made_only_where_it_helps_and_is_saved(fill, holes, n_sweeps, tmp_path):
    truth = related(600)
    table = {
        "random": with_gaps(truth),
        "unrelated": with_gaps(
            truth.apply(lambda c: c.sample(frac=1, random_state=ord(c.name[0])).array)
        ),
        "paired": truth.mask(mar(truth)),
        "one column": truth.assign(y=with_gaps(truth).y),
    }[holes]
    imputer = Imputer(fill=fill, trees=4).fit(table)
    imputer.save(tmp_path / "model")
    assert len(imputer.fitted.sweeps) == n_sweeps
    assert_same(
        Imputer.load(tmp_path / "model").transform(table), impute(table, fill=fill, trees=4)
    )


def test_a_second_draw_keeps_its_spread_without_a_predictor_that_is_never_filled(tmp_path):
    truth = normals(1000, ["y", "twin", "other"])
    truth["twin"] = truth.y + 0.1 * truth.twin
    gaps, others = np.random.default_rng(1).random((2, 1000)) < 0.3
    table = truth.mask(np.column_stack([gaps, gaps, others]))
    imputer = Imputer(columns=["y", "other"], trees=8).fit(table)
    imputer.save(tmp_path / "model")
    assert "y" in imputer.fitted.sweeps[1].fits
    assert Imputer.load(tmp_path / "model").run(table).table.y[gaps].std() > 0.85


def test_the_second_pass_leaves_rules_and_conditions_intact():
    truth = related(600).assign(top=lambda t: t.x + 0.01)
    truth["z"] = truth.z.where(truth["size"] == "large")
    options = {"rules": "x <= top", "applies": {"z": "size == 'large'"}, "trees": 4}
    for fill in ("node-mean", "matched-draw"):
        table = truth.mask(mar(truth))
        filled = Imputer(fill=fill, **options).run_once(table).table
        assert not (filled.x > filled.top).any()
        assert filled.z.notna()[table.z.isna()].equals((filled["size"] == "large")[table.z.isna()])


@pytest.mark.parametrize("fill", ["matched-draw", "node-mean"])
@pytest.mark.parametrize("outlier", [999_999.0, -1e300])
def test_gross_outliers_leave_the_other_fills_alone(fill, outlier):
    truth = normals(600, ["x", "noise"])
    truth["y"] = truth.x + 0.2 * truth.pop("noise")
    truth.loc[:2, "y"] = outlier
    filled, gaps = refilled(truth, fill=fill)
    assert (filled - truth.y)[gaps].abs().median() < 0.45


def test_a_draw_among_many_levels_keeps_to_the_rows_group():
    county = np.random.default_rng(0).integers(40, size=1200)
    truth = normals(1200, ["x", "z"]).assign(y=county.astype(str), state=(county // 5).astype(str))
    filled, gaps = refilled(truth)
    assert (filled.astype(int) // 5 == county // 5)[gaps].mean() > 0.93


def test_levels_that_few_rows_miss_are_not_inflated():
    overall, classes = np.full(400, 1 / 400), np.arange(100.0)
    members = np.tile(0.9 * np.eye(400)[:100] + 0.1 * overall, (3, 1, 1))
    mixture = ShareMixture.fit(members, overall, classes, np.ones(100), draws=True)
    assert mixture.mix(np.tile(overall, (3, 1, 1)))[0] == pytest.approx(overall)


def test_a_heavy_tail_elsewhere_puts_no_values_in_groups_that_are_always_zero():
    rng, truth = np.random.default_rng(0), normals(3000, [*"abcd"])
    truth["group"] = pd.Categorical(group := rng.integers(12, size=3000))
    can_be_positive = (group < 6) & (truth.a > 0)
    sizes = np.exp(3 + 1.5 * truth.b + 1.5 * rng.normal(size=3000)).round()
    truth["y"] = np.where(can_be_positive & (rng.random(3000) < 0.8), sizes, 0)
    filled, gaps = refilled(truth)
    assert (filled[gaps & (group >= 6)] > 0).mean() < 0.03
    assert (filled[gaps & can_be_positive] > 0).mean() > 0.65
