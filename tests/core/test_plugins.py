"""Other people's plugins, installed through real entry points."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.tables import assert_same
from treeimpute_core import Imputer, InputError, impute
from treeimpute_core.engine.registry import installed
from treeimpute_core.plugin_api import Donors, Fill, Values, hookimpl

STRANGER = '''
import numpy as np
from treeimpute_core.plugin_api import ColumnModel, Method, Offer, hookimpl

class Constant(ColumnModel):
    def __init__(self, value):
        self.value = value
    def predict(self, recipients):
        return np.repeat(self.value, recipients.rows.size)
    def arrays(self):
        return {"value": self.value}

class Quantile(Method):
    """A quantile of the column."""
    name = "quantile"
    offers = frozenset({Offer.PREDICTIONS})
    default_fill = "node-mean"
    level: float = 0.5
    def fit(self, problem, prepared, context):
        return Constant(np.quantile(problem.variable.y, [self.level]))
    def restore(self, variable, arrays):
        return Constant(arrays["value"])

@hookimpl
def treeimpute_methods():
    return [Quantile]
'''
NUMBERS = pd.DataFrame({"x": [1, 2, 9, np.nan]})


@pytest.fixture(autouse=True)
def _fresh_registry():
    installed.cache_clear()
    yield
    installed.cache_clear()
    sys.modules.pop("a_stranger", None)


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(source):
        record = tmp_path / "site" / "a_stranger-1.dist-info"
        record.mkdir(parents=True)
        (record / "METADATA").write_text("Name: a-stranger\nVersion: 1\n")
        (record / "entry_points.txt").write_text("[treeimpute]\nodd = a_stranger\n")
        (record.parent / "a_stranger.py").write_text(source)
        monkeypatch.syspath_prepend(record.parent)
        return record

    return install


def test_a_strangers_method_runs_everywhere(install, command):
    install(STRANGER)
    assert impute(NUMBERS, method="quantile").x[3] == 2
    NUMBERS.to_parquet("numbers.parquet")
    assert command("fit numbers.parquet model --method quantile --set level=1")[0] == 0
    assert command("apply model numbers.parquet out.parquet")[0] == 0
    assert pd.read_parquet("out.parquet").x[3] == 9
    assert_same(Imputer.load("model").transform(NUMBERS), pd.read_parquet("out.parquet"))
    assert "A quantile of the column." in command("plugins")[1]


def test_a_fill_refuses_a_method_that_lacks_what_it_needs(install):
    install(STRANGER)
    with pytest.raises(InputError, match=r"'hot-deck' needs donor pools.*'quantile'"):
        Imputer(method="quantile", fill="hot-deck")


def test_a_model_names_the_package_it_needs(install, folder):
    record = install(STRANGER)
    Imputer(method="quantile").fit(NUMBERS).save("model")
    Path(record, "entry_points.txt").unlink()
    installed.cache_clear()
    with pytest.raises(InputError, match="install 'a-stranger'"):
        Imputer.load("model")


BROKEN = {
    "No module named 'absent'": "import absent",
    "SystemExit": "raise SystemExit('no licence')",
    "'mean-mode' is taken by treeimpute": STRANGER.replace('"quantile"', '"mean-mode"'),
    "'quantile' is taken by a-stranger": STRANGER.replace("[Quantile]", "[Quantile] * 2"),
    "treeimpute_method'": STRANGER.replace("treeimpute_methods", "treeimpute_method"),
    "not a subclass of Method": STRANGER.replace("Quantile(Method)", "Quantile"),
    "lacks restore": STRANGER.replace("def restore", "def load"),
    "lacks default_fill": STRANGER.replace('default_fill = "node-mean"', ""),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_plugin_is_reported_and_takes_no_other_down(cause, install, command):
    install(BROKEN[cause])
    code, listing, _ = command("plugins")
    assert code == 0
    assert cause in listing.partition("plugin odd of a-stranger failed")[2]
    assert impute(NUMBERS, method="mean-mode").x[3] == 4
    with pytest.raises(InputError, match="a-stranger failed"):
        Imputer(method="quantile")


def register_fill(choose_for):
    class Odd(Fill):
        name = "odd"
        needs = frozenset()
        draws = False

        def choose(self, recipients, model, state):
            return choose_for(recipients.rows.size)

    class Hooks:
        @hookimpl
        def treeimpute_fills(self):
            return [Odd]

    installed().register(Hooks(), "a-stranger")


def test_a_strangers_fill():
    register_fill(lambda n: Donors(np.zeros(n, int)))
    assert impute(NUMBERS, fill="odd").x[3] == 1


@pytest.mark.parametrize(
    ("choose_for", "cause"),
    [
        (lambda n: np.zeros(n), "neither Donors nor Values"),
        (lambda n: Values(np.zeros(n + 1)), "shape"),
        (lambda n: Values(np.full(n, np.nan)), "gaps"),
        (lambda n: Values(np.full(n, "north")), "gaps or values that are not"),
        (lambda n: Values(np.full(n, 3)), "a level that does not exist"),
        (lambda n: Donors(np.full(n, -1)), "a donor that does not exist"),
        (lambda n: Donors(np.full(n, 10**6)), "a donor that does not exist"),
    ],
)
def test_wrong_output_is_refused_and_the_plugin_named(choose_for, cause, frame):
    register_fill(choose_for)
    with pytest.raises(InputError, match=f"fill 'odd' returned {cause}.* for column 'group'"):
        impute(frame[["group"]], fill="odd")
