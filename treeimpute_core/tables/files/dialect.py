"""From the bytes of a delimited file to its header and raw cells."""

import codecs
import re
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from treeimpute_core.errors import InputError
from treeimpute_core.tables.files.cells import (
    always_quoted,
    among,
    as_mask,
    holds_any,
    joined,
    matches,
    unquote,
)
from treeimpute_core.tables.files.database import connect
from treeimpute_core.tables.files.options import FileOptions

MAX_COLUMNS = 20_000
MAX_ROW_BYTES = 16 << 20
MAX_TITLE_LINES = 20
SAMPLE_LINES = 200
LINE_END = rb"(?:\r\n|\n|\r)"


@dataclass(frozen=True)
class Grid:
    """A delimited file as typed: enough to write it again."""

    separator: str
    line_end: str
    encoding: str
    preamble: str  # the byte-order mark and the lines above the header
    header: list[str | None]  # raw; None where the rows are wider than the header
    names: list[str | None]  # None for an unnamed, empty column that trailing separators make
    columns: list[pa.Array]  # raw
    n_blank_rows_below: int

    @property
    def header_is_quoted(self) -> bool:
        """Say if every name is in quotes, as R writes them."""
        return always_quoted(pa.array([cell for cell in self.header if cell], pa.string()))


def read_grid(data: bytes, usual_separator: str, options: FileOptions) -> Grid:
    """Split a file into raw cells, without its title and its blank rows."""
    data = _as_utf8(data, options.encoding)
    start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    separator = options.separator
    if hint := re.compile(rb'"?sep=([ -~\t])"?' + LINE_END).match(data, start):
        separator = separator or hint[1].decode()
    for _ in range(options.skip_rows or bool(hint)):
        if not (line_end := re.compile(LINE_END).search(data, start)):
            raise InputError("skip_rows leaves no header")
        start = line_end.end()
    separator = separator or _separator(data[start : start + (1 << 18)], usual_separator)
    top = start = _skip(rb"(?:[ \t]*" + LINE_END + b")*", data, start)
    if options.skip_rows is None:
        start = _skip_title(data, start, separator)
    if not re.compile(rb"\S").search(data, start):
        raise InputError("the file is empty")

    cells, header_end = _first_row(data, start, separator)
    body = _skip(LINE_END + b"?", data, header_end)
    first_row = _first_row(data, body, separator)[0]
    if not (options.separator or hint):
        _refuse_rival_separator(cells, first_row, separator)
    header = _widen(cells, first_row)
    columns = _split(data[body:], separator, len(header))
    names = _names(header, columns)
    if options.skip_rows is None:
        _refuse_numbers_as_names(names, below_title=start > top)
    columns, n_blank_rows_below = _settle_empty_rows(columns, options)
    return Grid(
        separator=separator,
        line_end=data[header_end:body].decode() or "\n",
        encoding=options.encoding,
        preamble=data[:start].decode(),
        header=header,
        names=names,
        columns=columns,
        n_blank_rows_below=n_blank_rows_below,
    )


def _as_utf8(data: bytes, encoding: str) -> bytes:
    advice = f"the file is not {encoding} text; set encoding, for example to cp1252 or utf-16"
    try:
        text = data.decode(encoding)
    except UnicodeError:
        raise InputError(advice) from None
    if "\0" in text[:4]:
        raise InputError(advice)
    return data if encoding == "utf-8" else text.encode()


def _skip(pattern: bytes, data: bytes, start: int) -> int:
    found = re.compile(pattern).match(data, start)
    return found.end() if found else start


def _separator(head: bytes, usual: str) -> str:
    """Ask DuckDB, unless the head of the file leaves no choice."""
    # What quoted cells hold is no evidence, and their line breaks mislead DuckDB.
    lines = re.sub(rb'(?<![^,;\t|\r\n ])(?:"[^"]*+"?)+', b"x", head).splitlines()
    sample = b"\n".join(lines[: min(SAMPLE_LINES, max(2, len(lines) - 1))]) + b"\n"
    present = [candidate for candidate in ",;\t|" if candidate.encode() in sample]
    if present in ([], [usual]):
        return usual
    if len(present) == 1 and present[0].encode() in lines[0]:
        return present[0]

    import duckdb

    # The copy also keeps the user's path, which DuckDB would take for a pattern, out of the query.
    with tempfile.TemporaryDirectory() as folder, connect() as database:
        path = Path(folder, "sample.csv")
        path.write_bytes(sample.decode(errors="ignore").encode())
        # The later passes allow for a title, then for ragged rows.
        for leniency in ("skip=0", "ignore_errors=false", "ignore_errors=true"):
            try:
                [(separator, columns)] = database.execute(
                    "SELECT Delimiter, Columns FROM sniff_csv(?, all_varchar=true, "
                    f"""quote='"', escape='"', comment='', {leniency})""",
                    [str(path)],
                ).fetchall()
            except duckdb.Error:
                continue
            if len(columns) > 1:
                return str(separator)
    return usual


def _skip_title(data: bytes, start: int, separator: str) -> int:
    """Skip lines with only their first cell filled, if a wider line follows them."""
    between = re.escape(separator).encode()
    line = rb'(?:"[^"]*"|[^%b\r\n]*)[%b ]*+(?>%b|\Z)' % (between, between, LINE_END)
    title = rb"(?:%b){0,%d}+(?!%b)" % (line, MAX_TITLE_LINES, line)
    return _skip(title, data, start)


def _first_row(data: bytes, start: int, separator: str) -> tuple[list[str], int]:
    """Return the raw cells of the row at `start`, and where it ends."""
    cell = rb'(?: *(?:"[^"]*")+)?[^%b\r\n]*' % re.escape(separator).encode()
    cells: list[str] = []
    while len(cells) < MAX_COLUMNS:
        end = _skip(cell, data, start)
        cells.append(data[start:end].decode())
        if data[end : end + 1] != separator.encode():
            return cells, end
        start = end + 1
    raise InputError(f"the file has more than {MAX_COLUMNS:,} columns")


def _refuse_rival_separator(header: list[str], first_row: list[str], separator: str) -> None:
    """Refuse a file like "price, net;count" over "1,5;2", which splits evenly in two ways."""
    bare = ["".join(cell for cell in row if '"' not in cell) for row in (header, first_row)]
    for rival in ";\t":
        if separator == "," and bare[0].count(rival) == bare[1].count(rival) > 0:
            raise InputError(f"cells could be split at ',' or at {rival!r}; set separator")


def _widen(header: list[str], first_row: list[str]) -> list[str | None]:
    """Allow for rows that end with a separator, and for the row names of R's write.table."""
    if len(first_row) == len(header) + 1:
        if all(cell.startswith('"') for cell in (*header, first_row[0])):
            return [None, *header]
        if not first_row[-1].strip():
            return [*header, None]
    return [*header]


def _split(body: bytes, separator: str, width: int) -> list[pa.Array]:
    """Split rows into raw cells. The quotes are kept because they tell "NA" from NA."""
    if not body:
        return [pa.array([], pa.string())] * width
    has_quotes = b'"' in body
    if has_quotes:
        between = re.escape(separator).encode()
        body = re.sub(rb'(%b) +"(?=[^"%b\r\n])' % (between, between), rb'\1"', body)
        # A tripled quote still opens or closes a cell, and leaves a literal quote in it.
        body = body.replace(b'"', b'"""')
    ragged: list[str] = []
    n_skipped = 0

    def on_ragged(row: csv.InvalidRow) -> str:
        nonlocal n_skipped
        if not row.text.strip():
            n_skipped += 1
            return "skip"
        ragged.append(
            f"data row {row.number - n_skipped} has {row.actual_columns} cells but the header has "
            f"{width}; mend the row or its quotes, or set separator or skip_rows"
        )
        return "error"

    keys = [str(position) for position in range(width)]
    try:
        table = csv.read_csv(
            pa.BufferReader(body),
            # Rows are numbered only when one thread reads them.
            csv.ReadOptions(column_names=keys, use_threads=False, block_size=MAX_ROW_BYTES),
            csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=has_quotes,
                ignore_empty_lines=width > 1,
                invalid_row_handler=on_ragged,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        too_long = f"a quote is never closed, or a row is longer than {MAX_ROW_BYTES >> 20} MB"
        raise InputError(ragged[0] if ragged else too_long) from None
    columns = [column.combine_chunks() for column in table.columns]
    return [_restore_quotes(raw) for raw in columns] if has_quotes else columns


def _restore_quotes(raw: pa.Array) -> pa.Array:
    """Undo the tripling, and refuse a quote that swallowed its neighbours."""
    if not holds_any(raw, '"'):
        return raw
    quoted = pc.starts_with(raw, '"')
    broken = as_mask(quoted) & ~matches(raw, r'"(?:[^"]|""")*"\s*|"[^"\r\n]*"[^"]*')
    if broken.any():
        raise InputError(
            f"data row {broken.argmax() + 1} has a stray quote; close it, or double it inside text"
        )
    if b'"""' not in joined(raw):
        return raw
    return pc.if_else(
        quoted, pc.replace_substring(raw, '"""', '""'), pc.replace_substring(raw, '"""', '"')
    )


def _names(header: list[str | None], columns: list[pa.Array]) -> list[str | None]:
    names: list[str | None] = unquote(pa.array([cell or "" for cell in header])).to_pylist()
    # R and pandas leave the first column, their row labels, unnamed.
    for position in range(1, len(names)):
        if names[position] == "":
            if not among(unquote(columns[position]), ("",)).all():
                raise InputError(
                    f"column {position + 1} has no name; name it, "
                    "or set skip_rows to the number of lines above the header"
                )
            names[position] = None
    return names


def _refuse_numbers_as_names(names: list[str | None], below_title: bool) -> None:
    """Refuse a header that looks like a record. Years and 0, 1, 2, ... run in order."""
    numbers = [name for name in names if name and re.fullmatch(r"-?\d+([.,]\d+)?", name)]
    whole = [int(name) for name in numbers if name.isdigit()]
    in_order = len(whole) == len(numbers) and whole in (sorted(whole), sorted(whole)[::-1])
    if not in_order or (below_title and len(numbers) == len(names)):
        raise InputError(
            "the header looks like a row of data; add column names, or set separator, "
            "or set skip_rows to the number of lines above the header (0 for none)"
        )


def _settle_empty_rows(columns: list[pa.Array], options: FileOptions) -> tuple[list[pa.Array], int]:
    """Return the records, and the number of blank rows to write again below them."""
    if options.empty_rows == "keep":
        return columns, 0
    n_rows = len(columns[0])
    empty = np.arange(n_rows)
    # In a file of one column, "" is how writers tell a gap from a blank line.
    blanks = ("", '""') if len(columns) > 1 else ("",)
    for raw in columns:
        empty = empty[among(pc.utf8_trim_whitespace(raw.take(empty)), blanks)]
        if empty.size == 0:
            return columns, 0
    kept = np.delete(np.arange(n_rows), empty)
    columns = [raw.take(kept) for raw in columns]
    if options.empty_rows == "drop":
        return columns, 0
    advice = "set empty_rows to keep (a record with every cell missing) or drop (a blank row)"
    if empty[0] < kept.size:
        raise InputError(f"data row {empty[0] + 1} is empty; {advice}")
    warnings.warn(
        f"{empty.size} empty row(s) below the data are not read as records; {advice}", stacklevel=2
    )
    return columns, empty.size
