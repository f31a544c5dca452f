"""The driver that fills a matrix's gaps, column by column."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from treeimpute_core.engine.averaging import averaged
from treeimpute_core.engine.context import Context
from treeimpute_core.engine.contracts import Donors, Matrix, Recipients, Values, Variable
from treeimpute_core.engine.fitted import Choice, ColumnFit, Fitted, by_model, matrix_of
from treeimpute_core.engine.guards import Guard, GuardedModel
from treeimpute_core.engine.iteration import SweepPlan
from treeimpute_core.engine.rules.batch import BatchRules
from treeimpute_core.engine.rules.redrawing import Redrawing
from treeimpute_core.engine.scopes.filters import Filters
from treeimpute_core.errors import InputError
from treeimpute_core.tables.containers import Container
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
    without_valid_value: Indices = np.empty(0, np.uint32)  # rows in which no value met the rules
    n_redrawn: int = 0


def _choose(fitted: Fitted, fit: ColumnFit, recipients: Recipients) -> Choice:
    (method, fill, _), variable = fitted.recipe, recipients.variable
    threads = recipients.context.threads
    jobs = [(own, b) for own, some in by_model(fit, recipients) for b in some.batches(threads)]
    guard = Guard(fill, variable)

    def choose(job: tuple[ColumnFit, Recipients]) -> Donors | Values:
        own, batch = job
        model = GuardedModel(own.model, method, variable)
        with guard.calling():
            choice = fill.choose(batch, model, {**fitted.shared_fill_state, **own.fill_state})
        return guard.choice(choice, fill, batch.rows.size)

    choices = recipients.context.map(choose, jobs)
    guard.require(len({type(choice) for choice in choices}) == 1, "both Donors and Values")
    order = np.argsort(np.concatenate([batch.rows for _, batch in jobs]), kind="stable")
    chosen = np.concatenate([choice[0] for choice in choices])[order]
    if isinstance(choices[0], Values):
        return Choice(chosen.astype(np.float64), None)
    donors = chosen.astype(np.int64)
    return Choice(variable.y[donors], donors)


def _check_rounding(table: Container, variable: Variable, numbers: Floats) -> None:
    """Refuse a batch of integers if rounding would move fills by a tenth of their spread."""
    if not table.rounds(variable.name) or variable.is_whole:
        return
    with np.errstate(over="ignore", invalid="ignore"):
        if np.abs(np.rint(numbers) - numbers).max() > variable.y.std() / 10:
            raise InputError(
                f"column {variable.name!r} holds integers, but its fills are fractions; "
                "convert it to floats"
            )


class Filler:
    """Fills one matrix, sweep after sweep. Fitting and applying both use it, so they agree.

    Draws are chained: each column is drawn given the draws before it, which keeps the relation
    between two cells that are missing in one row. A conditional mean is less variable than an
    observed value, so other fills do not see each other unless the plan says so.
    """

    def __init__(self, fitted: Fitted, table: Container, values: Floats, keys: Hashes) -> None:
        self.fills: dict[str, ColumnFills] = {}  # of the last sweep
        self._fitted, self._values, self._keys = fitted, values, keys
        self._table, self._rules = table, BatchRules(fitted, table)
        self._completed, self.n_sweeps = values, 0
        self._filters = Filters(fitted.observed, values)
        gaps, self._gaps = np.isnan(values), {}
        has_gaps = np.asarray(gaps.any(axis=0))
        for name, column in fitted.observed.items():
            if has_gaps[position := column.variable.position]:
                rows = np.flatnonzero(gaps[:, position])
                rows = rows[reason_of(values[rows, position]) != NOT_APPLICABLE]
                if rows.size:
                    self._gaps[name] = rows.astype(np.uint32)

    def predictors(self, plan: SweepPlan) -> Floats:
        """Return the matrix that the next sweep starts from."""
        return self._completed if plan.filled_predictors else self._values

    def _waves(self, chained: bool) -> list[list[str]]:
        """Group the columns that can be filled at the same time."""
        waves: list[list[str]] = [[]]
        for name in self._gaps:
            reads = self._fitted.observed[name].scope.columns() | self._filters.read_with(name)
            if chained or name in self._fitted.rules.names or reads.intersection(waves[-1]):
                waves.append([])
            waves[-1].append(name)
        return waves

    def _fill(self, fit: ColumnFit, recipients: Recipients, completed: Floats) -> ColumnFills:
        """Ask the fill, then hold its choice to the rules and to the filters."""
        fitted, variable, rows = self._fitted, recipients.variable, recipients.rows
        fill, choose = fitted.recipe.fill, partial(_choose, fitted, fit)
        if grid := self._rules.grids.get(variable.position):
            allowed = self._rules.allowed(variable.position, completed[rows])
            recipients = replace(recipients, allowed=allowed)
        choice = choose(recipients)
        _check_rounding(self._table, variable, choice.numbers)
        notes = fill.notes(recipients, {**fitted.shared_fill_state, **fit.fill_state})
        left, n_redrawn = rows[:0], 0
        if grid:
            redrawing = Redrawing(choice, recipients, grid)
            redrawing.mend(choose, draws=fill.draws)
            kept = ~np.isnan(choice.numbers)
            left, n_redrawn = rows[~kept], int(redrawing.refused[kept].sum())
            recipients, choice = recipients.some(kept), choice.some(kept)
        if variable.name in self._filters:
            choice = self._filters.settle(recipients, choice, completed, draws=fill.draws)
        numbers = grid.stored(choice.numbers) if grid else choice.numbers
        return ColumnFills(
            recipients.rows, numbers, choice.donors, 0, tuple(notes), left, n_redrawn
        )

    def _recipients(self, name: str, matrix: Matrix, rows: Indices, context: Context) -> Recipients:
        step = context.for_step("draw", self.n_sweeps, name)
        keys = self._keys[rows] ^ np.uint64(step.seed)
        return Recipients(self._fitted.observed[name].variable, matrix, rows, keys, step)

    def revise(self, fits: Mapping[str, ColumnFit], context: Context) -> None:
        """Fill these columns again, given all the other fills. No condition or rule reads them."""
        names = [name for name, fills in self.fills.items() if name in fits and fills.rows.size]
        matrix, self.n_sweeps = matrix_of(self._fitted.schema, self._completed), self.n_sweeps + 1
        advance = context.stage("Filling again", len(names))

        def fill_column(name: str) -> ColumnFills:
            fit, earlier = fits[name], self.fills[name]
            if fit.share < 1:
                fit = averaged(self._fitted.fit_of(name, 0), fit, self._values)
            recipients = self._recipients(name, matrix, earlier.rows, context)
            fills = self._fill(fit, recipients, self._completed)
            advance()
            return fills._replace(n_without_donors=earlier.n_without_donors)

        for wave in [[name] for name in names] if self._fitted.recipe.fill.draws else [names]:
            for name, fills in zip(wave, context.map(fill_column, wave), strict=True):
                self._completed[fills.rows, self._fitted.schema.positions[name]] = fills.numbers
                self.fills[name] = fills

    def sweep(self, plan: SweepPlan, fit_of: FitOf, context: Context) -> None:
        chained = self._fitted.recipe.fill.draws or plan.at_once
        seen, completed = self.predictors(plan), self._values.copy()
        if chained:
            seen = seen.copy() if plan.filled_predictors else completed
        matrix, self.n_sweeps = matrix_of(self._fitted.schema, seen), self.n_sweeps + 1
        advance = context.stage("Filling", len(self._gaps))

        def fill_column(name: str) -> ColumnFills:
            column, rows, n_without_donors = self._fitted.observed[name], self._gaps[name], 0
            if column.scope.columns():
                # Conditions read this sweep's fills, so a column follows the filter as imputed.
                applies, without_donors = column.scope.sort_gaps(completed[rows])
                rows, n_without_donors = rows[applies & ~without_donors], int(without_donors.sum())
            fills = ColumnFills(rows, np.empty(0), np.empty(0, np.int64))
            if rows.size:
                recipients = self._recipients(name, matrix, rows, context)
                fills = self._fill(fit_of(name, matrix), recipients, completed)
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
    fitted: Fitted, table: Container, values: Floats, keys: Hashes, context: Context
) -> dict[str, ColumnFills]:
    """Replay the fitted sweeps on a table's matrix, and return the last one's fills."""
    filler = fitted.own_filler if values is fitted.own_values else None
    filler = filler or Filler(fitted, table, fitted.schema.without_unranked(values), keys)
    for number, (plan, fits) in list(enumerate(fitted.sweeps))[filler.n_sweeps :]:
        if plan.revises:
            filler.revise(fits, context)
        else:
            filler.sweep(plan, partial(_stored_fit, fitted, number), context)
    return filler.fills


def _stored_fit(fitted: Fitted, sweep: int, name: str, _: Matrix) -> ColumnFit:
    return fitted.fit_of(name, sweep)
