"""Replacing the fills that break a rule.

Drawing again until a value is allowed gives exactly the fill's own distribution, cut to the
allowed values, whatever the method and the fill. Where that fails, or the fill does not draw,
the allowed donors nearest to what the fill chose stand in for that distribution's tail.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from treeimpute_core.engine.contracts import Allowed, Recipients
from treeimpute_core.engine.fitted import NO_DONOR, Choice
from treeimpute_core.engine.rules.grid import Grid
from treeimpute_core.engine.rules.limits import DOWN, UP
from treeimpute_core.trees.arrays import Booleans, Floats, Integers
from treeimpute_core.trees.donors import draw_between
from treeimpute_core.trees.target import centre_and_exponent, scaled, unscaled

# Several draws a call, because a call costs more than a row does.
_DRAWS_A_ROUND = (3, 9, 27)
# A share of the donors, so that a large table's fills do not crowd at the limit.
_NEAR_SHARE, _MIN_NEAR = 0.02, 5
# A number that led to a refused fill is no longer uniform, so no fill may use this stream.
_OWN_STREAM = 1001


class Redrawing:
    """Mends one column's `choice` in place. A gap that no value suits becomes NaN again."""

    def __init__(self, choice: Choice, recipients: Recipients, grid: Grid) -> None:
        assert recipients.allowed is not None
        self._choice, self._recipients, self._grid = choice, recipients, grid
        self._allowed: Allowed = recipients.allowed
        stored = grid.stored(choice.numbers)
        # On which sides the refused fills of each row lay.
        self._below, self._above = stored < self._allowed.low, stored > self._allowed.high
        self.refused: Booleans = self._below | self._above

    def _put(self, at: Integers, numbers: Floats, donors: Integers | None) -> None:
        self._choice.numbers[at] = numbers
        if self._choice.donors is not None:
            self._choice.donors[at] = NO_DONOR if donors is None else donors

    def _draw_again(
        self, at: Integers, n_draws: int, choose: Callable[[Recipients], Choice]
    ) -> Integers:
        """Give each row the first of its new draws that is allowed. Return those with none."""
        again = self._recipients.some(at.repeat(n_draws))
        salts = again.context.for_step("again", n_draws).random().bit_generator.random_raw(n_draws)
        numbers, donors = choose(replace(again, keys=again.keys ^ np.tile(salts, at.size)))
        stored = self._grid.stored(numbers).reshape(at.size, n_draws)
        below, above = stored < self._allowed.low[at, None], stored > self._allowed.high[at, None]
        self._below[at] |= below.any(axis=1)
        self._above[at] |= above.any(axis=1)
        found = ~(below | above).all(axis=1)
        first = (np.arange(at.size) * n_draws + (below | above).argmin(axis=1))[found]
        self._put(at[found], numbers[first], None if donors is None else donors[first])
        return at[~found]

    def _take_near_donors(self, at: Integers, shares: Floats, *, draws: bool) -> None:
        y, weights = self._recipients.variable.y, self._recipients.variable.weights
        first, stop = self._allowed.first[at], self._allowed.stop[at]
        near = max(_MIN_NEAR, int(_NEAR_SHARE * y.size))
        # Where fills were refused on both sides, all that lies between them is near.
        start = np.where(self._below[at], first, np.maximum(first, stop - near))
        end = np.where(self._above[at], stop, np.minimum(stop, first + near))
        if draws or self._choice.donors is not None:
            donors = draw_between(start, end, weights, shares)
            self._put(at, y[donors], donors)
            return
        scale, running = centre_and_exponent(y), np.append(0, weights.cumsum())
        mass = running[end] - running[start]
        totals = np.append(0, (weights * scaled(y, *scale)).cumsum())
        means = unscaled((totals[end] - totals[start]) / np.maximum(mass, 1e-300), *scale)
        self._put(at, means.clip(y[start], y[end - 1]), None)

    def mend(self, choose: Callable[[Recipients], Choice], *, draws: bool) -> None:
        at, allowed, grid = np.flatnonzero(self.refused), self._allowed, self._grid
        low, high = grid.furthest(allowed.low, DOWN), grid.furthest(allowed.high, UP)
        has_donors = allowed.first < allowed.stop
        self._put(at, np.full(at.size, np.nan), None)
        at = at[(has_donors | (low <= high))[at]]
        for n_draws in _DRAWS_A_ROUND if draws else ():
            at = self._draw_again(at, n_draws, choose) if at.size else at
        shares = self._recipients.uniforms(_OWN_STREAM) if draws else np.full(low.size, 0.5)
        if (near := at[has_donors[at]]).size:
            self._take_near_donors(near, shares[near], draws=draws)
        at = at[~has_donors[at]]
        self._put(at, grid.between(low[at], high[at], shares[at]), None)
