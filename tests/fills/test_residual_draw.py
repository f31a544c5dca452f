import sys

import numpy as np
import pandas as pd
import pytest

from treeimpute_core import Imputer
from treeimpute_core.engine.registry import installed

# It has only `predict`, and fits its training rows exactly: their own residuals are all zero.
NEAREST_NEIGHBOUR = '''
import numpy as np
from treeimpute_core.plugin_api import ColumnModel, Method, Offer, hookimpl

class Memory(ColumnModel):
    def __init__(self, x, y):
        self.x, self.y = x, y
    def predict(self, recipients):
        return self.y[np.abs(recipients.features() - self.x.T).argmin(axis=1)]
    def arrays(self):
        return {"x": self.x, "y": self.y}

class Neighbour(Method):
    """The value of the nearest row."""
    name = "neighbour"
    offers = frozenset({Offer.PREDICTIONS})
    default_fill = "node-mean"
    def fit(self, problem, prepared, context):
        return Memory(problem.features(), problem.variable.y)
    def restore(self, variable, arrays):
        return Memory(**arrays)

@hookimpl
def treeimpute_methods():
    return [Neighbour]
'''


@pytest.fixture
def neighbour(tmp_path, monkeypatch):
    record = tmp_path / "a_neighbour-1.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: a-neighbour\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[treeimpute]\nneighbour = a_neighbour\n")
    (tmp_path / "a_neighbour.py").write_text(NEAREST_NEIGHBOUR)
    monkeypatch.syspath_prepend(tmp_path)
    installed.cache_clear()
    yield "neighbour"
    installed.cache_clear()
    del sys.modules["a_neighbour"]


def test_a_method_with_only_predictions_gets_held_out_residuals(refill, neighbour, rng):
    x = rng.normal(size=2000)
    truth = pd.DataFrame({"x": x, "y": 3 * x + rng.normal(size=2000)})
    donors, filled = refill(truth, neighbour, "residual-draw")
    _, predicted = refill(truth, neighbour, "node-mean")
    assert (filled.y - predicted.y).std() == pytest.approx(np.sqrt(2), rel=0.15)
    assert filled.y.var() == pytest.approx(donors.y.var(), rel=0.15)


def test_a_trend_is_followed(refill, tree_method, rng):
    x = rng.uniform(-2, 2, 2000)
    truth = pd.DataFrame({"x": x, "y": 3 * x + rng.normal(size=2000) / 2})
    _, filled = refill(truth, tree_method, "residual-draw")
    assert np.polyfit(filled.x, filled.y, 1)[0] == pytest.approx(3, abs=0.08)
    assert (filled.y - 3 * filled.x).std() == pytest.approx(0.5, rel=0.25)


def test_linear_leaves_carry_a_trend_across_a_stretch_without_donors(rng):
    x = rng.uniform(1, 2, 600) * rng.choice([-1, 1], 600)
    train = pd.DataFrame({"x": x, "y": 3 * x + rng.normal(size=600) / 10})
    between = pd.DataFrame({"x": np.linspace(-0.9, 0.9, 50), "y": np.nan})
    filled = Imputer(method="guide-stepwise", fill="residual-draw").fit(train).transform(between)
    assert (filled.y - 3 * filled.x).abs().max() < 0.5


@pytest.mark.parametrize("n_groups", [2, 15])
def test_rows_that_share_a_prediction_do_not_share_a_few_donors(refill, method, n_groups, rng):
    group = rng.integers(n_groups, size=2000)
    truth = pd.DataFrame({"g": group.astype(str), "y": group / n_groups + rng.normal(size=2000)})
    donors, filled = refill(truth, method, "residual-draw")
    assert filled.y.nunique() > 500
    assert filled.y.var() == pytest.approx(donors.y.var(), rel=0.15)


def test_neighbours_widens_the_choice(refill, rng):
    """With every donor as a neighbour, the quiet half of the table gets the other's residuals."""
    high = rng.random(1000) < 0.5
    noise = np.where(high, 3, 0.1) * rng.normal(size=1000)
    truth = pd.DataFrame({"high": high, "y": 50 * high + noise})
    for neighbours, is_wide in ((20, False), (10**6, True)):
        _, filled = refill(truth, "guide-tree", "residual-draw", neighbours=neighbours)
        assert (filled.y[~filled.high].std() > 1) == is_wide
