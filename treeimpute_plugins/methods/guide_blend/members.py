"""The predictions that a blend combines, each in one form.

`linear` is what a LinearGuide predicts: the means of the column's features, and then the last
one's standard deviation. A numeric column's last feature is its standardised value.
"""

import math

import numpy as np

from treeimpute_core.plugin_api import (
    NUMERIC,
    Floats,
    Indices,
    LinearGuide,
    cells_with,
    restored,
    standardised,
)

# A category's forest is guided by the shares of this many levels, the commonest.
_GUIDING_LEVELS = 3
_MEAN_SIZE = math.sqrt(2 / math.pi)  # of a standard normal


def guides_of(linear: Floats) -> Floats:
    """Return the guided forests' extra predictors."""
    return np.column_stack([linear[:, :-1][:, :_GUIDING_LEVELS], linear[:, -1]])


def guided_values(guide: LinearGuide, values: Floats, rows: Indices, linear: Floats) -> Floats:
    """Return the matrix that the guided forests read."""
    return cells_with(values, rows, guide.columns, guides_of(linear))


def mean_members(guide: LinearGuide, linear: Floats, plain: Floats, residuals: Floats) -> Floats:
    return np.stack([linear[:, -2], standardised(plain, guide.scale), linear[:, -2] + residuals])


def spread_members(linear: Floats, scores: Floats, by_forest: Floats) -> Floats:
    """Return three predictions of the size of the error of the blend's `scores`.

    The second is what the predicted square leaves beyond the square of the prediction. It tells
    that a value is far from the centre even when nothing tells on which side.
    """
    deviation = implied = linear[:, -1]
    if linear.shape[1] > 2:
        implied = np.sqrt((linear[:, 0] + 1 - scores**2).clip(0))
    return np.stack([_MEAN_SIZE * deviation, _MEAN_SIZE * implied, by_forest])


def linear_shares(guide: LinearGuide, linear: Floats, overall: Floats) -> Floats:
    """Levels without a feature divide what the others leave, by their overall shares."""
    levels, others = guide.own["level"], overall.copy()
    if levels[-1] == NUMERIC:  # an ordered category, whose mean rank only guides
        return np.tile(overall, (len(linear), 1))
    own, others[levels] = restored(linear[:, :-1], guide.own).clip(0), 0
    shares = np.outer((1 - own.sum(axis=1)).clip(0), others / (others.sum() or 1.0))
    shares[:, levels] = own
    return shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
