"""The linear models of a tree's nodes: fitting them, their losses, and their predictions."""

from typing import NamedTuple

import numpy as np

from treeimpute_core.trees.arrays import Floats, Indices, Integers, Records
from treeimpute_core.trees.jit import kernel
from treeimpute_core.trees.layout import offsets_of
from treeimpute_core.trees.linear.stepwise import MAX_TERMS, Stepwise, fit_stepwise, new_stepwise
from treeimpute_core.trees.losses import HELD_OUT, HELD_OUT_SQUARES, RISK, Losses, NodeRows
from treeimpute_core.trees.target import centre_and_exponent, scaled, unscaled

TERM = np.dtype([("column", np.int64), ("mean", np.float64), ("slope", np.float64)])


class Regressors(NamedTuple):
    """A matrix with each column brought near 1, and infinities as gaps."""

    values: Floats
    centres: Floats
    exponents: Integers


class LinearModels(NamedTuple):
    """Model `m` predicts `intercepts[m]` plus slope * (x - mean) for each of its terms."""

    intercepts: Floats
    offsets: Integers
    terms: Records


def scale_regressors(values: Floats) -> Regressors:
    regressors = Regressors(
        np.where(np.isfinite(values), values, np.nan),
        np.zeros(values.shape[1]),
        np.zeros(values.shape[1], np.int64),
    )
    for j, column in enumerate(regressors.values.T):
        if (observed := np.sort(column[~np.isnan(column)])).size:
            regressors.centres[j], regressors.exponents[j] = scale = centre_and_exponent(observed)
            column[:] = scaled(column, *scale)
    return regressors


@kernel
def _fit_nodes(fit: Stepwise, nodes: NodeRows, out: LinearModels) -> None:
    for node in range(out.intercepts.size):
        n_terms = fit_stepwise(fit, nodes.sample[nodes.ranges[node, 0] : nodes.ranges[node, 1]])
        out.intercepts[node], out.offsets[node + 1] = fit.means[-1], out.offsets[node] + n_terms
        for t in range(n_terms):
            term, regressor = out.terms[out.offsets[node] + t], fit.terms[t]
            term["column"], term["mean"] = fit.columns[regressor], fit.means[regressor]
            term["slope"] = fit.slopes[t]


def fit_linear_models(values: Floats, columns: Integers, nodes: NodeRows) -> LinearModels:
    """Fit each node on the scaled `values`. The models predict the sample's scaled target."""
    n_nodes = len(nodes.ranges)
    out = LinearModels(
        np.empty(n_nodes), np.zeros(n_nodes + 1, np.int64), np.empty(n_nodes * MAX_TERMS, TERM)
    )
    _fit_nodes(new_stepwise(values, columns, int(np.diff(nodes.ranges).max())), nodes, out)
    return out._replace(terms=out.terms[: out.offsets[-1]].copy())


def in_own_units(models: LinearModels, regressors: Regressors) -> LinearModels:
    """Make models that were fitted on scaled regressors read the matrix as it is."""
    terms = models.terms.copy()
    exponents = regressors.exponents[terms["column"]]
    terms["mean"] = unscaled(terms["mean"], regressors.centres[terms["column"]], exponents)
    terms["slope"] = np.ldexp(terms["slope"], -exponents)
    return models._replace(terms=terms)


@kernel
def _evaluate(
    models: LinearModels, chosen: Integers, values: Floats, rows: Indices, out: Floats
) -> None:
    for i in range(rows.size):
        out[i] = models.intercepts[chosen[i]]
        for term in models.terms[models.offsets[chosen[i]] : models.offsets[chosen[i] + 1]]:
            x = values[rows[i], term["column"]]
            if abs(x) < np.inf:  # a gap stands at the mean
                out[i] += term["slope"] * (x - term["mean"])


def evaluate(models: LinearModels, chosen: Integers, values: Floats, rows: Indices) -> Floats:
    """Return what model `chosen[i]` predicts for `values[rows[i]]`."""
    out = np.empty(rows.size)
    _evaluate(models, chosen, values, rows, out)
    return out


def linear_losses(values: Floats, columns: Integers) -> Losses:
    """Squared error, with predictions clipped to the range of the target."""

    def losses(training: NodeRows, held_out: NodeRows) -> Floats:
        models, y = fit_linear_models(values, columns, training), training.sample["y"]
        out = np.empty((len(training.ranges), 3))
        for column, (sample, ranges) in ((RISK, training), (HELD_OUT, held_out)):
            sizes = ranges[:, 1] - ranges[:, 0]
            node = np.repeat(np.arange(sizes.size), sizes)
            rows = sample[np.arange(node.size) + (ranges[:, 0] - offsets_of(sizes)[:-1])[node]]
            predicted = np.clip(
                evaluate(models, node, values, rows["row"].copy()), y.min(), y.max()
            )
            terms = rows["weight"] * (rows["y"] - predicted) ** 2
            out[:, column] = np.bincount(node, terms, sizes.size)
        out[:, HELD_OUT_SQUARES] = np.bincount(node, terms**2, sizes.size)
        return out

    return losses
