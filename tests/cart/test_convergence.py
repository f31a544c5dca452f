"""When the sweeps stop, and what the trace says."""

from itertools import combinations

import numpy as np
import pytest

from tests.tables import assert_same, related, with_gaps
from treeimpute_core import Imputer, InputError
from treeimpute_core.cli.main import main
from treeimpute_core.plugin_api import Criterion
from treeimpute_core.summary import manifest_path, read_manifest
from treeimpute_core.trace import Step, Trace
from treeimpute_plugins.criteria.settling import ErrorSettled, StructureSettled, ValuesSettled

CRITERIA = {
    "values": "imputed values",
    "error": "predictive ability",
    "structure": "tree structure",
}
CAPPED = "max_sweeps was reached"


def run(table, **options):
    return Imputer(**{"method": "iterative-cart", "path": "observed"} | options).run_once(table)


@pytest.fixture
def one_gappy_column(frame):
    """No fill is a predictor of another, so every sweep grows the same tree."""
    return related(300).assign(y=frame.y)


@pytest.mark.parametrize("fill", ["node-mean", "random-draw"])
@pytest.mark.parametrize("name", CRITERIA)
class TestEachCriterion:
    def test_stops_a_run_that_has_settled(self, name, fill, one_gappy_column):
        trace = run(one_gappy_column, criteria=name, fill=fill).trace
        assert (trace.sweeps, trace.stopped) == (2, f"the change in {CRITERIA[name]} fell to 0")

    def test_does_not_stop_while_fills_change_the_trees(self, name, fill, frame):
        assert run(frame, criteria=name, fill=fill, max_sweeps=2).trace.stopped == CAPPED

    def test_stops_a_run_that_only_wanders(self, name, fill, frame):
        trace = run(frame, criteria=name, fill=fill).trace
        assert 2 < trace.sweeps < 8
        assert CRITERIA[name] in trace.stopped

    def test_lets_the_papers_path_reach_its_filled_predictors(self, name, fill, frame):
        trace = run(frame, criteria=name, fill=fill, path="paper", max_sweeps=20).trace
        assert trace.sweeps in range(4, 20, 2)
        assert CRITERIA[name] in trace.stopped


@pytest.mark.parametrize("criterion", [ValuesSettled, ErrorSettled, StructureSettled])
@pytest.mark.parametrize(
    ("changes", "stop_on_stall", "verdict"),
    [
        ([0.4, 0.2, 0.1], True, None),
        ([0.4, 0.2, 0.001], False, "fell to 0.001"),
        ([0.4, 0.2, 0.19], True, "stopped shrinking, at 0.19"),
        ([0.4, 0.2, 0.19], False, None),
    ],
)
def test_a_criterion_reads_its_own_measure(criterion, changes, stop_on_stall, verdict):
    others = [1.0, 0.5, 0.25]
    values, errors, structures = (
        changes if criterion is own else others
        for own in (ValuesSettled, ErrorSettled, StructureSettled)
    )
    columns = zip([None, *values], 2 - np.cumsum([0, *errors]), [None, *structures], strict=True)
    steps = [
        Step(sweep=sweep, column="x", value_change=value, error=error, structure_change=structure)
        for sweep, (value, error, structure) in enumerate(columns, 1)
    ]
    said = criterion(stop_on_stall=stop_on_stall).holds(Trace(sweeps=4, steps=steps))
    assert said == (verdict and f"the change in {CRITERIA[criterion.name]} {verdict}")


def test_means_are_judged_while_the_draws_keep_changing(one_gappy_column):
    first, last = (run(one_gappy_column, fill="random-draw", max_sweeps=n) for n in (1, 10))
    assert last.trace.means("value_change") == [0]
    assert (first.table.y != last.table.y)[one_gappy_column.y.isna()].mean() > 0.5


def test_any_or_all_criteria(frame):
    options = {"criteria": ["values", "structure"], "stop_on_stall": False, "max_sweeps": 4}
    options["value_tolerance"] = 10
    either, both = (run(frame, stop_when=when, **options).trace for when in ("any", "all"))
    assert either.sweeps == 2
    assert "values" in either.stopped
    assert "structure" not in either.stopped
    assert (both.sweeps, both.stopped) == (4, CAPPED)
    both = run(frame, stop_when="all", structure_tolerance=1, **options).trace
    assert (both.sweeps, both.stopped.count("fell to")) == (2, 2)


@pytest.mark.parametrize("path", ["observed", "paper"])
@pytest.mark.parametrize("cap", [1, 5])
def test_without_criteria_the_cap_decides(cap, path, one_gappy_column):
    trace = run(one_gappy_column, criteria=[], max_sweeps=cap, path=path).trace
    assert (trace.sweeps, trace.stopped) == (cap, CAPPED)


def test_a_table_without_gaps_takes_one_sweep():
    trace = Imputer(method="iterative-cart").fit(related(50)).fitted.trace
    assert trace == Trace(stopped="the training table has no gaps to fill")


def test_a_cycle_is_detected():
    table = with_gaps(related(60, seed=1)[["x", "y"]])
    options = {"fill": "node-mean", "stop_on_stall": False, "value_tolerance": 0}
    result = run(table, max_sweeps=30, **options)
    last, first = result.trace.sweeps, int(result.trace.stopped.split()[-1])
    assert result.trace.stopped == f"a cycle: sweep {last} repeated sweep {first}"
    assert_same(run(table, max_sweeps=first, **options).table, result.table)
    assert not run(table, max_sweeps=last - 1, **options).table.equals(result.table)


def test_levels_that_recur_by_chance_are_no_cycle():
    table = related(100)[["group", "size"]].assign(z=with_gaps(related(100)).z)
    table.loc[0, "group"] = None
    options = {"columns": ["group", "z"], "criteria": [], "max_sweeps": 12}
    assert run(table, fill="random-draw", **options).trace.stopped == CAPPED


def test_a_strangers_criterion(register, frame):
    class Patient(Criterion):
        name = "patient"
        patience: int = 2

        def holds(self, trace):
            return "patience ran out" if len(trace.means("error")) >= self.patience else None

    with pytest.raises(InputError, match="patient"):
        run(frame, criteria="patient")
    register("treeimpute_criteria", Patient)
    trace = run(frame, criteria="patient", patience=5).trace
    assert (trace.sweeps, trace.stopped) == (5, "patience ran out")


def pairs_together(model):
    offsets, donors = model.donor_pools()
    return {pair for pool in np.split(donors, offsets[1:-1]) for pair in combinations(pool, 2)}


@pytest.mark.parametrize(("path", "earlier"), [("observed", 2), ("paper", 1)])
def test_the_traces_changes_match_their_definitions(path, earlier, frame):
    options = {"method": "iterative-cart", "fill": "node-mean", "criteria": [], "path": path}
    imputers = [Imputer(max_sweeps=n, **options).fit(frame) for n in (earlier, 3)]
    before, after = (imputer.transform(frame) for imputer in imputers)
    steps = imputers[1].fitted.trace.to_frame().set_index(["sweep", "column"])
    assert sorted(steps.index) == [(sweep, name) for sweep in (1, 2, 3) for name in sorted(frame)]
    assert steps.value_change[1].isna().all()

    moved = (after.y - before.y)[frame.y.isna()] / frame.y.std(ddof=0)
    assert steps.value_change[3, "y"] == pytest.approx(np.sqrt((moved**2).mean()))
    changed = (after.group != before.group)[frame.group.isna()]
    assert steps.value_change[3, "group"] == pytest.approx(changed.mean())
    old, new = (pairs_together(imputer.fitted.fit_of("y").model) for imputer in imputers)
    assert steps.structure_change[3, "y"] == pytest.approx(len(old ^ new) / len(old | new))


def test_the_traces_error_is_the_share_of_variance_left(one_gappy_column):
    imputer = Imputer(method="iterative-cart", fill="node-mean").fit(one_gappy_column)
    y, predicted = one_gappy_column.y, imputer.transform(one_gappy_column.assign(y=np.nan)).y
    share = ((y - predicted) ** 2).mean() / y.var(ddof=0)
    assert imputer.fitted.trace.steps[-1].error == pytest.approx(share)


def test_the_trace_does_not_depend_on_units(frame):
    rescaled = frame.assign(y=frame.y * 2.0**40)
    assert run(rescaled, fill="node-mean").trace == run(frame, fill="node-mean").trace


def test_the_command_line_and_manifest_carry_the_trace(frame, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    frame.to_parquet("in.parquet")
    line = "impute in.parquet out.parquet --method iterative-cart --set path=observed"
    assert main(f"{line} --set criteria=values --set criteria=error".split()) == 0
    trace = run(frame, criteria=["values", "error"]).trace
    assert f"Stopped after {trace.sweeps} sweeps: {trace.stopped}." in capsys.readouterr().out
    assert read_manifest(manifest_path(tmp_path / "out.parquet")).trace == trace
    assert len(trace.steps) == trace.sweeps * frame.shape[1]
