"""Finding sizeable groups of rows in which a column is practically never observed.

Such a gap usually means "not applicable", as with the salaries of people without a job, and any
fill would come from rows that are not comparable. A GUIDE tree of who responds suggests groups,
and each is then cut to size and tested on the data.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from treeimpute_core.engine.context import Context
from treeimpute_core.summary import MIN_ROWS_TO_NAME
from treeimpute_core.tables.conditions import TRUE, Comparison, Condition, as_stored, joined
from treeimpute_core.tables.schema import Column, Schema
from treeimpute_core.trees.arrays import Booleans, Floats
from treeimpute_core.trees.binning import bin_predictors
from treeimpute_core.trees.guide.forest import ForestShape, grow_forest
from treeimpute_core.trees.layout import Trees, levels_of, offsets_of
from treeimpute_core.trees.nodes import Nodes, list_nodes
from treeimpute_core.trees.target import sorted_target

MIN_ROWS, MIN_SHARE = 30, 0.01
# "Practically never": in at most this share of the group, and this many times less than outside.
MAX_RESPONSE, MIN_CONTRAST = 0.01, 50
# A column that is nearly empty outside the group too is merely rare.
MIN_OUTSIDE = 0.05
# With this many values expected, finding none is no accident even among a million groups.
_MIN_EXPECTED = 20
_MAX_CONJUNCTS = 4
# Where few respond, some corner has no response by chance, and each conjunct opens more corners.
_GROWTH_A_CONJUNCT = 3
_SAMPLE_ROWS = 20_000
_CLOCK_STEPS = (86_400, 3600, 60, 1)


def _is_donorless(group: Booleans, observed: Booleans, least: int) -> bool:
    size, n_observed = np.count_nonzero(group), np.count_nonzero(group & observed)
    if size < least or size == group.size:
        return False
    outside = (np.count_nonzero(observed) - n_observed) / (group.size - size)
    limit = min(MAX_RESPONSE, outside / MIN_CONTRAST)
    return bool(outside >= max(MIN_OUTSIDE, _MIN_EXPECTED / size) and n_observed <= limit * size)


def _path_to(node: int, tree: Trees, nodes: Nodes, schema: Schema) -> Iterator[Comparison]:
    while (parent := nodes.parent[node]) >= 0:
        split, is_left = tree.splits[nodes.reference[parent]], node == parent + 1
        position = int(split["predictor"])
        if (column := schema.columns[position]).categorical:
            levels = levels_of(split, tree.rare_levels)[0 if is_left else 1]
            yield Comparison(column, position, "in", tuple(map(float, levels)))
        else:
            yield Comparison(
                column, position, "<=" if is_left else ">", (float(split["threshold"]),)
            )
        node = parent


def _roundest(column: Column, low: float, high: float) -> float:
    """Return the number with the fewest digits from `low` up to, but without, `high`."""
    if pa.types.is_temporal(column.levels.type):
        candidates = [float(math.ceil(low / step) * step) for step in _CLOCK_STEPS]
    else:
        coarsest = -math.floor(math.log10(max(abs(low), abs(high)))) - 1
        starts = (low, low / 2 + high / 2)
        candidates = [round(x, d) + 0.0 for d in range(coarsest, coarsest + 17) for x in starts]
    return next((x for c in candidates if low <= (x := as_stored(column, c)) < high), low)


def _recut(part: Comparison, x: Floats, observed: Booleans, rate: float) -> Comparison | None:
    """Fit one conjunct to the rows that meet the others. `rate` is the response to be expected."""
    known = np.isfinite(x)
    distinct, which, counts = np.unique(x[known], return_inverse=True, return_counts=True)
    n_observed = np.bincount(which, observed[known], distinct.size)
    # The log odds that a value's rows respond practically never, and not as the others do.
    rare, rate = min(MAX_RESPONSE, rate / MIN_CONTRAST), min(rate, 0.99)
    odds = n_observed * np.log(rare / rate) + (counts - n_observed) * np.log(
        (1 - rare) / (1 - rate)
    )
    if part.symbol == "in":
        # Among many levels, a small one is often without a response by chance.
        chosen = (odds > np.log(1 + distinct.size)) & (counts >= MIN_ROWS_TO_NAME)
        chosen &= n_observed <= 2 * rare * counts + 1
        order = part.column.levels.take(distinct[chosen].astype(np.int64)).to_pylist()
        numbers = tuple(number for _, number in sorted(zip(order, distinct[chosen], strict=True)))
        return replace(part, numbers=tuple(map(float, numbers))) if numbers else None
    inward = slice(None, None, 1 if part.symbol == "<=" else -1)
    distinct, sizes = distinct[inward], counts[inward].cumsum()
    if distinct.size < 2 or sizes[last := odds[inward].cumsum()[:-1].argmax()] < MIN_ROWS_TO_NAME:
        return None
    inside = distinct[np.searchsorted(sizes, sizes[last] - MIN_ROWS_TO_NAME, "right")]
    low, high = sorted((float(inside), float(distinct[last + 1])))
    return replace(part, numbers=(_roundest(part.column, low, high),))


class _Remainder:
    """The rows of one column that no group has claimed so far."""

    def __init__(self, values: Floats, observed: Booleans, rows: Booleans, least: int) -> None:
        self._values, self._observed, self._least = values, observed, least
        self._rows = rows.copy()

    def _meeting(self, parts: list[Comparison]) -> Booleans:
        return np.all([self._rows, *(part.truth(self._values) == TRUE for part in parts)], axis=0)

    def _holds(self, parts: list[Comparison]) -> bool:
        rows = self._rows
        return _is_donorless(self._meeting(parts)[rows], self._observed[rows], self._least)

    def _recut_all(self, parts: list[Comparison]) -> list[Comparison]:
        parts = list(parts)
        outside = self._observed[self._rows & ~self._meeting(parts)]
        if outside.any():
            for i, part in enumerate(parts):
                rows = self._meeting(parts[:i] + parts[i + 1 :])
                x, observed = self._values[rows, part.position], self._observed[rows]
                if (found := _recut(part, x, observed, float(outside.mean()))) is None:
                    return []
                parts[i] = found
        return parts

    def claim(self, path: list[Comparison]) -> Condition | None:
        """Return the widest group that a path suggests, if it holds, and set its rows aside."""
        # Of two cuts of one column in one direction, the deeper one says it all.
        parts = list({(part.position, part.symbol): part for part in path}.values())
        if not self._holds(parts) and not self._holds(parts := self._recut_all(parts)):
            return None
        for part in parts[::-1]:
            fewer = [other for other in parts if other is not part]
            if self._holds(fewer) or self._holds(fewer := self._recut_all(fewer)):
                parts = fewer
        if not self._holds(parts := self._recut_all(parts)):
            return None
        group = self._meeting(parts)
        if group.sum() < MIN_ROWS * _GROWTH_A_CONJUNCT ** (len(parts) - 1):
            return None
        self._rows &= ~group
        return joined("and", parts)


class DonorlessSearch:
    def __init__(self, schema: Schema, values: Floats, context: Context) -> None:
        random = context.random()
        self._rows = np.sort(random.permutation(len(values))[:_SAMPLE_ROWS])
        self._schema, self._values = schema, values
        disguised = np.empty((values.shape[1], self._rows.size))

        def copy_column(position: int) -> None:
            disguised[position] = values[:, position][self._rows]

        list(context.mapper(len(values))(copy_column, range(len(disguised))))
        # A group is named by observed values. With random ones in their place, gaps that merely
        # occur together, as when a whole section is skipped, cannot attract the splits.
        for column in disguised:
            if (gaps := ~np.isfinite(column)).any():
                column[gaps] = 0.0 if gaps.all() else random.choice(column[~gaps], gaps.sum())
        self._binned = bin_predictors(disguised.T, schema.n_levels, mapper=context.map)

    @cached_property
    def _sample(self) -> Floats:
        return self._values.T.take(self._rows, axis=1).T

    def groups(self, position: int, applies: Booleans, context: Context) -> tuple[Condition, ...]:
        """Search among the rows that `applies` marks."""
        applies, observed = applies[self._rows], ~np.isnan(self._values[self._rows, position])
        n_rows, n_observed = int(applies.sum()), int(observed[applies].sum())
        least = int(max(MIN_ROWS, MIN_SHARE * n_rows))
        if n_rows - n_observed < (1 - MAX_RESPONSE) * least or n_observed < _MIN_EXPECTED:
            return ()
        target = sorted_target(np.where(applies, observed, np.nan), 2)
        shape = ForestShape(1, least // 2, 1.0, 1.0, n_rows, _MAX_CONJUNCTS, rows_to_test=n_rows)
        # A user's choice of predictors does not make the rows of a group comparable to others.
        predictors = self._schema.predicting[self._schema.predicting != position]
        tree, pools = grow_forest(self._binned, target, predictors, shape, context.random())
        nodes = list_nodes(tree)
        start, stop = pools.offsets[nodes.leaf_ranges()].T
        running = offsets_of(target.y[pools.donors].astype(np.int64))
        expected = (stop - start) * n_observed / n_rows
        # Disguised gaps dilute a group, so the tree's own counts only nominate it.
        shortfall = expected - (running[stop] - running[start])
        nominated = np.flatnonzero(shortfall > np.maximum(expected / 3, 3 * np.sqrt(expected)))
        if not nominated.size:
            return ()
        remainder = _Remainder(self._sample, observed, applies, least)
        paths = [[*_path_to(node, tree, nodes, self._schema)][::-1] for node in nominated.tolist()]
        return tuple(filter(None, map(remainder.claim, sorted(paths, key=len))))
