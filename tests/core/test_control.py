"""Following and stopping a run."""

import threading

import pytest

from tests.tables import assert_same
from treeimpute_core import Control, Imputer
from treeimpute_core.errors import CancelledError


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("stage", ["Fitting", "Filling"])
def test_a_cancelled_run_stops_and_leaves_no_thread(recipe, frame, threads, stage):
    steps, before = [], set(threading.enumerate())
    control = Control(lambda *step: steps.append(step[:2]), lambda: (stage, 1) in steps)
    with pytest.raises(CancelledError):
        Imputer(threads=threads, **recipe).run_once(frame, control=control)
    assert (stage, frame.shape[1]) not in steps
    assert set(threading.enumerate()) == before


def test_a_cancelled_fit_keeps_the_earlier_model(frame):
    imputer = Imputer().fit(frame)
    expected = imputer.transform(frame)
    with pytest.raises(CancelledError):
        imputer.fit(frame[:50], control=Control(is_cancelled=lambda: True))
    assert_same(imputer.transform(frame), expected)


def test_progress_reaches_each_total(recipe, frame):
    steps = []
    Imputer(threads=2, **recipe).run_once(frame, control=Control(lambda *step: steps.append(step)))
    finished = {stage for stage, done, total in steps if done == total}
    assert finished == {stage for stage, _, _ in steps} >= {"Fitting", "Filling"}
