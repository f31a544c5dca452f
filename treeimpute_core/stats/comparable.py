"""What the rows that are comparable to those with gaps hold.

If gaps are random given the other columns, two routes lead there, and each gives weights for
the observed cells. A response model weights them by their odds of being a gap (Rosenbaum and
Rubin 1984). An outcome model weights them by how often they share a leaf with a gap
(Meinshausen 2006). Neither sees a fill, and no row is scored by a tree that was grown on it.
"""

from typing import NamedTuple

import numpy as np

from treeimpute_core.trees.arrays import Booleans, Floats, Integers
from treeimpute_core.trees.binning import Binned
from treeimpute_core.trees.guide.forest import ForestShape, grow_forest
from treeimpute_core.trees.prediction import leaf_values, predict, predict_out_of_bag
from treeimpute_core.trees.target import sorted_target

_RESPONSE_FOREST = ForestShape(n_trees=30, min_leaf=10, predictor_share=0.5, max_rows=4000)
_OUTCOME_FOREST = ForestShape(n_trees=20, min_leaf=5, predictor_share=0.5, max_rows=4000)
_MAX_STRATA = 10
_GAPS_A_STRATUM = 20
# Where gaps outnumber observed cells by more, a few rows would speak for too many.
_MAX_ODDS = 10
_OUTCOME_BINS = 100


class Rows(NamedTuple):
    """One column's cells, and where their rows are in the matrix of predictors."""

    rows: Integers
    values: Floats  # numbers, or level numbers with the commonest first


class Predictors(NamedTuple):
    values: Floats  # with NaN wherever a cell was not observed
    binned: Binned
    usable: Integers


class Comparison(NamedTuple):
    """Fills beside observed cells that are weighted to stand for the same rows."""

    fills: Floats  # only those whose rows have comparable ones
    observed: Floats
    weightings: tuple[Floats, ...]  # each sums to 1
    n_comparable: float  # how many equally weighted cells would be as informative


def compare_with_observed(
    fills: Rows,
    observed: Rows,
    predictors: Predictors,
    random: np.random.Generator,
    *,
    categorical: bool,
    donor_weights: Floats | None = None,
) -> Comparison:
    """Fills may follow `donor_weights`, from survey weights or priors, wholly or in part."""
    supported, strata, odds = _response_odds(fills.rows, observed.rows, predictors, random)
    if not supported.any():
        return Comparison(fills.values[:0], observed.values, (), 0.0)

    def weigh(given: Floats) -> list[Floats]:
        by_response = odds * np.bincount(strata)[strata] * _shares_within(strata, given)
        found = [by_response / by_response.sum()]
        if predictors.usable.size:
            rows = fills.rows[supported]
            found.append(_outcome_weights(rows, observed, given, predictors, random, categorical))
        return found

    weightings = weigh(np.ones(strata.size))
    concentration = np.square(weightings[0]).sum()
    if donor_weights is not None and (odds * donor_weights).any():
        weighted = weigh(donor_weights)
        # A draw from a small leaf follows weights only part of the way.
        halfway = [(a + b) / 2 for a, b in zip(weightings, weighted, strict=True)]
        weightings += [*weighted, *halfway]
        concentration = max(concentration, np.square(weighted[0]).sum())
    n_comparable = 1 / float(concentration)
    return Comparison(fills.values[supported], observed.values, tuple(weightings), n_comparable)


def _shares_within(groups: Integers, weights: Floats) -> Floats:
    totals = np.bincount(groups, weights)[groups]
    return weights / np.where(totals > 0, totals, 1)


def _response_odds(
    gaps: Integers, observed: Integers, predictors: Predictors, random: np.random.Generator
) -> tuple[Booleans, Integers, Floats]:
    """Return which gaps have comparable rows, and each observed row's stratum and odds."""
    max_odds = _MAX_ODDS * max(1.0, gaps.size / observed.size)
    # A column that goes missing along with this one would tell every gap from every observed row.
    with_gaps, with_observed = (
        np.isnan(predictors.values[r]).sum(axis=0) for r in (gaps, observed)
    )
    goes_along = (with_gaps > max_odds * with_observed) & (with_gaps > gaps.size / _MAX_STRATA)
    usable = predictors.usable[~goes_along[predictors.usable]]

    chance = np.zeros(len(predictors.values))
    if usable.size:
        is_gap = np.full(chance.size, np.nan)
        is_gap[gaps], is_gap[observed] = 1, 0
        target = sorted_target(is_gap, 2)
        trees, pools = grow_forest(predictors.binned, target, usable, _RESPONSE_FOREST, random)
        chance[target.rows] = predict_out_of_bag(trees, pools, target, predictors.values)[:, 1]

    # Odds are counted in strata of the score, so a score that is only noise leaves equal weights.
    n_strata = int(np.clip(gaps.size // _GAPS_A_STRATUM, 2, _MAX_STRATA))
    edges = np.quantile(chance[gaps], [0, *np.arange(1, n_strata) / n_strata], method="lower")
    of_gaps, of_observed = (np.searchsorted(edges, chance[r], "right") for r in (gaps, observed))
    n_gaps, n_observed = (np.bincount(s, minlength=n_strata + 1) for s in (of_gaps, of_observed))
    supported = n_gaps <= max_odds * n_observed
    odds = supported * n_gaps / np.maximum(n_observed, 1)
    return supported[of_gaps], of_observed, odds[of_observed]


def _outcome_weights(
    gaps: Integers,
    observed: Rows,
    given: Floats,
    predictors: Predictors,
    random: np.random.Generator,
    categorical: bool,
) -> Floats:
    if categorical:
        bins = np.minimum(observed.values, _OUTCOME_BINS).astype(np.int64)
    else:
        # On ranks, no outlier can steer the trees.
        steps = np.arange(1, _OUTCOME_BINS) / _OUTCOME_BINS
        bins = np.searchsorted(np.quantile(observed.values, steps, method="lower"), observed.values)
    counts = np.bincount(bins)
    column = np.full(len(predictors.values), np.nan)
    row_weights = np.zeros(column.size)
    column[observed.rows], row_weights[observed.rows] = bins, given
    target = sorted_target(column, counts.size if categorical else 0, row_weights)
    trees, pools = grow_forest(
        predictors.binned, target, predictors.usable, _OUTCOME_FOREST, random
    )
    leaves = leaf_values(pools, target.y, target.weights, counts.size)
    shares = predict(trees, leaves, counts.size, predictors.values, gaps.astype(np.uint32))
    weights: Floats = shares.mean(axis=0)[bins] * _shares_within(bins, given)
    return weights
