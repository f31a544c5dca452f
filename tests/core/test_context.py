"""The threads that the driver lends."""

import threading
import weakref

import numpy as np
import pytest

from treeimpute_core.engine.context import running


def test_a_nested_map_does_not_keep_its_results_alive():
    with running(0, threads=2) as context:

        def still_alive(_):
            results = [weakref.ref(x) for x in context.map(np.zeros, [1, 2, 3])]
            return sum(result() is not None for result in results)

        # Until the last items, both workers are busy and the inner jobs stay queued.
        assert context.map(still_alive, range(200))[:20].count(0) > 10


def test_the_failure_of_the_earliest_item_is_raised():
    second_failed = threading.Event()

    def fail(item):
        second_failed.set() if item else second_failed.wait(10)
        raise ValueError(f"item {item}")

    with running(0, threads=2) as context, pytest.raises(ValueError, match="item 0"):
        context.map(fail, range(2))
