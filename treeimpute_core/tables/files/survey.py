"""Settling every column's type from all blocks of a text, in bounded memory.

A column with few distinct cells is tallied exactly. Of any other, a block is kept only if it reads
differently from all before it, so whatever could change the outcome is among the kept cells.
"""

import re
from collections.abc import Callable, Collection, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa

from treeimpute_core.errors import InputError
from treeimpute_core.tables.files import dates
from treeimpute_core.tables.files.cells import holds_any
from treeimpute_core.tables.files.columns import Column, Style
from treeimpute_core.tables.files.conventions import Conventions, Decimal
from treeimpute_core.tables.files.gap_words import GapEvidence
from treeimpute_core.tables.files.options import FileOptions
from treeimpute_core.tables.files.rows import Grid
from treeimpute_core.tables.files.tally import N_SAMPLE_ROWS, Codes, SortedCells, Tally, distinct

MAX_TALLIED = 2000
MAX_TALLIED_TO_MERGE = 100_000  # merging labels takes the count of each

T = TypeVar("T")


@dataclass(frozen=True)
class Spelling:
    """How to write fills so that they look like the file's own cells."""

    styles: dict[str, Style]
    decimal: str
    quoted: set[str]  # the columns whose cells are all in quotes


def each_column(work: Callable[[str], T], names: Collection[str], n_rows: int) -> dict[str, T]:
    if n_rows <= N_SAMPLE_ROWS:
        return {name: work(name) for name in names}
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return dict(zip(names, pool.map(work, names), strict=True))


class Survey:
    """Call `add` with each grid, then `settle`, and then `typed` with each grid again."""

    def __init__(
        self, options: FileOptions, kinds: Mapping[str, str], earlier: Conventions | None
    ) -> None:
        self._options, self._kinds, self._earlier = options, kinds, earlier
        self._tallies: dict[str, Tally] = {}
        self._seen: dict[str, set[Hashable]] = {}
        self._n_rows = 0
        self._codes: dict[str, Codes | None] = {}  # of the only grid
        self.only_grid: Grid | None = None  # if there is just one, it need not be read again

    def add(self, grid: Grid) -> None:
        named, is_first = grid.named, not self._tallies
        if is_first:
            self._layout = grid.layout
        self.only_grid, self._codes = grid if is_first else None, {}

        def tally_of(name: str) -> Tally:
            raw, codes = distinct(named[name])
            if is_first:
                self._codes[name] = codes
            tally, known = Tally.of(raw, codes, self._n_rows), self._tallies.get(name)
            if known is None:
                return tally
            limit = MAX_TALLIED_TO_MERGE if self._options.letter_case == "merge" else MAX_TALLIED
            if len(known.raw) <= limit or self._reads_differently(name, tally, known):
                return known.plus(tally)
            return known

        self._tallies |= each_column(tally_of, named, grid.n_rows)
        self._n_rows += grid.n_rows

    def _column(self, name: str, tally: Tally) -> Column:
        kind = self._kinds.get(name)
        return Column(name, tally, self._n_rows, kind, self._options, self._earlier)

    def _outcome(self, name: str, tally: Tally) -> Hashable:
        try:
            column = self._column(name, tally)
            cells, reading = column.cells, column.outcome()
        except InputError as error:  # the rest of the file may settle it
            cells = SortedCells(tally.raw, self._options.missing)
            reading = re.sub(r"\d+", "", str(error))
        return reading, frozenset(cells.gap_words), cells.has_empty_cells

    def _reads_differently(self, name: str, tally: Tally, known: Tally) -> bool:
        if name not in self._seen:
            self._seen[name] = {self._outcome(name, known)}
        outcome = self._outcome(name, tally)
        is_new = outcome not in self._seen[name]
        self._seen[name].add(outcome)
        return is_new

    def settle(self) -> None:
        """Type each column from its own cells, and where they leave doubt, from other evidence."""
        known, separator = self._earlier or Conventions(), self._layout.separator
        self._columns = each_column(
            lambda name: self._column(name, self._tallies[name]), self._tallies, self._n_rows
        )
        columns = list(self._columns.values())
        formats = {c.name: c.style.pattern for c in columns if isinstance(c.style, dates.DateStyle)}
        if any(dates.are_swapped(p, known.date_formats.get(n, "")) for n, p in formats.items()):
            # One column shows a new order of day and month, so the old one settles no other.
            self._earlier = known.model_copy(update={"date_formats": {}})
            self.settle()
            return
        decimal = self._options.decimal or _file_decimal(columns, separator, known)
        evidence = _gather(columns, self._layout.header_is_quoted, known)
        for column in columns:
            column.settle(decimal, evidence)
        styles: dict[str, Style] = {n: dates.style_of(p) for n, p in known.date_formats.items()}
        styles |= {column.name: column.style for column in columns if column.style}
        self.spelling = Spelling(styles, decimal or ".", {c.name for c in columns if c.is_quoted()})
        self.schema = pa.schema([(column.name, column.type) for column in columns])
        self.conventions = Conventions(
            separator=separator,
            decimal=decimal,
            date_formats=known.date_formats | formats,
            words={column.name: column.meanings for column in columns if column.meanings},
        )

    def typed(self, grid: Grid) -> pa.Table:
        named = grid.named

        def read(name: str) -> pa.Array:
            column = self._columns[name]
            if grid is self.only_grid:
                values, codes = column.values(column.cells), self._codes[name]
            else:
                raw, codes = distinct(named[name])
                values = column.values(SortedCells(raw, self._options.missing))
            return values if codes is None else values.take(codes)

        return pa.table(each_column(read, named, grid.n_rows))


def _gather(columns: list[Column], header_is_quoted: bool, known: Conventions) -> GapEvidence:
    typed = [c for c in columns if c.style or c.as_numbers or c.kind == "numeric"]
    words = {word for column in typed for word in column.meanings}
    if header_is_quoted:
        # Writers that quote names quote text too, so a bare NA is not text.
        words.add("NA")
    return GapEvidence(
        words=words,
        header_is_quoted=header_is_quoted,
        earlier_words={w for column in known.words.values() for w in column if column[w] == "gap"},
        has_empty_cells=any(column.cells.has_empty_cells for column in columns),
    )


def _file_decimal(columns: list[Column], separator: str, known: Conventions) -> Decimal | None:
    """Return the file's decimal mark, or None if nothing settles it."""
    marked = [c for c in columns if c.as_numbers and holds_any(c.cells.words, ".,")]
    if shown := {mark for c in marked if len(c.as_numbers) == 1 for mark in c.as_numbers}:
        return None if len(shown) > 1 else "," if "," in shown else "."
    if known.decimal:
        # A new separator that goes with the other mark suggests another writer.
        is_new = known.separator not in (None, separator)
        if is_new and (separator, known.decimal) in ((",", ","), (";", ".")):
            return None if marked else "."
        return known.decimal
    if marked and separator != ";" and not any(holds_any(c.cells.words, ",") for c in marked):
        return "."
    return None
