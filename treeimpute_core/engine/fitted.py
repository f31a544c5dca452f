"""All that a fitted imputer knows."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from treeimpute_core.engine.contracts import Arrays, ColumnModel, Matrix, Recipients, Variable
from treeimpute_core.engine.iteration import SweepPlan
from treeimpute_core.engine.profile import Profile
from treeimpute_core.engine.recipe import Recipe
from treeimpute_core.engine.rules.limits import Rules
from treeimpute_core.engine.scopes.scope import Scope
from treeimpute_core.tables.schema import Schema
from treeimpute_core.trace import Trace
from treeimpute_core.trees.arrays import Booleans, Floats, Integers

if TYPE_CHECKING:
    from treeimpute_core.engine.filling import Filler

NO_DONOR = -1


class Choice(NamedTuple):
    """A fill for each of some recipients."""

    numbers: Floats
    donors: Integers | None  # NO_DONOR where the rules allowed only a value between two donors'

    def some(self, which: Booleans) -> "Choice":
        return Choice(self.numbers[which], None if self.donors is None else self.donors[which])


class Observed(NamedTuple):
    """A column's observed values, sorted, so they no longer line up as rows."""

    variable: Variable
    cells: pa.Array  # the same values as `variable.y`, in the column's own type
    scope: Scope
    keys: pa.Array | None  # of the donors' rows, if the user asked for an audit trail


class ColumnFit(NamedTuple):
    model: ColumnModel
    fill_state: Arrays
    without_block: "BlockFit | None" = None
    share: float = 1.0  # of a second pass's predictions; the first one's make up the rest


class BlockFit(NamedTuple):
    """The fit for recipients that lack all of some predictors."""

    block: Integers
    fit: ColumnFit


class Sweep(NamedTuple):
    plan: SweepPlan
    fits: dict[str, ColumnFit]  # after the first sweep, only the columns that had gaps


@dataclass(frozen=True)
class Fitted:
    recipe: Recipe
    schema: Schema
    rules: Rules
    observed: dict[str, Observed]  # in the order in which columns are filled
    shared_fill_state: Arrays
    sweeps: list[Sweep]
    trace: Trace
    profile: Profile | None  # None if the model's file has none
    own_values: Floats | None = None  # in a one-shot run, the matrix to fill; never saved
    own_filler: "Filler | None" = None  # likewise, with the sweeps that fitting has already made

    def fit_of(self, name: str, sweep: int = -1) -> ColumnFit:
        """Return a column's model in a sweep, counted from 0; by default, in the last."""
        return self.sweeps[sweep].fits.get(name) or self.sweeps[0].fits[name]


def matrix_of(schema: Schema, values: Floats) -> Matrix:
    return Matrix(values, tuple(schema.positions), schema.n_unordered_levels)


def variable_of(schema: Schema, name: str, y: Floats, weights: Floats) -> Variable:
    position = schema.positions[name]
    n_levels, predictors = schema.n_levels_for(position), schema.predictors_of(position)
    return Variable(name, n_levels, position, predictors, y, weights)


def without(variable: Variable, block: Integers) -> Variable:
    return replace(variable, predictors=np.setdiff1d(variable.predictors, block))


def by_model(fit: ColumnFit, recipients: Recipients) -> list[tuple[ColumnFit, Recipients]]:
    if fit.without_block is None:
        return [(fit, recipients)]
    block, lesser = fit.without_block
    lack = np.isnan(recipients.matrix.values[np.ix_(recipients.rows, block)]).all(axis=1)
    others = replace(recipients.some(lack), variable=without(recipients.variable, block))
    return [(fit, recipients.some(~lack)), (lesser, others)]


def predictions_of(fit: ColumnFit, recipients: Recipients) -> Floats:
    """Predict each row by the model that suits it."""
    n_rows, n_classes = recipients.rows.size, recipients.variable.n_classes
    out = np.empty((n_rows, n_classes) if n_classes else n_rows)
    for own, some in by_model(fit, recipients):
        if some.rows.size:
            out[np.isin(recipients.rows, some.rows)] = own.model.predict(some)
    return out
