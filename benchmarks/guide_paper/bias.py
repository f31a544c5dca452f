"""The bias of regression coefficients that are estimated from a completed table."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from benchmarks.guide_paper import examples
from benchmarks.guide_paper.completing import MEAN_MODE, MICE, Case, complete

SIZES = (100, 400, 1600)
IMPUTERS = (
    *("guide-forest/node-mean", "guide-forest", "guide-stepwise/node-mean", "guide-stepwise"),
    *(MICE, MEAN_MODE),
)
_CELL = ["example", "n", "imputer"]
_RESAMPLES = 1000


def run(imputer: str, trials: Mapping[int, int], rscript: str) -> Iterator[pd.DataFrame]:
    """Yield each example's errors, a row per trial and term. `trials` has a count for each n."""
    runs = [(n, trial) for n, count in trials.items() for trial in range(count)]
    for example in examples.COEFFICIENTS:
        cases = [Case(examples.draw(example, n, trial).gappy, n, trial) for n, trial in runs]
        yield pd.DataFrame(
            [
                (example, n, imputer, trial, term, error)
                for (n, trial), table in zip(runs, complete(cases, imputer, rscript), strict=True)
                for term, error in examples.coefficient_errors(example, table).items()
            ],
            columns=[*_CELL, "trial", "term", "error"],
        )


def by_term(errors: pd.DataFrame) -> pd.DataFrame:
    """Each coefficient's bias, with its simulation standard error."""
    groups = errors.groupby([*_CELL, "term"], sort=False)["error"]
    return groups.agg(bias="mean", se="sem").reset_index()


def overall(errors: pd.DataFrame) -> pd.DataFrame:
    """The length of the vector of a regression's biases, with a bootstrap standard error.

    Simulation noise lengthens the vector, so its expected share is taken off the square.
    """
    rows = []
    for cell, group in errors.groupby(_CELL, sort=False):
        trials = group.pivot(index="trial", columns="term", values="error").to_numpy()
        count, rng = len(trials), np.random.default_rng(0)
        square = np.sum(trials.mean(axis=0) ** 2 - trials.var(axis=0, ddof=1) / count)
        means = rng.multinomial(count, np.full(count, 1 / count), _RESAMPLES) @ trials / count
        rows.append((*cell, count, np.sqrt(max(square, 0)), np.linalg.norm(means, axis=1).std()))
    return pd.DataFrame(rows, columns=[*_CELL, "trials", "bias", "se"])
