"""Impute a generated survey of 4,609 rows and 600 columns, beside one LightGBM model a column.

The shape is that of the Consumer Expenditure table in Loh, Zhang, Zhang and Zhou (2020): 120
columns have gaps, 67 of them in over 95% of the rows, and each has a flag column `NAME_` that
holds A (not applicable), C (refused), D (valid) or T (top-coded).
"""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks import imputers
from benchmarks.imputers import OURS
from benchmarks.runs import Run, RunError, Runner
from benchmarks.worker import WARM_UP_ROWS
from treeimpute_core.errors import InputError
from treeimpute_core.stats import scores
from treeimpute_core.stats.holes import Holes

ROWS, COLUMNS, GAPPED, NEARLY_EMPTY = 4609, 600, 120, 67
FLAG_SETTINGS = {"reason_pattern": "{}_", "not_applicable": "A"}
_FACTORS = 12
_KINDS = ("measure", "amount", "binary", "count", "amount", "nominal")

Floats = NDArray[np.float64]


class Survey(NamedTuple):
    """`truth` has a value wherever a column applies; `refused` marks those that are hidden."""

    truth: pd.DataFrame
    refused: Holes

    @property
    def gappy(self) -> pd.DataFrame:
        return self.truth.mask(self.refused)


def generate(n_rows: int = ROWS, n_columns: int = COLUMNS, seed: int = 0) -> Survey:
    """Fewer columns keep the paper's shares of gapped and of nearly empty ones."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n_rows, _FACTORS))
    n_gapped, n_empty = (n_columns * n // COLUMNS for n in (GAPPED, NEARLY_EMPTY))
    columns = _complete_columns(n_columns - 2 * n_gapped, factors, rng)
    refusals = {}
    for number in range(n_gapped):
        name = f"Q{number:03}"
        values = _column(_KINDS[number % len(_KINDS)], factors, rng)
        share = rng.uniform(0.02, 0.05) if number < n_empty else min(1, rng.uniform(0.2, 1.3))
        applies = _highest(_trait(factors, rng), share)
        refusals[name] = np.zeros(n_rows, bool)
        refusals[name][applies] = _highest(_trait(factors, rng)[applies], rng.uniform(0.1, 0.4))
        top_coded = np.zeros(n_rows, bool)
        if values.dtype == float:
            top_coded[applies] = _highest(values[applies].to_numpy(), 0.03)
            values[top_coded] = values[top_coded].mean()
        flags = np.select([~applies, refusals[name], top_coded], ["A", "C", "T"], "D")
        columns |= {name: values.where(applies), f"{name}_": pd.Series(flags, dtype="category")}
    truth = pd.DataFrame(columns)
    refused = pd.DataFrame(refusals).reindex(columns=truth.columns, fill_value=False)
    return Survey(truth, refused.to_numpy(bool))


def _complete_columns(
    count: int, factors: Floats, rng: np.random.Generator
) -> dict[str, pd.Series]:
    """A tenth are totals of two amounts: exact ones, and ones with a little noise."""
    n_totals = count // 10
    columns = [_column(_KINDS[n % len(_KINDS)], factors, rng) for n in range(count - n_totals)]
    amounts = columns[_KINDS.index("amount") :: len(_KINDS)]
    for number in range(n_totals):
        total = amounts[number] + amounts[number + 1]
        columns.append(total + number % 2 * rng.normal(0, total.std() / 1000, len(total)).round())
    return {f"V{number:03}": column for number, column in enumerate(columns)}


def _trait(factors: Floats, rng: np.random.Generator) -> Floats:
    """A standard normal, of whose variance two of the factors explain 50% to 90%."""
    loadings = rng.normal(size=2)
    common = factors[:, rng.choice(_FACTORS, 2, replace=False)] @ loadings / np.hypot(*loadings)
    explained = rng.uniform(0.5, 0.9)
    return np.sqrt(explained) * common + np.sqrt(1 - explained) * rng.normal(size=len(factors))


def _column(kind: str, factors: Floats, rng: np.random.Generator) -> pd.Series:
    trait = _trait(factors, rng)
    if kind == "measure":
        return pd.Series((50 + 10 * trait).round(1))
    if kind == "amount":
        return pd.Series(np.exp(rng.uniform(5, 9) + 0.8 * trait).round())
    if kind == "count":
        return pd.Series(rng.poisson(np.exp(0.5 + 0.6 * trait)), dtype=float)
    if kind == "binary":
        return pd.Series(np.where(trait > rng.uniform(-1, 1), "yes", "no"), dtype="category")
    rivals = [_trait(factors, rng) for _ in range(rng.integers(2, 8))]
    return pd.Series(np.array([*"abcdefgh"])[np.argmax([trait, *rivals], 0)], dtype="category")


def _highest(values: Floats, share: float) -> NDArray[np.bool_]:
    return values.argsort().argsort() >= len(values) - int(share * len(values))


def compare(survey: Survey, runs: dict[str, Run]) -> pd.DataFrame:
    """Cost and quality of each run. All are scored on the refusals that all of them filled."""
    left = {label: survey.refused & run.completed.isna().to_numpy() for label, run in runs.items()}
    unscored = np.any(list(left.values()), axis=0)
    truth, holes = survey.truth.mask(unscored), survey.refused & ~unscored
    rows = {
        label: run.cost._asdict()
        | {
            "error": scores.error(truth, run.completed, holes),
            "variance": scores.variance(truth, run.completed, holes),
            "refusals_left": left[label].sum(),
            "inapplicable_filled": (survey.truth.isna() & run.completed.notna()).to_numpy().sum(),
        }
        for label, run in runs.items()
    }
    table = pd.DataFrame.from_dict(rows, orient="index").drop(columns="threads")
    table.insert(2, "time_ratio", table["seconds"] / table["seconds"].iloc[0])
    return table


def _run(label: str, survey: Survey, runner: Runner, seed: int) -> Run:
    contender, gappy = imputers.parse(label), survey.gappy
    if contender.program != OURS:
        # The peers know no flag codes, so their fills of cells that do not apply are dropped.
        run = runner.run(contender, gappy, seed)
        return run._replace(completed=run.completed.mask(survey.truth.isna()))
    contender = replace(contender, settings=FLAG_SETTINGS | contender.settings)
    # Fill numba's cache, or the compiler's memory would count towards the run.
    runner.run(contender, gappy.head(WARM_UP_ROWS), seed)
    return runner.run(contender, gappy, seed)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wide", description=__doc__)
    add = parser.add_argument
    add("--imputers", nargs="+", default=[OURS, "lightgbm"], help="as for benchmarks.compare")
    add("--rows", type=int, default=ROWS, metavar="N", help=f"default: {ROWS}")
    add("--columns", type=int, default=COLUMNS, metavar="N", help=f"default: {COLUMNS}")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--threads", type=int, default=2, metavar="N", help="for every imputer (default: 2)")
    options = parser.parse_args(arguments)
    if options.rows < 500 or options.columns < 20 or options.threads < 1 or options.seed < 0:
        parser.error("the least values are --rows 500 --columns 20 --threads 1 --seed 0")
    survey, runner = generate(options.rows, options.columns, options.seed), Runner(options.threads)
    try:
        runs = {label: _run(label, survey, runner, options.seed) for label in options.imputers}
    except (InputError, RunError) as problem:
        print(f"error: {problem}", file=sys.stderr)
        return 1 if isinstance(problem, RunError) else 2
    print("{:,} x {}, with {:,} refusals".format(*survey.truth.shape, survey.refused.sum()))
    print(compare(survey, runs).to_string(float_format="{:.2f}".format))
    print(
        "error: 1 is mean or mode filling; a draw has more than a prediction. variance: 1 is right."
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
