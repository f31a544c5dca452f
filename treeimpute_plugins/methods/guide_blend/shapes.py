"""The size of each of a blend's forests."""

import math
from typing import NamedTuple

import numpy as np

from treeimpute_core.plugin_api import ForestShape, Problem


class _Forest(NamedTuple):
    trees: tuple[int, int]  # with few donors, where trees cost little and vary more, and with many
    min_leaf: int
    predictor_share: float
    row_share: float


_FEW_AND_MANY_DONORS = np.log([2000, 30_000])
# A draw's own noise hides that of a few trees, so draws need fewer of them than means do.
_FOR_DRAWS = {
    "plain": _Forest((32, 12), 3, 0.5, 0.55),
    "guided": _Forest((32, 12), 5, 0.5, 0.55),
    "spread": _Forest((15, 6), 12, 1.0, 0.5),
}
# Filled predictors have no gaps to spend splits on, so deeper and greedier trees pay.
_FOR_SECOND_DRAWS = _FOR_DRAWS | {
    "plain": _Forest((30, 12), 2, 0.8, 0.65),
    "guided": _Forest((30, 12), 3, 0.6, 0.6),
}
_FOR_MEANS = _FOR_DRAWS | {
    "plain": _Forest((100, 22), 2, 0.4, 0.632),
    "guided": _Forest((100, 22), 5, 0.5, 0.632),
    "second": _Forest((80, 35), 1, 0.3, 0.88),
}


def shape_of(name: str, problem: Problem, trees: int | None, min_leaf: int | None) -> ForestShape:
    for_draws = _FOR_DRAWS if problem.sweep == 1 else _FOR_SECOND_DRAWS
    forest = (for_draws if problem.draws else _FOR_MEANS)[name]
    log_trees = np.interp(math.log(problem.rows.size), _FEW_AND_MANY_DONORS, np.log(forest.trees))
    return ForestShape(
        trees or round(math.exp(log_trees)),
        min_leaf or problem.variable.leaf_size(forest.min_leaf),
        forest.predictor_share,
        forest.row_share,
    )
