"""Numbers and booleans in text: reading them, and spelling fills the same way."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treeimpute_core.tables.files.cells import (
    N_STYLE_CELLS,
    Mask,
    as_mask,
    holds_any,
    joined,
    matches,
)

SPACES = " \u00a0\u202f"
GROUP_MARKS = {".": ",'\u2019" + SPACES, ",": ".'\u2019" + SPACES}
CURRENCIES = "$€£¥₹"
PREFIX = f"[{CURRENCIES}][{SPACES}]?"
SUFFIX = f"[{SPACES}]?[%{CURRENCIES}]"


@dataclass(frozen=True)
class NumberStyle:
    """How a column spells its numbers."""

    decimal: str = "."
    group: str = ""
    min_places: int = 0
    prefix: str = ""
    suffix: str = ""

    def spell(self, values: pa.Array) -> pa.Array:
        """Write numbers in this style. Places are padded but never rounded away."""
        text = values.cast(pa.string())
        if self.min_places:
            text = pc.replace_substring_regex(text, r"^(-?\d+)$", r"\1.")
            text = pc.replace_substring_regex(text, r"\.\d*$", r"\0" + "0" * self.min_places)
            text = pc.replace_substring_regex(text, rf"(\.\d{{{self.min_places}}}\d*?)0*$", r"\1")
        if self.decimal != ".":
            text = pc.replace_substring(text, ".", self.decimal)
        while self.group and matches(text, r"-?\d{4}.*").any():
            text = pc.replace_substring_regex(text, r"^(-?\d+)(\d{3})", rf"\1{self.group}\2")
        if self.prefix or self.suffix:
            text = pc.replace_substring_regex(text, "^(-?)(.+)", rf"\1{self.prefix}\2{self.suffix}")
        return text


@dataclass(frozen=True)
class BooleanStyle:
    """How a column spells true and false."""

    true: str = "true"
    false: str = "false"

    def spell(self, values: pa.Array) -> pa.Array:
        """Write booleans in this style."""
        return pc.if_else(values, self.true, self.false)


def read_booleans(text: pa.Array) -> tuple[pa.Array, BooleanStyle] | None:
    """Read true and false in any letter case, or return None if there is anything else."""
    first = text[0].as_py()
    if first.lower() not in ("true", "false") or not matches(text, "(?i)true|false").all():
        return None
    case = str.upper if first.isupper() else str.lower if first.islower() else str.title
    return pc.equal(pc.ascii_lower(text), "true"), BooleanStyle(case("true"), case("false"))


def are_numbers(text: pa.Array, decimal: str) -> Mask:
    """Say which cells are numbers with this decimal mark, and with the column's usual unit."""
    if _is_plain(text, ".") and decimal == "." and try_cast(text, pa.float64()) is not None:
        return np.ones(len(text), np.bool_)
    mark, group = re.escape(decimal), f"[{GROUP_MARKS[decimal]}]"
    plain = rf"(?:\d+(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?"
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:{mark}\d*)?"
    digits = f"(?:{plain}|{grouped}|(?i:inf|infinity))"
    numeric = matches(text, f"(?:[+\u2212-]?(?:{PREFIX})?|{PREFIX}-){digits}(?:{SUFFIX})?")
    if numeric.any() and holds_any(text, f"%{CURRENCIES}"):
        units = pc.replace_substring_regex(pc.filter(text, numeric), f"[^%{CURRENCIES}]+", "")
        codes = units.dictionary_encode().indices.to_numpy()
        numeric[numeric.copy()] = codes == np.bincount(codes).argmax()
    return numeric


def fitting_decimals(text: pa.Array) -> list[str]:
    """Return the decimal marks with which every cell is a number."""
    return [
        decimal
        for decimal in (".," if holds_any(text, ".,") else ".")
        if are_numbers(text[:20], decimal).all() and are_numbers(text, decimal).all()
    ]


def are_codes(text: pa.Array) -> Mask:
    """Say which whole numbers look like labels: zero-padded, or too long for 64 bits."""
    if holds_any(text, ".,"):
        return np.zeros(len(text), np.bool_)
    codes = as_mask(pc.starts_with(text, "0")) & as_mask(pc.greater(pc.binary_length(text), 1))
    codes[codes.copy()] = matches(pc.filter(text, codes), r"\d+")
    long = as_mask(pc.greater(pc.binary_length(text), 18))
    if try_cast(pc.filter(text, long), pa.int64()) is None:
        codes |= long & matches(text, r"-?\d+")
    return codes


def _is_plain(text: pa.Array, decimal: str) -> bool:
    return not joined(text).translate(None, b"0123456789-eE" + decimal.encode())


def try_cast(values: pa.Array, target: pa.DataType) -> pa.Array | None:
    """Cast without loss, or return None."""
    try:
        # A failing cast is slow, so the first few values go ahead.
        values[:20].cast(target)
        return values.cast(target)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def read_numbers(text: pa.Array, decimal: str, widen: bool) -> tuple[pa.Array, NumberStyle]:
    """Read cells that pass `are_numbers`. Unless `widen`, a column like 3.0, 4.0 is whole."""
    group = prefix = suffix = ""
    if not _is_plain(text, decimal):
        first = text[0].as_py()
        prefix = "".join(re.findall(f"^-?({PREFIX})", first))
        suffix = "".join(re.findall(f"{SUFFIX}$", first))
        text = pc.replace_substring_regex(text, rf"^\+|{PREFIX}|{SUFFIX}$", "")
        text = pc.replace_substring(text, "\u2212", "-")
        marks = [mark for mark in GROUP_MARKS[decimal] if mark.encode() in joined(text)]
        for group in marks:
            text = pc.replace_substring(text, group, "")
    if decimal != ".":
        text = pc.replace_substring(text, decimal, ".")
    fractions = pc.replace_substring_regex(text[:N_STYLE_CELLS], r"^[^.]*\.?|[eE].*", "")
    min_places = pc.min(pc.binary_length(fractions)).as_py()
    values = None
    if not holds_any(text, "."):
        values = try_cast(text, pa.int64())
    elif not widen and min_places <= 1 and matches(text, r"-?\d+(?:\.0)?").all():
        values = try_cast(pc.replace_substring(text, ".0", ""), pa.int64())
    if values is None:
        values = text.cast(pa.float64())
        # R writes the 100000 in a column of counts as 1e+05.
        if not widen and holds_any(text, "e") and matches(text, r"-?(\d{1,15}|\de\+0\d)").all():
            values = values.cast(pa.int64())
    return values, NumberStyle(decimal, group, min_places, prefix, suffix)
