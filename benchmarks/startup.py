"""Time whole commands on 300 rows, beside a script that runs scikit-learn's IterativeImputer."""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.tables import load
from treeimpute_core.stats.holes import mcar

N_ROWS = 300
_COMMAND = str(Path(sys.executable).with_name("treeimpute"))
_PEER = """
import sys
import pandas as pd
from sklearn.experimental import enable_iterative_imputer
from sklearn.impute import IterativeImputer

ending = sys.argv[1]
table = getattr(pd, f"read_{ending}")(f"in.{ending}")
numbers = table.select_dtypes("number").columns
table[numbers] = IterativeImputer().fit_transform(table[numbers])
getattr(table, f"to_{ending}")(f"peer.{ending}", index=False)
"""
_WARM = {
    "`treeimpute --help`": [_COMMAND, "--help"],
    "`treeimpute impute`, CSV": [_COMMAND, "impute", "in.csv", "out.csv"],
    "IterativeImputer, CSV": [sys.executable, "-c", _PEER, "csv"],
    "`treeimpute impute`, Parquet": [_COMMAND, "impute", "in.parquet", "out.parquet"],
    "IterativeImputer, Parquet": [sys.executable, "-c", _PEER, "parquet"],
}


def _cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _seconds(command: list[str], folder: Path, cache: str = "kernels") -> tuple[float, float]:
    """Return a run's seconds by the clock and of CPU. Bytecode is kept, as after `pip install`."""
    variables = {"NUMBA_CACHE_DIR": str(folder / cache), "PYTHONDONTWRITEBYTECODE": ""}
    clock, cpu = time.perf_counter(), _cpu_seconds()
    subprocess.run(command, cwd=folder, env=os.environ | variables, check=True, capture_output=True)
    return time.perf_counter() - clock, _cpu_seconds() - cpu


def _print_row(name: str, runs: list[tuple[float, float]]) -> None:
    clock, cpu = map(statistics.median, zip(*runs, strict=True))
    print(f"| {name} | {clock:.2f} | {cpu:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.startup", description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="of each warm run (default: 5)")
    parser.add_argument("--compile", action="store_true", help="also time `treeimpute compile`")
    chosen = parser.parse_args()
    truth = load("penguins").head(N_ROWS)
    table = truth.mask(mcar(truth))
    print("| Run | Seconds | CPU seconds |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table.to_csv(folder / "in.csv", index=False)
        table.to_parquet(folder / "in.parquet")
        first = _seconds(_WARM["`treeimpute impute`, CSV"], folder)
        _print_row("the first `treeimpute impute`, which compiles", [first])
        # In turns, so that a change in the machine's load meets all alike.
        turns = [[_seconds(run, folder) for run in _WARM.values()] for _ in range(chosen.repeats)]
        for label, *runs in zip(_WARM, *turns, strict=True):
            _print_row(label, runs)
        if chosen.compile:
            _print_row("`treeimpute compile`", [_seconds([_COMMAND, "compile"], folder, "empty")])


if __name__ == "__main__":
    main()
