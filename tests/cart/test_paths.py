"""What each sweep is fitted on, and replaying the sweeps."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.tables import assert_observed_kept, assert_same, related, with_gaps
from treeimpute_core import Imputer, impute
from treeimpute_plugins.methods.iterative_cart import IterativeCart

PATHS = ["paper", "observed", "sequential"]
NUMBERS = with_gaps(related(200)[["x", "y", "z"]])


@pytest.fixture
def watch(register):
    """Return each fit's problem and model by sweep and column, and the table after each sweep."""
    fits = {}

    class Watched(IterativeCart):
        name = "watched"

        def fit(self, problem, prepared, context):
            model = super().fit(problem, prepared, context)
            matrix = replace(problem.matrix, values=problem.matrix.values.copy())
            fits[problem.sweep, problem.variable.name] = replace(problem, matrix=matrix), model
            return model

    register("treeimpute_methods", Watched)

    def watch(**options):
        options |= {"method": "watched", "criteria": [], "threads": 1}
        return fits, [NUMBERS, *(impute(NUMBERS, max_sweeps=n, **options) for n in range(1, 7))]

    return watch


def assert_fitted_on(problem, table):
    assert_array_equal(problem.matrix.values, table[list(problem.matrix.names)])


@pytest.mark.parametrize("fill", ["node-mean", "random-draw"])
def test_the_papers_path(watch, fill):
    fits, after = watch(path="paper", fill=fill)
    assert len(fits) == 6 * 3
    for (sweep, name), (problem, model) in fits.items():
        assert_fitted_on(problem, after[sweep - 1] if sweep > 2 else NUMBERS)
        gaps = np.flatnonzero(NUMBERS[name].isna())
        if sweep % 2:
            assert problem.guesses is None
        else:
            assert_array_equal(np.sort(problem.guesses.rows), gaps)
            assert_array_equal(problem.guesses.y, after[sweep - 1][name][problem.guesses.rows])
        donors = problem.rows[model.donor_pools().donors]
        assert_array_equal(np.sort(donors), np.flatnonzero(NUMBERS[name].notna()))
    # Only the filled responses tell the second sweep's trees from the first's.
    assert fits[1, "y"][1].trees.splits.tobytes() != fits[2, "y"][1].trees.splits.tobytes()


@pytest.mark.parametrize("fill", ["node-mean", "random-draw"])
def test_the_observed_path(watch, fill):
    fits, after = watch(path="observed", fill=fill)
    assert len(fits) == 6 * 3
    for (sweep, _), (problem, _) in fits.items():
        assert_fitted_on(problem, after[sweep - 1])
        assert problem.guesses is None


@pytest.mark.parametrize("fill", ["node-mean", "random-draw"])
def test_the_sequential_path(watch, fill):
    fits, after = watch(path="sequential", fill=fill)
    order = [name for sweep, name in fits if sweep == 2]
    assert sorted(order) == ["x", "y", "z"]
    for sweep in range(2, 7):
        for turn, name in enumerate(order):
            problem = fits[sweep, name][0]
            assert_fitted_on(problem, after[sweep - 1].assign(**after[sweep][order[:turn]]))
            assert problem.guesses is None


@pytest.mark.parametrize("fill", ["random-draw", "hot-deck"])
def test_a_filled_response_is_never_a_donor(fill):
    table = NUMBERS.assign(key=[f"row {i}" for i in NUMBERS.index])
    options = {"fill": fill, "key": "key", "donor_keys": True, "criteria": [], "max_sweeps": 4}
    filled = impute(table, method="iterative-cart", path="paper", **options)
    for name in NUMBERS:
        gaps = NUMBERS[name].isna()
        donated = table.set_index("key")[name][filled[f"{name}_donor"][gaps]]
        assert_array_equal(filled[name][gaps], donated)
        assert donated.notna().all()


@pytest.mark.parametrize("fill", ["node-mean", "random-draw"])
@pytest.mark.parametrize("path", PATHS)
def test_a_fitted_imputer_replays_its_sweeps(path, fill, frame, tmp_path, monkeypatch):
    options = {"method": "iterative-cart", "path": path, "fill": fill}
    train = frame.assign(z=related(300).z)
    once, imputer = impute(train, threads=1, **options), Imputer(**options).fit(train)
    imputer.save(tmp_path / "model")
    monkeypatch.setattr(IterativeCart, "fit", lambda *_: pytest.fail("a tree was refitted"))
    loaded = Imputer.load(tmp_path / "model")
    assert loaded.fitted.trace == imputer.fitted.trace
    assert loaded.fitted.trace.sweeps > 2
    assert_same(imputer.transform(train), once)
    assert_same(loaded.transform(train), once)

    truth = related(400, seed=5)
    new = with_gaps(truth, seed=6)
    filled = loaded.transform(new)
    assert_same(filled, imputer.transform(new))
    assert_same(loaded.transform(new.head(7)), filled.head(7))
    assert_observed_kept(filled, new)
    assert filled.notna().all(axis=None)
    assert filled.y[new.y.isna()].corr(truth.y) > 0.65


@pytest.mark.parametrize("path", PATHS)
def test_gaps_that_apply_in_one_sweep_and_not_in_the_next(path):
    complete = related(300)
    table = with_gaps(complete.assign(y=complete.y.where(complete.group == "north")), 0.3)
    options = {"applies": {"y": "group == 'north'"}, "criteria": [], "max_sweeps": 4}
    result = Imputer(method="iterative-cart", path=path, **options).run_once(table)
    filled = result.table
    assert filled.y[filled.group == "north"].notna().all()
    assert [step.value_change for step in result.trace.steps if step.column == "y"][-1] > 0


def test_surrogates_stand_in_for_a_missing_predictor():
    x = np.random.default_rng(0).normal(size=400)
    train = pd.DataFrame({"x": x, "mirror": np.round(-x, 1), "y": np.sign(x - 0.52)})
    new = pd.DataFrame({"x": np.nan, "mirror": [-2.0, 2.0], "y": np.nan})
    options = {"method": "iterative-cart", "fill": "node-mean", "kinds": {"y": "numeric"}}
    assert Imputer(**options).fit(train).transform(new).y.tolist() == pytest.approx(
        [1, -1], abs=0.1
    )
    without = Imputer(surrogates=0, **options).fit(train).transform(new).y
    assert without[0] == without[1]


@pytest.mark.parametrize(("n_gaps", "expected"), [(0, [0.25, 0.75]), (1, [0, 1])])
def test_a_surrogate_is_followed_in_proportion_where_training_had_no_gaps(n_gaps, expected):
    x = np.repeat([0.5, 1.5], 40)
    train = pd.DataFrame({"x": x, "hint": np.roll(x, 10), "y": x - 0.5})
    train.loc[20 : 19 + n_gaps, "x"] = np.nan
    new = pd.DataFrame({"x": np.nan, "hint": [0.5, 1.5], "y": np.nan})
    options = {"fill": "node-mean", "max_sweeps": 1, "kinds": dict.fromkeys(train, "numeric")}
    filled = Imputer(method="iterative-cart", **options).fit(train).transform(new)
    assert filled.y.tolist() == pytest.approx(expected, abs=1e-5)
