"""The rows that a tree learns from."""

from typing import NamedTuple

import numpy as np

from treeimpute_core.trees.arrays import Floats, Indices, Integers, Records

# A negative weight marks a row that shapes the tree but is no donor, and so does not count
# towards the size of a leaf. Only CART is given such rows.
SAMPLE = np.dtype([("row", np.uint32), ("weight", np.float32), ("y", np.float64)])
NO_DONOR = np.iinfo(np.uint32).max


class Target(NamedTuple):
    """The rows to learn from, in ascending order of `y`. Their positions are the donors."""

    rows: Indices  # in the matrix of predictors
    y: Floats  # finite numbers, or class numbers
    weights: Floats  # positive
    n_classes: int  # 0 for a numeric target


def sorted_target(column: Floats, n_classes: int, weights: Floats | None = None) -> Target:
    """Make a target of the cells of `column` that are finite and have a positive weight."""
    weights = np.ones(column.size) if weights is None else weights
    rows = np.flatnonzero(np.isfinite(column) & (weights > 0))
    # numpy sorts short integers in linear time.
    keys = column[rows].astype(np.uint16) if 0 < n_classes < 2**16 else column[rows]
    rows = rows[np.argsort(keys, kind="stable")]
    return Target(rows.astype(np.uint32), column[rows], weights[rows], int(n_classes))


def centre_and_exponent(ascending: Floats) -> tuple[float, int]:
    """Return the median, and the power of two that no value is further from it than."""
    centre = float(ascending[ascending.size // 2])
    reach = max(ascending[-1] / 2 - centre / 2, centre / 2 - ascending[0] / 2)
    return centre, int(np.frexp(reach)[1]) + 1


def scaled(values: Floats, centre: float, exponent: int) -> Floats:
    """Bring values near 1, so that no square overflows and no offset swamps their differences."""
    return np.ldexp(values / 2 - centre / 2, 1 - exponent)


def unscaled(values: Floats, centre: float | Floats, exponent: int | Integers) -> Floats:
    return (np.ldexp(values, exponent - 1) + centre / 2) * 2


def target_sample(target: Target, guesses: Target | None = None) -> Records:
    """Return the target's rows as the grower holds them, with any rows whose `y` is a guess."""
    rows, y, weights = (
        target.rows,
        target.y,
        np.maximum(target.weights / target.weights.max(), 1e-30),
    )
    if guesses is not None:
        order = np.argsort(np.append(y, guesses.y), kind="stable")
        rows, y = np.append(rows, guesses.rows)[order], np.append(y, guesses.y)[order]
        weights = np.append(weights, -np.maximum(guesses.weights / target.weights.max(), 1e-30))[
            order
        ]
    sample = np.empty(rows.size, SAMPLE)
    sample["row"], sample["weight"] = rows, weights
    sample["y"] = y if target.n_classes else scaled(y, *centre_and_exponent(target.y))
    return sample


def number_donors(target: Target, n_rows: int) -> Indices:
    """Return each row's position in the target, or NO_DONOR."""
    donor_of_row = np.full(n_rows, NO_DONOR, np.uint32)
    donor_of_row[target.rows] = np.arange(target.rows.size, dtype=np.uint32)
    return donor_of_row
