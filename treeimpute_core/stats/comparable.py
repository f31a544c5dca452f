"""What the rows that are comparable to those with gaps hold.

If gaps are random given the other columns, two routes lead there, and each gives weights for
the observed cells. A response model weights them by their odds of being a gap (Rosenbaum and
Rubin 1984). An outcome model weights them by how often they share a leaf with a gap
(Meinshausen 2006). Neither is fitted on a fill or reads this column's, and no row is scored by a
tree that was grown on it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treeimpute_core.stats.relations import effective_size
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
_SCORED_LEVELS = 8


class Rows(NamedTuple):
    rows: Integers  # in the matrix of predictors
    weights: Floats  # from the survey


class Predictors(NamedTuple):
    values: Floats  # with NaN wherever a cell was not observed
    unknown: Booleans  # where those are
    binned: Binned
    usable: Integers


class Scale(NamedTuple):
    """Turns a column's cells into scores that no outlier can steer."""

    observed: Floats  # ascending
    common: Integers | None  # for a categorical column, its levels with the commonest first

    @classmethod
    def of(cls, observed: Floats, *, categorical: bool) -> "Scale":
        if not categorical:
            return cls(observed, None)
        counts = np.bincount(observed.astype(np.int64))
        return cls(observed, np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)])

    def ranks(self, values: Floats) -> Floats:
        """Return midranks among the observed cells, between 0 and 1."""
        below, up_to = (np.searchsorted(self.observed, values, side) for side in ("left", "right"))
        return (below + up_to) / (2 * self.observed.size)

    def bins(self, values: Floats, n_bins: int) -> Integers:
        """Cut numbers at quantiles; give the commonest levels a bin each, and the rest the last."""
        if self.common is None:
            cuts = self.observed[np.arange(1, n_bins) * (self.observed.size - 1) // n_bins]
            return np.searchsorted(cuts, values)
        own = self.common[: n_bins - 1]
        bin_of = np.full(own.max() + 2, own.size)
        bin_of[own] = np.arange(own.size)
        return bin_of.take(values.astype(np.int64), mode="clip")

    def scores(self, values: Floats) -> Floats:
        """Return (cells, 1) ranks, or (cells, levels) marks of the commonest levels."""
        if self.common is None:
            return self.ranks(values)[:, None]
        return (values[:, None] == self.common[:_SCORED_LEVELS]).astype(np.float64)


class Reference:
    """What a column's fills are held against, whichever imputer made them."""

    def __init__(
        self,
        gaps: Rows,
        observed: Rows,
        scale: Scale,
        predictors: Predictors,
        donor_weights: Floats | None = None,
    ) -> None:
        """Fills may follow `donor_weights`, from survey weights or priors, wholly or in part."""
        random = np.random.default_rng(0)
        self._gaps, self._observed = gaps, observed
        max_odds = _MAX_ODDS * max(1.0, gaps.rows.size / observed.rows.size)
        predictors = _without_companions(gaps.rows, observed.rows, predictors, max_odds)
        self._chance = _fit_response(gaps.rows, observed.rows, predictors, random)
        of_gaps, strata = self._strata(predictors.values)
        n_gaps, n_observed = (np.bincount(s, minlength=_MAX_STRATA + 1) for s in (of_gaps, strata))
        self.supported: Booleans = (n_gaps <= max_odds * n_observed)[of_gaps]
        # The scores of the gaps that have comparable rows, and of the observed cells.
        self.predicted: tuple[Floats, Floats] | None = None
        if not self.supported.any():
            return
        mass = self._mass(of_gaps, strata)
        self._donors = [np.ones(strata.size)]
        if donor_weights is not None and (mass * donor_weights).any():
            self._donors.append(donor_weights)
        # Unlike the outcome model's weights, these also hold for the rest of the rows.
        self.row_weights = _spread(mass, strata, observed.weights)
        self._weightings = _and_halfway([_spread(mass, strata, given) for given in self._donors])
        self.n_comparable = min(map(effective_size, self._weightings))
        if predictors.usable.size:
            weights = gaps.weights[self.supported]
            gaps = Rows(gaps.rows[self.supported], weights / weights.sum())
            fits = [
                _fit_outcome(gaps, Rows(observed.rows, given), scale, predictors, random)
                for given in self._donors
            ]
            self._weightings += _and_halfway([weights for weights, _ in fits])
            self.predicted = fits[0][1]

    def weightings(self, completed: Floats) -> tuple[Floats, ...]:
        """Return weights of the observed cells, given the predictors with their own fills.

        If this column's value makes another one go missing, the rows that hold both are a biased
        set. Placing the other rows by their fills brings them back.
        """
        of_gaps, strata = self._strata(completed)
        mass = self._mass(of_gaps, strata)
        more = [_spread(mass, strata, given) for given in self._donors if (mass * given).any()]
        return (*self._weightings, *_and_halfway(more))

    def _strata(self, values: Floats) -> list[Integers]:
        """Odds are counted in strata, so a score that is only noise leaves equal weights."""
        chance, gaps = self._chance(values), self._gaps.rows
        n_strata = int(np.clip(gaps.size // _GAPS_A_STRATUM, 2, _MAX_STRATA))
        edges = np.quantile(chance[gaps], np.arange(n_strata) / n_strata, method="lower")
        return [np.searchsorted(edges, chance[r], "right") for r in (gaps, self._observed.rows)]

    def _mass(self, of_gaps: Integers, strata: Integers) -> Floats:
        """Return, for each observed row, the weight of the gaps in its stratum."""
        masses = np.bincount(of_gaps, self._gaps.weights * self.supported, _MAX_STRATA + 1)
        return np.asarray(masses[strata], np.float64)


def _spread(mass: Floats, strata: Integers, given: Floats) -> Floats:
    weights: Floats = mass * _shares_within(strata, given)
    return weights / float(weights.sum())


def _and_halfway(weightings: list[Floats]) -> list[Floats]:
    """A draw from a small leaf follows weights only part of the way."""
    return [*weightings, np.mean(weightings, axis=0)] if len(weightings) > 1 else weightings


def _shares_within(groups: Integers, weights: Floats) -> Floats:
    totals = np.bincount(groups, weights)[groups]
    return weights / np.where(totals > 0, totals, 1)


def _without_companions(
    gaps: Integers, observed: Integers, predictors: Predictors, max_odds: float
) -> Predictors:
    """Drop the columns that go missing along with this one.

    They would tell every gap from every observed row, and predict only for the observed ones.
    """
    with_gaps, with_observed = (predictors.unknown[r].sum(axis=0) for r in (gaps, observed))
    goes_along = (with_gaps > max_odds * with_observed) & (with_gaps > gaps.size / _MAX_STRATA)
    return predictors._replace(usable=predictors.usable[~goes_along[predictors.usable]])


def _fit_response(
    gaps: Integers, observed: Integers, predictors: Predictors, random: np.random.Generator
) -> Callable[[Floats], Floats]:
    """Return the function that gives each row of a matrix its chance of being a gap."""
    if not (usable := predictors.usable).size:
        return lambda values: np.zeros(len(values))
    is_gap = np.full(len(predictors.values), np.nan)
    is_gap[gaps], is_gap[observed] = 1, 0
    target = sorted_target(is_gap, 2)
    trees, pools = grow_forest(predictors.binned, target, usable, _RESPONSE_FOREST, random)

    def chance(values: Floats) -> Floats:
        found = np.zeros(len(values))
        found[target.rows] = predict_out_of_bag(trees, pools, target, values)[:, 1]
        return found

    return chance


def _fit_outcome(
    gaps: Rows, observed: Rows, scale: Scale, predictors: Predictors, random: np.random.Generator
) -> tuple[Floats, tuple[Floats, Floats]]:
    """Return the observed cells' weights, and the predicted scores of the gaps and of those."""
    bins = scale.bins(scale.observed, _OUTCOME_BINS)
    counts = np.bincount(bins)
    column = np.full(len(predictors.values), np.nan)
    row_weights = np.zeros(column.size)
    column[observed.rows], row_weights[observed.rows] = bins, observed.weights
    target = sorted_target(column, 0 if scale.common is None else counts.size, row_weights)
    trees, pools = grow_forest(
        predictors.binned, target, predictors.usable, _OUTCOME_FOREST, random
    )
    rows = gaps.rows.astype(np.uint32)
    leaves = leaf_values(pools, target.y, target.weights, counts.size)
    shares = predict(trees, leaves, counts.size, predictors.values, rows)
    weights: Floats = (gaps.weights @ shares)[bins] * _shares_within(bins, observed.weights)

    if scale.common is None:
        column[observed.rows] = scale.ranks(scale.observed)
        target = target._replace(y=column[target.rows])
        leaves = leaf_values(pools, target.y, target.weights, 0)
    # A gap is scored by as many trees as an observed row, so that both scores are equally noisy.
    n_trees = _OUTCOME_FOREST.n_trees
    n_out_of_bag = max(1, round(n_trees - pools.donors.size / target.rows.size))
    consulted = np.repeat(np.arange(n_trees)[:, None] < n_out_of_bag, rows.size, axis=1)
    of_gaps = predict(trees, leaves, target.n_classes, predictors.values, rows, map, consulted)
    out_of_bag = predict_out_of_bag(trees, pools, target, predictors.values)
    n_scores = min(target.n_classes or 1, _SCORED_LEVELS)
    by_row = np.zeros((column.size, n_scores))
    by_row[target.rows] = out_of_bag.reshape(target.rows.size, -1)[:, :n_scores]
    return weights, (of_gaps.reshape(rows.size, -1)[:, :n_scores], by_row[observed.rows])
