"""A second pass, whose predictions are averaged with those of the first.

The second model learns from fills that were made from the very values that it predicts, so its
out-of-bag error flatters it and cannot set its share.
"""

from dataclasses import dataclass, replace

import numpy as np

from treeimpute_core.engine.contracts import Arrays, ColumnModel, Recipients, Variable
from treeimpute_core.engine.fitted import ColumnFit, predictions_of
from treeimpute_core.trees.arrays import Floats, Integers
from treeimpute_core.trees.layout import DonorPools, PoolShares
from treeimpute_core.trees.target import centre_and_exponent, scaled

# Two sound models differ by less than this share of the first one's mean squared error.
_SOUND_DIFFERENCE = 0.35


@dataclass
class _Averaged(ColumnModel):
    first: ColumnFit
    second: ColumnModel
    share: float
    unfilled: Floats

    def predict(self, recipients: Recipients) -> Floats:
        with_gaps = replace(recipients, matrix=replace(recipients.matrix, values=self.unfilled))
        first = predictions_of(self.first, with_gaps)
        return (1 - self.share) * first + self.share * self.second.predict(recipients)

    def donor_pools(self) -> DonorPools:
        return self.second.donor_pools()

    def draw_pools(self, recipients: Recipients) -> Integers:
        return self.second.draw_pools(recipients)

    def pool_shares(self, recipients: Recipients) -> PoolShares:
        return self.second.pool_shares(recipients)

    def arrays(self) -> Arrays:
        return self.second.arrays()


def averaged(first: ColumnFit, second: ColumnFit, unfilled: Floats) -> ColumnFit:
    """`unfilled` is the matrix with its gaps, which the first model was made for."""
    return ColumnFit(_Averaged(first, second.model, second.share, unfilled), second.fill_state)


def _mean_square(variable: Variable, one: Floats, other: Floats) -> float:
    if not variable.n_classes:
        one, other = (scaled(each, *centre_and_exponent(variable.y)) for each in (one, other))
    return float(np.square(one - other).sum() / len(one))


def squared_error(variable: Variable, truth: Floats, held_out: Floats) -> float:
    """Of out-of-bag predictions, in the unit that `safe_share` takes."""
    y = truth[:, None] == np.arange(variable.n_classes) if variable.n_classes else truth
    return _mean_square(variable, held_out, y)


def safe_share(
    share: float, variable: Variable, error: float, first: Floats, second: Floats
) -> float:
    """Cut the share of a second model that differs from the first by more than that one errs.

    It must then be wrong itself, as when filling a gap hid what the gap told.
    """
    limit, difference = _SOUND_DIFFERENCE * error, _mean_square(variable, first, second)
    return share if difference <= limit else share * (limit / difference) ** 2
