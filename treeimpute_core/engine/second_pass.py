"""Fitting some columns once more, on the table as the first pass filled it.

Means gain from it wherever predictors have gaps. Draws gain where the others say much of a column
and rows are too few to learn that for each pattern of gaps. They need it where a column's own
values decide which of its donors lack a predictor.
"""

import math

import numpy as np

from treeimpute_core.engine.averaging import safe_share
from treeimpute_core.engine.context import Context
from treeimpute_core.engine.contracts import Variable
from treeimpute_core.engine.filling import Filler
from treeimpute_core.engine.fitted import ColumnFit, Fitted, Sweep, matrix_of, predictions_of
from treeimpute_core.engine.iteration import SweepPlan
from treeimpute_core.engine.recipe import Recipe
from treeimpute_core.engine.sweep_fitter import SweepFitter
from treeimpute_core.engine.training import Training
from treeimpute_core.trees.arrays import Booleans, Floats, Indices

_MOST_SHARE = 0.6
_ROWS_TO_COMPARE = 500
_STANDARD_ERRORS = 3
_GROUPS = 4
_WELL_PREDICTED, _GAPS_A_ROW = 0.75, 0.2
_FEW_DONORS, _FEW_CELLS = 10_000, 200_000
_LEAST_EXCESS, _LEAST_CORRELATION = 0.03, 0.1


def _tell_of(variable: Variable, gaps: Booleans) -> bool:
    """Whether any of the donors' `gaps` is likelier in some quarters of the variable's values."""
    n_donors = variable.y.size
    cuts = variable.y[np.arange(1, _GROUPS) * n_donors // _GROUPS]
    edges = np.unique(
        [0, *np.searchsorted(variable.y, cuts), *variable.y.searchsorted(cuts, "right")]
    )
    starts = edges[edges < n_donors]
    sizes, rates = np.diff(starts, append=n_donors)[:, None], gaps.mean(axis=0)
    between = (np.add.reduceat(gaps, starts, axis=0, dtype=np.int64) - sizes * rates) ** 2 / sizes
    degrees = starts.size - 1
    by_chance = degrees + _STANDARD_ERRORS * math.sqrt(2 * degrees)
    limit = max(by_chance, _LEAST_CORRELATION**2 * n_donors)
    return bool((between.sum(axis=0) > limit * rates * (1 - rates)).any())


def _misleading(gaps: Booleans, rates: Floats, variable: Variable, donors: Indices) -> bool:
    """Whether a predictor's gaps tell of the variable, yet are rarer where it is missing.

    Then the variable causes them only when it is observed. Donors who have the predictor are a
    selected lot, and a model that reads the gap would give their values to every recipient.
    """
    theirs = gaps[gaps[:, variable.position]]
    noise = np.sqrt(rates * (1 - rates) / len(theirs))
    rarer = rates - theirs.mean(axis=0) > np.maximum(_STANDARD_ERRORS * noise, _LEAST_EXCESS)
    suspects = variable.predictors[rarer[variable.predictors]]
    return suspects.size > 0 and _tell_of(variable, gaps[np.ix_(donors, suspects)])


def _sharper_when_filled(rates: Floats, variable: Variable, error: float | None) -> bool:
    return bool(
        error is not None
        and error < _WELL_PREDICTED
        and variable.y.size <= min(_FEW_DONORS, _FEW_CELLS / max(variable.predictors.size, 1))
        and rates[variable.predictors].sum() >= _GAPS_A_ROW
    )


def columns_to_revise(fitted: Fitted, training: Training, first: SweepFitter) -> list[str]:
    """Leave out those that a condition or a rule reads, since other fills hang on theirs."""
    variables = {name: column.variable for name, column in training.observed.items()}
    gaps = np.zeros(training.values.shape, bool)
    for name, variable in variables.items():
        applies = training.observed[name].scope.may_apply(training.values, variable.position)
        gaps[:, variable.position] = np.isnan(training.values[:, variable.position]) & applies
    rates = gaps.mean(axis=0)
    read = set(fitted.rules.names).union(*(c.scope.columns() for c in training.observed.values()))
    variables = {n: v for n, v in variables.items() if rates[v.position] and n not in read}
    if fitted.recipe.fill.draws:
        return [
            name
            for name, variable in variables.items()
            if _sharper_when_filled(rates, variable, first.errors.get(name))
            or _misleading(gaps, rates, variable, training.donor_rows[name])
        ]
    return [
        n for n, v in variables.items() if n in first.squared_errors and rates[v.predictors].any()
    ]


def fit_second_pass(
    names: list[str],
    recipe: Recipe,
    training: Training,
    first: SweepFitter,
    filler: Filler,
    context: Context,
) -> Sweep:
    filler.sweep(SweepPlan(), first.fit_when_due, context)
    names = [name for name in names if filler.fills[name].rows.size]
    plan = SweepPlan(filled_predictors=True, revises=True)
    second = SweepFitter(recipe, training, 2, {}, context.for_step("second pass"))
    advance = context.stage("Fitting again", len(names))
    second.fit(names, matrix_of(training.schema, filler.predictors(plan)), advance)
    if recipe.fill.draws:
        return Sweep(plan, second.fits)

    def with_share(name: str) -> ColumnFit:
        rows, variable = filler.fills[name].rows, training.observed[name].variable
        rows = rows[:: math.ceil(rows.size / _ROWS_TO_COMPARE)].copy()
        both = (
            predictions_of(sweep.fits[name], sweep.problems[name][0].as_recipients(rows, context))
            for sweep in (first, second)
        )
        most = min(max(first.fits[name].model.second_share, 0.0), _MOST_SHARE)
        share = safe_share(most, variable, first.squared_errors[name], *both)
        return second.fits[name]._replace(share=share)

    return Sweep(plan, dict(zip(names, context.map(with_share, names), strict=True)))
