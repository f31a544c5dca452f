"""Operations on arrays of CSV cells. A raw cell is as typed, with its quotes and padding."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

# Upper-case spellings of a gap. "None" and "-" are absent because they can also mean zero.
GAP_WORDS = ("NA", "N/A", "#N/A", "#NA", "<NA>", "N.A.", "NAN", "NAT", "NULL", "\\N", "?", ".")
QUOTED = r'"(?:[^"]|"")*"'
IN_QUOTES = r'(?s) *".*'
N_STYLE_CELLS = 1000  # enough to see how a column is spelled
SET_KIND = "set its kind (--kind COLUMN=categorical)"


def as_mask(flags: pa.Array) -> Mask:
    """Turn Arrow booleans without nulls into numpy's."""
    return np.asarray(flags.to_numpy(zero_copy_only=False), dtype=np.bool_)


def matches(cells: pa.Array, pattern: str) -> Mask:
    """Say which cells match `pattern` from end to end."""
    return as_mask(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def among(cells: pa.Array, words: tuple[str, ...]) -> Mask:
    """Say which cells are one of `words`."""
    return as_mask(pc.is_in(cells, pa.array(words, pa.string())))


def joined(cells: pa.Array) -> bytes:
    """Return the bytes of all cells, end to end."""
    if len(cells) == 0:
        return b""
    _, offsets, data = cells.buffers()
    ends = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    return bytes(memoryview(data)[ends[0] : ends[-1]])


def holds_any(cells: pa.Array, characters: str) -> bool:
    """Say if any of the characters occurs. It is far cheaper than a pass over the cells."""
    data = joined(cells)
    return any(character.encode() in data for character in characters)


def unquote(raw: pa.Array) -> pa.Array:
    """Return the text that raw cells stand for. Spaces inside quotes are part of it."""
    text = pc.utf8_trim_whitespace(raw)
    if not holds_any(text, '"'):
        return text
    inner = pc.replace_substring(pc.utf8_slice_codeunits(text, 1, -1), '""', '"')
    return pc.if_else(matches(text, QUOTED), inner, text)


def quote(text: pa.Array, where: Mask | bool) -> pa.Array:
    """Put the chosen cells in quotes."""
    if not np.any(where):
        return text
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(where, quoted, text)


def always_quoted(raw: pa.Array) -> bool:
    """Say if every cell is in quotes, even one that does not need them."""
    return bool(matches(raw, r'\s*"[^,;\t|"\r\n]*"\s*').any() and matches(raw, IN_QUOTES).all())


def needs_quotes(text: pa.Array, separator: str) -> Mask:
    """Say which texts would be split, trimmed or taken for a gap if written bare."""
    words = "|".join(re.escape(word) for word in GAP_WORDS)
    return matches(text, rf'(?is)\s.*|.*\s|.*["\r\n{re.escape(separator)}].*|{words}|')
