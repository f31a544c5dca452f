"""Predictive mean matching (Little 1988), on out-of-bag predictions.

Where the method also predicts the size of its error, donors match on both. A row that lacks an
important predictor then gets its value from a donor that was as hard to predict.
"""

import numpy as np
from pydantic import Field

from treeimpute_core.plugin_api import (
    Arrays,
    Booleans,
    ColumnModel,
    Context,
    Donors,
    Fill,
    Floats,
    Integers,
    Offer,
    Plane,
    Problem,
    Recipients,
    TreeModel,
    Variable,
    centre_and_exponent,
    draw_between,
    hookimpl,
    nearest_donors,
    require,
    scaled,
    shortened,
)
from treeimpute_plugins.fills.matching import (
    check_ranking,
    draw_levels,
    match_donors,
    rank_donors,
)
from treeimpute_plugins.fills.random_draw import RandomDraw

_NEIGHBOURS = 5
_MAX_NEIGHBOURS = 1000
# Rows and donors are both moved at random, by up to this share of their spread. Rows that share
# a prediction would otherwise share a handful of donors.
_BLUR = 0.15
_SPREAD_WEIGHT = 2.5  # a wrong centre can be made up for, and a wrong spread cannot
_BITS = 10
_SPIKE_SHARE = 0.02
# The share of donors within a distance of a value, over that distance in mean errors. Normal
# errors allow at most 2 / pi.
_CROWDED = 2.0
_PILE_SHARE, _HEAVY_KURTOSIS, _WELL_EXPLAINED = 1 / 3, 20, 0.5


def _tail_rules_predictions(variable: Variable, out_of_bag: Floats) -> bool:
    """Whether the column is a pile, such as zeros, and a heavy tail that is hard to predict.

    Its predicted mean then follows a few extreme values, and says little of who is in the pile.
    """
    y, predicted = (scaled(v, *centre_and_exponent(variable.y)) for v in (variable.y, out_of_bag))
    squares = np.square(y - y.mean())
    return bool(
        np.unique(y, return_counts=True)[1].max() >= _PILE_SHARE * y.size
        and np.square(squares).mean() > _HEAVY_KURTOSIS * squares.mean() ** 2
        and np.square(y - predicted).mean() > (1 - _WELL_EXPLAINED) * squares.mean()
    )


def _has_leaves(model: ColumnModel) -> bool:
    return isinstance(getattr(model, "unguarded", model), TreeModel)


def _blurred(variable: Variable, predictions: Floats, spreads: Floats, uniforms: Floats) -> Plane:
    centre, exponent = centre_and_exponent(variable.y)
    sizes, (across, up) = scaled(spreads, 0.0, exponent) + 1e-12, _BLUR * (2 * uniforms - 1)
    x = scaled(predictions, centre, exponent) + across * sizes
    return Plane(x, _SPREAD_WEIGHT * (1 + up) * sizes)


def _is_crowded(y: Floats, values: Floats, reach: Floats, sizes: Floats) -> Booleans:
    """Whether donors lie far denser around `values` than errors of these `sizes` allow."""
    near = np.searchsorted(y, values + reach, "right") - np.searchsorted(y, values - reach)
    return np.asarray(near / y.size > np.minimum(_CROWDED * reach / sizes, 0.5))


def _made_up_for(
    donors: Integers, shifts: Floats, sizes: Floats, recipients: Recipients
) -> Integers:
    """Go to the donor whose value is higher by as much as the row's prediction was.

    This matters where donors are sparse, as in the tails. A value that many share, such as a
    zero or a count, is neither left nor gone to. Nor are a skewed column's small values left,
    which a shift on the scale of its large ones would pile up at the minimum.
    """
    variable = recipients.variable
    y = scaled(variable.y, *centre_and_exponent(variable.y))
    nearest = np.searchsorted(y[:-1] + y[1:], 2 * (y[donors] + shifts))
    values = variable.y[[donors, nearest]]
    start, stop = np.searchsorted(variable.y, values), np.searchsorted(variable.y, values, "right")
    stays = (values[0] == values[1]) | (stop - start >= max(3, _SPIKE_SHARE * y.size)).any(axis=0)
    stays |= _is_crowded(y, y[donors], np.abs(shifts), sizes)
    moved = draw_between(start[1], stop[1], variable.weights, recipients.uniforms(3))
    return np.where(stays, donors, moved)


def _match_on_both(
    predictions: Floats, spreads: Floats, recipients: Recipients, state: Arrays
) -> Integers:
    variable, theirs = recipients.variable, Plane(state["predictions"], state["spreads"])
    uniforms = np.stack([recipients.uniforms(1), recipients.uniforms(2)])
    own = _blurred(variable, predictions, spreads, uniforms)
    near = nearest_donors(theirs, own, state["neighbours"].item())
    picks = draw_levels(variable.weights[state["donors"][near]], recipients)
    chosen = near[np.arange(len(near)), picks]
    shifts = own.x - theirs.x[chosen]
    return _made_up_for(state["donors"][chosen], shifts, own.y / _SPREAD_WEIGHT, recipients)


class MatchedDraw(Fill):
    """The value of a random donor among those whose out-of-bag prediction is nearest."""

    name = "matched-draw"
    needs = frozenset({Offer.PREDICTIONS, Offer.OUT_OF_BAG})
    draws = True
    donates = True

    neighbours: int | None = Field(
        None, ge=1, le=_MAX_NEIGHBOURS, description="Default: 5, more with unequal weights."
    )

    def needs_for(self, *, categorical: bool) -> frozenset[Offer]:
        return self.needs - {Offer.OUT_OF_BAG} if categorical else self.needs

    def fit(self, problem: Problem, model: ColumnModel, context: Context) -> Arrays:
        if problem.variable.n_classes or model.out_of_bag is None:
            return {}
        if _has_leaves(model) and _tail_rules_predictions(problem.variable, model.out_of_bag):
            return {"from_leaves": np.ones(1, np.int64)}
        neighbours = self.neighbours or problem.variable.leaf_size(_NEIGHBOURS)
        count = {"neighbours": np.array([neighbours])}
        if model.out_of_bag_spreads is None:
            return {**rank_donors(model.out_of_bag, context), **count}
        uniforms = context.for_step("blur").random().random((2, model.out_of_bag.size))
        theirs = _blurred(problem.variable, model.out_of_bag, model.out_of_bag_spreads, uniforms)
        # The blur is far coarser than this rounding, which keeps model files small.
        unit = np.ldexp(1.0, np.frexp(theirs.y)[1] - _BITS)
        state = rank_donors(np.rint(theirs.x / unit) * unit, context)
        return {**state, **count, "spreads": shortened(theirs.y[state["donors"]], _BITS)}

    def check(self, variable: Variable, state: Arrays) -> None:
        if not variable.n_classes and "from_leaves" not in state:
            check_ranking(variable, state)
            require(state["neighbours"].dtype.kind == "i", "number of neighbours")
            require(1 <= state["neighbours"].item() <= _MAX_NEIGHBOURS, "number of neighbours")
            spreads = state.get("spreads", state["predictions"])
            require(spreads.shape == variable.y.shape and spreads.dtype == np.float64, "spreads")

    def choose(self, recipients: Recipients, model: ColumnModel, state: Arrays) -> Donors:
        if "from_leaves" in state:
            return RandomDraw().choose(recipients, model, state)
        variable = recipients.variable
        predictions, spreads = model.predict_with_spread(recipients)
        if variable.n_classes:
            levels = draw_levels(predictions, recipients)
            start, stop = np.searchsorted(variable.y, [levels, levels + 1])
            return Donors(draw_between(start, stop, variable.weights, recipients.uniforms(1)))
        if spreads is None or "spreads" not in state:
            count = state["neighbours"].item()
            return Donors(match_donors(predictions, recipients, state, count)[0])
        return Donors(_match_on_both(predictions, spreads, recipients, state))


@hookimpl
def treeimpute_fills() -> list[type[MatchedDraw]]:
    return [MatchedDraw]
