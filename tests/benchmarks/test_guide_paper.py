import numpy as np
import pandas as pd
import pytest

from benchmarks.guide_paper import bias, examples, mechanisms, prediction, report
from benchmarks.guide_paper.__main__ import main
from benchmarks.guide_paper.completing import MEAN_MODE, Case, complete


class LeastSquares:
    def fit(self, x, y):
        self.slopes = np.linalg.lstsq(x, y, rcond=None)[0]
        return self

    def predict(self, x):
        return x @ self.slopes


@pytest.fixture(scope="module")
def paired():
    """Columns a and c are related, as are b and d."""
    rng = np.random.default_rng(0)
    a, b, c, d, y = rng.normal(size=(5, 20_000))
    x = pd.DataFrame({"a": a, "b": b, "c": a + c, "d": pd.Categorical(b + d > 0)})
    return x, pd.Series(y)


@pytest.mark.parametrize("example", examples.COEFFICIENTS)
def test_complete_data_give_the_target_coefficients(example):
    errors = examples.coefficient_errors(example, examples.draw(example, 50_000, 0).complete)
    assert max(map(abs, errors.values())) < 0.01


@pytest.mark.parametrize(
    ("example", "shares"),
    [(1, [0.18] * 9), (3, [0.2] * 9), (4, [0, 0.6125, 0.2375]), (5, [0.245, 0.6125, 0.2375])],
)
def test_the_examples_lose_the_expected_cells(example, shares):
    missing = examples.draw(example, 50_000, 0).gappy.isna().mean()
    assert list(missing) == pytest.approx(shares + [0] * (10 - len(shares)), abs=0.015)


@pytest.mark.parametrize("name", mechanisms.MECHANISMS)
@pytest.mark.parametrize("rate", prediction.RATES)
def test_mechanisms_reach_their_rate(paired, name, rate):
    assert mechanisms.MECHANISMS[name](*paired, rate, 0).mean() == pytest.approx(rate, rel=0.05)


def test_high_responses_lose_twice_as_many_cells(paired):
    x, y = paired
    holes, high = mechanisms.by_response(x, y, 0.2, 0), y > y.quantile(0.75)
    assert holes[high].mean() / holes[~high].mean() == pytest.approx(2, abs=0.1)


def test_one_of_a_related_pair_drives_the_others_holes(paired):
    x, y = paired
    holes = pd.DataFrame(mechanisms.by_predictor(x, y, 0.2, 0), columns=x.columns)
    for pair in (["a", "c"], ["b", "d"]):
        driver, blanked = sorted(pair, key=lambda name: holes[name].sum())
        groups = x[driver] if driver == "d" else pd.qcut(x[driver], 4)
        *others, highest = sorted(holes[blanked].groupby(groups, observed=True).mean())
        assert not holes[driver].any()
        assert others == pytest.approx([highest / 2] * len(others), rel=0.1)


def test_an_imputer_learns_from_the_training_rows_alone():
    gappy = pd.DataFrame({"a": [1.0, 2.0, np.nan, 100.0, np.nan], "b": [1.5, 2, 3, 4, 5]})
    (filled,) = complete([Case(gappy, 3, 0)], MEAN_MODE)
    assert list(filled["a"]) == [1, 2, 1.5, 100, 1.5]


def test_each_row_is_tested_once_beside_its_own_response(paired):
    x = paired[0].head(100)
    folds = list(prediction.folds(x, x["a"] * 2, 4, seed=0))
    assert len(folds) == 3 * 2 * 4
    tested = np.concatenate([fold.y[fold.case.n_training :] for fold in folds[:4]])
    assert sorted(tested) == sorted(x["a"] * 2)
    assert all((fold.case.gappy["a"] * 2 - fold.y).abs().max() == 0 for fold in folds)


@pytest.mark.parametrize("name", prediction.TABLES)
def test_tables_are_complete_and_hold_no_names(name):
    x, y = prediction.load(name)
    assert y.dtype == float
    assert y.name not in x
    assert x.notna().all(axis=None)
    assert (x.select_dtypes("category").nunique() < 10).all()


def test_forest_fills_predict_better_than_means():
    folds = list(prediction.folds(*prediction.load("palmerpenguins/penguins"), 2, seed=0))[2:4]
    scores = pd.concat(
        prediction.score(folds, imputer, {"least squares": LeastSquares()})
        for imputer in (prediction.REFERENCE, MEAN_MODE, prediction.NO_IMPUTATION)
    )
    forest, means, unfilled = scores["relative_mse"]
    assert 0.1 < forest < means < 0.5
    assert 0.1 < unfilled < 0.5


def test_ratios_take_the_tables_as_units():
    rows = [
        (table, "MCAR", 0.2, imputer, regressor, error * factor)
        for table, worse in {"one": 2, "two": 8}.items()
        for imputer, factor in {prediction.REFERENCE: 1, "mice": worse}.items()
        for regressor, error in {"ridge": 0.1, "forest": 0.3}.items()
    ]
    names = ["table", "mechanism", "rate", "imputer", "regressor", "relative_mse"]
    tables = report.prediction_tables(pd.DataFrame(rows, columns=names))
    assert f"| 0.2 | 0.200 | +300.0% ({4 * np.log(2):.1%}), 2 |" in tables


def test_simulation_noise_is_not_reported_as_bias():
    rng = np.random.default_rng(0)
    cells = pd.MultiIndex.from_product(
        [range(20), range(25), range(16)], names=["example", "trial", "term"]
    ).to_frame(index=False)
    errors = cells.assign(n=100, imputer="mice", error=rng.normal(0.25, 1, len(cells)))
    lengths = bias.overall(errors)
    # The true length is 1; with the noise left in it would be 1.28.
    assert lengths["bias"].mean() == pytest.approx(1, abs=0.13)
    assert lengths["se"].mean() == pytest.approx(0.2, abs=0.04)


def test_the_command_saves_the_bias_of_mean_filling(tmp_path):
    options = ["--trials", "2", "2", "3", "--imputers", MEAN_MODE, "--results", str(tmp_path)]
    assert main(["bias", *options]) == 0
    (path,) = tmp_path.iterdir()
    errors = pd.read_csv(path)
    slope = bias.by_term(errors).set_index(["example", "n", "term"]).loc[3, 1600, "X1"]
    assert slope["bias"] == pytest.approx(-0.2, abs=0.05)
    assert "| 5 | 1600 | 3 | " in report.bias_table(errors)
