import numpy as np
import pandas as pd
import pytest

from benchmarks import tables
from tests.survey.people import people
from tests.tables import assert_same
from treeimpute_core import Imputer, impute
from treeimpute_core.errors import GapsLeftWarning
from treeimpute_core.stats.holes import mar, mcar

QUICK = {"method": "mean-mode"}


def summary_of(table, **options):
    return Imputer(**QUICK, **options).run_once(table).summary


def named_groups(table):
    return {c.name: c.notes for c in summary_of(table).columns if c.suggested_applies}


@pytest.mark.parametrize("filter_gaps", [0, 0.3])
def test_the_salaries_of_non_earners_stay_empty_until_the_user_decides(filter_gaps, reloaded):
    table = people(600, filter_gaps=filter_gaps)
    with pytest.warns(GapsLeftWarning, match="never observed where earner == 'N'"):
        filled = impute(table)
    assert filled["salary"].notna().equals((filled["earner"] == "Y") | table["salary"].notna())
    assert_same(reloaded(table).run(table).table, filled)
    for anyway in ("salary", "*"):
        assert impute(table, fill_anyway=anyway, **QUICK).notna().all(axis=None)


def test_a_limit_on_predictors_hides_no_group(survey):
    assert summary_of(survey, predictors={"salary": "age"})["salary"].suggested_applies


def test_a_condition_is_obeyed_and_a_group_within_it_is_reported(survey):
    salary = summary_of(survey, applies={"salary": "age > 17"})["salary"]
    assert salary.left == (survey["salary"].isna() & (survey["age"] <= 17)).sum()
    assert salary.notes == ["filled although practically never observed where earner == 'N'"]


GROUPS = {
    "age > 64": lambda t: t["age"] <= 64,
    "`net worth` <= 0.5": lambda t: t["net worth"] > 0.5,
    "day > '2024-03-01'": lambda t: t["day"] <= "2024-03-01",
    "region != 'west'": lambda t: t["region"] == "west",
    "age <= 39 or region != 'west'": lambda t: (t["age"] > 39) & (t["region"] == "west"),
    "age > 19 and age <= 64": lambda t: (t["age"] <= 19) | (t["age"] > 64),
    "age > 29 and region != 'west'": lambda t: (t["age"] <= 29) | (t["region"] == "west"),
}


@pytest.mark.parametrize("filter_gaps", [0, 0.15])
@pytest.mark.parametrize("applies", GROUPS)
def test_a_group_is_named_so_that_it_can_be_pasted(applies, filter_gaps):
    rng = np.random.default_rng(5)
    table = people(2000)[["age", "region"]].assign(
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(100, size=2000), "D"),
        **{"net worth": rng.random(2000)},
    )
    y = pd.Series(rng.normal(size=2000)).mask(GROUPS[applies](table) | (rng.random(2000) < 0.2))
    table = table.mask(rng.random(table.shape) < filter_gaps).assign(y=y)
    found = Imputer(**QUICK).run_once(table)
    suggested = found.summary["y"].suggested_applies
    assert sorted(suggested.split()) == sorted(applies.split())
    pasted = Imputer(applies={"y": suggested}, **QUICK).run_once(table)
    assert (pasted.summary["y"].reason, pasted.summary["y"].notes) == ("not applicable", [])
    assert pasted.table["y"].isna().equals(found.table["y"].isna())


def test_a_description_names_no_level_of_a_single_row(survey):
    survey.loc[survey.index[survey["earner"] == "N"][0], "earner"] = "retired astronaut"
    assert summary_of(survey)["salary"].suggested_applies == "earner != 'N'"


def in_blocks(table, rate, seed):
    skipped = np.random.default_rng(seed).random((len(table), 3)) < rate
    return skipped[:, np.arange(table.shape[1]) % 3]


def whole_rows(table, rate, seed):
    return mcar(table, 0.02, seed) | (np.random.default_rng(seed).random((len(table), 1)) < rate)


def nearly_empty(table, rate, seed):
    return mcar(table, 0.97, seed) & (np.arange(table.shape[1]) % 2 == 0)


def steeply(table, rate, seed):
    """The first half of the columns respond in 10% to 95% of rows, by one of the second half."""
    rng, half = np.random.default_rng(seed), table.shape[1] // 2
    holes = np.zeros(table.shape, bool)
    for column in range(half):
        driver = table.iloc[:, rng.integers(half, table.shape[1])]
        rank = pd.Series(pd.factorize(driver, sort=True)[0]).rank(pct=True)
        holes[:, column] = rng.random(len(table)) < 1 / (1 + np.exp(3.1 - 5.2 * rank))
    return holes


@pytest.mark.parametrize("name", ["penguins", "concrete", "credit_data", "attrition"])
def test_ordinary_gaps_raise_no_alarm(name):
    table = tables.load(name)
    for holes in (mcar, mar, steeply, in_blocks, whole_rows, nearly_empty):
        assert named_groups(table.mask(holes(table, 0.3, 0))) == {}
