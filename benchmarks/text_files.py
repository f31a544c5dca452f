"""The CPU seconds to read and write CSV, beside pandas': python -m benchmarks.text_files"""

import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from treeimpute_core import impute
from treeimpute_core.tables.files.formats import read_table, write_table

N_ROWS = 100_000


def _tables() -> dict[str, pd.DataFrame]:
    random = np.random.default_rng(0)
    labels = [f"level {number}" for number in range(8)]
    mixed = {f"amount{j}": random.lognormal(8, 1, N_ROWS).round(2) for j in range(6)}
    mixed |= {f"count{j}": pd.array(random.integers(10 ** (j + 1), size=N_ROWS)) for j in range(6)}
    mixed |= {f"label{j}": random.choice(labels, N_ROWS) for j in range(8)}
    frames = {
        "12 floats": pd.DataFrame(random.normal(size=(N_ROWS, 12))).add_prefix("x"),
        "20 mixed": pd.DataFrame(mixed),
    }
    return {name: frame.mask(random.random(frame.shape) < 0.2) for name, frame in frames.items()}


def _seconds(path: Path, out: Path) -> list[float]:
    file = read_table(path)
    filled = impute(file.table, method="mean-mode", fill="random-draw")
    frame = filled.to_pandas()
    steps: list[Callable[[], object]] = [
        lambda: read_table(path),
        lambda: pd.read_csv(path),
        lambda: write_table(out, filled, file),
        lambda: frame.to_csv(out, index=False),
    ]
    return [min(timeit.repeat(step, timer=time.process_time, number=1, repeat=3)) for step in steps]


def main() -> None:
    print("| Columns | MB | Read | `read_csv` | Write | `to_csv` |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "in.csv")
        for name, frame in _tables().items():
            frame.to_csv(path, index=False)
            times = " | ".join(f"{s:.2f}" for s in _seconds(path, Path(folder, "out.csv")))
            print(f"| {name} | {path.stat().st_size / 1e6:.0f} | {times} |")


if __name__ == "__main__":
    main()
