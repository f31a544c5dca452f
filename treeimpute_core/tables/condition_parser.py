"""Reading a condition that a user wrote. It is parsed as Python's syntax and never executed."""

import ast
import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pandas as pd

from treeimpute_core.errors import InputError, unknown_name
from treeimpute_core.settings import label_of
from treeimpute_core.tables.cells import family_of
from treeimpute_core.tables.conditions import Combination, Comparison, Condition, as_stored, joined
from treeimpute_core.tables.schema import Column, Schema

MAX_LENGTH = 10_000
_EXAMPLE = "write it like EARNER == 'Y' and AGE >= 16"
# Quoted text is matched too, so that backticks inside it are left alone.
_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`((?:``|[^`])*)`""")
_ORDERS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_MIRRORED = str.maketrans("<>", "><")

_Reader = Callable[[Column, Any], float]


def _syntax(text: str) -> ast.expr:
    quoted: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        quoted[f"_quoted_{len(quoted)}_"] = match[1].replace("``", "`")
        return f" _quoted_{len(quoted) - 1}_ "

    if len(text) > MAX_LENGTH:
        raise InputError(f"a condition may have at most {MAX_LENGTH:,} characters")
    try:
        # In brackets, a condition may span lines.
        tree = ast.parse(f"({_QUOTED.sub(stand_in, text)}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"cannot read the condition {text!r}; {_EXAMPLE}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = quoted.get(node.id, node.id)
    return tree


def _constant(node: ast.expr) -> Any:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        if isinstance(number := _constant(node.operand), int | float):
            return -number
    elif isinstance(node, ast.Constant) and isinstance(node.value, str | int | float):
        return node.value
    raise InputError(f"{ast.unparse(node)} is not a number or quoted text")


def _number(column: Column, value: Any) -> float:
    """Return a value as the matrix holds it."""
    if column.categorical:
        labels = [label_of(level) for level in column.levels.to_pylist()]
        if label_of(value) not in labels:
            raise unknown_name(f"level of {column.name!r}:", value, labels, secret=True)
        return labels.index(label_of(value))
    family = str(family_of(column.levels.type))
    try:
        if family.startswith("dates") and isinstance(value, str):
            moment = pd.to_datetime(value, format="ISO8601")
            zone = getattr(column.levels.type, "tz", None)
            return float((moment if moment.tz else moment.tz_localize(zone)).timestamp())
        if not family.startswith("dates") and not isinstance(value, str):
            return as_stored(column, float(value))
    except (ValueError, OverflowError):
        pass
    example = "a date such as '2024-12-31'" if family.startswith("dates") else "a number"
    raise InputError(f"{column.name!r} must be compared with {example}, not {value!r}")


def _number_or_nan(column: Column, value: Any) -> float:
    # Read from text, the level '1' may have become a number.
    with suppress(ValueError, InputError):
        return _number(column, value)
    with suppress(ValueError, InputError):
        return _number(column, float(value))
    return math.nan


def _comparison(
    left: ast.expr, symbol: ast.cmpop, right: ast.expr, schema: Schema, read: _Reader
) -> Condition:
    mirrored = not isinstance(left, ast.Name)
    name, value = (right, left) if mirrored else (left, right)
    if not isinstance(name, ast.Name):
        raise InputError("one side of a comparison must be a column")
    if name.id not in schema.positions:
        raise unknown_name("column", name.id, schema.positions)
    position = schema.positions[name.id]
    column = schema.columns[position]
    if type(symbol) in _ORDERS:
        if column.categorical:
            raise InputError(f"{name.id!r} is categorical; compare it by ==, != or in")
        order = _ORDERS[type(symbol)].translate(_MIRRORED if mirrored else {})
        return Comparison(column, position, order, (read(column, _constant(value)),))
    if isinstance(symbol, ast.Is | ast.IsNot):
        raise InputError("use == or != in place of is")
    if mirrored and isinstance(symbol, ast.In | ast.NotIn):
        raise InputError("write the column before in, and a list of values after it")
    listed = value.elts if isinstance(value, ast.Tuple | ast.List | ast.Set) else [value]
    equals = Comparison(column, position, "in", tuple(read(column, _constant(v)) for v in listed))
    return Combination("not", (equals,)) if isinstance(symbol, ast.NotEq | ast.NotIn) else equals


def _condition(node: ast.expr, schema: Schema, read: _Reader) -> Condition:
    if isinstance(node, ast.BoolOp):
        word = "and" if isinstance(node.op, ast.And) else "or"
        return Combination(word, tuple(_condition(part, schema, read) for part in node.values))
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return Combination("not", (_condition(node.operand, schema, read),))
    if not isinstance(node, ast.Compare):
        raise InputError(_EXAMPLE)
    sides = [node.left, *node.comparators]
    parts = [
        _comparison(sides[i], symbol, sides[i + 1], schema, read)
        for i, symbol in enumerate(node.ops)
    ]
    return joined("and", parts)


def names_in(text: str) -> set[str]:
    """Return the words of a condition that can only be column names."""
    return {node.id for node in ast.walk(_syntax(text)) if isinstance(node, ast.Name)}


def parse_condition(text: str, schema: Schema, *, strict: bool = True) -> Condition:
    """Unless `strict`, a value that its column cannot hold is no error, and matches no cell."""
    tree = _syntax(text)
    try:
        return _condition(tree, schema, _number if strict else _number_or_nan)
    except RecursionError:
        raise InputError(f"the condition {text[:40]!r}... is nested too deeply") from None
    except InputError as error:
        raise InputError(f"in the condition {text!r}: {error}") from None
