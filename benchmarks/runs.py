"""Running one imputer on one table, in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.imputers import R_PEERS, Contender
from benchmarks.peers import is_category

HERE = Path(__file__).resolve().parent
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class RunError(RuntimeError):
    """An imputer's process failed. The message is its last complaint."""


class Cost(NamedTuple):
    """The times are those of the imputation call; the memory is that of the whole process."""

    seconds: float
    cpu_seconds: float
    peak_mb: float
    threads: int


class Run(NamedTuple):
    completed: pd.DataFrame
    cost: Cost


@dataclass(frozen=True)
class Runner:
    threads: int = 2
    rscript: str = "Rscript"

    def run(self, contender: Contender, gappy: pd.DataFrame, seed: int) -> Run:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            job = [folder, contender.program, seed, self.threads]
            if contender.program in R_PEERS:
                write_for_r(gappy, folder)
                command = [self.rscript, HERE / "peers.R", *job, *contender.settings.values()]
                peak_mb = peak_memory(command, self.threads)
                completed = read_from_r(gappy, folder)
            else:
                gappy.to_parquet(folder / "gappy.parquet")
                worker = [sys.executable, "-m", "benchmarks.worker"]
                peak_mb = peak_memory([*worker, *job, json.dumps(contender.settings)], self.threads)
                completed = pd.read_parquet(folder / "completed.parquet")
            seconds, cpu_seconds = map(float, (folder / "seconds.txt").read_text().split())
        return Run(completed, Cost(seconds, cpu_seconds, peak_mb, self.threads))


def peak_memory(command: list[object], threads: int) -> float:
    """Run a command to its end, and return the peak resident MB of its largest process."""
    process = subprocess.run(
        [sys.executable, "-m", "benchmarks.peak", *map(str, command)],
        cwd=HERE.parent,
        env=os.environ | dict.fromkeys(THREAD_LIMITS, str(threads)),
        capture_output=True,
        text=True,
        errors="replace",
    )
    if process.returncode:
        raise RunError(_last_complaint(process.stderr) or f"exit code {process.returncode}")
    return float(process.stdout)


def _last_complaint(stderr: str) -> str:
    # Python ends with the cause; R starts it with "Error" and goes on for several lines.
    _, r_error, rest = f"\n{stderr}".rpartition("\nError")
    if r_error:
        return " ".join(f"Error{rest}".split())
    return stderr.strip().rpartition("\n")[2]


def write_for_r(gappy: pd.DataFrame, folder: Path) -> None:
    columns = [column for _, column in gappy.items()]
    levels = [len(column.cat.categories) if is_category(column) else 0 for column in columns]
    np.savetxt(folder / "levels.txt", levels, fmt="%d")
    numbers = [c.cat.codes.where(c.notna()) if is_category(c) else c for c in columns]
    np.array(numbers, dtype=float).tofile(folder / "gappy.bin")


def read_from_r(gappy: pd.DataFrame, folder: Path) -> pd.DataFrame:
    numbers = np.fromfile(folder / "completed.bin").reshape(gappy.shape[::-1])
    completed = gappy.copy()
    for (name, column), values in zip(gappy.items(), numbers, strict=True):
        if is_category(column):
            codes = np.where(np.isnan(values), -1, values).astype(int)
            completed[name] = pd.Categorical.from_codes(codes, dtype=column.dtype)
        else:
            completed[name] = values
    return completed
