"""Peers' runs kept on disk, because the slow ones take many minutes."""

import hashlib
from pathlib import Path

import pandas as pd

from benchmarks.imputers import Contender
from benchmarks.runs import Cost, Run
from treeimpute_core.atomic import replacing


def path_for(
    folder: Path, table: str, contender: Contender, gappy: pd.DataFrame, seed: int
) -> Path:
    """Name a run by all that decides its fills, so other data or holes never reuse it."""
    digest = hashlib.sha256(pd.util.hash_pandas_object(gappy).to_numpy().tobytes()).hexdigest()
    settings = [f"{key}={value}" for key, value in sorted(contender.settings.items())]
    parts = [table.rpartition("/")[2], contender.program, *settings, f"seed={seed}", digest[:12]]
    return folder / f"{','.join(parts)}.parquet"


def save(run: Run, path: Path) -> None:
    """Write the completed table, with the cost in its metadata."""
    completed = run.completed.copy(deep=False)
    completed.attrs = run.cost._asdict()
    with replacing(path) as scratch:
        completed.to_parquet(scratch)


def load(path: Path) -> Run:
    completed = pd.read_parquet(path)
    cost, completed.attrs = Cost(**completed.attrs), {}
    return Run(completed, cost)
