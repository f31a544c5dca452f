"""The fill with the least error, for when each cell's own value matters.

The fills vary less than real values, so variances shrink and correlations grow. Do not use it
for a table that will be analysed.
"""

import numpy as np

from treeimpute_core.plugin_api import (
    Arrays,
    ColumnModel,
    Fill,
    Offer,
    Recipients,
    Values,
    hookimpl,
)


class NodeMean(Fill):
    """The conditional mean or the likeliest level: least error, too little spread."""

    name = "node-mean"
    needs = frozenset({Offer.PREDICTIONS})
    draws = False

    def choose(self, recipients: Recipients, model: ColumnModel, state: Arrays) -> Values:
        predictions, variable = model.predict(recipients), recipients.variable
        if variable.n_classes:
            return Values(predictions.argmax(axis=1))
        return Values(np.clip(predictions, variable.y[0], variable.y[-1]))


@hookimpl
def treeimpute_fills() -> list[type[NodeMean]]:
    return [NodeMean]
