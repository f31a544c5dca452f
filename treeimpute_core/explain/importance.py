"""Which predictors a GUIDE forest relies on, in the manner of Loh and Zhou (2021).

Each split near the root adds the square root of its node's size times its X² on one degree of
freedom. That test favours no predictor for its number of values or of gaps, as a fall in
impurity would. Unlike the paper's, these scores count only winners, and are not scaled by
permutations.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from rich.cells import cell_len, set_cell_size

from treeimpute_core.engine.contracts import Variable
from treeimpute_core.explain.pictures import bar_picture
from treeimpute_core.explain.wording import shortened, spell_column
from treeimpute_core.tables.schema import Schema
from treeimpute_core.trees.layout import LEAVES, SPLITS, DonorPools, Trees
from treeimpute_core.trees.nodes import list_nodes

_BARS, _NAME_WIDTH = 25, 44
_LEAST_SHARE = 0.0005  # less would print as 0.0%


@dataclass(frozen=True)
class Importance:
    title: str
    table: pd.DataFrame  # by predictor, the highest first: score, and share of all scores
    notes: list[str]

    def _top(self, limit: int | None) -> tuple[list[tuple[str, float, float]], list[str]]:
        used = self.table[self.table["share"] >= _LEAST_SHARE][:limit]
        rows = [(spell_column(name), score, share) for name, score, share in used.itertuples()]
        rest = self.table["share"][len(used) :]
        note = f"Not shown: {rest.size:,} of {len(self.table):,} predictors, with {rest.sum():.1%}."
        return rows, self.notes + [note] * (rest.size > 0)

    def text(self) -> str:
        rows, notes = self._top(None)
        cells = [
            ("predictor", "score", "share"),
            *((n, f"{x:,.0f}", f"{s:.1%}") for n, x, s in rows),
        ]
        width = max(cell_len(name) for name, _, _ in cells)
        lines = [f"{set_cell_size(name, width)} {x:>13} {share:>7}" for name, x, share in cells]
        return "\n".join([self.title, "", *lines, "", *notes])

    def svg(self) -> str:
        rows, notes = self._top(_BARS)
        bars = [(shortened(name, _NAME_WIDTH), name, share) for name, _, share in rows]
        return bar_picture(self.title, bars, notes)

    __str__ = text
    _repr_svg_ = svg


def importance_of(
    trees: Trees, pools: DonorPools, variable: Variable, schema: Schema, title: str, depth: int
) -> Importance:
    scores, n_trees = np.zeros(len(schema.columns)), len(trees.starts) - 1
    for start, stop in zip(trees.starts[:-1], trees.starts[1:], strict=True):
        splits = trees.splits[start[SPLITS] : stop[SPLITS]]
        nodes = list_nodes(Trees(splits, trees.rare_levels, np.array([start, stop]) - start))
        sizes = np.diff(pools.offsets[start[LEAVES] + nodes.leaf_ranges()])[:, 0]
        level, levels_left = np.zeros(1, np.int64), depth
        while levels_left and (level := level[nodes.reference[level] >= 0]).size:
            made = splits[nodes.reference[level]]
            np.add.at(scores, made["predictor"], np.sqrt(sizes[level]) * made["score"] / n_trees)
            level, levels_left = np.append(level + 1, nodes.after[level + 1]), levels_left - 1
    table = pd.DataFrame(
        {"score": scores, "share": scores / (scores.sum() or 1.0)},
        pd.Index(schema.positions, name="predictor"),
    ).iloc[variable.predictors]
    note = f"Score: sqrt(rows) * chi-squared, summed to depth {depth}; mean of {n_trees} trees."
    ranked = table.sort_values("score", ascending=False, kind="stable")
    return Importance(f"{title}, variable importance", ranked, [note])
