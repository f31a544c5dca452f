"""Finding sizeable groups of rows in which a column is practically never observed.

Such a gap usually means "not applicable", as with the salaries of people without a job, and any
fill would come from rows that are not comparable. A GUIDE tree of who responds suggests groups,
and each is then tested on the data.
"""

from collections.abc import Iterator

import numpy as np

from treeimpute_core.engine.context import Context
from treeimpute_core.tables.conditions import TRUE, Combination, Comparison, Condition
from treeimpute_core.tables.schema import Schema
from treeimpute_core.trees.arrays import Booleans, Floats, Integers
from treeimpute_core.trees.binning import bin_predictors
from treeimpute_core.trees.forest import ForestShape, grow_forest
from treeimpute_core.trees.layout import Trees, levels_of, offsets_of
from treeimpute_core.trees.nodes import Nodes, list_nodes
from treeimpute_core.trees.target import sorted_target

MIN_ROWS, MIN_SHARE = 30, 0.01
# "Practically never": in at most this share of the group, and this many times less than outside.
MAX_RESPONSE, MIN_CONTRAST = 0.01, 50
# With this many values expected, finding none is no accident even among a million groups.
_MIN_EXPECTED = 20
_MAX_CONJUNCTS = 4
_SAMPLE_ROWS = 20_000


def _is_donorless(group: Booleans, observed: Booleans) -> bool:
    size, n_observed = int(group.sum()), int(observed[group].sum())
    if size < max(MIN_ROWS, MIN_SHARE * group.size) or size == group.size:
        return False
    outside = (observed.sum() - n_observed) / (group.size - size)
    limit = min(MAX_RESPONSE, outside / MIN_CONTRAST)
    return bool(outside * size >= _MIN_EXPECTED and n_observed <= limit * size)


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


def _widest(
    parts: list[Comparison], values: Floats, observed: Booleans
) -> tuple[Condition, Booleans] | None:
    """Drop every conjunct that the group can do without; return it and its rows, if it holds."""
    holds = {part: part.truth(values) == TRUE for part in parts}

    def rows_without(dropped: Comparison | None) -> Booleans:
        return np.all(
            [np.ones(len(values), bool), *(r for p, r in holds.items() if p != dropped)], 0
        )

    if not _is_donorless(rows_without(None), observed):
        return None
    for part in list(holds):
        if _is_donorless(rows_without(part), observed):
            del holds[part]
    kept = tuple(reversed(holds))
    return kept[0] if len(kept) == 1 else Combination("and", kept), rows_without(None)


class DonorlessSearch:
    def __init__(self, schema: Schema, values: Floats, context: Context) -> None:
        random = context.random()
        self._rows = np.sort(random.permutation(len(values))[:_SAMPLE_ROWS])
        self._schema, self._values = schema, values[self._rows]
        # A group is named by observed values. With random ones in their place, gaps that merely
        # occur together, as when a whole section is skipped, cannot attract the splits.
        disguised = self._values.T.copy()
        for column in disguised:
            gaps = ~np.isfinite(column)
            column[gaps] = 0.0 if gaps.all() else random.choice(column[~gaps], gaps.sum())
        self._binned = bin_predictors(disguised.T, schema.n_levels, mapper=context.map)

    def groups(
        self, position: int, predictors: Integers, applies: Booleans, context: Context
    ) -> tuple[Condition, ...]:
        """Search among the rows that `applies` marks."""
        applies, observed = applies[self._rows], ~np.isnan(self._values[:, position])
        n_rows, n_observed = int(applies.sum()), int(observed[applies].sum())
        least = int(max(MIN_ROWS, MIN_SHARE * n_rows))
        if n_rows - n_observed < (1 - MAX_RESPONSE) * least or n_observed < _MIN_EXPECTED:
            return ()
        target = sorted_target(np.where(applies, observed, np.nan), 2)
        shape = ForestShape(1, least // 2, 1.0, 1.0, n_rows, _MAX_CONJUNCTS)
        tree, pools = grow_forest(self._binned, target, predictors, shape, context.random())
        nodes = list_nodes(tree)
        start, stop = pools.offsets[nodes.leaf_ranges()].T
        running = offsets_of(target.y[pools.donors].astype(np.int64))
        expected = (stop - start) * n_observed / n_rows
        # Disguised gaps dilute a group, so the tree's own counts only nominate it.
        shortfall = expected - (running[stop] - running[start])
        nominated = np.flatnonzero(shortfall > np.maximum(expected / 3, 3 * np.sqrt(expected)))
        groups, rest = [], np.flatnonzero(applies)
        for node in nominated.tolist():
            path = list(_path_to(node, tree, nodes, self._schema))
            if found := _widest(path, self._values[rest], observed[rest]):
                groups.append(found[0])
                rest = rest[~found[1]]
        return tuple(groups)
