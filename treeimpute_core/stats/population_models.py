"""The two models behind a population mean: of who responds, and of what they would say.

No row is predicted by a tree that was grown on it. A forest's predictions are shrunk towards
their mean, which would leave part of the bias in place, so each model's are then stretched by one
slope that is fitted to those held-out predictions (Platt 1999 for the propensities).
"""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from treeimpute_core.engine.blocks import lost_block
from treeimpute_core.engine.context import Context
from treeimpute_core.engine.contracts import ColumnModel, Matrix, Method, Offer, Problem
from treeimpute_core.engine.cross_fitting import cross_fit
from treeimpute_core.engine.fitted import without
from treeimpute_core.stats.population_sample import Sample, without_shared_gaps
from treeimpute_core.trees.arrays import Floats
from treeimpute_core.trees.target import centre_and_exponent, scaled, sorted_target, unscaled

# No respondent speaks for more than a hundred rows.
MIN_PROPENSITY = 0.01
_MAX_SLOPE = 3.0
# The bootstrap refits many times. In a large table nearly every such tree is held out for a
# given row, so fewer of them are needed.
_ROWS_A_TREE, _LARGE_TABLE, _TREES_IF_LARGE = 10_000, 40_000, 20


def _with_defaults(sample: Sample, **defaults: float) -> Method:
    """Change those of a forest's options that the user did not set."""
    if (method := sample.method).name != "guide-forest":
        return method
    defaults["max_rows"] = _ROWS_A_TREE
    if sample.responded.sum() >= _LARGE_TABLE:
        defaults["trees"] = _TREES_IF_LARGE
    return method.model_copy(
        update={k: v for k, v in defaults.items() if k not in method.model_fields_set}
    )


class _HeldOutModel:
    """Predicts every row of a sample, under any weights, without having seen its `y`."""

    def __init__(
        self, sample: Sample, method: Method, matrix: Matrix, n_classes: int, context: Context
    ) -> None:
        n_levels = matrix.n_levels.copy()
        n_levels[sample.variable.position] = n_classes
        self._variable = replace(sample.variable, n_levels=n_levels)
        self._method, self._matrix = method, matrix
        self._prepared = method.prepare(matrix, context)

    def _fit(self, problem: Problem, context: Context) -> ColumnModel:
        return self._method.fit(problem, self._prepared, context)

    def predict(self, y: Floats, weights: Floats, context: Context) -> Floats:
        target = sorted_target(y, self._variable.n_classes, weights)
        variable = replace(self._variable, y=target.y, weights=target.weights)
        needs = frozenset({Offer.PREDICTIONS, Offer.OUT_OF_BAG})
        problem = Problem(variable, self._matrix, target.rows, needs)
        model = self._fit(problem, context)
        held_out = model.out_of_bag
        if held_out is None:
            held_out = cross_fit(self._fit, problem, context.for_step("folds"))
        predictions = np.empty((y.size, *held_out.shape[1:]))
        predictions[target.rows] = held_out
        if (others := np.delete(np.arange(y.size, dtype=np.uint32), target.rows)).size:
            predictions[others] = model.predict(problem.as_recipients(others, context))
        return predictions


def _platt_scaled(shares: Floats, responded: Floats, weights: Floats) -> Floats:
    score = logit(shares.clip(MIN_PROPENSITY, 1 - MIN_PROPENSITY))
    weights = weights / weights.sum()
    design = np.column_stack([np.ones(score.size), score - weights @ score])

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        log_odds = design @ coefficients
        gradient = (weights * (expit(log_odds) - responded)) @ design
        return weights @ (np.logaddexp(0, log_odds) - responded * log_odds), gradient

    start, bounds = [logit(weights @ responded), 1.0], [(None, None), (0, _MAX_SLOPE)]
    return expit(design @ minimize(loss, start, jac=True, bounds=bounds, tol=1e-10).x)


class ResponseModel:
    def __init__(self, sample: Sample, context: Context) -> None:
        self._responded = sample.responded.astype(np.float64)
        # Noise in a propensity cannot be calibrated away, so leaves are large.
        min_leaf = math.ceil(math.sqrt(min(sample.weights.size, _ROWS_A_TREE)) / 2)
        method = _with_defaults(sample, min_leaf=min_leaf, row_share=0.5)
        matrix = without_shared_gaps(sample, context.random())
        self._model = _HeldOutModel(sample, method, matrix, 2, context)

    def propensities(self, weights: Floats, context: Context) -> Floats:
        if self._responded[weights > 0].all():
            return np.ones(weights.size)
        shares = self._model.predict(self._responded, weights, context)[:, 1]
        return _platt_scaled(shares, self._responded, weights).clip(min=MIN_PROPENSITY)


class OutcomeModel:
    """`answers` and the predictions have a column for each level, or one for a number."""

    def __init__(self, sample: Sample, context: Context) -> None:
        self._sample, n_classes = sample, sample.variable.n_classes
        method = _with_defaults(sample)
        self._model = _HeldOutModel(sample, method, sample.matrix, n_classes, context)
        gaps, self._lesser = np.isnan(sample.matrix.values), None
        donors, recipients = (
            np.flatnonzero(rows).astype(np.uint32) for rows in (sample.responded, ~sample.responded)
        )
        block = lost_block(gaps, recipients, donors, sample.variable.predictors)
        self._lacks_block = np.asarray(gaps[:, block].all(axis=1))
        if block.size:
            rest = sample._replace(variable=without(sample.variable, block))
            self._lesser = _HeldOutModel(rest, method, sample.matrix, n_classes, context)
        y = sample.y[sample.responded, None]
        self.answers = (y == np.arange(n_classes)).astype(np.float64) if n_classes else y

    def predictions(self, weights: Floats, context: Context) -> Floats:
        predicted = self._calibrated(self._model, weights, context)
        if self._lesser is None:
            return predicted
        lesser = self._calibrated(self._lesser, weights, context)
        return np.where(self._lacks_block[:, None], lesser, predicted)

    def _calibrated(self, model: _HeldOutModel, weights: Floats, context: Context) -> Floats:
        sample = self._sample
        raw = model.predict(sample.y, weights, context).reshape(weights.size, -1)
        scale = (0.0, 0) if sample.variable.n_classes else centre_and_exponent(sample.variable.y)
        raw, answers = scaled(raw, *scale), scaled(self.answers, *scale)
        shares = weights[sample.responded] / weights[sample.responded].sum()
        raw -= shares @ raw[sample.responded]
        seen, mean = raw[sample.responded], shares @ answers
        spread = np.sum(shares @ seen**2)
        slope = np.sum(shares @ (seen * (answers - mean))) / spread if spread > 0 else 0.0
        return unscaled(mean + np.clip(slope, 0, _MAX_SLOPE) * raw, *scale)
