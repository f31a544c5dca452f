"""The paper's three ways to blank a share `rate` of the cells of complete predictors."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency
from scipy.stats.contingency import crosstab

from benchmarks.peers import is_category
from treeimpute_core.stats.holes import Holes, mcar


def completely_at_random(x: pd.DataFrame, y: pd.Series, rate: float, seed: int) -> Holes:
    return mcar(x, rate, seed)


def by_response(x: pd.DataFrame, y: pd.Series, rate: float, seed: int) -> Holes:
    """Rows in the response's top quarter lose twice as many cells as the others."""
    chance = np.where(y > y.quantile(0.75), 8 * rate / 5, 4 * rate / 5)
    return np.random.default_rng(seed).random(x.shape) < chance[:, None]


def by_predictor(x: pd.DataFrame, y: pd.Series, rate: float, seed: int) -> Holes:
    """Of two related columns one loses cells, twice as often where the other has a chosen value."""
    rng = np.random.default_rng(seed)
    groups = pd.DataFrame({position: _grouped(x[name]) for position, name in enumerate(x)})
    risk = np.zeros(x.shape)
    for pair in _related_pairs(groups):
        driver, blanked = rng.permutation(pair)
        risk[:, blanked] = 1 + (groups[driver] == rng.choice(groups[driver].unique()))
    return rng.random(x.shape) < risk * rate / risk.mean()


MECHANISMS = {"MCAR": completely_at_random, "MAR on y": by_response, "MAR on x": by_predictor}


def _grouped(column: pd.Series) -> pd.Series:
    if is_category(column):
        return column.cat.codes
    return pd.Series(np.searchsorted(column.quantile([0.25, 0.5, 0.75]), column), column.index)


def _related_pairs(groups: pd.DataFrame) -> list[tuple[int, int]]:
    """Disjoint pairs, in order of the p-value of their independence."""

    def evidence(pair: tuple[int, int]) -> tuple[float, float]:
        counts = crosstab(*(groups[position] for position in pair)).count
        test = chi2_contingency(counts, correction=False)
        # The statistic orders the p-values that underflow.
        return test.pvalue, -test.statistic

    pairs: list[tuple[int, int]] = []
    for pair in sorted(combinations(groups.columns, 2), key=evidence):
        if all(set(pair).isdisjoint(taken) for taken in pairs):
            pairs.append(pair)
    return pairs
