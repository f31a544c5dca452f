"""A table as a sample of the population in which one column applies."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from treeimpute_core.engine.context import Context
from treeimpute_core.engine.contracts import Matrix, Method, Variable
from treeimpute_core.engine.fitted import matrix_of
from treeimpute_core.engine.recipe import resolve
from treeimpute_core.engine.training import prepare_training
from treeimpute_core.errors import InputError
from treeimpute_core.predictor import aimed_at, modelled_column
from treeimpute_core.settings import Settings
from treeimpute_core.tables.containers import Container
from treeimpute_core.tables.schema import Column
from treeimpute_core.trees.arrays import Booleans, Floats

# Gaps go along with the column's if they raise its odds of a gap this many times.
_ALONG_ODDS = 20


class Sample(NamedTuple):
    """All but `applies` cover only the rows that it marks."""

    applies: Booleans
    column: Column
    variable: Variable
    matrix: Matrix
    weights: Floats
    method: Method

    @property
    def y(self) -> Floats:
        return self.matrix.values[:, self.variable.position]

    @property
    def responded(self) -> Booleans:
        return ~np.isnan(self.y)


def sample_settings(table: Container, name: str, options: Mapping[str, Any]) -> Settings:
    # Priors would replace the very shares that are to be estimated.
    return aimed_at(name, table, options).model_copy(update={"priors": {}})


def read_sample(table: Container, name: str, settings: Settings, context: Context) -> Sample:
    recipe = resolve(settings)
    training = prepare_training(table, settings, recipe.fill, context, only_gaps=False)
    column, observed = modelled_column(training.schema, name), training.observed[name]
    if groups := observed.scope.without_donors:
        raise InputError(
            f"column {name!r} has no comparable donors where {' or where '.join(map(str, groups))}"
            "; say where it applies (option applies), or extrapolate (option fill_anyway)"
        )
    values, variable = training.values, observed.variable
    applies = (
        observed.scope.may_apply(values, variable.position) & observed.scope.sort_gaps(values)[0]
    )
    matrix = matrix_of(training.schema, values[applies])
    sample = Sample(applies, column, variable, matrix, training.weights[applies], recipe.method)
    if not sample.weights[sample.responded].any():
        raise InputError(f"column {name!r} is never observed where it is known to apply")
    return sample


def without_shared_gaps(sample: Sample, random: np.random.Generator) -> Matrix:
    """Hide the gaps that merely go along with the column's own.

    When a whole section is skipped, its other gaps would tell nonrespondents from respondents
    perfectly, and no respondent would be weighted up.
    """
    gaps, responded = np.isnan(sample.matrix.values), sample.responded
    odds = max(1.0, (~responded).sum() / responded.sum())
    along = gaps[~responded].sum(axis=0) > _ALONG_ODDS * odds * (gaps[responded].sum(axis=0) + 0.5)
    hidden = np.intersect1d(np.flatnonzero(along), sample.variable.predictors)
    if not hidden.size:
        return sample.matrix
    values = sample.matrix.values.copy()
    for j in hidden:
        if gaps[~responded, j].mean() > 0.5:
            values[:, j] = 0.0  # so many random values would stand out against the other columns
        else:
            values[gaps[:, j], j] = random.choice(values[~gaps[:, j], j], gaps[:, j].sum())
    return replace(sample.matrix, values=values)
