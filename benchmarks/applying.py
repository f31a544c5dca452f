"""Apply a saved model to new rows of the survey, beside miceforest's `impute_new_data`."""

import argparse
import pickle
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from benchmarks import imputers, peers, tables
from benchmarks.worker import WARM_UP_ROWS
from treeimpute_core import Imputer, InputError
from treeimpute_core.stats.holes import mcar

_SINGLE_ROWS = 21


class Steps(NamedTuple):
    fit: Callable[[pd.DataFrame], Any]
    save: Callable[[Any, Path], object]
    load: Callable[[Path], peers.Impute]


def _ours(gappy: pd.DataFrame, threads: int, **settings: Any) -> Steps:
    imputer = Imputer(threads=threads, **settings)
    imputer.fit_transform(gappy.head(WARM_UP_ROWS))
    return Steps(
        imputer.fit, Imputer.save, lambda path: Imputer.load(path, threads=threads).transform
    )


def _miceforest(_: pd.DataFrame, threads: int, sweeps: int, mean_match_candidates: int) -> Steps:
    """Its documentation saves a kernel with pickle."""
    from threadpoolctl import threadpool_limits

    def load(path: Path) -> peers.Impute:
        kernel = pickle.loads(path.read_bytes())
        # Without the iteration, new data keeps its random start values.
        return lambda rows: kernel.impute_new_data(rows).complete_data(iteration=sweeps)

    fit = peers.miceforest_kernel(0, threads, sweeps, mean_match_candidates)
    threadpool_limits(threads)  # LightGBM would predict on every core
    return Steps(fit, lambda kernel, path: path.write_bytes(pickle.dumps(kernel)), load)


def _timed(call: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def measure(steps: Steps, gappy: pd.DataFrame, new: pd.DataFrame) -> dict[str, float]:
    model, fit_seconds = _timed(steps.fit, gappy)
    with tempfile.TemporaryDirectory() as folder:
        steps.save(model, path := Path(folder, "model"))
        size, (apply, load_seconds) = path.stat().st_size, _timed(steps.load, path)
    apply(new.head(WARM_UP_ROWS))
    completed, seconds = _timed(apply, new)
    rows = new[new.isna().any(axis=1)].head(_SINGLE_ROWS)
    singles = [_timed(apply, rows.loc[[n]].reset_index(drop=True))[1] for n in rows.index]
    return {
        "fit s": fit_seconds,
        "file MB": size / 1e6,
        "load s": load_seconds,
        f"{len(new):,} rows s": seconds,
        "one row ms": 1e3 * statistics.median(singles),
        "gaps left": completed.isna().to_numpy().sum(),
    }


def _steps_of(label: str) -> Callable[[pd.DataFrame, int], Steps]:
    contender = imputers.parse(label)
    if contender.program == imputers.OURS:
        return partial(_ours, **contender.settings)
    if contender.program == "miceforest":
        return partial(_miceforest, **contender.settings)
    raise InputError(f"{label} saves no model")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.applying", description=__doc__)
    add = parser.add_argument
    add("--imputers", nargs="+", default=[imputers.OURS, "miceforest"], metavar="NAME")
    add("--survey", type=Path, metavar="PATH", help="as for benchmarks.compare")
    add("--fit-rows", type=int, metavar="N", help="(default: the whole survey)")
    add("--rows", type=int, default=100_000, metavar="N", help="to fill (default: 100000)")
    add("--threads", type=int, default=2, metavar="N", help="for every imputer (default: 2)")
    options = parser.parse_args(arguments)
    try:
        chosen = {label: _steps_of(label) for label in options.imputers}
        truth = tables.load(tables.SURVEY, options.survey)[: options.fit_rows]
        # miceforest refuses levels that no row holds.
        truth = tables.prepare(truth, max_rows=None)
        gappy = truth.mask(mcar(truth))
        new = truth.sample(options.rows, replace=True, random_state=1, ignore_index=True)
        new = new.mask(mcar(new, seed=1))
        figures = {
            label: measure(steps_of(gappy, options.threads), gappy, new)
            for label, steps_of in chosen.items()
        }
    except InputError as problem:
        parser.error(str(problem))
    found = pd.DataFrame.from_dict(figures, orient="index")
    ratios = (found / found.iloc[0]).iloc[1:, :-1].add_suffix(" over the first", axis=0)
    print("Fitted on {:,} x {}. One row is the median of several.".format(*gappy.shape))
    print(pd.concat([found, ratios]).to_string(float_format="{:,.2f}".format, na_rep=""))


if __name__ == "__main__":
    main()
