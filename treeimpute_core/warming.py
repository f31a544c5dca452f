"""Compiling every kernel ahead of its first use, by running a small table through all plugins."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from treeimpute_core.engine.context import Control
from treeimpute_core.engine.registry import OWN_PACKAGE, installed
from treeimpute_core.errors import InputError
from treeimpute_core.imputer import Imputer

_N_ROWS = 120
_WIDE = 200  # columns, of which the default method screens its predictors
# Options of the fills that bring in kernels of their own.
_VARIANTS: list[dict[str, Any]] = [
    {"fill": "node-mean", "statistic": "median"},
    {"fill": "random-draw", "imputation": 1},
]


def _table() -> pd.DataFrame:
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, _N_ROWS))
    table = pd.DataFrame({"x": x, "y": x + y, "level": np.where(x > y, "high", "low")})
    return table.mask(random.random(table.shape) < 0.2)


def _built_in(kind: str) -> list[str]:
    entries = installed().entries[kind]
    return [name for name, entry in entries.items() if entry.package == OWN_PACKAGE]


def _imputers() -> Iterator[Imputer]:
    for method in _built_in("method"):
        for options in [*({"fill": fill} for fill in _built_in("fill")), *_VARIANTS]:
            try:
                yield Imputer(method=method, threads=1, **options)
            except InputError:  # the method does not offer what the fill needs
                continue


def warm_up(control: Control) -> None:
    """The checks, the monitor and the estimators use no kernel that the methods do not."""
    table, imputers = _table(), list(_imputers())
    wide = pd.DataFrame(np.random.default_rng(1).random((_N_ROWS, _WIDE))).add_prefix("z")
    Imputer(columns="x").run_once(table.join(wide), control=control)
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model")
        for done, imputer in enumerate(imputers, 1):
            imputer.fit(table).run(table)
            imputer.save(model)
            Imputer.load(model).run(table)
            control.on_progress("Compiling", done, len(imputers))
