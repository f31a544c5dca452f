"""The driver that fills a matrix's gaps, column by column."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from treeimpute_core.engine.context import Context
from treeimpute_core.engine.contracts import Donors, Fill, Matrix, Recipients, Values, Variable
from treeimpute_core.engine.fitted import ColumnFit, Fitted, matrix_of, without
from treeimpute_core.engine.iteration import SweepPlan
from treeimpute_core.engine.scopes.filters import Filters
from treeimpute_core.errors import PluginError
from treeimpute_core.trees.arrays import Floats, Hashes, Indices, Integers
from treeimpute_core.trees.layout import NOT_APPLICABLE, reason_of

# From a column's name, and the matrix that it is about to be filled from, to its model.
FitOf = Callable[[str, Matrix], ColumnFit]


class ColumnFills(NamedTuple):
    rows: Indices  # ascending
    numbers: Floats
    donors: Integers | None
    n_without_donors: int = 0  # gaps that were left for want of comparable donors
    notes: tuple[str, ...] = ()


def _checked(choice: object, fill: Fill, variable: Variable, n_rows: int) -> Donors | Values:
    def refuse(what: str) -> PluginError:
        return PluginError(f"fill {fill.name!r} returned {what} for column {variable.name!r}")

    if not isinstance(choice, Donors | Values):
        raise refuse("neither Donors nor Values")
    if fill.donates and isinstance(choice, Values):
        raise refuse("Values in place of Donors")
    chosen = np.asarray(choice[0])
    if chosen.shape != (n_rows,):
        raise refuse(f"shape {chosen.shape} instead of {(n_rows,)}")
    if chosen.dtype.kind not in "iuf" or not np.isfinite(chosen).all():
        raise refuse("gaps or values that are not finite numbers")
    limit = variable.y.size if isinstance(choice, Donors) else variable.n_classes
    if limit and ((chosen < 0) | (chosen >= limit) | (chosen % 1 != 0)).any():
        raise refuse(f"a {'donor' if isinstance(choice, Donors) else 'level'} that does not exist")
    return choice


def by_model(fit: ColumnFit, recipients: Recipients) -> list[tuple[ColumnFit, Recipients]]:
    if fit.without_block is None:
        return [(fit, recipients)]
    block, lesser = fit.without_block
    lack = np.isnan(recipients.matrix.values[np.ix_(recipients.rows, block)]).all(axis=1)
    others = replace(recipients.some(lack), variable=without(recipients.variable, block))
    return [(fit, recipients.some(~lack)), (lesser, others)]


def _choose(fitted: Fitted, fit: ColumnFit, recipients: Recipients) -> ColumnFills:
    fill, variable, rows = fitted.recipe.fill, recipients.variable, recipients.rows
    jobs = [(own, batch) for own, some in by_model(fit, recipients) for batch in some.batches()]

    def choose(job: tuple[ColumnFit, Recipients]) -> Donors | Values:
        own, batch = job
        choice = fill.choose(batch, own.model, {**fitted.shared_fill_state, **own.fill_state})
        return _checked(choice, fill, variable, batch.rows.size)

    choices = recipients.context.map(choose, jobs)
    if len({type(choice) for choice in choices}) > 1:
        raise PluginError(
            f"fill {fill.name!r} returned both Donors and Values for column {variable.name!r}"
        )
    order = np.argsort(np.concatenate([batch.rows for _, batch in jobs]), kind="stable")
    chosen = np.concatenate([choice[0] for choice in choices])[order]
    notes = tuple(fill.notes(recipients, {**fitted.shared_fill_state, **fit.fill_state}))
    if isinstance(choices[0], Values):
        return ColumnFills(rows, chosen.astype(np.float64), None, notes=notes)
    donors = chosen.astype(np.int64)
    return ColumnFills(rows, variable.y[donors], donors, notes=notes)


class Filler:
    """Fills one matrix, sweep after sweep. Fitting and applying both use it, so they agree.

    Draws are chained: each column is drawn given the draws before it, which keeps the relation
    between two cells that are missing in one row. A conditional mean is less variable than an
    observed value, so other fills do not see each other unless the plan says so.
    """

    def __init__(self, fitted: Fitted, values: Floats, keys: Hashes) -> None:
        self.fills: dict[str, ColumnFills] = {}  # of the last sweep
        self._fitted, self._values, self._keys = fitted, values, keys
        self._completed, self._n_sweeps = values, 0
        self._filters = Filters(fitted.observed, values)
        gaps = np.isnan(values) & (reason_of(values) != NOT_APPLICABLE)
        has_gaps = gaps.any(axis=0)
        self._gaps = {
            name: np.flatnonzero(gaps[:, column.variable.position]).astype(np.uint32)
            for name, column in fitted.observed.items()
            if has_gaps[column.variable.position]
        }

    def predictors(self, plan: SweepPlan) -> Floats:
        """Return the matrix that the next sweep starts from."""
        return self._completed if plan.filled_predictors else self._values

    def _waves(self, chained: bool) -> list[list[str]]:
        """Group the columns that can be filled at the same time."""
        waves: list[list[str]] = [[]]
        for name in self._gaps:
            reads = self._fitted.observed[name].scope.columns() | self._filters.read_with(name)
            if chained or reads.intersection(waves[-1]):
                waves.append([])
            waves[-1].append(name)
        return waves

    def sweep(self, plan: SweepPlan, fit_of: FitOf, context: Context) -> None:
        chained = self._fitted.recipe.fill.draws or plan.at_once
        seen, completed = self.predictors(plan), self._values.copy()
        if chained:
            seen = seen.copy() if plan.filled_predictors else completed
        matrix, self._n_sweeps = matrix_of(self._fitted.schema, seen), self._n_sweeps + 1
        advance = context.stage("Filling", len(self._gaps))

        def fill_column(name: str) -> ColumnFills:
            column, rows, n_without_donors = self._fitted.observed[name], self._gaps[name], 0
            if column.scope.columns():
                # Conditions read this sweep's fills, so a column follows the filter as imputed.
                applies, without_donors = column.scope.sort_gaps(completed[rows])
                rows, n_without_donors = rows[applies & ~without_donors], int(without_donors.sum())
            fills = ColumnFills(rows, np.empty(0), np.empty(0, np.int64))
            if rows.size:
                step = context.for_step("draw", self._n_sweeps, name)
                keys = self._keys[rows] ^ np.uint64(step.seed)
                recipients = Recipients(column.variable, matrix, rows, keys, step)
                fills = _choose(self._fitted, fit_of(name, matrix), recipients)
                if name in self._filters:
                    draws = self._fitted.recipe.fill.draws
                    donors = self._filters.settle(
                        recipients, fills.numbers, fills.donors, completed, draws=draws
                    )
                    fills = fills._replace(numbers=column.variable.y[donors], donors=donors)
            advance()
            return fills._replace(n_without_donors=n_without_donors)

        self.fills = {}
        for wave in self._waves(chained):
            for name, fills in zip(wave, context.map(fill_column, wave), strict=True):
                position, self.fills[name] = self._fitted.schema.positions[name], fills
                completed[fills.rows, position] = fills.numbers
                if chained:
                    seen[self._gaps[name], position] = completed[self._gaps[name], position]
        self._completed = completed


def fill_matrix(
    fitted: Fitted, values: Floats, keys: Hashes, context: Context
) -> dict[str, ColumnFills]:
    """Replay the fitted sweeps on a matrix, and return the last one's fills."""
    filler = Filler(fitted, values, keys)
    for number, (plan, _) in enumerate(fitted.sweeps):
        filler.sweep(plan, partial(_stored_fit, fitted, number), context)
    return filler.fills


def _stored_fit(fitted: Fitted, sweep: int, name: str, _: Matrix) -> ColumnFit:
    return fitted.fit_of(name, sweep)
