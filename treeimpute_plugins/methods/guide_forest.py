"""GUIDE forest imputation (Loh, Zhang, Zhang and Zhou 2020).

Each column gets one forest, grown on the rows where it is observed. Predictors keep their gaps,
so there are no start values and no iteration. Leaves are constant, so a linear trend is
flattened at its ends.
"""

from pydantic import Field

from treeimpute_core.plugin_api import (
    Binned,
    Context,
    ForestShape,
    Matrix,
    Offer,
    Problem,
    TreeMethod,
    TreeModel,
    bin_predictors,
    grow_forest,
    hookimpl,
)

_DEFAULT = ForestShape()


class GuideForest(TreeMethod):
    """One GUIDE forest a column, with the predictors' gaps used as they are."""

    name = "guide-forest"
    offers = frozenset(Offer)

    trees: int = Field(_DEFAULT.n_trees, ge=1, le=10_000, description="Trees a column.")
    min_leaf: int = Field(_DEFAULT.min_leaf, ge=1, le=10**9, description="Fewest rows in a leaf.")
    predictor_share: float = Field(
        _DEFAULT.predictor_share, gt=0, le=1, description="Share of predictors tested at a node."
    )
    row_share: float = Field(
        _DEFAULT.row_share, gt=0, le=1, description="Share of rows that a tree is grown on."
    )
    max_rows: int = Field(_DEFAULT.max_rows, ge=1, description="Most rows that a tree is grown on.")

    def prepare(self, matrix: Matrix, context: Context) -> Binned:
        return bin_predictors(matrix.values, matrix.n_levels, mapper=context.map)

    def fit(self, problem: Problem, prepared: Binned, context: Context) -> TreeModel:
        variable = problem.variable
        shape = ForestShape(
            self.trees, self.min_leaf, self.predictor_share, self.row_share, self.max_rows
        )
        forest = grow_forest(
            prepared, problem.target, variable.predictors, shape, context.random(), context.map
        )
        return TreeModel(variable, *forest)


@hookimpl
def treeimpute_methods() -> list[type[GuideForest]]:
    return [GuideForest]
