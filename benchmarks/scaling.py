"""Print how the time of an imputation grows with rows, columns, levels, sweeps and threads."""

import argparse
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import imputers
from benchmarks.fills import timed_run
from benchmarks.runs import Cost, Runner
from benchmarks.worker import WARM_UP_ROWS
from treeimpute_core.stats.holes import mcar

CART, FOREST = "iterative-cart", "guide-forest"
_FACTORS = 3


class Size(NamedTuple):
    rows: int = 5000
    columns: int = 10
    levels: int = 4
    sweeps: int = 3
    rate: float = 0.2
    gappy_columns: int | None = None  # all


STEPS = {
    "rows": (2500, 10_000, 40_000, 160_000),
    "columns": (6, 12, 24, 48),
    "levels": (4, 16, 64, 256),
    "sweeps": (1, 2, 4, 8),
}
_SURVEY_SIZE = Size(rows=35_000, columns=25)
# For the default method: two runs to compare, each a size and its threads if they are fixed.
PAIRS: dict[str, list[tuple[Size, int | None]]] = {
    "threads": [(_SURVEY_SIZE, 2), (_SURVEY_SIZE, 1)],
    "threads-one-column": [(_SURVEY_SIZE._replace(gappy_columns=1), n) for n in (2, 1)],
    "rows": [(Size(rows=10_000), None), (Size(rows=100_000), None)],
    "rows-sampled": [(Size(rows=100_000), None), (Size(rows=1_000_000), None)],
    "columns": [(Size(rows=2000, columns=n), None) for n in (60, 600)],
}


def generate(size: Size) -> pd.DataFrame:
    """Columns that share three hidden factors. Every second one is categorical."""
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(size.rows, _FACTORS)) @ rng.normal(size=(_FACTORS, size.columns))
    frame = pd.DataFrame(shared + rng.normal(size=shared.shape)).add_prefix("x")
    for name in frame.columns[1::2]:
        bands = pd.qcut(frame[name], size.levels, labels=False)
        levels = [f"level {number}" for number in range(size.levels)]
        frame[name] = pd.Categorical.from_codes(rng.permutation(size.levels)[bands], levels)
    holes = mcar(frame, size.rate, seed=1)
    holes[:, size.gappy_columns or size.columns :] = False
    return frame.mask(holes)


def seconds(method: str, size: Size, threads: int, repeats: int) -> float:
    """The fastest of several runs. Without criteria, iterative CART makes the given sweeps."""
    gappy = generate(size)
    options = {"criteria": (), "max_sweeps": size.sweeps} if method == CART else {}
    # Named, or a small table's many levels would pass for an identifier and not be filled.
    kinds = dict.fromkeys(gappy.columns[1::2], "categorical")
    return min(
        timed_run(f"{method}/random-draw", gappy, threads=threads, kinds=kinds, **options).seconds
        for _ in range(repeats)
    )


def growth(dimension: str, shrink: int, threads: int, repeats: int) -> pd.DataFrame:
    """Seconds per method and step, and the power of the dimension that they grow with."""
    sizes = [Size(**{dimension: step}) for step in STEPS[dimension]]
    sizes = [size._replace(rows=size.rows // shrink) for size in sizes]
    methods = [CART] if dimension == "sweeps" else [CART, FOREST]
    times = np.array([[seconds(m, size, threads, repeats) for size in sizes] for m in methods])
    steps = [getattr(size, dimension) for size in sizes]
    table = pd.DataFrame(times, methods, pd.Index([f"{n:,}" for n in steps], name=dimension))
    return table.assign(power=np.polyfit(np.log(steps), np.log(times.T), 1)[0])


def ratios(names: Sequence[str], shrink: int, threads: int, repeats: int) -> pd.DataFrame:
    """Time and peak memory of the default call, each run in a process of its own."""

    @cache
    def cost(size: Size, threads: int) -> Cost:
        gappy, runner = generate(size), Runner(threads)
        return min(runner.run(imputers.parse(imputers.OURS), gappy, 0).cost for _ in range(repeats))

    # The first run may have to compile, and the second shows what a process holds anyway.
    floor = min(cost(Size(rows=WARM_UP_ROWS), n).peak_mb for n in (1, 2))
    rows = {}
    for name in names:
        first, second = (
            cost(size._replace(rows=size.rows // shrink), fixed or threads)
            for size, fixed in PAIRS[name]
        )
        rows[name] = {
            "first s": first.seconds,
            "second s": second.seconds,
            "time ratio": second.seconds / first.seconds,
            "first MB": first.peak_mb,
            "second MB": second.peak_mb,
            "added MB ratio": (second.peak_mb - floor) / max(first.peak_mb - floor, 1),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def _print_ratios(names: Sequence[str], shrink: int, threads: int, repeats: int) -> None:
    print(ratios(names, shrink, threads, repeats).to_string(float_format="{:.2f}".format))
    print(f"\nadded MB: beyond the peak on {WARM_UP_ROWS} rows.")
    for name in names:
        runs = (
            f"{size.rows // shrink:,} x {size.columns} with threads={fixed or threads}"
            for size, fixed in PAIRS[name]
        )
        print(f"{name}: {', then '.join(runs)}")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    which = parser.add_mutually_exclusive_group().add_argument
    which("--vary", nargs="+", choices=STEPS, default=list(STEPS), help="(default: each in turn)")
    which("--default", nargs="*", choices=PAIRS, help="compare pairs of runs of the default method")
    add = parser.add_argument
    add("--threads", type=int, default=2, metavar="N", help="(default: 2)")
    add("--repeats", type=int, default=2, metavar="N", help="the fastest counts (default: 2)")
    add("--shrink", type=int, default=1, metavar="N", help="divide the rows by N, up to 100")
    options = parser.parse_args(arguments)
    if min(options.threads, options.repeats, options.shrink) < 1 or options.shrink > 100:
        parser.error("--threads, --repeats and --shrink must be at least 1, --shrink at most 100")
    if options.default is not None:
        names = options.default or list(PAIRS)
        _print_ratios(names, options.shrink, options.threads, options.repeats)
        return
    for method in (CART, FOREST):
        seconds(method, Size(rows=WARM_UP_ROWS), options.threads, repeats=1)
    for dimension in options.vary:
        table = growth(dimension, options.shrink, options.threads, options.repeats)
        print(table.to_string(float_format="{:.2f}".format), end="\n\n", flush=True)
    base = Size()
    print(
        f"Seconds with random-draw on {options.threads} threads. Unless varied: "
        f"{base.rows // options.shrink:,} rows, {base.columns} columns, {base.levels} levels, "
        f"{base.sweeps} sweeps.\npower: the slope of log time on log size; 1 is linear."
    )


if __name__ == "__main__":
    main()
