"""GUIDE's test of a predictor: Pearson's X² between its groups and a label for each row.

The label is the class or the sign of the residual (Loh 2002; Loh and Zhou 2021). Rows with one
label are a *run* of the node. With O the count in a cell, X² = n (Σ O² / (run * group) - 1).
"""

import math
from typing import Any

import numpy as np

from treeimpute_core.trees.arrays import Floats, Indices, Integers, Records
from treeimpute_core.trees.grower import Workspace, find_classes, last_at_most
from treeimpute_core.trees.jit import routine

# The columns of the buffer for `level_statistic`.
_IN_RUN, _IN_NODE, _SQUARES = range(3)
# With more degrees of freedom, the approximation is as good and the exact series is long.
_EXACT_UP_TO = 100


@routine
def one_degree_score(statistic: float, degrees: float) -> float:
    """Convert X² to the value with one degree of freedom that is about as unlikely.

    These are the Wilson-Hilferty approximations as GUIDE combines them. The result is at most
    `statistic`.
    """
    if degrees == 1:
        return statistic
    root = math.sqrt(degrees)
    cube_root = (statistic / degrees) ** (1 / 3)
    moderate = max(0.0, 7 / 9 + root * (cube_root - 1 + 2 / (9 * degrees))) ** 3
    if statistic < degrees + 10 * math.sqrt(2) * root:
        return moderate
    extreme = (math.sqrt(2 * statistic) - math.sqrt(2 * degrees - 1) + 1) ** 2 / 2
    return (extreme + moderate) / 2 if moderate < statistic else extreme


@routine
def exact_score(statistic: float, degrees: int) -> float:
    """Like `one_degree_score`, but as GUIDE does, with the very p-value of a moderate X²."""
    score = one_degree_score(statistic, float(degrees))
    if not 1 < degrees <= _EXACT_UP_TO or statistic >= degrees + 10 * math.sqrt(2 * degrees):
        return score
    half, odd = statistic / 2, degrees % 2
    p = odd * math.erfc(math.sqrt(half))
    term = math.exp(-half) * (2 * math.sqrt(half / math.pi) if odd else 1.0)
    for k in range(1, degrees // 2 + 1):
        p, term = p + term, term * half / (k + odd / 2)
    # Newton's method on log erfc(root) = log p.
    root = math.sqrt(score / 2)
    for _ in range(2):
        tail = math.erfc(root)
        root += math.log(tail / p) * tail * math.exp(root * root) * math.sqrt(math.pi) / 2
    return 2 * root * root


@routine
def _find_residual_signs(work: Workspace, sample: Records, step: int) -> None:
    """Set `run_ends` to the rows at or below the node's mean, and those above it."""
    total = weight = 0.0
    at = step >> 1
    while at < sample.size:
        row, at = sample[np.uint64(at)], at + step
        total, weight = total + row["weight"] * row["y"], weight + row["weight"]
    # The first row is below and the last above, whatever rounding did to the mean.
    work.run_ends[0] = last_at_most(sample[:-1], total / weight) + 1
    work.run_ends[1] = sample.size


@routine
def find_labels(work: Workspace, sample: Records, step: int) -> tuple[int, int]:
    """Set `run_ends` for a node with a constant model; return the numbers of runs and of slots.

    The mean is that of every `step`-th row.
    """
    if work.classify:
        return find_classes(work, sample)
    _find_residual_signs(work, sample, step)
    return 2, 1


def new_level_buffer(n_codes: int) -> Floats:
    return np.zeros((n_codes, 3))


@routine
def level_statistic(
    codes: Indices, n_codes: int, run_ends: Integers, buffer: Floats
) -> tuple[Any, Any]:
    """Return X² and the number of groups when each code is a group. `buffer` stays all zero."""
    start = 0
    for stop in run_ends:
        run = codes[start:stop]
        start = stop
        for i in range(run.size):
            buffer[run[i], _IN_RUN] += 1.0
        # Visit every code or every row, whichever is fewer. A second visit finds a zero.
        by_code, per_row = n_codes <= run.size, 1.0 / run.size
        for i in range(min(n_codes, run.size)):
            cell = buffer[np.uint32(i) if by_code else run[i]]
            count, cell[_IN_RUN] = cell[_IN_RUN], 0.0
            cell[_IN_NODE] += count
            cell[_SQUARES] += count * count * per_row
    total, n_groups, by_code = 0.0, 0, n_codes <= start
    for i in range(min(n_codes, start)):
        cell = buffer[np.uint32(i) if by_code else codes[i]]
        total += cell[_SQUARES] / max(cell[_IN_NODE], 1.0)
        n_groups += cell[_IN_NODE] > 0
        cell[_IN_NODE] = cell[_SQUARES] = 0.0
    return start * (total - 1), n_groups
