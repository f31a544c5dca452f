"""Survey weights and class priors."""

from collections.abc import Mapping

import numpy as np

from treeimpute_core.errors import InputError, unknown_name
from treeimpute_core.settings import label_of
from treeimpute_core.summary import MIN_ROWS_TO_NAME
from treeimpute_core.tables.cells import family_of, to_numbers
from treeimpute_core.tables.containers import Container
from treeimpute_core.tables.schema import Column
from treeimpute_core.trees.arrays import Floats
from treeimpute_core.trees.target import Target

Priors = Mapping[str, float] | str

_LEAST_DRAW = 1e-6  # a weight of 0 would take a donor away
_FEW_WEIGHTS = 32
_STEPS_A_DOUBLING = 4


def row_weights(table: Container, name: str | None) -> Floats:
    """Return the weight column scaled to a largest value of 1, or ones if there is none."""
    sampled = 1.0 if table.stands_for is None else table.stands_for / table.stands_for.max()
    if name is None or not table.n_rows:
        return np.ones(table.n_rows) * sampled
    cells = table.cells(name)
    if cells is None or family_of(cells.type) != "numbers":
        raise InputError(f"the weight column {name!r} must hold numbers")
    weights = to_numbers(cells)
    if n_wrong := int((~np.isfinite(weights) | (weights < 0)).sum()):
        raise InputError(f"the weight column {name!r} is missing or negative in {n_wrong:,} rows")
    weights *= sampled
    return np.asarray(weights / (weights.max() or 1.0))


def bootstrapped(weights: Floats, uniforms: Floats) -> Floats:
    """Draw Rubin's Bayesian bootstrap, which carries a model's uncertainty into its fills.

    An ordinary bootstrap would repeat rows, and a twin in the bag shrinks out-of-bag errors.
    """
    drawn = weights * np.maximum(-np.log1p(-uniforms), _LEAST_DRAW)
    return np.asarray(drawn / (drawn.max() or 1.0))


def coarsened(weights: Floats, random: np.random.Generator) -> Floats:
    """Round positive weights up or down at random, without bias, to steps of 19%.

    Survey weights are nearly unique, so exact ones would join a model's columns back into rows.
    """
    if weights.min() == weights.max() or np.unique(weights).size <= _FEW_WEIGHTS:
        return weights
    step = 2 ** (1 / _STEPS_A_DOUBLING)
    below = np.floor(np.log2(weights) * _STEPS_A_DOUBLING)
    rounds_up = random.random(weights.size) * (step - 1) < weights / step**below - 1
    return step ** (below + rounds_up)


def with_priors(target: Target, column: Column, priors: Priors) -> Target:
    """Reweight a categorical target so that its levels have these shares, or equal ones."""
    if not column.categorical:
        raise InputError(f"priors need a categorical column, and {column.name!r} is numeric")
    labels = [label_of(level) for level in column.levels.to_pylist()]
    shares = dict.fromkeys(labels, 1.0) if isinstance(priors, str) else priors
    for label in sorted(shares.keys() - labels):
        raise unknown_name(f"level of {column.name!r}:", label, labels, secret=True)
    for label, count in zip(labels, np.bincount(target.y.astype(np.int64)), strict=False):
        if count and label not in shares:
            which = f"the level {label!r}" if count >= MIN_ROWS_TO_NAME else "a rare level"
            raise InputError(f"the priors of {column.name!r} lack {which}")
    return target._replace(weights=prior_weights(target.y, target.weights, column, priors))


def prior_weights(y: Floats, weights: Floats, column: Column, priors: Priors) -> Floats:
    """Return weights under which each level in `y` has its share. An unlisted one has none."""
    labels = [label_of(level) for level in column.levels.to_pylist()]
    shares = [1.0 if isinstance(priors, str) else priors.get(label, 0.0) for label in labels]
    classes = y.astype(np.int64)
    totals = np.bincount(classes, weights)[classes]
    weights = weights * np.array(shares)[classes] / np.where(totals > 0, totals, 1)
    return weights / (weights.max() or 1.0)
