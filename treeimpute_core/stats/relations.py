"""Whether fills go with the rest of their rows as observed cells do.

A relation is the slope of a column's scores on what other cells of the row predict for them.
Unlike a correlation, a slope stays the same where the rows with gaps are a narrower set.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from treeimpute_core.trees.arrays import Floats, Integers

PARTNER_BINS = 8
_PARTNERS = 3
_ROWS_TO_CHOOSE_BY = 2000
_MIN_CORRELATION = 0.15
# A weaker relation that is lost in the noise is not worth a report.
_STRONG_CORRELATION = 0.5
_MIN_PAIRS = 20


class Pairs(NamedTuple):
    scores: Floats  # (cells, scores)
    predicted: Floats  # likewise
    weights: Floats

    @property
    def size(self) -> float:
        return effective_size(self.weights)


class Link(NamedTuple):
    partner: str | None  # None for all other columns together
    fills: Pairs
    observed: Pairs


class RelationKept(NamedTuple):
    ratio: float
    limit: float  # the least ratio that passes
    correlation: float  # in comparable rows
    partner: str | None


class _Line(NamedTuple):
    slope: float
    slope_noise: float  # its variance, times the number of cells and the spread
    spread: float  # of the predictions
    of_scores: Floats  # covariance matrices
    of_predicted: Floats


def effective_size(weights: Floats) -> float:
    """Return how many equally weighted cells would be as informative (Kish 1965)."""
    return round(float(weights.sum() ** 2 / (np.square(weights).sum() or 1.0)), 6)


def closest_partners(scores: Floats, bins: Integers, candidates: Integers) -> list[int]:
    """Choose the columns of `bins`, in which -1 is a gap, that tell most about the scores."""
    step = -(-len(scores) // _ROWS_TO_CHOOSE_BY)
    scores, bins = scores[::step] - scores.mean(axis=0), bins[::step]
    # One slot for each bin of each column, after one for the column's gaps.
    n_columns, width = bins.shape[1], PARTNER_BINS + 1
    slots = (bins + (1 + width * np.arange(n_columns))).ravel()
    counts, *sums = (
        np.bincount(slots, weights, n_columns * width).reshape(-1, width)[candidates, 1:]
        for weights in chain([None], (np.repeat(score, n_columns) for score in scores.T))
    )
    explained = np.sum(np.square(sums) / np.maximum(counts, 1), axis=(0, 2))
    best = np.argsort(-explained / np.maximum(counts.sum(axis=1), 1), kind="stable")
    return [int(column) for column in candidates[best[:_PARTNERS]]]


def link_by_bins(partner: str, whole: Link, our_bins: Integers, their_bins: Integers) -> Link:
    """Predict the scores of `whole` by their mean in the partner's bin, where that is no gap."""
    (ours, _, our_weights), (theirs, _, their_weights) = (
        [part[bins >= 0] for part in pairs]
        for pairs, bins in ((whole.fills, our_bins), (whole.observed, their_bins))
    )
    our_bins, their_bins = our_bins[our_bins >= 0], their_bins[their_bins >= 0]
    centred = theirs - whole.observed.scores.mean(axis=0)
    counts, sums = _sums_by_bin(centred, their_bins)
    # Each observed row is left out of its own mean.
    left_out = (sums[their_bins] - centred) / counts[their_bins]
    return Link(
        partner,
        Pairs(ours, (sums / (counts + 1))[our_bins], our_weights),
        Pairs(theirs, left_out, their_weights),
    )


def _sums_by_bin(scores: Floats, bins: Integers) -> tuple[Integers, Floats]:
    sums = [np.bincount(bins, score, PARTNER_BINS) for score in scores.T]
    return np.bincount(bins, minlength=PARTNER_BINS)[:, None], np.column_stack(sums)


def _line(pairs: Pairs) -> _Line | None:
    if pairs.size < _MIN_PAIRS:
        return None
    weights = pairs.weights / pairs.weights.sum()
    scores, predicted = (part - weights @ part for part in (pairs.scores, pairs.predicted))
    of_scores, of_predicted = ((part.T * weights) @ part for part in (scores, predicted))
    if (spread := float(np.trace(of_predicted))) < 1e-9:
        return None
    slope = float(weights @ (scores * predicted).sum(axis=1)) / spread
    pulls = ((scores - slope * predicted) * predicted).sum(axis=1)
    return _Line(slope, float(weights @ np.square(pulls)) / spread, spread, of_scores, of_predicted)


def relation_kept(links: Sequence[Link], min_ratio: float, alpha: float) -> RelationKept | None:
    """Return the relation that is furthest from passing, or None if the column has none."""
    found = []
    for partner, fills, observed in links:
        ours, theirs = _line(fills), _line(observed)
        if ours is None or theirs is None:
            continue
        correlation = theirs.slope * np.sqrt(theirs.spread / (np.trace(theirs.of_scores) or 1.0))
        if correlation < _MIN_CORRELATION:
            continue
        # The fills' own noise would be too small where they happen to lack a rare level.
        if_unrelated = np.sum(theirs.of_scores * ours.of_predicted) / ours.spread
        noise = np.sqrt(
            max(ours.slope_noise, theirs.slope_noise, if_unrelated) / (ours.spread * fills.size)
            + theirs.slope_noise / (theirs.spread * observed.size)
        )
        margin = -ndtri(alpha / len(links)) * noise / theirs.slope
        limit = float(min(min_ratio, (1 + min_ratio) / 2 - margin))
        if limit > 0 or correlation * np.sqrt(ours.spread / theirs.spread) > _STRONG_CORRELATION:
            ratio = ours.slope / theirs.slope
            found.append(RelationKept(ratio, limit, float(correlation), partner))
    return min(found, key=lambda kept: (kept.limit <= 0, kept.ratio - kept.limit), default=None)
