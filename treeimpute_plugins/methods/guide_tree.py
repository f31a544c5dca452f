"""One pruned GUIDE tree a column (Loh 2002, 2009; Loh, Eltinge, Cho and Li 2019).

A tree can be read and its leaves serve as imputation cells, at the price of more error than a
forest has. Linear leaves keep the trends that constant ones flatten.
"""

from typing import NamedTuple

from pydantic import Field

from treeimpute_core.plugin_api import (
    Arrays,
    Binned,
    ColumnModel,
    Context,
    GuideShape,
    LinearTreeModel,
    Matrix,
    Problem,
    PrunedTreeMethod,
    Regressors,
    Variable,
    bin_predictors,
    constant_losses,
    guide_grower,
    hookimpl,
    linear_grower,
    linear_losses,
    scale_regressors,
    selection_boosts,
)

_DEFAULT = GuideShape()


class _GuideMethod(PrunedTreeMethod):
    min_leaf: int | None = Field(
        None, ge=1, le=10**9, description="Fewest rows in a leaf. Default: by the number of rows."
    )
    max_depth: int = Field(_DEFAULT.max_depth, ge=1, le=100, description="Most levels of splits.")
    interactions: bool = Field(True, description="Test pairs when no predictor stands out.")

    def _shape(self, default_min_leaf: int) -> GuideShape:
        return GuideShape(self.min_leaf or default_min_leaf, self.max_depth, self.interactions)

    def _fit_constant(self, problem: Problem, binned: Binned, context: Context) -> ColumnModel:
        shape = self._shape(max(_DEFAULT.min_leaf, problem.rows.size // 1000))
        grow = guide_grower(binned, problem.target, problem.variable.predictors, shape)
        return self.grow_and_prune(
            problem, grow, constant_losses(problem.variable.n_classes), context
        )


class GuideTree(_GuideMethod):
    """One pruned GUIDE tree a column, with constant leaves."""

    name = "guide-tree"

    def prepare(self, matrix: Matrix, context: Context) -> Binned:
        return bin_predictors(matrix.values, matrix.n_levels, exact=True, mapper=context.map)

    def fit(self, problem: Problem, prepared: Binned, context: Context) -> ColumnModel:
        return self._fit_constant(problem, prepared, context)


class _Prepared(NamedTuple):
    binned: Binned
    regressors: Regressors


class GuideStepwise(_GuideMethod):
    """One pruned GUIDE tree a column, with a stepwise linear model in each numeric leaf."""

    name = "guide-stepwise"
    default_fill = "residual-draw"

    def prepare(self, matrix: Matrix, context: Context) -> _Prepared:
        binned = bin_predictors(matrix.values, matrix.n_levels, exact=True, mapper=context.map)
        return _Prepared(binned, scale_regressors(matrix.values))

    def fit(self, problem: Problem, prepared: _Prepared, context: Context) -> ColumnModel:
        (binned, regressors), variable = prepared, problem.variable
        if variable.n_classes:
            return self._fit_constant(problem, binned, context)
        values, target, predictors = regressors.values, problem.target, variable.predictors
        boosts = selection_boosts(binned, values, target, predictors, context.for_step(0).random())
        shape = self._shape(max(20, problem.rows.size // 100))
        return self.grow_and_prune(
            problem,
            linear_grower(binned, values, target, predictors, boosts, shape),
            linear_losses(values, predictors[~binned.categorical[predictors]]),
            context,
            lambda _, trees, leaves: LinearTreeModel.fit(problem, regressors, trees, leaves),
        )

    def restore(self, variable: Variable, arrays: Arrays) -> ColumnModel:
        if variable.n_classes:
            return super().restore(variable, arrays)
        return LinearTreeModel.restore(variable, arrays)


@hookimpl
def treeimpute_methods() -> list[type[_GuideMethod]]:
    return [GuideTree, GuideStepwise]
