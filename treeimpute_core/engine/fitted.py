"""All that a fitted imputer knows."""

from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from treeimpute_core.engine.contracts import Arrays, ColumnModel, Matrix, Variable
from treeimpute_core.engine.recipe import Recipe
from treeimpute_core.tables.schema import Schema
from treeimpute_core.trees.arrays import Floats


class Observed(NamedTuple):
    """A column's observed values, sorted, so they no longer line up as rows."""

    variable: Variable
    cells: pa.Array  # the same values as `variable.y`, in the column's own type


class ColumnFit(NamedTuple):
    model: ColumnModel
    fill_state: Arrays


@dataclass(frozen=True)
class Fitted:
    recipe: Recipe
    schema: Schema
    observed: dict[str, Observed]  # in the order in which columns are filled
    shared_fill_state: Arrays
    fits: dict[str, ColumnFit]


def matrix_of(schema: Schema, values: Floats) -> Matrix:
    return Matrix(values, tuple(schema.positions), schema.n_levels)


def observed_in(schema: Schema, name: str, cells: pa.Array, weights: Floats) -> Observed:
    position = schema.positions[name]
    y = schema.columns[position].encode(cells)
    variable = Variable(name, schema.n_levels, position, schema.predictors_of(position), y, weights)
    return Observed(variable, cells)
