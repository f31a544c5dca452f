"""Which of a column's gaps may be filled, and so in which order columns must be filled."""

import heapq
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np

from treeimpute_core.errors import InputError
from treeimpute_core.tables.conditions import FALSE, TRUE, Condition
from treeimpute_core.trees.arrays import Booleans, Floats
from treeimpute_core.trees.layout import NOT_APPLICABLE, reason_of


class Scope(NamedTuple):
    """Where the user has said that a column applies, groups are reported but filled."""

    applies: Condition | None = None  # the user's
    without_donors: tuple[Condition, ...] = ()  # groups in which the column is never observed

    def columns(self) -> set[str]:
        conditions = [self.applies] if self.applies else self.without_donors
        return set().union(*(condition.columns() for condition in conditions))

    def may_apply(self, values: Floats, position: int) -> Booleans:
        """Mark the rows in which neither a flag nor the condition rules the column out."""
        cells = np.ascontiguousarray(values[:, position])
        rows = ~np.isnan(cells) | (reason_of(cells) != NOT_APPLICABLE)
        return rows & (self.applies.truth(values) != FALSE) if self.applies else rows

    def sort_gaps(self, values: Floats) -> tuple[Booleans, Booleans]:
        """Mark the rows that are known to apply, and those of them that lack comparable donors."""
        stranded = np.zeros(len(values), bool)
        if self.applies:
            return self.applies.truth(values) == TRUE, stranded
        for group in self.without_donors:
            stranded |= group.truth(values) == TRUE
        return np.ones(len(values), bool), stranded


def fill_order(
    n_gaps: Mapping[str, int], scopes: Mapping[str, Scope], linked: Mapping[str, set[str]]
) -> list[str]:
    """Order columns: the fullest first, but each after the columns that its scope reads.

    Drawn last, the emptiest columns are drawn given the most information. A column leaves room for
    those that rules have `linked` to it only where they apply, so it follows their filters too.
    """
    needs = {name: set[str]() for name in sorted(n_gaps)}
    for name in needs:
        if applies := scopes[name].applies:
            needs[name] |= applies.columns() & needs.keys()
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        circle = " -> ".join(error.args[1])
        raise InputError(f"the conditions in applies depend on each other: {circle}") from None
    for name in needs:
        own = {name, *linked.get(name, ())} & needs.keys()
        for other in sorted(set().union(*(scopes[n].columns() for n in own)) & needs.keys()):
            # Of two columns whose groups name each other, one goes first regardless.
            if not _depends(needs, other, name):
                needs[name].add(other)
    sorter, order, ready = TopologicalSorter(needs), [], list[tuple[int, str]]()
    sorter.prepare()
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (n_gaps[name], name))
        order.append(heapq.heappop(ready)[1])
        sorter.done(order[-1])
    return order


def _depends(needs: Mapping[str, set[str]], name: str, on: str) -> bool:
    reached, frontier = {name}, {name}
    while frontier := set().union(*(needs[n] for n in frontier)) - reached:
        reached |= frontier
    return on in reached
