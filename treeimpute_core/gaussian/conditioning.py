"""Kernels for the distribution of a row's unknown features, given those that it has.

With P the precision and S the unknown features, their covariance is the inverse of P[S, S], and
their mean is minus that times P[S, :] z, where z is 0 in S. A row costs only as much as its gaps.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import register_jitable

from treeimpute_core.gaussian.features import BEND
from treeimpute_core.trees.arrays import Bytes, Floats, Indices, Records
from treeimpute_core.trees.jit import ROUTINE_OPTIONS, kernel, routine
from treeimpute_core.trees.lanes import N_DOUBLES, as_doubles, first_of, load, store

_LEAST_PIVOT = 1e-12


class Scratch(NamedTuple):
    scores: Floats  # the row's features less their means
    unknown: Indices
    # Cholesky's upper factor of P[S, S], with reciprocals on the diagonal, and one more column that
    # is being solved for. Zeros follow, since whole vectors are read.
    factor: Floats
    inverse: Floats  # of the factor, transposed; its last row is spare


def new_scratch(size: int) -> Scratch:
    factor, inverse = np.zeros((2, size + 1, size + N_DOUBLES + 1))
    return Scratch(np.zeros(size), np.zeros(size + 1, np.uint32), factor, inverse)


# Only a sum that may be reordered is vectorised. The order is the same for every row.
@register_jitable(fastmath={"reassoc", "contract"}, **ROUTINE_OPTIONS)
def _dot(left: Floats, right: Floats) -> Any:
    total = 0.0
    for i in range(right.size):
        total += left[i] * right[i]
    return total


@routine
def _score(feature: Any, row: Floats) -> Any:
    """Return NaN for a gap, and for a level that training did not see."""
    x = row[feature["column"]]
    value = x if feature["level"] < 0 else np.float64(x == feature["level"])
    score = (value / 2 - feature["centre"]) / feature["unit"]
    score = min(max(score, feature["low"]), feature["high"])
    score = score * score - 1 if feature["level"] == BEND else score
    return score if (x < feature["unseen"]) & (x > -np.inf) else np.nan


@kernel
def score_rows(features: Records, values: Floats, rows: Indices, out: Floats) -> None:
    for i in range(rows.size):
        for j in range(features.size):
            out[i, j] = _score(features[j], values[rows[i]])


@routine
def _combined(weights: Floats, matrix: Floats, first: int, start: int, stop: int) -> Any:
    """Return a weighted sum of some rows of `matrix`, for the lanes from column `first` on."""
    total = as_doubles(0)
    for row in range(start, stop):
        total = total + as_doubles(weights[np.uint64(row)]) * load(matrix, np.uint64(row), first)
    return total


@routine
def _factorise(
    features: Records, n_given: int, mean: Floats, precision: Floats, row: Floats, work: Scratch
) -> int:
    """Fill `work` for a row whose features from `n_given` on are unknown; return how many are."""
    scores, unknown, factor, _ = work
    for j in range(n_given):
        scores[j] = _score(features[j], row) - mean[j]
    n = np.uint64(0)
    for start in range(0, scores.size, 64):
        # Gaps are first noted as bits, so that no load waits for the address of a store.
        part, gaps = scores[start : start + 64], np.uint64(0)
        for j in range(part.size):
            is_gap = (part[j] != part[j]) | (start + j >= n_given)
            gaps |= np.uint64(is_gap) << np.uint64(j)
            part[j] = 0.0 if is_gap else part[j]
        while gaps:
            unknown[n] = start + np.int64(trailing_zeros(gaps))
            n, gaps = n + np.uint64(1), gaps & (gaps - np.uint64(1))
    count: Any = np.int64(n)
    for a in range(count):
        own, line, later = precision[unknown[a]], factor[a, a:], unknown[a:count]
        for b in range(later.size):
            line[b] = own[later[b]]
        line[later.size] = -_dot(own, scores)
        for b in range(N_DOUBLES):
            line[later.size + 1 + b] = 0.0
    for a in range(count):
        scale = 0.0
        for first in range(a, count + 1, N_DOUBLES):
            entries = load(factor, a, first) - _combined(factor[:, a], factor, first, 0, a)
            if first == a:
                scale = 1 / math.sqrt(max(first_of(entries), _LEAST_PIVOT))
            store(factor, a, first, entries * as_doubles(scale))
        factor[a, a] = scale
    return int(count)


@routine
def _substitute(work: Scratch, first: int, n: int) -> None:
    """Set the scores of the unknown features, from number `first` on, to their means."""
    scores, unknown, factor, _ = work
    for a in range(n - 1, first - 1, -1):
        total = factor[a, n]
        for b in range(a + 1, n):
            total -= factor[a, b] * factor[b, n]
        scores[unknown[a]] = factor[a, n] = total * factor[a, a]


@kernel
def condition(
    features: Records,
    n_given: int,
    means: Floats,
    precisions: Floats,
    models: Bytes,
    values: Floats,
    rows: Indices,
    work: Scratch,
    out: Floats,
) -> None:
    """Write the means of the features from `n_given` on, then the last one's standard deviation.

    `models` says which of the `means` and `precisions` is each row's.
    """
    n_wanted = features.size - n_given
    for i in range(rows.size):
        mean = means[models[i]]
        n = _factorise(features, n_given, mean, precisions[models[i]], values[rows[i]], work)
        _substitute(work, n - n_wanted, n)
        for k in range(n_wanted):
            out[i, k] = work.scores[n_given + k] + mean[n_given + k]
        out[i, n_wanted] = work.factor[n - 1, n - 1]


@routine
def _add_covariance(work: Scratch, n: int, weight: float, products: Floats) -> None:
    _, unknown, factor, inverse = work
    for a in range(n):
        for first in range(0, a + 1, N_DOUBLES):
            entries = _combined(factor[:, a], inverse, first, first, a)
            store(inverse, a, first, entries * as_doubles(-factor[a, a]))
        inverse[a, a] = factor[a, a]
    spare = len(inverse) - 1
    for a in range(n):
        for first in range(0, a + 1, N_DOUBLES):
            store(inverse, spare, first, _combined(inverse[:, a], inverse, first, a, n))
        line, covariances = products[unknown[a]], inverse[spare]
        for b in range(a + 1):
            line[unknown[b]] += weight * covariances[b]


@kernel
def expect(
    features: Records,
    mean: Floats,
    precision: Floats,
    values: Floats,
    rows: Indices,
    weights: Floats,
    work: Scratch,
    sums: Floats,
    products: Floats,
) -> None:
    """The E step: add up the rows' expected scores, and the lower half of their products."""
    scores = work.scores
    for row in rows:
        n = _factorise(features, features.size, mean, precision, values[row], work)
        _substitute(work, 0, n)
        _add_covariance(work, n, weights[row], products)
        for a in range(scores.size):
            line, weighted = products[a], weights[row] * scores[a]
            sums[a] += weighted
            for b in range(a + 1):
                line[b] += weighted * scores[b]
