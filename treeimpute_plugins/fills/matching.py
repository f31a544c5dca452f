"""Drawing a donor among those whose out-of-bag prediction is nearest a row's own."""

import numpy as np

from treeimpute_core.plugin_api import (
    CROSS_FITTING_FOLDS,
    Arrays,
    Context,
    Floats,
    Integers,
    Recipients,
    Variable,
    require,
)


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


def _equal_range(ascending: Floats, values: Floats) -> tuple[Integers, Integers]:
    return np.searchsorted(ascending, values), np.searchsorted(ascending, values, "right")


def match_donors(
    predicted: Floats, recipients: Recipients, state: Arrays, neighbours: int
) -> tuple[Integers, Floats]:
    """Return a donor for each row, drawn by weight, and that donor's prediction."""
    donors, theirs = state["donors"], state["predictions"]
    low, high = _equal_range(theirs, predicted)
    # A single tree predicts one value for a whole leaf, and its folds predict a few others. The
    # window then spans the leaf, or all its recipients would share a handful of donors.
    beside = [_equal_range(theirs, theirs[at.clip(0, theirs.size - 1)]) for at in (low - 1, high)]
    run = np.minimum(*(stop - start for start, stop in beside))
    size = np.where(high > low, high - low, CROSS_FITTING_FOLDS * (run - 1))
    size = size.clip(min=neighbours).clip(max=theirs.size)
    start = ((low + high - size) // 2).clip(0, theirs.size - size)
    running = np.append(0, recipients.variable.weights[donors].cumsum())
    wanted = running[start] + recipients.uniforms() * (running[start + size] - running[start])
    chosen = (np.searchsorted(running, wanted, "right") - 1).clip(start, start + size - 1)
    return donors[chosen], theirs[chosen]


def draw_levels(shares: Floats, recipients: Recipients) -> Integers:
    running = shares.cumsum(axis=1)
    return np.asarray((running <= recipients.uniforms()[:, None] * running[:, -1:]).sum(axis=1))
