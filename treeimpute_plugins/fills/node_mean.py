"""The fill with the least error, for when each cell's own value matters.

The fills vary less than real values, so variances shrink and correlations grow. Do not use it
for a table that will be analysed.
"""

from typing import Literal

import numpy as np
from pydantic import Field

from treeimpute_core.plugin_api import (
    Arrays,
    ColumnModel,
    Donors,
    Fill,
    Offer,
    Recipients,
    Values,
    hookimpl,
    median_donors,
)


class NodeMean(Fill):
    """The conditional mean or the likeliest level: least error, too little spread."""

    name = "node-mean"
    needs = frozenset({Offer.PREDICTIONS})
    draws = False

    statistic: Literal["mean", "median"] = Field("mean", description="For numeric columns.")

    def needs_for(self, *, categorical: bool) -> frozenset[Offer]:
        return self.needs | ({Offer.DONOR_POOLS} if self.statistic == "median" else set())

    def choose(self, recipients: Recipients, model: ColumnModel, state: Arrays) -> Donors | Values:
        variable = recipients.variable
        if self.statistic == "median" and not variable.n_classes:
            shares = model.pool_shares(recipients)
            return Donors(median_donors(model.donor_pools(), variable.weights, shares))
        predictions = model.predict(recipients)
        if variable.n_classes:
            return Values(predictions.argmax(axis=1))
        return Values(np.clip(predictions, variable.y[0], variable.y[-1]))


@hookimpl
def treeimpute_fills() -> list[type[NodeMean]]:
    return [NodeMean]
