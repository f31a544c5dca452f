"""What methods and fills receive, and what they must return.

Tables reach plugins as one row-major float64 matrix. A gap is NaN. A categorical column holds
level numbers from 0; in new rows, a level that training did not see is the next number up.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from treeimpute_core.engine.context import Context
from treeimpute_core.trees.arrays import Floats, Hashes, Indices, Integers
from treeimpute_core.trees.grower import Target
from treeimpute_core.trees.layout import DonorPools
from treeimpute_core.trees.streams import scramble, uniform_of

# All that a plugin can save: arrays of numbers, by name.
Arrays = Mapping[str, NDArray[Any]]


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
    n_levels: Integers  # per column; 0 for a numeric one


@dataclass(frozen=True)
class Variable:
    """A column to fill, as far as it is known both when fitting and after loading."""

    name: str
    n_levels: Integers  # of every column of the matrix
    position: int  # its own column
    predictors: Integers  # the columns that it may be predicted from
    y: Floats  # its finite observed values, ascending; a *donor* is a position in these
    weights: Floats  # per donor

    @property
    def n_classes(self) -> int:
        """0 for a numeric variable."""
        return int(self.n_levels[self.position])


@dataclass(frozen=True)
class Problem:
    """What one column's model learns from."""

    variable: Variable
    matrix: Matrix
    rows: Indices  # per donor, its row of the matrix

    @property
    def target(self) -> Target:
        return Target(self.rows, self.variable.y, self.variable.weights, self.variable.n_classes)

    def features(self) -> Floats:
        """Return a copy of the donors' predictors, in the order of `variable.y`."""
        return self.matrix.values[np.ix_(self.rows, self.variable.predictors)]


@dataclass(frozen=True)
class Recipients:
    """Rows that lack one variable."""

    variable: Variable
    matrix: Matrix
    rows: Indices
    keys: Hashes  # per row: the source of all its random choices
    context: Context

    def features(self) -> Floats:
        """Return a copy of the rows' predictors."""
        return self.matrix.values[np.ix_(self.rows, self.variable.predictors)]

    def uniforms(self, stream: int = 0) -> Floats:
        """Return a number in [0, 1) for each row, whichever batch or thread the row is in."""
        return np.asarray(uniform_of(scramble(self.keys) ^ np.uint64(stream + 1)))


class ColumnModel(ABC):
    """One column's fitted model. Override what the method `offers`."""

    def predict(self, recipients: Recipients) -> Floats:
        """Return conditional means, (rows,), or class shares, (rows, classes)."""
        raise NotImplementedError

    def predict_out_of_bag(self, problem: Problem, context: Context) -> Floats:
        """Like `predict`, for each donor as if it had not been trained on."""
        raise NotImplementedError

    def donor_pools(self) -> DonorPools:
        """Return groups of comparable donors, none of them empty."""
        raise NotImplementedError

    def draw_pools(self, recipients: Recipients) -> Integers:
        """Return one pool for each row, chosen by its key if several apply."""
        raise NotImplementedError

    @abstractmethod
    def arrays(self) -> Arrays:
        """Return the state to save."""


class Plugin(BaseModel, ABC):
    """A plugin's fields are its options, and the first line of its docstring is its summary."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: ClassVar[str]


class Method(Plugin):
    """A way to model each column from the others."""

    offers: ClassVar[frozenset[Offer]]
    default_fill: ClassVar[str]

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
