"""Conditions on a row, such as `EARNER == "Y" and AGE >= 16`, and their truth in a matrix."""

import datetime
import keyword
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from treeimpute_core.settings import label_of
from treeimpute_core.tables.cells import family_of, from_numbers
from treeimpute_core.tables.schema import Column
from treeimpute_core.trees.arrays import Floats

# A gap makes a comparison neither true nor false. So numbered, `and` is the minimum, `or` the
# maximum and `not` the complement (Kleene's logic).
FALSE, UNKNOWN, TRUE = 0.0, 0.5, 1.0

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": np.isin,
}


def spell_name(name: str) -> str:
    is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return name if is_plain else f"`{name.replace('`', '``')}`"


def spell_value(column: Column, number: float) -> str:
    """Write a level number or a number as a condition would."""
    if column.categorical:
        level = column.levels[int(number)].as_py()
        is_number = family_of(column.levels.type) == "numbers"
        return (
            label_of(level) if is_number else repr(level if isinstance(level, bool) else str(level))
        )
    if str(family_of(column.levels.type)).startswith("dates"):
        moment: datetime.date = from_numbers(np.array([number]), column.levels.type)[0].as_py()
        return repr(moment.isoformat())
    return label_of(float(number))


@dataclass(frozen=True)
class Comparison:
    column: Column
    position: int
    symbol: str  # a key of COMPARISONS
    numbers: tuple[float, ...]  # one, unless the symbol is `in`

    def truth(self, values: Floats) -> Floats:
        x = values[:, self.position]
        holds = COMPARISONS[self.symbol](
            x, self.numbers if self.symbol == "in" else self.numbers[0]
        )
        return np.where(np.isnan(x), UNKNOWN, holds)

    def columns(self) -> set[str]:
        return {self.column.name}

    def __str__(self) -> str:
        name, values = (
            spell_name(self.column.name),
            [spell_value(self.column, x) for x in self.numbers],
        )
        if self.symbol != "in":
            return f"{name} {self.symbol} {values[0]}"
        return f"{name} == {values[0]}" if len(values) == 1 else f"{name} in ({', '.join(values)})"


@dataclass(frozen=True)
class Combination:
    word: str  # and, or, not
    parts: tuple["Condition", ...]

    def truth(self, values: Floats) -> Floats:
        truths = np.array([part.truth(values) for part in self.parts])
        if self.word == "not":
            return np.asarray(TRUE - truths[0])
        return np.asarray(truths.min(axis=0) if self.word == "and" else truths.max(axis=0))

    def columns(self) -> set[str]:
        return set().union(*(part.columns() for part in self.parts))

    def __str__(self) -> str:
        parts = [f"({p})" if isinstance(p, Combination) else str(p) for p in self.parts]
        return f"not {parts[0]}" if self.word == "not" else f" {self.word} ".join(parts)


Condition = Comparison | Combination


def to_json(condition: Condition) -> list[Any]:
    if isinstance(condition, Comparison):
        return [condition.symbol, condition.position, condition.numbers]
    return [condition.word, *map(to_json, condition.parts)]


def from_json(saved: list[Any], columns: tuple[Column, ...]) -> Condition:
    word, first, *rest = saved
    if word in COMPARISONS:
        return Comparison(columns[first], first, word, tuple(map(float, rest[0])))
    if word not in ("and", "or", "not"):
        raise ValueError("invalid condition")
    return Combination(word, tuple(from_json(part, columns) for part in (first, *rest)))
