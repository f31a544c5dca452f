"""The driver that fits a model for each column, in as many sweeps as the method asks for."""

from dataclasses import replace

from treeimpute_core.engine.context import Context
from treeimpute_core.engine.convergence import Monitor
from treeimpute_core.engine.filling import Filler
from treeimpute_core.engine.fitted import Fitted, Sweep, matrix_of
from treeimpute_core.engine.iteration import IterativeMethod, SweepPlan
from treeimpute_core.engine.recipe import Recipe
from treeimpute_core.engine.row_keys import row_keys
from treeimpute_core.engine.second_pass import columns_to_revise, fit_second_pass
from treeimpute_core.engine.sweep_fitter import SweepFitter
from treeimpute_core.engine.training import Training, prepare_training
from treeimpute_core.settings import Settings
from treeimpute_core.tables.containers import Container
from treeimpute_core.trace import Trace


def _iterate(
    method: IterativeMethod,
    fitted: Fitted,
    first: SweepFitter,
    filler: Filler,
    training: Training,
    context: Context,
) -> Trace:
    """Add sweeps to `fitted` until the monitor stops them."""
    monitor = Monitor(method, fitted.recipe.criteria, training.values)
    fitter, plan, number = first, SweepPlan(), 1
    while True:
        filler.sweep(plan, fitter.fit_when_due, context)
        gaps = {name: fills.rows for name, fills in filler.fills.items() if fills.rows.size}
        monitor.observe(fitter.problems, gaps, plan.filled_predictors, context)
        if monitor.should_stop():
            return monitor.trace
        plan = method.plan(number := number + 1)
        responses = filler.fills if plan.filled_responses else {}
        fitter = SweepFitter(fitted.recipe, training, number, responses, context.for_step("sweep"))
        if not plan.at_once:
            advance = context.stage(f"Fitting sweep {number}", len(gaps))
            fitter.fit(list(gaps), matrix_of(training.schema, filler.predictors(plan)), advance)
        fitted.sweeps.append(Sweep(plan, fitter.fits))


def fit_table(
    table: Container, settings: Settings, recipe: Recipe, context: Context, *, only_gaps: bool
) -> Fitted:
    """Fit every fillable column or, with `only_gaps`, just those that this table needs."""
    training = prepare_training(table, settings, recipe.fill, context, only_gaps=only_gaps)
    matrix = matrix_of(training.schema, training.values)
    names = list(training.observed)
    # Every sweep draws the same folds, so that only its data can change a tree.
    first = SweepFitter(recipe, training, 1, {}, context.for_step("sweep"))
    first.fit(names, matrix, context.stage("Fitting", len(names)))
    shared = recipe.fill.prepare(matrix, context.for_step("fill")) if names else {}
    sweeps = [Sweep(SweepPlan(), first.fits)]
    profile = training.profile(first.errors)
    fitted = Fitted(
        recipe, training.schema, training.rules, training.observed, shared, sweeps, Trace(), profile
    )
    if only_gaps and all(table.earlier_flags(name) is None for name in training.schema.positions):
        fitted = replace(fitted, own_values=training.values)
    method = recipe.method
    revised = columns_to_revise(fitted, training, first) if method.second_pass else []
    if not (revised or isinstance(method, IterativeMethod)):
        return fitted
    filler = Filler(fitted, table, training.values, row_keys(table, settings.key, training.values))
    if fitted.own_values is not None:
        fitted = replace(fitted, own_filler=filler)
    if isinstance(method, IterativeMethod):
        return replace(fitted, trace=_iterate(method, fitted, first, filler, training, context))
    fitted.sweeps.append(fit_second_pass(revised, recipe, training, first, filler, context))
    return fitted
