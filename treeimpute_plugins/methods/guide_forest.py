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
    predict_out_of_bag,
)

_DEFAULT = ForestShape()
# A draw asks one tree, so more of them would add time but no accuracy.
_TREES_TO_DRAW_FROM = 16


class GuideForest(TreeMethod):
    """One GUIDE forest a column, with the predictors' gaps used as they are."""

    name = "guide-forest"
    offers = frozenset(Offer)

    trees: int | None = Field(
        None, ge=1, le=10_000, description="Default: 50, or 16 for a fill that draws from leaves."
    )
    min_leaf: int | None = Field(
        None,
        ge=1,
        le=10**9,
        description="Fewest rows in a leaf. Default: 4, more for unequal weights.",
    )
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
        n_trees = _DEFAULT.n_trees if Offer.PREDICTIONS in problem.needs else _TREES_TO_DRAW_FROM
        shape = ForestShape(
            self.trees or n_trees,
            self.min_leaf or variable.leaf_size(_DEFAULT.min_leaf),
            self.predictor_share,
            self.row_share,
            self.max_rows,
        )
        forest = grow_forest(
            prepared, problem.target, variable.predictors, shape, context.random(), context.map
        )
        model = TreeModel(variable, *forest)
        if Offer.OUT_OF_BAG in problem.needs:
            values = problem.matrix.values
            model.out_of_bag = predict_out_of_bag(*forest, problem.target, values, context.map)
        return model


@hookimpl
def treeimpute_methods() -> list[type[GuideForest]]:
    return [GuideForest]
