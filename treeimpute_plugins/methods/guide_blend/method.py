"""The default method. docs/blend.md gives the reasons for its parts."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from treeimpute_core.plugin_api import (
    Arrays,
    Binned,
    ColumnModel,
    Context,
    LinearGuides,
    Matrix,
    Offer,
    Problem,
    TreeMethod,
    TreeModel,
    Variable,
    bin_predictors,
    grow_forest,
    hookimpl,
    predict_out_of_bag,
)
from treeimpute_plugins.methods.guide_blend.fitting import BlendFitter, scored_donors
from treeimpute_plugins.methods.guide_blend.model import BlendModel
from treeimpute_plugins.methods.guide_blend.shapes import shape_of

_LEAST_DONORS = 16  # fewer cannot tell which member to trust


class _Prepared(NamedTuple):
    binned: Binned
    guides: LinearGuides


class GuideBlend(TreeMethod):
    """GUIDE forests blended with a linear model, which keeps the trends that leaves flatten."""

    name = "guide-blend"
    offers = frozenset(Offer)
    default_fill = "matched-draw"
    second_pass = True

    trees: int | None = Field(
        None, ge=1, le=10_000, description="In each forest. Default: by the rows and the fill."
    )
    min_leaf: int | None = Field(
        None, ge=1, le=10**9, description="Fewest rows in a leaf. Default: each forest's own."
    )

    def prepare(self, matrix: Matrix, context: Context) -> _Prepared:
        values, n_levels = matrix.values, matrix.n_levels
        weights = np.ones(len(values)) if matrix.weights is None else matrix.weights
        mapper = context.mapper(values.size)
        return _Prepared(
            bin_predictors(values, n_levels, mapper=mapper),
            LinearGuides(values, n_levels, weights, context.random(), mapper),
        )

    def fit(self, problem: Problem, prepared: _Prepared, context: Context) -> ColumnModel:
        variable, target = problem.variable, problem.target
        # A second pass's means are averaged with the blend's, so one forest is enough.
        stands_alone = problem.sweep == 1 or problem.draws
        shapes = partial(shape_of, problem=problem, trees=self.trees, min_leaf=self.min_leaf)
        blends = stands_alone and problem.needs != {Offer.DONOR_POOLS}
        blends &= variable.y.size >= _LEAST_DONORS and prepared.guides.cover(variable.position)

        def fit_plain() -> TreeModel:
            shape, mapper = shapes("plain" if stands_alone else "second"), context.map
            forest = grow_forest(
                prepared.binned, target, variable.predictors, shape, context.random(), mapper
            )
            plain, values = TreeModel(variable, *forest), problem.matrix.values
            if blends or Offer.OUT_OF_BAG in problem.needs:
                donors = scored_donors(problem)
                plain.out_of_bag = predict_out_of_bag(
                    *forest, target, values, mapper, donors, plain.leaves
                )
            return plain

        def fit_others() -> BlendFitter:
            guide = prepared.guides.of(variable.position, variable.predictors)
            return BlendFitter(problem, prepared.binned, guide, shapes, context)

        if not blends:
            return fit_plain()
        # Side by side, so that a second thread has work while the first does what cannot be shared.
        steps: list[Callable[[], Any]] = [fit_others, fit_plain]
        others, plain = context.mapper(problem.matrix.values.size)(operator.call, steps)
        model: ColumnModel = others.blend(plain)
        return model

    def restore(self, variable: Variable, arrays: Arrays) -> ColumnModel:
        return BlendModel.restore(variable, arrays)


@hookimpl
def treeimpute_methods() -> list[type[GuideBlend]]:
    return [GuideBlend]
