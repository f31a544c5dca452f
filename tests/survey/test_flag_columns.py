import numpy as np
import pandas as pd
import pytest

from tests.survey.people import people, with_flags
from tests.tables import assert_observed_kept, assert_same, quick, recipes
from treeimpute_core import Imputer, InputError, impute

FLAGS = {"reason_pattern": "{}_", "not_applicable": "A"}


@pytest.fixture
def flagged(survey):
    return with_flags(survey).drop(columns="earner")


@pytest.mark.parametrize("recipe", recipes(default_fill=True))
def test_only_cells_that_apply_are_filled(flagged, recipe, reloaded):
    batch = with_flags(people(100, seed=1)).drop(columns="earner")
    result = reloaded(flagged, **quick(recipe), **FLAGS).run(batch)
    assert_observed_kept(result.table, batch)
    assert result.table["salary"].isna().equals(batch["salary_"] == "A")
    assert result.summary["salary"].reason == "not applicable"
    assert result.summary["salary_"].reason == "a flag column"


@pytest.mark.parametrize("recipe", recipes(default_fill=True, uses_row=True))
@pytest.mark.parametrize("side", [-1, 1])
def test_the_reason_for_a_gap_predicts_other_columns(recipe, side):
    rng = np.random.default_rng(0)
    flag = rng.choice([*"ABCD"], 600)
    x = np.where(flag == "D", rng.normal(size=600), np.nan)
    # No cut of x and its gaps alone tells A from B and C.
    truth = 10.0 * ((side * x > 0) | (flag == "A")) + rng.normal(scale=0.1, size=600)
    table = pd.DataFrame({"x": x, "x_": flag, "y": np.where(rng.random(600) < 0.2, np.nan, truth)})
    options = recipe | FLAGS | {"fill": "node-mean"}
    errors = (impute(table, **options)["y"] - truth)[table["y"].isna()].abs()
    # CART leaves other gaps to its surrogates, of which this table has none.
    judged = [*"AD"] if recipe["method"] == "iterative-cart" else [*"ABCD"]
    assert errors.groupby(table["x_"]).mean()[judged].max() < 1.5


def test_top_coded_values_are_donors_and_placeholders_are_not(flagged):
    flagged.loc[flagged["salary_"] == "A", "salary"] = 0.0
    filled = impute(flagged, **FLAGS)
    assert_observed_kept(filled, flagged)
    fills = filled["salary"][flagged["salary_"] == "C"]
    assert fills.max() == 55_000
    assert fills.min() > 0


def test_a_flag_does_not_predict_its_own_column(flagged):
    options = {"reasons": {"salary": "salary_"}, "not_applicable": "A", "fill": "node-mean"}
    untold = flagged.replace({"salary_": {"T": "D"}})
    assert_same(*(impute(t, **options).drop(columns="salary_") for t in (flagged, untold)))


def test_codes_may_be_numbers_of_any_type_or_new(flagged, reloaded):
    coded = flagged.assign(salary_=flagged["salary_"].map({"A": 1, "C": 2, "D": 3, "T": 4}))
    imputer = reloaded(coded, reason_pattern="{}_", not_applicable=1)
    batch = coded.assign(salary_=coded["salary_"].replace({2: 9, 4: np.nan}).astype(float))
    assert imputer.transform(batch)["salary"].isna().equals(coded["salary_"] == 1)
    with pytest.raises(InputError, match=r"lacks .* 'salary_'"):
        imputer.transform(coded.drop(columns="salary_"))


def test_a_pattern_leaves_the_marks_of_an_earlier_run_alone(flagged):
    earlier = impute(flagged, flags=True, **FLAGS)
    assert "salary__imputed" not in earlier
    assert_same(impute(earlier, flags=True, **FLAGS), earlier)
    with pytest.raises(InputError, match="no two columns"):
        impute(earlier, reason_pattern="{}_imputed")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"not_applicable": "A"}, "needs flag columns"),
        (FLAGS | {"not_applicable": "a"}, "no flag column holds"),
        ({"reasons": {"salary": "salary"}}, "both be a flag column"),
        ({"reasons": {"salary": "salary__"}}, "did you mean 'salary_'"),
        ({"missing_codes": {"salary": "refused"}}, "must be numbers"),
    ],
)
def test_mistakes_are_named(flagged, options, message):
    with pytest.raises(InputError, match=message):
        impute(flagged, **options)


@pytest.mark.parametrize("dtype", ["int64", "int8", "float32", "Int64", "category", "str"])
def test_missing_codes_are_gaps_and_never_donors(dtype, reloaded):
    rooms = pd.Series(np.random.default_rng(0).choice([1, 2, 3, -9, 99], 100)).astype(dtype)
    table = pd.DataFrame({"rooms": rooms, "other": -9})
    codes = {"rooms": [-9, 99, 9999]}
    result = Imputer(missing_codes=codes).run_once(table)
    assert set(result.table["rooms"].astype(int)) == {1, 2, 3}
    assert result.table["rooms"].dtype == rooms.dtype
    assert result.flags["rooms"].equals(rooms.astype(int).isin([-9, 99]))
    assert (result.table["other"] == -9).all()
    assert_same(reloaded(table, missing_codes=codes).transform(table), result.table)
