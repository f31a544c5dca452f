"""Adding a linear model and guided forests to one column's plain forest."""

import math
from collections.abc import Callable

import numpy as np

from treeimpute_core.plugin_api import (
    CELLS_A_BATCH,
    Binned,
    Context,
    Floats,
    ForestShape,
    Integers,
    LeanForest,
    LinearGuide,
    Offer,
    Problem,
    TreeModel,
    centre_and_exponent,
    grow_forest,
    predict_out_of_bag,
    restored,
    scaled,
    sorted_target,
    standardised,
    with_numbers,
)
from treeimpute_plugins.methods.guide_blend.members import (
    guided_values,
    guides_of,
    linear_shares,
    mean_members,
    spread_members,
)
from treeimpute_plugins.methods.guide_blend.mixtures import NumberMixture, ShareMixture
from treeimpute_plugins.methods.guide_blend.model import BlendModel, Stage, spreads_of

_DWARFING = 10
_ROWS_TO_WEIGH = 8000  # the members of a category's blend


def _errors_dwarf(y: Floats, predictions: Floats) -> bool:
    """Whether the errors dwarf the distance between the quartiles of the distinct values."""
    y, predictions = (scaled(each, *centre_and_exponent(y)) for each in (y, predictions))
    distinct = np.unique(y)
    quarter = distinct.size // 4
    usual = distinct[-1 - quarter] - distinct[quarter]
    return bool(np.sqrt(np.mean((y - predictions) ** 2)) > _DWARFING * usual)


def scored_donors(problem: Problem) -> Integers:
    """Return the donors to predict out of bag. A sample of them can weigh a category's members."""
    n_donors, n_classes = problem.rows.size, problem.variable.n_classes
    if not n_classes or Offer.OUT_OF_BAG in problem.needs:
        return np.arange(n_donors)
    # A share for every donor and each of thousands of classes would not fit in memory.
    return np.arange(
        0, n_donors, math.ceil(n_donors / min(_ROWS_TO_WEIGH, CELLS_A_BATCH / n_classes))
    )


class BlendFitter:
    """Every weight is fitted to predictions that were made without the row's own value."""

    def __init__(
        self,
        problem: Problem,
        binned: Binned,
        guide: LinearGuide,
        shape_of: Callable[[str], ForestShape],
        context: Context,
    ) -> None:
        """Fit the two members that do not need the plain forest."""
        self._problem, self._guide, self._scored = problem, guide, scored_donors(problem)
        self._shape_of, self._context = shape_of, context
        values, rows, variable = problem.matrix.values, problem.rows, problem.variable
        self._linear = guide.predict(values, rows, context.map)
        self._values = guided_values(guide, values, rows, self._linear)
        self._binned = with_numbers(binned, rows, guide.columns, guides_of(self._linear))
        y = variable.y
        if not variable.n_classes:
            y = standardised(y, guide.scale) - self._linear[:, -2]
        self._guided = self._grow("guided", y, variable.n_classes)

    def _grow(self, name: str, y: Floats, n_classes: int = 0) -> tuple[LeanForest, Floats]:
        """Return a guided forest, and its out-of-bag predictions."""
        target = sorted_target(y, n_classes, self._problem.variable.weights)
        mapper = self._context.map
        random, predictors = self._context.for_step(name).random(), np.arange(self._values.shape[1])
        forest = grow_forest(self._binned, target, predictors, self._shape_of(name), random, mapper)
        place = np.empty(y.size, np.int64)
        place[target.rows] = np.arange(y.size)
        lean, donors = LeanForest.of(*forest, target), place[self._scored]
        return lean, predict_out_of_bag(*forest, target, self._values, mapper, donors, lean.leaves)

    def _of_classes(self, plain: TreeModel, by_plain: Floats) -> BlendModel:
        variable, scored = self._problem.variable, self._scored
        overall = np.bincount(variable.y.astype(np.int64), variable.weights, variable.n_classes)
        overall = overall / overall.sum()
        forest, by_guided = self._guided
        by_linear = linear_shares(self._guide, self._linear[scored], overall)
        members = np.stack([by_linear, by_plain, by_guided])
        classes, weights = variable.y[scored], variable.weights[scored]
        mixture = ShareMixture.fit(members, overall, classes, weights, draws=self._problem.draws)
        model = BlendModel(plain, self._guide, Stage(forest, mixture))
        model.out_of_bag, model.out_of_bag_donors = mixture.mix(members), scored
        return model

    def _of_numbers(self, plain: TreeModel, by_plain: Floats) -> TreeModel:
        guide, linear, variable = self._guide, self._linear, self._problem.variable
        truth, deviations = standardised(variable.y, guide.scale), linear[:, -1]
        forest, residuals = self._guided
        members = mean_members(guide, linear, by_plain, residuals)
        mixture = NumberMixture.fit(members, deviations, truth, variable.weights)
        model = BlendModel(plain, guide, Stage(forest, mixture))
        model.out_of_bag = restored(mixture.mix(members, deviations), guide.scale)
        if _errors_dwarf(variable.y, model.out_of_bag):
            # Gross outliers would move every fill of a linear model. Trees keep them in a leaf.
            return plain
        if Offer.OUT_OF_BAG in self._problem.needs:
            scores = standardised(model.out_of_bag, guide.scale)
            sizes = np.abs(truth - scores)
            forest, by_forest = self._grow("spread", sizes)
            members = spread_members(linear, scores, by_forest)
            mixture = NumberMixture.fit(members, deviations, sizes, variable.weights)
            model.spread = Stage(forest, mixture)
            model.out_of_bag_spreads = spreads_of(guide, mixture.mix(members, deviations))
        return model

    def blend(self, plain: TreeModel) -> TreeModel:
        """`plain` comes with its out-of-bag predictions of the `scored_donors`."""
        assert plain.out_of_bag is not None
        fit = self._of_classes if plain.variable.n_classes else self._of_numbers
        model = fit(plain, plain.out_of_bag)
        model.leaves = plain.leaves  # or it would find them again
        return model
