"""Print the bias of means and correlations after iterative CART and three classical treatments.

Each generated table has four complete columns, of which `a` and `b` matter, and two with gaps,
`u` and `v`. The chance of a gap depends on `a` and `b` alone, so gaps are missing at random.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.fills import timed_run
from treeimpute_core import InputError
from treeimpute_core.trees.arrays import Floats

CASES = ("linear", "curved", "steps")
OURS = ("iterative-cart/random-draw", "iterative-cart/node-mean")
STATISTICS = ("mean u", "mean v", "corr u,a", "corr u,v")
_A, _B, _U, _V = range(4)
_MIN_DONORS = 3

# From a table with gaps and a seed to the STATISTICS.
Treatment = Callable[[Floats, int], Floats]


def generate(case: str, n_rows: int, seed: int) -> tuple[Floats, Floats]:
    """Return a table, and its copy with about a third of `u` and of `v` missing."""
    rng = np.random.default_rng(seed)
    a, b, u_noise, v_noise, *unrelated = rng.normal(size=(6, n_rows))
    if case == "linear":
        u = a + b + u_noise
        v = u - b + v_noise
        log_odds = a + b / 2 - 1
    elif case == "curved":
        u = a**2 + a * b + a + u_noise
        v = np.abs(u) + 2 * np.sin(2 * b) + v_noise
        log_odds = 1.5 * np.abs(a) + b / 2 - 2
    else:
        corner = (a > 0.3) == (b > -0.3)
        u = 3 * corner + 2 * (a > 1) + u_noise
        v = 3 * (u > 2) - 2 * (b > 0.5) + v_noise
        log_odds = 2 * corner - 1.8
    truth = np.column_stack([a, b, u, v, *unrelated])
    gappy = truth.copy()
    for column in (_U, _V):
        gappy[rng.random(n_rows) < expit(log_odds), column] = np.nan
    return truth, gappy


def _from_moments(mean: Floats, covariance: Floats) -> Floats:
    spread = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(spread, spread)
    return np.array([mean[_U], mean[_V], correlation[_U, _A], correlation[_U, _V]])


def statistics(table: Floats) -> Floats:
    return _from_moments(table.mean(axis=0), np.cov(table.T))


def gaussian_em(gappy: Floats) -> tuple[Floats, Floats]:
    """Return the normal model's maximum-likelihood mean and covariance.

    These are what EM's users report. Its conditional means as fills would inflate correlations.
    """
    mean, covariance = np.nanmean(gappy, axis=0), np.diag(np.nanvar(gappy, axis=0))
    patterns, pattern_of_row = np.unique(np.isnan(gappy), axis=0, return_inverse=True)
    for _ in range(1000):
        expected, unexplained = gappy.copy(), np.zeros_like(covariance)
        for number, lost in enumerate(patterns):
            rows, seen = pattern_of_row.ravel() == number, ~lost
            between = covariance[np.ix_(seen, lost)]
            slopes = np.linalg.solve(covariance[np.ix_(seen, seen)], between)
            expected[np.ix_(rows, lost)] = mean[lost] + (gappy[rows] - mean)[:, seen] @ slopes
            residual = covariance[np.ix_(lost, lost)] - between.T @ slopes
            unexplained[np.ix_(lost, lost)] += rows.mean() * residual
        before, mean = covariance, expected.mean(axis=0)
        covariance = np.cov(expected.T, bias=True) + unexplained
        if np.abs(covariance - before).max() < 1e-7:
            break
    return mean, covariance


def cell_hot_deck(gappy: Floats, seed: int) -> Floats:
    """Fill `u`, then `v`, from a random donor in the same adjustment cell.

    The cells cross the quartiles of the right columns, which no other treatment is told: `a`, `b`
    and the other item, whose gaps are a class. A cell short of donors drops its last column.
    """
    rng, filled = np.random.default_rng([seed, 1]), gappy.copy()
    for column, other in ((_U, _V), (_V, _U)):
        classes = [pd.qcut(filled[:, j], 4).codes + 1 for j in (_A, _B, other)]
        is_donor = ~np.isnan(gappy[:, column])
        for depth in (3, 2, 1, 0):
            cells = 5 ** np.arange(depth) @ np.array(classes)[:depth]
            waiting = np.isnan(filled[:, column])
            for cell in np.unique(cells[waiting]):
                donated, rows = gappy[is_donor & (cells == cell), column], waiting & (cells == cell)
                if donated.size >= _MIN_DONORS:
                    filled[rows, column] = rng.choice(donated, rows.sum())
    return filled


def _imputed(label: str, gappy: Floats, seed: int) -> Floats:
    return statistics(timed_run(label, pd.DataFrame(gappy), seed=seed).completed.to_numpy())


def treatments(labels: Sequence[str]) -> dict[str, Treatment]:
    return {
        "mean fill": partial(_imputed, "mean-mode/node-mean"),
        "Gaussian EM": lambda gappy, _: _from_moments(*gaussian_em(gappy)),
        "cell hot deck": lambda gappy, seed: statistics(cell_hot_deck(gappy, seed)),
        **{label: partial(_imputed, label) for label in labels},
    }


def simulate(
    case: str, n_rows: int, trials: int, labels: Sequence[str] = OURS
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each treatment's bias and its simulation standard error.

    A trial's error is taken against its own complete table, which cancels most sampling noise.
    Means are in standard deviations of their column.
    """
    treat, errors = treatments(labels), []
    for seed in range(trials):
        truth, gappy = generate(case, n_rows, seed)
        units = [*truth[:, [_U, _V]].std(axis=0), 1, 1]
        errors.append([(t(gappy, seed) - statistics(truth)) / units for t in treat.values()])
    table = partial(pd.DataFrame, index=list(treat), columns=STATISTICS)
    return table(np.mean(errors, axis=0)), table(np.std(errors, axis=0, ddof=1) / np.sqrt(trials))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cart_claim", description=__doc__)
    add = parser.add_argument
    add("--imputers", nargs="+", default=OURS, metavar="METHOD/FILL", help="treeimpute's entries")
    add("--rows", type=int, default=2000, metavar="N", help="of a table (default: 2000)")
    add("--trials", type=int, default=100, metavar="N", help="tables a case (default: 100)")
    options = parser.parse_args(arguments)
    if options.rows < 50 or options.trials < 2:
        parser.error("--rows must be at least 50, and --trials at least 2")
    for case in CASES:
        try:
            bias, error = simulate(case, options.rows, options.trials, options.imputers)
        except InputError as problem:
            parser.error(str(problem))
        cells = bias.map("{:+.3f}".format) + error.map(" ({:.3f})".format)
        print(cells.rename_axis(columns=case).to_string(), end="\n\n", flush=True)
    print(
        f"Bias (simulation standard error) over {options.trials} tables of {options.rows:,} rows. "
        "Means are in standard deviations."
    )


if __name__ == "__main__":
    main()
