"""Runs one Python imputer: python -m benchmarks.worker FOLDER PROGRAM SEED THREADS SETTINGS

Reads `gappy.parquet` in FOLDER, and adds `completed.parquet` and `seconds.txt`. A peer's process
never imports treeimpute, which would count towards its memory.
"""

import json
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import peers

WARM_UP_ROWS = 300


def warmed_up_treeimpute(gappy: pd.DataFrame, **settings: Any) -> peers.Impute:
    from treeimpute_core import impute

    impute(gappy.head(WARM_UP_ROWS), **settings)
    return partial(impute, **settings)


def main(folder: Path, program: str, seed: int, threads: int, settings: dict[str, Any]) -> None:
    gappy = pd.read_parquet(folder / "gappy.parquet")
    settings = {"seed": seed, "threads": threads} | settings
    if program == "treeimpute":
        impute = warmed_up_treeimpute(gappy, **settings)
    else:
        impute = getattr(peers, program.replace("-", "_"))(**settings)
    start, cpu_start = time.perf_counter(), time.process_time()
    completed = impute(gappy)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    completed.to_parquet(folder / "completed.parquet")
    (folder / "seconds.txt").write_text(f"{seconds} {cpu_seconds}")


if __name__ == "__main__":
    folder, program, seed, threads, settings = sys.argv[1:]
    main(Path(folder), program, int(seed), int(threads), json.loads(settings))
