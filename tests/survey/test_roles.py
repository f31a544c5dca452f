import numpy as np
import pandas as pd
import pytest

from tests.survey.people import EARNERS
from tests.tables import assert_same, quick, recipes, related, with_gaps
from treeimpute_core import Imputer, InputError, impute

ROLE_RECIPES = [
    r
    for r in recipes()
    if r.values[0]["method"] == "guide-forest" or r in recipes(default_fill=True)
]


@pytest.mark.parametrize("recipe", ROLE_RECIPES)
def test_the_outcome_changes_no_fill_and_batches_need_not_have_it(recipe):
    table, options = with_gaps(related(120)), quick(recipe) | {"outcome": "y"}
    filled = impute(table, **options)
    assert filled["y"].equals(table["y"])
    imputer = Imputer(**options).fit(table.assign(y=table["y"].to_numpy()[::-1]))
    assert_same(imputer.transform(table.drop(columns="y")), filled.drop(columns="y"))


def test_only_the_named_predictors_inform_a_column():
    table = related(300)
    table.loc[:99, "y"] = np.nan
    options = {"predictors": {"y": "group"}, "columns": "y", "fill": "node-mean"}
    fills = impute(table, **options)["y"][:100]
    assert (fills.groupby(table["group"]).nunique() == 1).all()
    assert fills.nunique() == 3


@pytest.fixture
def weighted():
    """Half of the rows hold 1, but they have nine tenths of the weight."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=800)
    table = pd.DataFrame({"x": rng.normal(size=800), "y": y * 1.0, "w": 1.0 + 8 * y})
    return table.assign(y=table["y"].mask(table.index < 300))


@pytest.mark.parametrize("recipe", recipes(default_fill=True))
@pytest.mark.parametrize("fill", ["node-mean", "random-draw"])
def test_fills_follow_the_weights(weighted, recipe, fill):
    fills = impute(weighted, weight="w", **recipe | {"fill": fill})["y"][:300]
    assert fills.mean() == pytest.approx(0.9, abs=0.1)


@pytest.mark.parametrize("method", ["guide-forest", "iterative-cart"])
def test_draws_follow_weights_that_no_predictor_explains(method):
    rng = np.random.default_rng(0)
    owns = rng.random(3000) < 0.16
    table = pd.DataFrame({"x": rng.normal(size=3000), "owns": owns * 1.0, "w": 1 + 7 * owns})
    table.loc[:999, "owns"] = np.nan
    fills = impute(table, method=method, weight="w")["owns"][:1000]
    assert fills.mean() == pytest.approx(np.average(owns, weights=table["w"]), abs=0.08)


@pytest.mark.parametrize("recipe", ROLE_RECIPES)
def test_a_row_without_weight_is_filled_but_teaches_nothing(weighted, recipe):
    weighted.loc[200:399, "w"] = 0
    weighted.loc[300:399, "y"] = 1000.0
    assert impute(weighted, weight="w", **quick(recipe))["y"][:300].abs().max(skipna=False) < 10


def test_the_summary_is_weighted_if_the_batch_has_weights(weighted, reloaded):
    imputer = reloaded(weighted, weight="w", trees=3)
    result = imputer.run(weighted)
    share = weighted["w"][:300].sum() / weighted["w"].sum()
    assert (result.summary.weight, result.summary["y"].filled_share) == ("w", pytest.approx(share))
    for batch in (weighted.drop(columns="w"), weighted.assign(w=np.nan)):
        other = imputer.run(batch)
        assert (other.summary.weight, other.summary["y"].filled_share) == (None, 300 / 800)
        assert other.table["y"].equals(result.table["y"])


@pytest.mark.parametrize(("priors", "share"), [("equal", 0.5), ({"a": 1, "b": 3}, 0.75)])
def test_draws_follow_the_priors(priors, share):
    table = pd.DataFrame({"y": ["a"] * 180 + ["b"] * 20 + [None] * 800})
    fills = impute(table, priors={"y": priors})["y"][200:]
    assert (fills == "b").mean() == pytest.approx(share, abs=0.06)


def test_donor_keys_name_the_row_that_gave_each_fill(survey, reloaded):
    table = survey.assign(id=[f"p{row}" for row in survey.index])
    options = {"key": "id", "donor_keys": True, "applies": EARNERS, "flags": True, "trees": 3}
    filled = impute(table, **options)
    assert_same(reloaded(table, **options).transform(table[::-1]), filled[::-1])
    assert filled["salary_donor"].notna().equals(filled["salary_imputed"])
    fills = filled[filled["salary_imputed"]]
    assert table.set_index("id")["salary"][fills["salary_donor"]].tolist() == [*fills["salary"]]
    assert_same(impute(filled, **options | {"donor_keys": False}), filled)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "salary", "exclude": "salary"}, r"columns names 'salary'.*\(excluded\)"),
        ({"columns": "age", "applies": EARNERS}, "applies names 'salary'"),
        ({"outcome": "region", "priors": {"region": "equal"}}, r"priors names.*the outcome"),
        ({"weight": "age", "fill_anyway": "age"}, r"fill_anyway names.*the weight"),
        ({"kinds": {"age": "identifier"}, "predictors": {"age": "region"}}, "set its kind"),
        ({"predictors": {"salary": "salary"}}, "of itself"),
        ({"predictors": {"salary": "age"}, "outcome": "age"}, "cannot be a predictor"),
        ({"priors": {"age": "equal"}}, "'age' is numeric"),
        ({"priors": {"region": {"north": 1, "south": 1}}}, "lack the level 'west'"),
        ({"outcome": "earner", "applies": EARNERS}, "would leak"),
        ({"outcome": "age", "weight": "age"}, "would leak"),
        ({"outcome": "age", "key": "age"}, "would leak"),
        ({"weight": "salary"}, "missing or negative"),
        ({"weight": "region"}, "must hold numbers"),
        ({"donor_keys": True}, "needs a key"),
    ],
)
def test_an_option_that_cannot_work_is_refused(survey, options, message):
    with pytest.raises(InputError, match=message):
        impute(survey, **options)
