"""Drawing a donor among those whose out-of-bag prediction is nearest a row's own."""

import numpy as np

from treeimpute_core.plugin_api import (
    Arrays,
    Context,
    Floats,
    Integers,
    Recipients,
    Variable,
    draw_between,
    require,
)

# Predictions that differ by this share of a typical residual are as good as equal.
_NEAR = 0.2


def rank_donors(out_of_bag: Floats, context: Context) -> Arrays:
    """Return the state that `match_donors` reads."""
    # Donors ascend by value, so ties must not keep their order.
    shuffled = context.random().permutation(out_of_bag.size)
    donors = shuffled[np.argsort(out_of_bag[shuffled], kind="stable")]
    return {"donors": donors, "predictions": out_of_bag[donors]}


def check_ranking(variable: Variable, state: Arrays) -> None:
    donors, predictions = state["donors"], state["predictions"]
    require(donors.dtype == np.int64 and predictions.dtype == np.float64, "array type")
    require(np.array_equal(np.sort(donors), np.arange(variable.y.size)), "donors")
    require(predictions.shape == donors.shape and np.isfinite(predictions).all(), "predictions")
    require(predictions[1:] >= predictions[:-1], "predictions")


def _windows(
    predicted: Floats, theirs: Floats, y: Floats, neighbours: int
) -> tuple[Integers, Integers]:
    """Return the slice of the ranked donors that each row draws from.

    It holds the `neighbours` nearest, and all others that are near for the size of those donors'
    residuals. Where many rows share a prediction, as in a leaf or a level, they would otherwise
    share a handful of donors, and typical ones: an extreme value pushes its own out-of-bag
    prediction away.
    """
    # Quarters, so that no sum or difference overflows.
    predicted, theirs, y, k = predicted / 4, theirs / 4, y / 4, min(neighbours, theirs.size)
    first = np.searchsorted(theirs[:-k] + theirs[k:], 2 * predicted)
    running = np.append(0, (np.abs(y - theirs) / y.size).cumsum())
    reach = _NEAR * (running[first + k] - running[first]) / k * y.size
    low = np.minimum(theirs[first], predicted - reach)
    high = np.maximum(theirs[first + k - 1], predicted + reach)
    return np.searchsorted(theirs, low), np.searchsorted(theirs, high, "right")


def match_donors(
    predicted: Floats, recipients: Recipients, state: Arrays, neighbours: int
) -> tuple[Integers, Floats]:
    """Return a donor for each row, drawn by weight, and that donor's prediction."""
    donors, theirs, variable = state["donors"], state["predictions"], recipients.variable
    start, stop = _windows(predicted, theirs, variable.y[donors], neighbours)
    chosen = draw_between(start, stop, variable.weights[donors], recipients.uniforms())
    return donors[chosen], theirs[chosen]


def draw_levels(shares: Floats, recipients: Recipients) -> Integers:
    running = shares.cumsum(axis=1)
    return np.asarray((running <= recipients.uniforms()[:, None] * running[:, -1:]).sum(axis=1))
