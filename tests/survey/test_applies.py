import numpy as np
import pandas as pd
import pytest

from tests.survey.people import EARNERS, people
from tests.tables import assert_observed_kept, assert_same, quick, recipes
from treeimpute_core import Imputer, InputError, impute

MEAN = {"method": "mean-mode", "fill": "node-mean"}
DRAW = {"method": "mean-mode", "fill": "random-draw"}


@pytest.mark.parametrize(
    "recipe",
    [*recipes(default_fill=True), DRAW, {"method": "guide-forest", "fill": "node-mean"}],
)
def test_a_column_follows_its_filter_as_imputed(recipe, reloaded):
    table, options = people(400, filter_gaps=0.2), quick(recipe) | {"applies": EARNERS}
    imputer = reloaded(table, **options)
    assert_same(imputer.transform(table), impute(table, **options))
    for batch in (table, people(200, seed=1, filter_gaps=0.5)):
        filled = imputer.transform(batch)
        assert_observed_kept(filled, batch)
        assert filled["salary"].notna().equals(filled["earner"] == "Y")


@pytest.mark.parametrize("recipe", [MEAN, DRAW])
@pytest.mark.parametrize("dtype", ["Int64", "float64"])
def test_a_chain_of_numeric_filters_holds_both_ways(recipe, dtype):
    rng = np.random.default_rng(0)
    owns, owes = rng.random(500) < 0.4, rng.random(500) < 0.4
    table = pd.DataFrame(
        {
            "owns": pd.Series(2 - owns, dtype=dtype),
            "loans": pd.Series(owes * rng.integers(1, 4, 500), dtype=dtype).where(owns),
            "debt": pd.Series(rng.random(500)).where(owns & owes),
        }
    ).mask(rng.random((500, 3)) < 0.3)
    filled = impute(table, applies={"debt": "loans > 0", "loans": "owns == 1"}, **recipe)
    filled = filled.astype(float)
    assert set(filled["owns"]) == {1, 2}
    assert filled["loans"].notna().equals(filled["owns"] == 1)
    assert filled["debt"].notna().equals(filled["loans"] > 0)


@pytest.mark.parametrize("recipe", [MEAN, DRAW])
def test_either_of_two_filters_may_account_for_an_observed_cell(recipe):
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.random((400, 2)) < 0.2, columns=["a", "b"])
    table = truth.astype("boolean").mask(rng.random((400, 2)) < 0.4)
    table["x"] = pd.Series(rng.random(400)).where(truth.any(axis=1))
    filled = impute(table, applies={"x": "a == True or b == True"}, **recipe)
    assert filled["x"].notna().equals(filled[["a", "b"]].astype(bool).any(axis=1))


def test_a_replaced_draw_keeps_the_shares_of_the_values_that_are_allowed():
    kids = pd.Series(np.tile([0, 0, 0, 0, 1, 1, 1, 2], 300), dtype=float)
    table = pd.DataFrame({"kids": kids.mask(kids.index >= 400), "fees": kids.where(kids > 0)})
    filled = impute(table, applies={"fees": "kids > 0"}, **DRAW)
    fills = filled["kids"][table["kids"].isna() & table["fees"].notna()]
    assert (fills == 2).mean() == pytest.approx(0.25, abs=0.05)


def test_a_cell_that_breaks_the_rule_stays_but_is_no_donor(survey):
    survey.loc[survey["earner"] == "N", "salary"] = -1.0
    filled = impute(survey, applies=EARNERS, **DRAW)
    assert (filled["salary"] == -1).equals(survey["earner"] == "N")


def test_a_new_level_and_an_unfilled_filter_leave_gaps(survey):
    batch = survey.assign(earner="maybe", salary=np.nan)
    assert Imputer(applies=EARNERS).fit(survey).transform(batch)["salary"].isna().all()
    open_ended = people(300, filter_gaps=0.2)
    summary = Imputer(applies=EARNERS, exclude="earner").run_once(open_ended).summary
    assert "hangs on a gap in 'earner'" in summary["salary"].notes[0]


DAYS = pd.Series(pd.date_range("2024-01-01", periods=6))


@pytest.mark.parametrize(
    ("name", "cells", "condition"),
    [
        ("in work?", [*"NNNYYY"], "`in work?` != 'N'"),
        ("a`b", [*"abc`'e"], "`a``b` in ('`', \"'\", 'e')"),
        ("class", range(6), "2 < `class` <= 5"),
        ("größe", range(-5, 1), "not (`größe` < -2\n or `größe` == 7)"),
        ("x", np.arange(6, dtype="float32") / 10 + np.float32(0), "x > 0.2"),
        ("x", pd.Categorical([1, 1, 1, 2, 3, 3]), "x not in [1]"),
        ("day", DAYS, "day >= '2024-01-04'"),
        ("day", DAYS.dt.date, "day > '2024-01-03'"),
        ("day", DAYS.dt.tz_localize("America/New_York"), "day > '2024-01-03'"),
    ],
)
def test_conditions_on_any_name_and_type(name, cells, condition, reloaded):
    table = pd.DataFrame({name: cells, "y": [np.nan] * 5 + [1.0]})
    filled = reloaded(table, applies={"y": condition}, **MEAN).transform(table)
    assert filled["y"].notna().tolist() == [False] * 3 + [True] * 3


@pytest.mark.parametrize(
    ("applies", "message"),
    [
        ({"salary": "earner == Y"}, "quote a level"),
        ({"salary": "earner == 'y'"}, "level of 'earner'"),
        ({"salary": "earner = 'Y'"}, "cannot read"),
        ({"salary": ""}, "write it like"),
        ({"salary": "earner > 'N'"}, "categorical"),
        ({"salary": "'Y' in earner"}, "column before in"),
        ({"salary": "age > 'old'"}, "with a number"),
        ({"salary": "age > 8 + 8"}, "not a number"),
        ({"salary": "age > 'ab'.count('a')"}, "not a number"),
        ({"salary": "age > 200"}, "never observed in a row where it applies"),
        ({"salary": "salary > 0"}, "salary -> salary"),
        (EARNERS | {"earner": "age > 0", "age": "salary > 0"}, "depend on each other"),
    ],
)
def test_mistakes_are_named_and_nothing_is_executed(survey, applies, message):
    with pytest.raises(InputError, match=message):
        impute(survey, applies=applies)
