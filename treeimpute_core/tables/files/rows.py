"""From the bytes of a delimited file to its raw cells, a block of rows at a time."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from treeimpute_core.errors import InputError
from treeimpute_core.tables.files.cells import (
    among,
    as_mask,
    holds_any,
    matches,
    quotes_only_enclose,
    trimmed,
    unquote,
)
from treeimpute_core.tables.files.dialect import LINE_END, Layout, read_layout
from treeimpute_core.tables.files.options import FileOptions

MAX_ROW_BYTES = 16 << 20
EMPTY_ROWS = "set empty_rows to keep (a record with every cell missing) or drop (a blank row)"
_TOO_LONG = f"a quote is never closed, or a row is longer than {MAX_ROW_BYTES >> 20} MB"


@dataclass(frozen=True)
class Grid:
    """Rows of a delimited file as typed: enough to write them again."""

    layout: Layout
    columns: list[pa.Array]  # raw
    n_blank_rows_below: int = 0

    @property
    def named(self) -> dict[str, pa.Array]:
        pairs = zip(self.layout.names, self.columns, strict=True)
        return {name: raw for name, raw in pairs if name is not None}

    @property
    def n_rows(self) -> int:
        return len(self.columns[0])


def read_grids(
    chunks: Iterator[bytes], usual_separator: str, options: FileOptions
) -> Iterator[Grid]:
    """Yield at least one grid, and about one for each of the equally long chunks."""
    chunks = _as_utf8(chunks, options.encoding)
    head = [next(chunks, b"")]
    head += islice(chunks, (MAX_ROW_BYTES - 1) // max(len(head[0]), 1))
    layout = read_layout(b"".join(head), usual_separator, options)
    n_records = n_blank = 0
    for columns in _blocks(chain(head, chunks), layout):
        _refuse_unnamed(layout, columns)
        empty = _empty_rows(columns) if options.empty_rows != "keep" else np.arange(0)
        if empty.size:
            kept = np.delete(np.arange(len(columns[0])), empty)
            columns = [raw.take(kept) for raw in columns]
        if options.empty_rows is None:
            first = 0 if n_blank else min(empty[:1], default=len(columns[0]))
            if first < len(columns[0]):
                raise InputError(f"data row {n_records + first + 1} is empty; {EMPTY_ROWS}")
            n_records, n_blank = n_records + len(columns[0]), n_blank + empty.size
        yield Grid(layout, columns, 0 if options.empty_rows else empty.size)


def joined_grid(grids: list[Grid]) -> Grid:
    if len(grids) == 1:
        return grids[0]
    try:
        columns = [pa.concat_arrays(raw) for raw in zip(*(g.columns for g in grids), strict=True)]
    except pa.ArrowInvalid:
        raise InputError("a column holds more than 2 GB of text") from None
    return Grid(grids[0].layout, columns, sum(grid.n_blank_rows_below for grid in grids))


def _as_utf8(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    advice = f"the file is not {encoding} text; set encoding, for example to cp1252 or utf-16"
    try:
        for number, text in enumerate(codecs.iterdecode(chunks, encoding)):
            if number == 0 and "\0" in text[:4]:
                raise InputError(advice)
            yield text.encode()
    except UnicodeError:
        raise InputError(advice) from None


def _blocks(chunks: Iterator[bytes], layout: Layout) -> Iterator[list[pa.Array]]:
    """Cut the text below the header between rows, and split each piece into cells."""
    data, n_to_skip, n_rows = b"", layout.body_start, 0
    for chunk in chunks:
        # A last \r may be half of a line end.
        if end := max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1:
            try:
                columns = _split(data[:end], layout, n_rows)
            except InputError:  # as it does if the cut falls inside a quoted cell
                end = _end_of_whole_rows(data[:end], layout.separator)
                columns = _split(data[:end], layout, n_rows)
            n_rows += len(columns[0])
            yield columns
        if len(data) - end > MAX_ROW_BYTES:
            raise InputError(_TOO_LONG)
        data, n_to_skip = data[end:] + chunk[n_to_skip:], max(n_to_skip - len(chunk), 0)
    yield _split(data, layout, n_rows)


def _end_of_whole_rows(data: bytes, separator: str) -> int:
    between = re.escape(separator).encode()
    cell = rb'(?: *(?>(?:"[^"]*+")+)(?!")|(?! *"))[^%b\r\n]*+' % between
    row = rb"%b(?>(?:%b%b)*)%b" % (cell, between, cell, LINE_END)
    # Without the (?!), early releases of Python 3.11 would keep part of an unfinished row.
    rows = re.match(rb"(?:%b|(?!))*+" % row, data)
    return rows.end() if rows else 0


def _split(body: bytes, layout: Layout, n_rows_above: int) -> list[pa.Array]:
    """Split rows into raw cells. The quotes are kept because they tell "NA" from NA."""
    separator, width = layout.separator, len(layout.header)
    if not body:
        return [pa.array([], pa.string())] * width
    has_quotes = b'"' in body
    if has_quotes:
        if b' "' in body:
            between = re.escape(separator).encode()
            body = re.sub(rb'(%b) +"(?=[^"%b\r\n])' % (between, between), rb'\1"', body)
        # A tripled quote still opens or closes a cell, and leaves a literal quote in it.
        body = body.replace(b'"', b'"""')
    keys = [str(position) for position in range(width)]

    def parse(on_ragged: Callable[[csv.InvalidRow], str] | None = None, **how: object) -> pa.Table:
        return csv.read_csv(
            pa.BufferReader(body),
            csv.ReadOptions(column_names=keys, **how),
            csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=has_quotes,
                ignore_empty_lines=width > 1,
                invalid_row_handler=on_ragged,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
        )

    table = None
    # Arrow drops the \n of a quoted \r\n that lies across two of its blocks.
    if not (has_quotes and b"\r" in body):
        with suppress(pa.ArrowInvalid):
            table = parse()
    if table is None:
        # Rows are numbered only when one thread reads them, and a long one needs a long block.
        serially = partial(parse, use_threads=False, block_size=len(body) + 1)
        table = _naming_ragged_rows(serially, n_rows_above)
    columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
    return [_restore_quotes(raw, n_rows_above) for raw in columns] if has_quotes else columns


def _naming_ragged_rows(parse: Callable[..., pa.Table], n_rows_above: int) -> pa.Table:
    ragged: list[str] = []
    n_skipped = 0

    def on_ragged(row: csv.InvalidRow) -> str:
        nonlocal n_skipped
        if not row.text.strip():
            n_skipped += 1
            return "skip"
        ragged.append(
            f"data row {n_rows_above + row.number - n_skipped} has {row.actual_columns} cells but "
            f"the header has {row.expected_columns}; mend the row or its quotes, "
            "or set separator or skip_rows"
        )
        return "error"

    try:
        return parse(on_ragged)
    except pa.ArrowInvalid:
        raise InputError(ragged[0] if ragged else _TOO_LONG) from None


def _restore_quotes(raw: pa.Array, n_rows_above: int) -> pa.Array:
    """Undo the tripling, and refuse a quote that swallowed its neighbours."""
    if not holds_any(raw, '"') or quotes_only_enclose(raw):
        return raw
    quoted = pc.starts_with(raw, '"')
    broken = as_mask(quoted) & ~matches(raw, r'"(?:[^"]|""")*"\s*|"[^"\r\n]*"[^"]*')
    if broken.any():
        raise InputError(
            f"data row {n_rows_above + broken.argmax() + 1} has a stray quote; "
            "close it, or double it inside text"
        )
    return pc.if_else(
        quoted, pc.replace_substring(raw, '"""', '""'), pc.replace_substring(raw, '"""', '"')
    )


def _refuse_unnamed(layout: Layout, columns: list[pa.Array]) -> None:
    for position, name in enumerate(layout.names):
        if name is None and not among(unquote(columns[position]), ("",)).all():
            raise InputError(
                f"column {position + 1} has no name; name it, "
                "or set skip_rows to the number of lines above the header"
            )


def _empty_rows(columns: list[pa.Array]) -> NDArray[np.int64]:
    empty = np.arange(len(columns[0]))
    # In a file of one column, "" is how writers tell a gap from a blank line.
    blanks = ("", '""') if len(columns) > 1 else ("",)
    for raw in columns:
        cells = raw if empty.size == len(raw) else raw.take(empty)
        if not (empty := empty[among(trimmed(cells), blanks)]).size:
            break
    return empty
