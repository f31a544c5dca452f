"""Writing a table as delimited text, with a source file's cells as they were typed."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from treeimpute_core.errors import InputError
from treeimpute_core.tables.files.cells import (
    IN_QUOTES,
    N_STYLE_CELLS,
    always_quoted,
    holds_any,
    joined,
    matches,
    needs_quotes,
    quote,
)
from treeimpute_core.tables.files.columns import Spelling, Style
from treeimpute_core.tables.files.dates import DateStyle
from treeimpute_core.tables.files.dialect import Grid
from treeimpute_core.tables.files.numbers import BooleanStyle, NumberStyle, try_cast

CELLS_PER_BATCH = 1 << 21


def fresh_text(table: pa.Table, separator: str) -> Iterator[bytes]:
    """Yield, in UTF-8, a table that did not come from delimited text."""
    columns = [
        _spell(name, _plain(table[name]), separator, None, ".") for name in table.column_names
    ]
    if len(columns) == 1:
        # A bare gap would be a blank line, which readers skip.
        columns = [pc.if_else(pc.equal(columns[0], ""), '""', columns[0])]
    header = [_header_cell(name, separator, False) for name in table.column_names]
    yield (separator.join(header) + "\n").encode()
    yield from _lines(columns, separator, "\n")


def retyped_text(
    table: pa.Table, original: pa.Table, grid: Grid, spelling: Spelling, separator: str
) -> Iterator[bytes]:
    """Yield, in UTF-8, the source file with the cells that differ in `table` written anew."""
    positions = {name: position for position, name in enumerate(grid.names)}
    header_is_quoted = grid.header_is_quoted
    booleans = next((s for s in spelling.styles.values() if isinstance(s, BooleanStyle)), None)
    header: list[str | None] = []
    columns = []
    for name in table.column_names:
        values, style = _plain(table[name]), spelling.styles.get(name, booleans)
        if name not in positions:
            header.append(_header_cell(name, separator, header_is_quoted))
            columns.append(_spell(name, values, separator, style, spelling.decimal))
            continue
        position = positions[name]
        raw, before = grid.columns[position], _plain(original[name])
        changed = _changed(before, values)
        if separator != grid.separator:
            raw = _protect(raw, separator)
        if changed.true_count:
            observed = pc.indices_nonzero(before.is_valid())[:N_STYLE_CELLS]
            quoted = always_quoted(grid.columns[position].take(observed))
            fills = _spell(name, values.filter(changed), separator, style, spelling.decimal, quoted)
            raw = pc.replace_with_mask(raw, changed, fills)
        columns.append(raw)
        header.append(grid.header[position])
        while (position := position + 1) < len(grid.names) and grid.names[position] is None:
            header.append(grid.header[position])
            columns.append(grid.columns[position])

    cells = _protect(pa.array(header, pa.string()).drop_null(), separator).to_pylist()
    preamble = grid.preamble if separator == grid.separator else ""
    yield (preamble + separator.join(cells) + grid.line_end).encode()
    yield from _lines(columns, separator, grid.line_end)
    yield (separator * (len(columns) - 1) + grid.line_end).encode() * grid.n_blank_rows_below


def _plain(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return column.combine_chunks()


def _changed(before: pa.Array, after: pa.Array) -> pa.Array:
    changed = pc.xor(before.is_valid(), after.is_valid())
    if before.type == after.type and before.null_count < len(before):
        changed = pc.or_(changed, pc.not_equal(before, after).fill_null(False))
    return changed


def _header_cell(name: str, separator: str, quoted: bool) -> str:
    text = pa.array([name])
    return str(quote(text, quoted or needs_quotes(text, separator))[0].as_py())


def _protect(raw: pa.Array, separator: str) -> pa.Array:
    """Quote the bare cells that hold the separator."""
    if not holds_any(raw, separator):
        return raw
    return quote(raw, matches(raw, f"(?s).*{re.escape(separator)}.*") & ~matches(raw, IN_QUOTES))


def _spell(
    name: str,
    values: pa.Array,
    separator: str,
    style: Style | None,
    decimal: str,
    quoted: bool = False,
) -> pa.Array:
    """Return raw cells for values, in `style` if it suits their type. Gaps become empty cells."""
    kind, types = values.type, pa.types
    is_label = False
    if types.is_boolean(kind):
        text = (style if isinstance(style, BooleanStyle) else BooleanStyle()).spell(values)
    elif types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        if types.is_floating(kind):
            values = values.cast(pa.float32()) if types.is_float16(kind) else values
            values = pc.if_else(pc.is_nan(values), None, values)
        text = (style if isinstance(style, NumberStyle) else NumberStyle(decimal)).spell(values)
    elif isinstance(style, DateStyle) and (types.is_date(kind) or types.is_timestamp(kind)):
        text = style.spell(values)
    else:
        if types.is_timestamp(kind):
            seconds = try_cast(values, pa.timestamp("s", kind.tz))
            values = values if seconds is None else seconds
        is_label = not types.is_temporal(kind)
        text = try_cast(values, pa.string())
        if text is None:
            raise InputError(f"column {name!r} holds {kind}, which is not text; write Parquet")
    if quoted:
        text = quote(text, True)
    elif is_label:
        labels = text.dictionary_encode()
        levels = labels.dictionary
        text = quote(levels, needs_quotes(levels, separator)).take(labels.indices)
    else:
        return _protect(text.fill_null(""), separator)
    return text.fill_null("")


def _lines(columns: list[pa.Array], separator: str, line_end: str) -> Iterator[bytes]:
    n_rows = CELLS_PER_BATCH // max(len(columns), 1)
    for start in range(0, len(columns[0]) if columns else 0, n_rows):
        *cells, last = (column[start : start + n_rows] for column in columns)
        last = pc.binary_join_element_wise(last, line_end, "")
        yield joined(pc.binary_join_element_wise(*cells, last, separator))
