"""Out-of-bag predictions for a method that has only `predict`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from treeimpute_core.engine.context import Context
from treeimpute_core.engine.contracts import ColumnModel, Offer, Problem
from treeimpute_core.trees.arrays import Floats, Indices
from treeimpute_core.trees.pruning import deal_folds

CROSS_FITTING_FOLDS = 5


def held_out_predictions(
    problem: Problem, models: list[tuple[Indices, ColumnModel]], context: Context
) -> Floats:
    """Predict each group of donors by its model. Together the groups hold every donor once."""
    donors = np.concatenate([donors for donors, _ in models])
    parts = [model.predict(problem.as_recipients(problem.rows[d], context)) for d, model in models]
    return np.concatenate(parts)[np.argsort(donors)]


def cross_fit(
    fit: Callable[[Problem, Context], ColumnModel], problem: Problem, context: Context
) -> Floats:
    folds = deal_folds(problem.rows.size, CROSS_FITTING_FOLDS, context.random())

    def fit_without(fold: int) -> tuple[Indices, ColumnModel]:
        # A single donor has no fold, and predicts itself.
        kept, variable = (folds != fold) | (folds == 0), problem.variable
        part = replace(
            problem,
            variable=replace(variable, y=variable.y[kept], weights=variable.weights[kept]),
            rows=problem.rows[kept],
            needs=frozenset({Offer.PREDICTIONS}),
        )
        return np.flatnonzero(folds == fold).astype(np.uint32), fit(part, context.for_step(fold))

    return held_out_predictions(
        problem, context.map(fit_without, np.unique(folds).tolist()), context
    )
