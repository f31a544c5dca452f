"""One tree as nested rules."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from treeimpute_core.engine.models.linear_model import LinearTreeModel
from treeimpute_core.engine.models.tree_model import TreeModel
from treeimpute_core.explain.pictures import BOX_LETTERS, Box, tree_picture, wrapped
from treeimpute_core.explain.wording import (
    LEFT,
    RIGHT,
    Phrase,
    condition,
    rounded,
    shortened,
    spell_column,
    spell_number,
)
from treeimpute_core.tables.conditions import spell_value
from treeimpute_core.tables.schema import Schema
from treeimpute_core.trees.layout import NO_SURROGATE
from treeimpute_core.trees.nodes import list_nodes
from treeimpute_core.trees.target import centre_and_exponent, unscaled

_TERMS_PICTURED = 6
_TEXT_WIDTH = 90


@dataclass
class Node:
    condition: Phrase  # which of its parent's rows it takes
    rows: int  # training rows in which the column is observed
    prediction: Phrase
    leaves: int  # under it in the whole tree; 1 for a leaf
    equation: list[Phrase] = field(default_factory=list)  # a linear leaf's, term by term
    surrogates: list[Phrase] = field(default_factory=list)  # stand-ins for `condition`
    children: list["Node"] = field(default_factory=list)

    @property
    def is_cut(self) -> bool:
        return self.leaves > 1 and not self.children

    def descendants(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.descendants()

    def lines(self, first: str = "", later: str = "") -> Iterator[str]:
        cut = f", {self.leaves:,} leaves not shown" * self.is_cut
        *opening, last = wrapped(self.condition.full, _TEXT_WIDTH)
        last += f"  [n = {self.rows:,}, {self.prediction.full}{cut}]"
        yield from ((later if i else first) + line for i, line in enumerate([*opening, last]))
        margin = later + ("|  " if self.children else "   ")
        yield from (margin + "  " * (i > 0) + term.full for i, term in enumerate(self.equation))
        yield from (f"{margin}surrogate: {surrogate.full}" for surrogate in self.surrogates)
        for child, rail in zip(self.children, ("|  ", "   "), strict=False):
            yield from child.lines(later + "+- ", later + rail)

    def box(self, all_rows: int) -> Box:
        details = [f"n = {self.rows:,}", self.prediction.brief]
        if len(one_line := ", ".join(details)) <= BOX_LETTERS:
            details = [one_line]
        details += [term.brief for term in self.equation[: _TERMS_PICTURED + 1]]
        if (more := len(self.equation) - _TERMS_PICTURED - 1) > 0:
            details.append(f"+ {more} more")
        details += [f"surrogate: {surrogate.brief}" for surrogate in self.surrogates[:1]]
        details += [f"{self.leaves:,} leaves not shown"] * self.is_cut
        parts = [self.condition, self.prediction, *self.equation, *self.surrogates]
        return Box(
            heading=self.condition.brief,
            details=details,
            tooltip="\n".join(p.full for p in parts),
            share=self.rows / all_rows,
            kind="inner" if self.children else "cut" if self.is_cut else "leaf",
            children=[child.box(all_rows) for child in self.children],
        )


@dataclass(frozen=True)
class Rules:
    title: str
    root: Node
    notes: list[str]

    def text(self) -> str:
        return "\n".join([self.title, "", *self.root.lines(), "", *self.notes]).rstrip()

    def svg(self) -> str:
        return tree_picture(self.title, self.root.box(self.root.rows), self.notes)

    __str__ = text
    _repr_svg_ = svg


class _Reader:
    def __init__(self, model: TreeModel | LinearTreeModel, schema: Schema) -> None:
        self.has_stars = False
        self._model, self._columns = model, schema.columns
        self._column, self._nodes = schema.columns[model.variable.position], list_nodes(model.trees)
        self._pools = model.leaves() if isinstance(model, LinearTreeModel) else model.pools
        self._leaf_ranges = self._nodes.leaf_ranges()

    def _prediction(self, donors: Any) -> Phrase:
        y, weights = self._model.variable.y[donors], self._model.variable.weights[donors]
        shares = weights / weights.sum()
        if not self._column.categorical:
            return Phrase(*[f"mean {spell_number(self._column, shares @ y)}"] * 2)
        shares = np.bincount(y.astype(np.int64), shares)
        level = spell_value(self._column, float(shares.argmax()))
        return Phrase(*(f"{text} {shares.max():.0%}" for text in (level, shortened(level))))

    def _equation(self, leaf: int) -> list[Phrase]:
        if not isinstance(self._model, LinearTreeModel):
            return []
        intercepts, offsets, terms = self._model.models
        centre, exponent = centre_and_exponent(self._model.variable.y)
        intercept = spell_number(self._column, float(unscaled(intercepts[leaf], centre, exponent)))

        def spelled(brief: bool) -> Iterator[str]:
            yield f"{spell_column(self._column.name, brief=brief)} = {intercept}"
            for term in terms[offsets[leaf] : offsets[leaf + 1]]:
                column, slope = self._columns[term["column"]], np.ldexp(term["slope"], exponent)
                shift = f"- {spell_number(column, term['mean'], 5)}".replace("- -", "+ ")
                name = spell_column(column.name, brief=brief)
                yield f"{'-' if slope < 0 else '+'} {rounded(abs(float(slope)))} ({name} {shift})"

        return list(map(Phrase, spelled(False), spelled(True)))

    def _condition(self, split: Any, side: int) -> Phrase:
        column = self._columns[split["predictor"]]
        phrase = condition(column, split, self._model.trees.rare_levels, side)
        test = phrase.full.removeprefix(spell_column(column.name))
        self.has_stars |= test.startswith((" <=*", " >*"))
        return phrase

    def _surrogates(self, split: Any) -> Iterator[Phrase]:
        """Yield, best first, the conditions that stand in for the left side's."""
        while split["surrogate"] != NO_SURROGATE:
            split = self._model.trees.splits[split["surrogate"]]
            phrase = self._condition(split, LEFT if split["left"] > split["right"] else RIGHT)
            yield Phrase(*(f"{text} ({split['score']:.0%})" for text in phrase))

    def node(self, number: int, taken: Phrase, depth: int) -> Node:
        first, after = self._leaf_ranges[number]
        donors = self._pools.donors[self._pools.offsets[first] : self._pools.offsets[after]]
        node = Node(taken, donors.size, self._prediction(donors), int(after - first))
        if (reference := self._nodes.reference[number]) < 0:
            node.equation = self._equation(~reference)
        elif depth:
            split = self._model.trees.splits[reference]
            node.children = [
                self.node(child, self._condition(split, side), depth - 1)
                for side, child in ((LEFT, number + 1), (RIGHT, self._nodes.after[number + 1]))
            ]
            node.children[LEFT].surrogates = list(self._surrogates(split))
        return node


def rules_of(
    model: TreeModel | LinearTreeModel, schema: Schema, title: str, depth: int, notes: list[str]
) -> Rules:
    reader = _Reader(model, schema)
    root = reader.node(0, Phrase("all rows", "all rows"), depth)
    shown = list(root.descendants())
    legend = {
        "n counts the training rows in which the column is observed.": True,
        "<=* and >* also take the rows in which the predictor is missing.": reader.has_stars,
        "Surrogates (with their agreement) stand in for a split's missing predictor.": any(
            node.surrogates for node in shown
        ),
        "In an equation, a missing predictor makes its term zero.": any(
            len(node.equation) > 1 for node in shown
        ),
        f"Cut at depth {depth}; the whole tree has {root.leaves:,} leaves.": any(
            node.is_cut for node in shown
        ),
    }
    return Rules(title, root, [note for note, applies in legend.items() if applies] + notes)
