"""Whether fills differ from what comparable rows hold.

A difference counts if it exceeds a tolerance, and if half of that tolerance remains once sampling
noise is taken off: the half allows for the error of the models that pick comparable rows. Of a
comparison's weightings the one that suits the fills best decides, so only one has to be right.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from treeimpute_core.stats.comparable import Comparison
from treeimpute_core.trees.arrays import Floats

# Tails are pulled in until about this many cells lie in each, within these shares.
_CELLS_A_TAIL = 15
_TAIL_SHARES = (0.01, 0.1)
_CUT_SHARES = np.array([0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95])
_MAX_LEVELS = 20


class VarianceKept(NamedTuple):
    ratio: float
    limit: float  # the least ratio that passes; 0 or less if noise could explain any

    @property
    def suppressed(self) -> bool:
        return self.ratio < self.limit


class ShareGap(NamedTuple):
    """The set of values whose share among the fills is furthest from passing."""

    of_fills: float
    of_comparable: float
    excess: float  # positive if the difference counts
    level: int | None = None  # None for a numeric column, and for all rarer levels together

    @property
    def differs(self) -> bool:
        return self.excess > 0


def variance_kept(comparison: Comparison, min_ratio: float, alpha: float) -> VarianceKept | None:
    """Compare winsorised variances, which a few extreme cells cannot decide.

    Return None if comparable rows have no variance to keep.
    """
    found = []
    noise = _noise(comparison)
    tail = float(np.clip(_CELLS_A_TAIL * noise**2, *_TAIL_SHARES))
    for weights in comparison.weightings:
        low, high = _quantiles(comparison.observed, weights, np.array([tail, 1 - tail]))
        if low == high:
            return None
        fills, observed = (
            (np.clip(values, low, high) / 2 - low / 2) / (high / 2 - low / 2)
            for values in (comparison.fills, comparison.observed)
        )
        squares = np.square(observed - weights @ observed)
        variance = weights @ squares
        spread_of_squares = np.sqrt(weights @ np.square(squares / variance - 1))
        # The second term is the noise of the fills' own mean, which lowers their variance.
        margin = -ndtri(alpha) * spread_of_squares * noise + (ndtri(alpha) * noise) ** 2 / 2
        limit = min(min_ratio, (1 + min_ratio) / 2 * (1 - margin))
        found.append(VarianceKept(float(fills.var(ddof=1) / variance), float(limit)))
    return max(found, key=lambda kept: kept.ratio - kept.limit)


def distribution_gap(comparison: Comparison, tolerance: float, alpha: float) -> ShareGap:
    """Compare the shares of cells below, and up to, several quantiles of comparable rows."""
    found = []
    for weights in comparison.weightings:
        cuts = np.unique(_quantiles(comparison.observed, weights, _CUT_SHARES))
        fills, observed = (
            np.concatenate([values < cuts[:, None], values <= cuts[:, None]])
            for values in (comparison.fills, comparison.observed)
        )
        shares = fills.mean(axis=1), observed @ weights
        excess = _excess(*shares, _noise(comparison), tolerance, alpha / cuts.size)
        worst = excess.argmax()
        found.append(ShareGap(float(shares[0][worst]), float(shares[1][worst]), excess[worst]))
    return min(found, key=lambda gap: gap.excess)


def category_gap(comparison: Comparison, tolerance: float, alpha: float) -> ShareGap:
    """Compare the shares of the commonest levels, and that of all others together."""
    fills, observed = comparison.fills.astype(np.int64), comparison.observed.astype(np.int64)
    n_levels = max(fills.max(), observed.max()) + 1
    of_fills = np.bincount(fills, minlength=n_levels) / fills.size
    counts = np.bincount(observed, minlength=n_levels)
    found = []
    for weights in comparison.weightings:
        of_comparable = np.bincount(observed, weights, n_levels)
        common = np.argsort(-(of_fills + of_comparable), kind="stable")[:_MAX_LEVELS]
        # Chosen without the fills, whose own noise would otherwise shrink their share of the rest.
        rare = np.argsort(-of_comparable, kind="stable")[_MAX_LEVELS:]
        ours, theirs = (np.append(s[common], s[rare].sum()) for s in (of_fills, of_comparable))
        # Levels never observed are about as common as those observed once (Good and Turing).
        unseen = np.flatnonzero(counts[common] == 0)
        theirs[unseen] = np.minimum(ours[unseen], of_comparable[counts == 1].sum())
        n_tests = 1 if n_levels <= 2 else min(n_levels, ours.size)
        excess = _excess(ours, theirs, _noise(comparison), tolerance, alpha / n_tests)
        worst = excess[:n_levels].argmax()
        level = int(common[worst]) if worst < common.size else None
        found.append(ShareGap(float(ours[worst]), float(theirs[worst]), excess[worst], level))
    return min(found, key=lambda gap: gap.excess)


def _noise(comparison: Comparison) -> float:
    """The standard error of a difference between two means of cells with variance 1."""
    return float(np.sqrt(1 / comparison.fills.size + 1 / comparison.n_comparable))


def _quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    order = np.argsort(values)
    return values[order[np.searchsorted(weights[order].cumsum(), shares)]]


def _excess(ours: Floats, theirs: Floats, noise: float, tolerance: float, alpha: float) -> Floats:
    ours, theirs = np.clip(ours, 0, 1), np.clip(theirs, 0, 1)
    # The larger of the two variances keeps the normal approximation safe for rare values.
    deviation = np.sqrt(np.maximum(ours * (1 - ours), theirs * (1 - theirs)))
    margin = -ndtri(alpha / 2) * deviation * noise
    direction = np.sign(ours - theirs)
    nearest = np.clip(ours - direction * margin, 0, 1)
    seen, beyond_noise = (direction * (_angle(s) - _angle(theirs)) for s in (ours, nearest))
    excess: Floats = np.minimum(seen - tolerance, beyond_noise - tolerance / 2)
    # Sets on which both agree exactly, such as empty ones, say nothing worth reporting.
    return np.where(direction == 0, -np.pi - tolerance, excess)


def _angle(share: Floats) -> Floats:
    """Differences on this scale are Cohen's h, by which 5% is as far from 1% as 50% from 38%."""
    return 2 * np.arcsin(np.sqrt(share))
