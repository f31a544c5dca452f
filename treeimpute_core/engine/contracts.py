"""What methods and fills receive, and what they must return.

Tables reach plugins as one row-major float64 matrix. A gap is NaN. A categorical column holds
level numbers from 0; in new rows, a level that training did not see is the next number up.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from treeimpute_core.engine.context import Context
from treeimpute_core.trees.arrays import Booleans, Floats, Hashes, Indices, Integers
from treeimpute_core.trees.binning import even_parts
from treeimpute_core.trees.layout import DonorPools, PoolShares, gather_pools, pool_of_each
from treeimpute_core.trees.streams import scramble, uniform_of
from treeimpute_core.trees.target import Target

# All that a plugin can save: arrays of numbers, by name.
Arrays = Mapping[str, NDArray[Any]]

CELLS_A_BATCH = 4_000_000
_ROWS_A_BATCH, _ROWS_WORTH_A_THREAD = 32_768, 1500
_MAX_LEAF_GROWTH = 8


class Offer(Enum):
    """What a method's column models can do, and a fill may need."""

    PREDICTIONS = "predictions"
    OUT_OF_BAG = "out-of-bag predictions"
    DONOR_POOLS = "donor pools"


@dataclass(frozen=True)
class Matrix:
    """A table as plugins read it. Plugins must not write to it."""

    values: Floats
    names: tuple[str, ...]
    n_levels: Integers  # per column; 0 for numbers, and for an ordered category's ranks
    weights: Floats | None = None  # per row; only when fitting


@dataclass(frozen=True)
class Variable:
    """A column to fill, as far as it is known both when fitting and after loading."""

    name: str
    n_levels: Integers  # of every column of the matrix
    position: int  # its own column
    predictors: Integers  # the columns that it may be predicted from
    y: Floats  # its finite observed values, ascending; a *donor* is a position in these
    weights: Floats  # per donor
    design_weights: Floats | None = None  # when fitting one of several imputations: the user's

    @property
    def n_classes(self) -> int:
        """0 for a numeric variable."""
        return int(self.n_levels[self.position])

    def leaf_size(self, unweighted: int) -> int:
        """Enlarge a default leaf for unequal weights, which a small leaf follows only in part."""
        weights = self.weights if self.design_weights is None else self.design_weights
        weights = weights / weights.max()
        design_effect = weights.size * (weights**2).sum() / weights.sum() ** 2  # Kish's
        return round(unweighted * min(design_effect**2, _MAX_LEAF_GROWTH))

    @cached_property
    def is_whole(self) -> bool:
        """Whether every observed value is a whole number."""
        return bool((self.y == np.rint(self.y)).all())

    @cached_property
    def step(self) -> float:
        """What made-up values must keep: 1 for counts, 100 for round hundreds, a day; else 0."""
        # From 2**53 on, every float is whole.
        if not self.is_whole or np.abs(self.y[[0, -1]]).max() >= 2.0**53:
            return 0.0
        return float(np.gcd.reduce(np.diff(self.y.astype(np.int64))))


def _features(matrix: Matrix, rows: Indices, variable: Variable) -> Floats:
    return matrix.values.take(rows, axis=0).take(variable.predictors, axis=1)


@dataclass(frozen=True)
class Problem:
    """What one column's model learns from."""

    variable: Variable
    matrix: Matrix
    rows: Indices  # per donor, its row of the matrix
    needs: frozenset[Offer]  # what the fill will ask of the model
    sweep: int = 1
    guesses: Target | None = None  # the last sweep's fills, if planned; they are never donors
    draws: bool = True  # whether the fill does

    @property
    def target(self) -> Target:
        return Target(self.rows, self.variable.y, self.variable.weights, self.variable.n_classes)

    def features(self) -> Floats:
        """Return a copy of the donors' predictors, in the order of `variable.y`."""
        return _features(self.matrix, self.rows, self.variable)

    def as_recipients(
        self, rows: Indices, context: Context, values: Floats | None = None
    ) -> "Recipients":
        """Present rows of the training matrix, or of other `values`, for prediction."""
        matrix = self.matrix if values is None else replace(self.matrix, values=values)
        return Recipients(self.variable, matrix, rows, rows.astype(np.uint64), context)


class Allowed(NamedTuple):
    """Per recipient, what the user's rules allow. That may be nothing."""

    low: Floats  # the least value, or -inf
    high: Floats  # the greatest
    first: Integers  # the donors with such values are those from `first` up to, but without, `stop`
    stop: Integers

    def some(self, which: slice | Booleans | Integers) -> "Allowed":
        return Allowed(self.low[which], self.high[which], self.first[which], self.stop[which])

    def in_pools(self, pools: DonorPools, chosen: Integers) -> tuple[Integers, Integers]:
        """Return the slice of `pools.donors` that is allowed in each recipient's `chosen` pool."""
        used, renumbered = gather_pools(pools, chosen)
        ascending = pool_of_each(used) << 32 | used.donors
        shift = pools.offsets[chosen] - used.offsets[renumbered]
        start, stop = np.searchsorted(ascending, renumbered << 32 | [self.first, self.stop])
        return start + shift, stop + shift


@dataclass(frozen=True)
class Recipients:
    """Rows that lack one variable."""

    variable: Variable
    matrix: Matrix
    rows: Indices
    keys: Hashes  # per row: the source of all its random choices
    context: Context
    # If the column has rules. The driver enforces them, so a fill need not look.
    allowed: Allowed | None = None

    def features(self) -> Floats:
        """Return a copy of the rows' predictors."""
        return _features(self.matrix, self.rows, self.variable)

    def some(self, which: slice | Booleans | Integers) -> "Recipients":
        allowed = self.allowed and self.allowed.some(which)
        return replace(self, rows=self.rows[which], keys=self.keys[which], allowed=allowed)

    def batches(self, threads: int = 1) -> list["Recipients"]:
        """Divide the rows among threads, and so that their class shares fit in memory."""
        fits = min(_ROWS_A_BATCH, CELLS_A_BATCH // max(self.variable.n_classes, 1))
        shared = max(-(-self.rows.size // threads), _ROWS_WORTH_A_THREAD)
        return [self.some(part) for part in even_parts(self.rows.size, min(fits, shared))]

    def uniforms(self, stream: int = 0) -> Floats:
        """Return a number in [0, 1) for each row, whichever batch or thread the row is in."""
        return np.asarray(uniform_of(scramble(self.keys) ^ np.uint64(stream + 1)))


class ColumnModel(ABC):
    """One column's fitted model. Override what the method `offers`."""

    # Like `predict`, for each donor as if it had not been trained on. `Method.fit` sets it when
    # the problem needs it, and it lasts for `Fill.fit`. The driver cross-fits it for a method
    # that offers only predictions.
    out_of_bag: Floats | None = None
    out_of_bag_spreads: Floats | None = None  # likewise, if it predicts spreads
    # Unless the problem needs `out_of_bag`, that may be of these donors only.
    out_of_bag_donors: Integers | None = None
    second_share: float = 0.4  # the most that a second pass may have of a conditional mean

    def predict(self, recipients: Recipients) -> Floats:
        """Return conditional means, (rows,), or class shares, (rows, classes)."""
        raise NotImplementedError

    def predict_with_spread(self, recipients: Recipients) -> tuple[Floats, Floats | None]:
        """Override this to return, with each conditional mean, the mean size of its error."""
        return self.predict(recipients), None

    def donor_pools(self) -> DonorPools:
        """Return groups of comparable donors, none of them empty."""
        raise NotImplementedError

    def draw_pools(self, recipients: Recipients) -> Integers:
        """Return one pool for each row, chosen by its key if several apply."""
        raise NotImplementedError

    def pool_shares(self, recipients: Recipients) -> PoolShares:
        """Return all the pools that apply to each row. Override it if there can be several."""
        positions = np.arange(recipients.rows.size)
        return PoolShares(positions, self.draw_pools(recipients), np.ones(positions.size))

    @abstractmethod
    def arrays(self) -> Arrays:
        """Return the state to save."""


class Plugin(BaseModel, ABC):
    """A plugin's fields are its options, and the first line of its docstring is its summary."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: ClassVar[str]
    # Whether its saved state or its options can run code, as a pickle can. A model that uses such
    # a plugin is loaded only if the user trusts the file.
    needs_trust: ClassVar[bool] = False


class Method(Plugin):
    """A way to model each column from the others."""

    offers: ClassVar[frozenset[Offer]]
    default_fill: ClassVar[str]
    # Whether columns may be fitted once more, on the filled table, with `Problem.sweep` 2.
    second_pass: ClassVar[bool] = False

    def prepare(self, matrix: Matrix, context: Context) -> Any:
        """Return whatever the columns' fits share. It is not saved."""
        return None

    @abstractmethod
    def fit(self, problem: Problem, prepared: Any, context: Context) -> ColumnModel:
        """Fit one column. Several columns are fitted at once, on threads."""

    @abstractmethod
    def restore(self, variable: Variable, arrays: Arrays) -> ColumnModel:
        """Rebuild a model from its `arrays`; raise ValueError or KeyError if they are damaged."""


class Donors(NamedTuple):
    """For each recipient, the donor whose value it gets, exactly as that was observed."""

    positions: NDArray[np.integer[Any]]


class Values(NamedTuple):
    """For each recipient, a number or a level number."""

    numbers: NDArray[Any]


class Fill(Plugin):
    """A way to turn a column's model into values for its gaps."""

    needs: ClassVar[frozenset[Offer]]
    # Draws stand in for observed values, so the columns that follow are filled given them.
    draws: ClassVar[bool]
    # False if the row all but decides its draw, which rules out multiple imputation.
    by_chance: ClassVar[bool] = True
    # Whether `choose` always returns Donors, so that their keys can be reported.
    donates: ClassVar[bool] = False

    def needs_for(self, *, categorical: bool) -> frozenset[Offer]:
        """Override this if the needs depend on an option or on the kind of column."""
        return self.needs

    def columns_read(self) -> Collection[str]:
        """Name any columns that must be in the matrix even if they predict nothing."""
        return ()

    def prepare(self, matrix: Matrix, context: Context) -> Arrays:
        """Return state that all columns share. It is saved."""
        return {}

    def fit(self, problem: Problem, model: ColumnModel, context: Context) -> Arrays:
        """Return one column's state. It is saved."""
        return {}

    def check(self, variable: Variable, state: Arrays) -> None:
        """Raise ValueError or KeyError if a loaded `state` is damaged."""

    @abstractmethod
    def choose(self, recipients: Recipients, model: ColumnModel, state: Arrays) -> Donors | Values:
        """Fill the recipients. `state` holds what `prepare` and `fit` returned."""

    def notes(self, recipients: Recipients, state: Arrays) -> list[str]:
        """Return warnings about these recipients for the summary, in aggregates only."""
        return []
