"""Measuring each sweep, and deciding whether to make another."""

import hashlib
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from treeimpute_core.engine.context import Context
from treeimpute_core.engine.contracts import CELLS_A_BATCH, ColumnModel, Offer, Problem, Recipients
from treeimpute_core.engine.iteration import Criterion, IterativeMethod
from treeimpute_core.trace import Step, Trace
from treeimpute_core.trees.arrays import Floats, Indices, Integers
from treeimpute_core.trees.layout import pool_of_each
from treeimpute_core.trees.target import centre_and_exponent, scaled

_ERROR_ROWS = 5000


class _Reading(NamedTuple):
    """One column after one sweep."""

    rows: Indices  # of the gaps
    means: Floats  # per gap; the likeliest level for a categorical column
    error: float
    leaves: Integers  # per donor; empty if the model has no donor pools


def _pairs_together(labels: Integers) -> int:
    sizes = np.unique(labels, return_counts=True)[1]
    return int((sizes * (sizes - 1)).sum())


def _structure_change(before: Integers, after: Integers) -> float | None:
    if not after.size:
        return None
    both = _pairs_together(before * (after.max() + 1) + after)
    either = _pairs_together(before) + _pairs_together(after) - both
    return 1 - both / either if either else 0.0


def _value_change(problem: Problem, earlier: _Reading, now: _Reading) -> float | None:
    # Where a column applies can depend on other fills, so its gaps may differ between sweeps.
    shared, old, new = np.intersect1d(earlier.rows, now.rows, True, return_indices=True)
    if not shared.size:
        return None
    before, after = earlier.means[old], now.means[new]
    if problem.variable.n_classes:
        return float(np.mean(before != after))
    scale = centre_and_exponent(problem.variable.y)
    moved = scaled(after, *scale) - scaled(before, *scale)
    return float(np.sqrt(np.mean(moved**2)) / (scaled(problem.variable.y, *scale).std() or 1.0))


def _error(problem: Problem, model: ColumnModel, context: Context) -> float:
    variable = problem.variable
    most = min(_ERROR_ROWS, CELLS_A_BATCH // max(variable.n_classes, 1))
    donors = np.arange(0, variable.y.size, -(-variable.y.size // most))
    y, weights = variable.y[donors], variable.weights[donors]
    predicted = model.predict(problem.as_recipients(problem.rows[donors], context))
    if variable.n_classes:
        classes = y.astype(np.int64)
        loss = 1 - 2 * predicted[np.arange(y.size), classes] + (predicted**2).sum(axis=1)
        spread = 1 - ((np.bincount(classes, weights) / weights.sum()) ** 2).sum()
    else:
        y, predicted = (scaled(x, *centre_and_exponent(variable.y)) for x in (y, predicted))
        loss = (y - predicted) ** 2
        spread = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    return float(np.average(loss, weights=weights) / spread) if spread > 1e-15 else 0.0


def _likeliest(model: ColumnModel, recipients: Recipients) -> Floats:
    if not recipients.variable.n_classes:
        return model.predict(recipients)
    levels = [model.predict(batch).argmax(axis=1) for batch in recipients.batches()]
    return np.concatenate(levels).astype(np.float64)


def _read(problem: Problem, model: ColumnModel, gaps: Recipients, *, has_leaves: bool) -> _Reading:
    leaves = np.zeros(problem.rows.size * has_leaves, np.int64)
    if has_leaves:
        pools = model.donor_pools()
        leaves[pools.donors] = pool_of_each(pools)
    error = _error(problem, model, gaps.context)
    return _Reading(gaps.rows, _likeliest(model, gaps), error, leaves)


def _digest(readings: Mapping[str, _Reading]) -> bytes:
    """Cover the models too: under draws, a few gaps' means may recur by chance."""
    digest = hashlib.blake2b()
    for reading in readings.values():
        for part in reading:
            digest.update(np.asarray(part).tobytes())
    return digest.digest()


class Monitor:
    """Follows the conditional means of the gaps, because draws never settle.

    The means of a sweep are predicted from the means of the sweep before, whatever the fill.
    """

    def __init__(
        self, method: IterativeMethod, criteria: Sequence[Criterion], values: Floats
    ) -> None:
        self.trace = Trace(sweeps=0, sweeps_a_round=method.sweeps_a_round)
        self._method, self._criteria, self._values = method, criteria, values
        self._means = values
        # The last round's readings, oldest first.
        self._round: deque[dict[str, _Reading]] = deque([{}] * method.sweeps_a_round)
        self._sweep_of_digest: dict[bytes, int] = {}

    def observe(
        self,
        fits: Mapping[str, tuple[Problem, ColumnModel]],
        gaps: Mapping[str, Indices],
        filled_predictors: bool,
        context: Context,
    ) -> None:
        """Add a sweep to the trace."""
        self.trace.sweeps += 1
        seen = self._means if filled_predictors else self._values
        earlier, has_leaves = self._round.popleft(), Offer.DONOR_POOLS in self._method.offers

        def measure(name: str) -> tuple[_Reading, Step]:
            (problem, model), before = fits[name], earlier.get(name)
            recipients = problem.as_recipients(gaps[name], context, seen)
            now = _read(problem, model, recipients, has_leaves=has_leaves)
            return now, Step(
                sweep=self.trace.sweeps,
                column=name,
                value_change=_value_change(problem, before, now) if before else None,
                error=now.error,
                structure_change=_structure_change(before.leaves, now.leaves) if before else None,
            )

        results, self._means = context.map(measure, gaps), self._values.copy()
        self._round.append({step.column: reading for reading, step in results})
        for reading, step in results:
            self._means[reading.rows, fits[step.column][0].variable.position] = reading.means
            self.trace.steps.append(step)

    def _judge_round(self) -> str | None:
        sweep, round_length = self.trace.sweeps, self.trace.sweeps_a_round
        digest = _digest(self._round[-1])
        repeated, self._sweep_of_digest[digest] = self._sweep_of_digest.get(digest), sweep
        if sweep > round_length and self._criteria:
            verdicts = [criterion.holds(self.trace) for criterion in self._criteria]
            if all(verdicts) or (any(verdicts) and self._method.stop_when == "any"):
                return "; ".join(filter(None, verdicts))
        if repeated is not None and repeated < sweep - round_length:
            return f"a cycle: sweep {sweep} repeated sweep {repeated}"
        return None

    def _reason_to_stop(self) -> str | None:
        if not self.trace.steps:
            return "the training table has no gaps to fill"
        if self.trace.sweeps % self.trace.sweeps_a_round == 0 and (reason := self._judge_round()):
            return reason
        return "max_sweeps was reached" if self.trace.sweeps >= self._method.max_sweeps else None

    def should_stop(self) -> bool:
        """Call once after each sweep. If true, the trace says why."""
        reason = self._reason_to_stop()
        self.trace.stopped = reason or ""
        return reason is not None
