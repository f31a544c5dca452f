"""A node's linear model, by forward and backward selection. A gap takes the node's mean."""

import math
from typing import Any, NamedTuple

import numpy as np

from treeimpute_core.trees.arrays import Floats, Integers, Records
from treeimpute_core.trees.jit import routine

F_TO_ENTER, F_TO_DELETE = 4.0, 3.99
MAX_TERMS = 30
# A regressor with less of its variance than this left unexplained by the terms is collinear.
COLLINEAR = 1e-8


class Stepwise(NamedTuple):
    """Buffers for one fit at a time. Per-regressor ones have the target as their last entry."""

    values: Floats  # all rows and columns, scaled to about 1; NaN for a gap
    columns: Integers  # the regressors
    terms: Integers  # the result: positions in `columns`
    slopes: Floats  # the result, per term
    means: Floats  # the result, per regressor
    residuals: Floats  # the result, per row
    x: Floats  # (rows, regressors): centred, with 0 for a gap
    squares: Floats  # per regressor: its sum of squares
    unexplained: Floats  # likewise, what the terms leave of it
    products: Floats  # (terms + 1, regressors): sums of products with each term, then the target
    factor: Floats  # likewise, with the earlier terms projected out: rows of a Cholesky factor
    inverse: Floats  # (terms, terms): of that factor


def new_stepwise(values: Floats, columns: Integers, n_rows: int) -> Stepwise:
    width = columns.size + 1
    return Stepwise(
        values=values,
        columns=columns,
        terms=np.empty(MAX_TERMS, np.int64),
        slopes=np.empty(MAX_TERMS),
        means=np.empty(width),
        residuals=np.empty(n_rows),
        x=np.empty((n_rows, width)),
        squares=np.empty(width),
        unexplained=np.empty(width),
        products=np.empty((MAX_TERMS + 1, width)),
        factor=np.empty((MAX_TERMS + 1, width)),
        inverse=np.empty((MAX_TERMS, MAX_TERMS)),
    )


@routine
def _centre(fit: Stepwise, sample: Records) -> None:
    x, means, weights, last = fit.x, fit.means, fit.squares, fit.columns.size
    for j in range(last + 1):
        means[j] = weights[j] = 0.0
    for i in range(sample.size):
        row, weight = fit.values[sample[i]["row"]], np.float64(sample[i]["weight"])
        for j in range(last):
            x[i, j] = row[fit.columns[j]]
        x[i, last] = sample[i]["y"]
        for j in range(last + 1):
            means[j] += weight * x[i, j] if x[i, j] == x[i, j] else 0.0
            weights[j] += weight if x[i, j] == x[i, j] else 0.0
    for j in range(last + 1):
        means[j], fit.squares[j] = means[j] / max(weights[j], 1e-300), 0.0
    for i in range(sample.size):
        for j in range(last + 1):
            # Rounding in the mean must not make a constant look as if it varied.
            centred = x[i, j] - means[j]
            x[i, j] = centred if abs(centred) > 1e-13 * abs(means[j]) else 0.0
            fit.squares[j] += sample[i]["weight"] * x[i, j] ** 2


@routine
def _multiply(fit: Stepwise, sample: Records, regressor: int, products: Floats) -> None:
    for j in range(products.size):
        products[j] = 0.0
    for i in range(sample.size):
        x, scale = fit.x[i], sample[i]["weight"] * fit.x[i, regressor]
        for j in range(products.size):
            products[j] += scale * x[j]


@routine
def _solve(fit: Stepwise, n_terms: int) -> None:
    """From `products`, set `factor`, `unexplained`, `inverse` and `slopes`."""
    factor, last = fit.factor, fit.columns.size
    for j in range(last + 1):
        fit.unexplained[j], factor[MAX_TERMS, j] = fit.squares[j], fit.products[MAX_TERMS, j]
    for t in range(n_terms):
        row, term = factor[t], fit.terms[t]
        for j in range(last + 1):
            row[j] = fit.products[t, j]
        for earlier in range(t):
            scale = factor[earlier, term]
            for j in range(last + 1):
                row[j] -= scale * factor[earlier, j]
        scale = 1 / math.sqrt(max(row[term], 1e-300))
        along_target = row[last] * scale
        for j in range(last + 1):
            row[j] *= scale
            fit.unexplained[j] -= row[j] ** 2
            factor[MAX_TERMS, j] -= along_target * row[j]
    for t in range(n_terms):
        fit.slopes[t] = 0.0
        for later in range(t, n_terms):
            total = np.float64(later == t)
            for between in range(t, later):
                total -= fit.inverse[t, between] * factor[between, fit.terms[later]]
            fit.inverse[t, later] = total / factor[later, fit.terms[later]]
            fit.slopes[t] += fit.inverse[t, later] * factor[later, last]


@routine
def _weakest_term(fit: Stepwise, n_terms: int) -> tuple[int, Any]:
    """Return the term whose removal adds least to the squared error, and what it adds."""
    weakest, least = -1, np.inf
    for t in range(n_terms):
        variance = 0.0
        for later in range(t, n_terms):
            variance += fit.inverse[t, later] ** 2
        if fit.slopes[t] ** 2 / variance < least:
            weakest, least = t, fit.slopes[t] ** 2 / variance
    return weakest, least


@routine
def _strongest_regressor(fit: Stepwise) -> tuple[int, Any]:
    strongest, most = -1, 0.0
    for j in range(fit.columns.size):
        if fit.unexplained[j] > COLLINEAR * fit.squares[j] > 0:
            gain = fit.factor[MAX_TERMS, j] ** 2 / fit.unexplained[j]
            if gain > most:
                strongest, most = j, gain
    return strongest, most


@routine
def fit_stepwise(fit: Stepwise, sample: Records) -> int:
    """Fit a node by weighted least squares, and return the number of terms.

    The intercept is the target's mean, since the regressors are centred.
    """
    last, n_terms = fit.columns.size, 0
    _centre(fit, sample)
    entering, slot = last, MAX_TERMS
    # Entering is harder than leaving, so this ends; the bound guards against rounding.
    for steps_left in range(4 * MAX_TERMS, -1, -1):
        if entering >= 0:
            _multiply(fit, sample, entering, fit.products[slot])
        _solve(fit, n_terms)
        error, freedom = max(fit.unexplained[last], 0.0), sample.size - n_terms - 1
        leaving, loss = _weakest_term(fit, n_terms)
        entering, gain = _strongest_regressor(fit)
        if not steps_left:
            break
        if loss * freedom < F_TO_DELETE * error:
            n_terms, entering = n_terms - 1, -1
            fit.terms[leaving] = fit.terms[n_terms]
            for j in range(last + 1):
                fit.products[leaving, j] = fit.products[n_terms, j]
        elif (
            n_terms < min(MAX_TERMS, sample.size // 3)
            and error > 1e-12 * fit.squares[last]
            and gain * (freedom - 1) > F_TO_ENTER * max(error - gain, 0.0)
        ):
            fit.terms[n_terms], slot, n_terms = entering, n_terms, n_terms + 1
        else:
            break
    for i in range(sample.size):
        fit.residuals[i] = fit.x[i, last]
        for t in range(n_terms):
            fit.residuals[i] -= fit.slopes[t] * fit.x[i, fit.terms[t]]
    return n_terms
