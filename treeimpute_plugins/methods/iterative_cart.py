"""Iterative CART imputation (Steinberg, Carson and Breiman).

The first sweep fits a tree to each column's observed rows, with surrogates for the predictors'
gaps. Later sweeps refit with the fills, along one of three paths:

- `paper`: even sweeps add the filled responses to the sweep before; odd ones go back to the
  observed responses, with filled predictors;
- `observed`: every sweep fits the observed responses on filled predictors;
- `sequential`: likewise, but each column is fitted on the new fills of those before it.

A filled response can shape a tree but is never a donor. A single tree is a noisy predictor, so
for the least error prefer a forest.
"""

from typing import Literal

from pydantic import Field

from treeimpute_core.plugin_api import (
    Binned,
    CartShape,
    ColumnModel,
    Context,
    IterativeMethod,
    Matrix,
    Problem,
    PrunedTreeMethod,
    SweepPlan,
    bin_predictors,
    cart_grower,
    constant_losses,
    hookimpl,
)

_DEFAULT = CartShape()
_DEEPEST = 100


class IterativeCart(PrunedTreeMethod, IterativeMethod):
    """CART with surrogate splits, refitted until a convergence criterion holds."""

    name = "iterative-cart"

    path: Literal["paper", "observed", "sequential"] = Field(
        "observed", description="What later sweeps are fitted on."
    )
    min_leaf: int | None = Field(
        None,
        ge=1,
        le=10**9,
        description="Fewest rows in a leaf. Default: 5, more for unequal weights.",
    )
    max_depth: int | None = Field(
        None, ge=1, le=_DEEPEST, description="Most levels of splits. Default: 30, and one a class."
    )
    surrogates: int = Field(_DEFAULT.max_surrogates, ge=0, le=50, description="Most a split.")
    folds: int | None = Field(
        None, ge=0, le=100, description="Of cross-validation. Default: 5, or 0 to draw from leaves."
    )
    prune_by: Literal["shares", "errors"] = Field(
        "shares", description="For levels: squared error of their shares, or misclassification."
    )

    @property
    def sweeps_a_round(self) -> int:
        return 2 if self.path == "paper" else 1

    def plan(self, sweep: int) -> SweepPlan:
        if self.path == "paper":
            return SweepPlan(filled_predictors=sweep > 2, filled_responses=sweep % 2 == 0)
        return SweepPlan(filled_predictors=True, at_once=self.path == "sequential")

    def prepare(self, matrix: Matrix, context: Context) -> Binned:
        return bin_predictors(matrix.values, matrix.n_levels, exact=True, mapper=context.map)

    def fit(self, problem: Problem, prepared: Binned, context: Context) -> ColumnModel:
        # Gini impurity tends to split off one class at a time, so many classes need depth.
        depth = min(_DEFAULT.max_depth + problem.variable.n_classes, _DEEPEST)
        min_leaf = self.min_leaf or problem.variable.leaf_size(_DEFAULT.min_leaf)
        shape = CartShape(
            min_leaf=min_leaf,
            min_split=3 * min_leaf,
            max_depth=self.max_depth or depth,
            max_surrogates=self.surrogates,
            # New rows may have gaps anywhere, but only until the first sweep has filled them.
            always_surrogates=problem.sweep == 1 or not self.plan(problem.sweep).filled_predictors,
        )
        grow = cart_grower(prepared, problem.target, problem.variable.predictors, shape)
        losses = constant_losses(problem.variable.n_classes, self.prune_by == "errors")
        return self.grow_and_prune(problem, grow, losses, context)


@hookimpl
def treeimpute_methods() -> list[type[IterativeCart]]:
    return [IterativeCart]
