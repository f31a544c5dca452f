"""Fitting the columns of one sweep."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from treeimpute_core.engine.averaging import squared_error
from treeimpute_core.engine.blocks import lost_block
from treeimpute_core.engine.context import Context
from treeimpute_core.engine.contracts import ColumnModel, Matrix, Offer, Problem
from treeimpute_core.engine.cross_fitting import cross_fit
from treeimpute_core.engine.filling import ColumnFills
from treeimpute_core.engine.fitted import BlockFit, ColumnFit, without
from treeimpute_core.engine.guards import Guard, GuardedModel
from treeimpute_core.engine.profile import relative_error
from treeimpute_core.engine.recipe import Recipe
from treeimpute_core.engine.training import Training
from treeimpute_core.trees.arrays import Booleans, Integers
from treeimpute_core.trees.target import Target, sorted_target


class SweepFitter:
    """Fits the columns of one sweep. Each has its own random stream, so none affects another."""

    def __init__(
        self,
        recipe: Recipe,
        training: Training,
        number: int,
        responses: Mapping[str, ColumnFills],
        context: Context,
    ) -> None:
        self.fits: dict[str, ColumnFit] = {}
        self.problems: dict[str, tuple[Problem, ColumnModel]] = {}
        self.errors: dict[str, float | None] = {}
        self.squared_errors: dict[str, float] = {}
        self._recipe, self._training, self._number = recipe, training, number
        self._responses, self._context = responses, context

    def _guesses(self, name: str) -> Target | None:
        if not (fills := self._responses.get(name)):
            return None
        column = np.full(len(self._training.values), np.nan)
        column[fills.rows] = fills.numbers
        n_classes = self._training.observed[name].variable.n_classes
        return sorted_target(column, n_classes, self._training.weights)

    def _lost_block(self, name: str, gaps: Booleans) -> Integers:
        observed, variable = self._training.observed, self._training.observed[name].variable
        candidates = variable.predictors
        if self._recipe.fill.draws:  # by this column's turn, those before it have been drawn
            earlier = takewhile(name.__ne__, self._training.order)
            drawn = [self._training.schema.positions[other] for other in earlier]
            candidates = candidates[~np.isin(candidates, drawn)]
        values, position = self._training.values, variable.position
        missing = np.isnan(values[:, position]) & observed[name].scope.may_apply(values, position)
        recipients = np.flatnonzero(missing).astype(np.uint32)
        return lost_block(gaps, recipients, self._training.donor_rows[name], candidates)

    def _fit_problem(self, problem: Problem, prepared: Any, context: Context) -> ColumnFit:
        method, fill = self._recipe.method, self._recipe.fill
        variable = problem.variable

        def fit(problem: Problem, context: Context) -> GuardedModel:
            with Guard(method, variable).calling():
                return GuardedModel(method.fit(problem, prepared, context), method, variable)

        model = fit(problem, context.for_step("model"))
        if Offer.OUT_OF_BAG in problem.needs - method.offers:
            model.out_of_bag = cross_fit(fit, problem, context.for_step("folds"))
        model.check_fitted(problem.needs)
        with Guard(fill, variable).calling():
            state = fill.fit(problem, model, context.for_step("fill"))
        held_out, scored, own = model.out_of_bag, model.out_of_bag_donors, model.unguarded
        own.out_of_bag = own.out_of_bag_spreads = own.out_of_bag_donors = None
        # A column's second model, without a block, is not the one that its error describes.
        if held_out is not None and variable is self._training.observed[variable.name].variable:
            truth, weights = variable.y[scored], variable.weights[scored]
            self.errors[variable.name] = relative_error(variable, truth, held_out, weights)
            if method.second_pass and not fill.draws:
                self.squared_errors[variable.name] = squared_error(variable, truth, held_out)
        return ColumnFit(own, state)

    def _fit_column(
        self, matrix: Matrix, gaps: Booleans | None, prepared: Any, name: str
    ) -> tuple[Problem, ColumnFit]:
        variable, context = self._training.observed[name].variable, self._context.for_step(name)
        needs = self._recipe.fill.needs_for(categorical=variable.n_classes > 0)
        rows = self._training.donor_rows[name]
        guesses, draws = self._guesses(name), self._recipe.fill.draws
        problem = Problem(variable, matrix, rows, needs, self._number, guesses, draws)
        fit = self._fit_problem(problem, prepared, context)
        if gaps is not None and (block := self._lost_block(name, gaps)).size:
            lesser = replace(problem, variable=without(variable, block))
            fit = fit._replace(
                without_block=BlockFit(block, self._fit_problem(lesser, prepared, context))
            )
        return problem, fit

    def fit(
        self, names: list[str], matrix: Matrix, advance: Callable[[], None] = lambda: None
    ) -> None:
        if not names:
            return
        matrix = replace(matrix, weights=self._training.weights)
        prepared = self._recipe.method.prepare(matrix, self._context.for_step(0))
        # A second draw replaces the first, and its recipients still lack what is never filled.
        redraws = self._recipe.method.second_pass and self._recipe.fill.draws
        gaps = np.isnan(matrix.values) if self._number == 1 or redraws else None

        def fit_column(name: str) -> tuple[Problem, ColumnFit]:
            result = self._fit_column(matrix, gaps, prepared, name)
            advance()
            return result

        for name, (problem, fit) in zip(names, self._context.map(fit_column, names), strict=True):
            model = GuardedModel(fit.model, self._recipe.method, problem.variable)
            self.fits[name], self.problems[name] = fit, (problem, model)

    def fit_when_due(self, name: str, matrix: Matrix) -> ColumnFit:
        if name not in self.fits:
            self.fit([name], matrix)
        return self.fits[name]
