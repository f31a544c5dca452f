"""A draw from the conditional distribution (Doove, van Buuren and Dusseldorp 2014).

In a forest, a tree is drawn first. Fills are real values and keep the spread, at the price of
more error in each cell than a conditional mean has.
"""

from treeimpute_core.plugin_api import (
    Arrays,
    ColumnModel,
    Donors,
    Fill,
    Offer,
    Recipients,
    draw_from_pools,
    hookimpl,
)


class RandomDraw(Fill):
    """The value of a random donor in the row's leaf."""

    name = "random-draw"
    needs = frozenset({Offer.DONOR_POOLS})
    draws = True
    donates = True

    def choose(self, recipients: Recipients, model: ColumnModel, state: Arrays) -> Donors:
        pools, chosen = model.donor_pools(), model.draw_pools(recipients)
        weights = recipients.variable.weights
        return Donors(draw_from_pools(pools, weights, chosen, recipients.uniforms()))


@hookimpl
def treeimpute_fills() -> list[type[RandomDraw]]:
    return [RandomDraw]
