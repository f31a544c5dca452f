"""What each node of a tree would lose as a leaf with a constant prediction."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treeimpute_core.trees.arrays import Floats, Integers, Records
from treeimpute_core.trees.jit import kernel, routine

# The columns of a table of losses: weighted sums over a node's training rows, its held-out
# rows, and the squares of the held-out rows' terms.
RISK, HELD_OUT, HELD_OUT_SQUARES = range(3)


class NodeRows(NamedTuple):
    """Node `t` holds `sample[ranges[t, 0] : ranges[t, 1]]`."""

    sample: Records
    ranges: Integers


# From the nodes' training and held-out rows to their (nodes, 3) losses.
Losses = Callable[[NodeRows, NodeRows], Floats]


@routine
def add_loss(losses: Floats, held_out: bool, term: float) -> None:
    losses[HELD_OUT if held_out else RISK] += term
    losses[HELD_OUT_SQUARES] += held_out * term * term


@kernel
def _constant_losses(
    training: NodeRows, held_out: NodeRows, count_errors: bool, shares: Floats, out: Floats
) -> None:
    """`shares` is zeroed scratch, one for each class; it is empty for a numeric target."""
    for node in range(len(out)):
        rows = training.sample[training.ranges[node, 0] : training.ranges[node, 1]]
        weight = mean = purity = 0.0
        for row in rows:
            weight += row["weight"]
        likeliest = int(rows[0]["y"])
        for row in rows:
            share = row["weight"] / weight
            mean += share * row["y"]
            if shares.size:
                own = int(row["y"])
                purity += share * (2 * shares[own] + share)
                shares[own] += share
                likeliest = own if shares[own] > shares[likeliest] else likeliest
        unseen = held_out.sample[held_out.ranges[node, 0] : held_out.ranges[node, 1]]
        for is_held_out in (False, True):
            for row in unseen if is_held_out else rows:
                if not shares.size:
                    loss = (row["y"] - mean) ** 2
                elif count_errors:
                    loss = np.float64(row["y"] != likeliest)
                else:
                    loss = max(1 - 2 * shares[int(row["y"])] + purity, 0.0)  # despite rounding
                add_loss(out[node], is_held_out, row["weight"] * loss)
        for row in rows[: rows.size if shares.size else 0]:
            shares[int(row["y"])] = 0.0


def constant_losses(n_classes: int, count_errors: bool = False) -> Losses:
    """Squared error; for classes, that of their shares (Brier's score), or misclassification."""

    def losses(training: NodeRows, held_out: NodeRows) -> Floats:
        out = np.zeros((len(training.ranges), 3))
        _constant_losses(training, held_out, count_errors, np.zeros(n_classes), out)
        return out

    return losses
