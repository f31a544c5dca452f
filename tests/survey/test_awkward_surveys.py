"""Survey options together with the promises on repeatability, reasons and privacy."""

import numpy as np
import pandas as pd
import pytest

from treeimpute_core import GapsLeftWarning, Imputer, InputError, impute

FLAGS = {"reason_pattern": "{}_", "not_applicable": "A"}
N = 600


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_one_shot_equals_fitting_when_a_predictor_only_does_not_apply(rng):
    a, z = rng.normal(size=(2, N))
    skipped = rng.random(N) < 0.3
    lost = rng.random(N) < np.where(skipped, 0.7, 0.05)
    table = pd.DataFrame({"a": a, "a_": np.where(skipped, "A", "D"), "z": z, "y": a + z})
    table = table.assign(a=table.a.mask(skipped), y=table.y.mask(lost))
    assert impute(table, **FLAGS).equals(Imputer(**FLAGS).fit_transform(table))


def test_a_column_of_placeholders_is_left_and_the_others_are_filled(rng):
    table = pd.DataFrame({"s": 0.0, "s_": "A", "x": rng.normal(size=N)})
    table.loc[:2, ["s", "s_", "x"]] = np.nan, "C", np.nan
    with pytest.warns(GapsLeftWarning, match="3 in 's' .nothing observed"):
        assert Imputer(**FLAGS).fit_transform(table).x.notna().all()


def test_earlier_fills_teach_the_same_reasons_as_their_gaps(rng):
    codes = rng.choice(["B", "C", "D", "D"], N)
    table = pd.DataFrame({"a": np.where(codes == "D", rng.normal(size=N), np.nan), "a_": codes})
    flagged = impute(table, flags=True, reasons={"a": "a_"})
    first, again = (Imputer(reasons={"a": "a_"}).fit(t).fitted.schema for t in (table, flagged))
    assert first.columns[0].reasons == again.columns[0].reasons


def test_a_models_weights_are_right_in_total_but_do_not_join_its_columns(rng):
    table = pd.DataFrame(rng.uniform(1, 50, size=(N, 3)), columns=["a", "b", "w"])
    observed = Imputer(weight="w").fit(table).fitted.observed
    a, b = (observed[name].variable for name in "ab")
    joined = pd.DataFrame({"a": a.y[a.weights.argsort()], "b": b.y[b.weights.argsort()]})
    assert len(joined.merge(table)) < N / 10
    assert a.weights.sum() == pytest.approx(table.w.sum() / table.w.max(), rel=0.01)


@pytest.mark.parametrize(
    "options", [{"priors": {"illness": {"flu": 1}}}, {"applies": {"x": "illness == 'gout'"}}]
)
def test_an_error_names_no_rare_level(rng, options):
    table = pd.DataFrame({"illness": ["flu"] * 99 + ["kuru"], "x": rng.normal(size=100)})
    with pytest.raises(InputError, match="illness") as error:
        impute(table, **options)
    assert "kuru" not in str(error.value)


def test_a_group_without_donors_does_not_turn_means_into_observed_values(rng):
    size, s, z = rng.integers(1, 5, N), *rng.normal(size=(2, N))
    table = pd.DataFrame({"size": size * 1.0, "s": np.where(size > 1, s, np.nan), "z": z})
    table.loc[:59, "size"] = np.nan
    result = Imputer(fill="node-mean", trees=5).run_once(table)
    assert result.summary["s"].left > 0
    assert result.table["size"].nunique() > 10


def test_donor_keys_must_name_one_row_each(rng):
    table = pd.DataFrame({"person": np.arange(N) // 2, "x": rng.normal(size=N)})
    with pytest.raises(InputError, match="without duplicates"):
        impute(table, key="person", donor_keys=True)
