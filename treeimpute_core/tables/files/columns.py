"""From raw cells to typed columns: what is a gap, a number, a date or a label."""

import re
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treeimpute_core.errors import InputError
from treeimpute_core.tables.files import dates, numbers
from treeimpute_core.tables.files.cells import (
    GAP_WORDS,
    SET_KIND,
    Mask,
    among,
    as_mask,
    holds_any,
    matches,
    unquote,
)
from treeimpute_core.tables.files.conventions import Conventions, Decimal, Meaning
from treeimpute_core.tables.files.dialect import Grid
from treeimpute_core.tables.files.gap_words import GapEvidence, TextColumn, is_gap
from treeimpute_core.tables.files.options import FileOptions

Style = numbers.NumberStyle | numbers.BooleanStyle | dates.DateStyle
Reading = tuple[pa.Array, Style]

N_SAMPLE_ROWS = 2000
MAX_STRAY_WORDS = 3
MAX_STRAY_SHARE = 0.1
MAX_LEVELS_TO_COMPARE = 1000


@dataclass(frozen=True)
class Spelling:
    """How to write fills so that they look like the file's own cells."""

    styles: dict[str, Style]
    decimal: str


class _Column:
    """A column's distinct cells, on which all the work is done, and each row's cell."""

    def __init__(
        self,
        name: str,
        raw: pa.Array,
        kind: str | None,
        options: FileOptions,
        earlier: Conventions | None,
    ) -> None:
        self.name, self.kind, self.options = name, kind, options
        self.earlier_format = earlier.date_formats.get(name) if earlier else None
        self.earlier_words = earlier.words.get(name, {}) if earlier else None
        self.raw, self.rows = raw, np.arange(len(raw), dtype=np.int32)
        sample = raw[:N_SAMPLE_ROWS]
        sample = pc.filter(sample, pc.greater(pc.binary_length(sample), 2))
        # Hashing a long column in which nothing repeats would cost time and save none.
        if len(sample) < N_SAMPLE_ROWS // 2 or len(pc.unique(sample)) < 0.98 * len(sample):
            encoded = raw.dictionary_encode()
            self.raw, self.rows = encoded.dictionary, encoded.indices.to_numpy()
        self.text = unquote(self.raw)
        trimmed = pc.utf8_trim_whitespace(self.text)
        self.gaps = among(trimmed, ("", *options.missing))
        self.gap_words = among(pc.ascii_upper(trimmed), GAP_WORDS) & ~self.gaps
        self.present = ~self.gaps & ~self.gap_words
        self.words = pc.filter(trimmed, self.present)
        self.raw_gap_words: list[str] = pc.unique(pc.filter(self.raw, self.gap_words)).to_pylist()
        self.meanings: dict[str, Meaning] = {word.strip(): "gap" for word in self.raw_gap_words}
        self.decimals: list[str] = []  # the marks under which every word is a number
        self.reading: Reading | None = None
        if len(self.words) and kind in (None, "numeric"):
            with self._named():
                self._recognise()

    @contextmanager
    def _named(self) -> Iterator[None]:
        """Start the messages of errors with this column's name."""
        try:
            yield
        except InputError as error:
            raise InputError(f"column {self.name!r} {error}") from None

    def _recognise(self) -> None:
        words, options = self.words, self.options
        self.reading = numbers.read_booleans(words)
        if not self.reading and options.date_format:
            self.reading = dates.read_stated(words, options.date_format)
        self.reading = self.reading or dates.read_iso(words)
        if self.reading:
            return
        self.decimals = numbers.fitting_decimals(words)
        if self.decimals:
            if self.kind is None:
                self._recognise_codes()
            return
        numeric = max((numbers.are_numbers(words, mark) for mark in ".,"), key=np.count_nonzero)
        dated = dates.look_like_dates(words)
        if dated.sum() > numeric.sum():
            self._recognise_dates(dated)
        elif self.kind or (
            numeric.any() and not numbers.are_codes(pc.filter(words, numeric)).any()
        ):
            self._refuse_strays(numeric, "number")

    def _recognise_codes(self) -> None:
        codes = numbers.are_codes(self.words)
        if not codes.any():
            return
        self.decimals = []
        one_width = len(pc.unique(pc.binary_length(self.words))) == 1
        if not one_width and codes.mean() < MAX_STRAY_SHARE and codes.sum() <= MAX_STRAY_WORDS:
            raise InputError(
                "holds numbers, a few of them zero-padded or very long like codes; "
                "set its kind (--kind COLUMN=numeric or COLUMN=categorical)"
            )

    def _recognise_dates(self, dated: Mask) -> None:
        candidates = pc.filter(self.words, dated)
        reading = dates.read_iso(candidates) or dates.read_dates(candidates, self.earlier_format)
        if not reading and matches(self.words, dates.ISO).mean() > 1 - MAX_STRAY_SHARE:
            raise InputError(
                "holds timestamps that do not exist, or only some with an offset from UTC; "
                f"mend them, or {SET_KIND}"
            )
        dated[dated.copy()] = as_mask(reading[0].is_valid()) if reading else False
        if dated.all():
            self.reading = reading
        else:
            self._refuse_strays(dated, "date")

    def _refuse_strays(self, sound: Mask, what: str) -> None:
        """Refuse a column that a few odd cells would turn into labels."""
        strays = self.present.copy()
        strays[self.present] = ~sound
        stray_rows = strays[self.rows]
        few_words = (~sound).sum() <= min(MAX_STRAY_WORDS, sound.sum() - 1)
        few_rows = stray_rows.sum() <= MAX_STRAY_SHARE * self.present[self.rows].sum()
        if self.kind or few_words or few_rows:
            row = int(stray_rows.argmax()) + 1
            guesses = {1: " (a row of units?)", len(stray_rows): " (a row of totals?)"}
            guess = guesses.get(row, "") if stray_rows.sum() == 1 else ""
            raise InputError(
                f"holds {what}s and {stray_rows.sum()} other cell(s), the first in data row {row}"
                f"{guess}; mend them, list them in missing if they mark gaps, "
                f"{'set date_format, ' if what == 'date' else ''}or {SET_KIND}"
            )

    def finish(self, decimal: str | None, evidence: GapEvidence) -> pa.Array:
        """Return the typed column, now that the rest of the file has been seen."""
        with self._named():
            if self.decimals:
                self._read_numbers(decimal)
            if self.reading:
                return self._spread(self.reading[0], self.present)
            return self._read_labels(evidence)

    def _read_numbers(self, file_decimal: str | None) -> None:
        decimal: str | None = self.options.decimal
        if not holds_any(self.words, ".,"):
            decimal = file_decimal or "."
        elif decimal is None:
            decimal = self.decimals[0] if len(self.decimals) == 1 else file_decimal
            if decimal is None:
                raise InputError(
                    "holds numbers like 1,234 or 1.234, whose mark could be for decimals "
                    "or for thousands; set decimal to '.' or ','"
                )
        elif decimal not in self.decimals:
            raise InputError(f"does not fit decimal {decimal!r}; change that, or {SET_KIND}")
        values, style = numbers.read_numbers(self.words, decimal, widen=self.kind is not None)
        # A code such as -999 is a gap however it is spelled: pandas writes -999.0.
        codes = [code for code in self.options.missing if re.fullmatch(r"-?\d+([.,]\d+)?", code)]
        if codes:
            codes = pa.array([float(code.replace(",", ".")) for code in codes])
            values = pc.if_else(
                pc.is_in(values.cast(pa.float64(), safe=False), codes), None, values
            )
        self.reading = values, style

    def _spread(self, values: pa.Array, present: Mask) -> pa.Array:
        """Give each row its value, from one value for each distinct cell that is `present`."""
        positions = np.cumsum(present, dtype=np.int32) - 1
        values = values.take(pa.array(positions, mask=~present))
        return values if len(values) == len(self.rows) else values.take(self.rows)

    def _read_labels(self, evidence: GapEvidence) -> pa.Array:
        if self.kind == "numeric" and not len(self.words):
            return pa.nulls(len(self.rows))
        present = ~self.gaps
        for word in self.raw_gap_words:
            others = TextColumn(
                pc.filter(self.raw, self.present), self.words, self.kind, self.earlier_words
            )
            if not self.options.missing and is_gap(word.strip(), others, evidence):
                present &= ~among(self.raw, (word,))
            else:
                self.meanings[word.strip()] = "label"
        if not present.any():
            return pa.nulls(len(self.rows))
        return self._spread(self._settle_case(pc.filter(self.text, present), present), present)

    def _settle_case(self, labels: pa.Array, present: Mask) -> pa.Array:
        choice = self.options.letter_case
        is_free_text = self.kind == "text" or len(labels) > MAX_LEVELS_TO_COMPARE
        if choice == "keep" or (choice is None and is_free_text):
            return labels
        folded = pc.utf8_lower(pc.utf8_normalize(labels, "NFKD")).dictionary_encode()
        if len(folded.dictionary) == len(pc.unique(labels)):
            return labels
        if choice is None:
            warnings.warn(
                f"column {self.name!r} has labels that differ only in letter case or Unicode form; "
                "they are kept apart; set letter_case to merge or keep",
                stacklevel=2,
            )
            return labels
        groups = folded.indices.to_numpy()
        commonest_first = np.argsort(-np.bincount(self.rows)[present], kind="stable")
        _, firsts = np.unique(groups[commonest_first], return_index=True)
        return labels.take(commonest_first[firsts][groups])


def type_columns(
    grid: Grid, options: FileOptions, kinds: Mapping[str, str], earlier: Conventions | None
) -> tuple[pa.Table, Spelling, Conventions]:
    """Type each column from its own cells, and where they leave doubt, from other evidence."""
    named = {
        name: raw for name, raw in zip(grid.names, grid.columns, strict=True) if name is not None
    }
    known = earlier or Conventions()
    is_long = len(grid.columns[0]) > N_SAMPLE_ROWS
    with ThreadPoolExecutor(pa.cpu_count() if is_long else 1) as pool:
        columns = list(
            pool.map(lambda n: _Column(n, named[n], kinds.get(n), options, earlier), named)
        )
        formats = {
            column.name: column.reading[1].pattern
            for column in columns
            if column.reading and isinstance(column.reading[1], dates.DateStyle)
        }
        if any(dates.are_swapped(p, known.date_formats.get(n, "")) for n, p in formats.items()):
            # One column shows a new order of day and month, so the old one settles no other.
            return type_columns(grid, options, kinds, known.model_copy(update={"date_formats": {}}))
        decimal = options.decimal or _file_decimal(columns, grid.separator, known)
        evidence = _gather(columns, grid, known)
        arrays = list(pool.map(lambda column: column.finish(decimal, evidence), columns))
    table = pa.table(arrays, names=list(named))
    _refuse_totals(table, grid)
    styles: dict[str, Style] = {n: dates.style_of(p) for n, p in known.date_formats.items()}
    styles |= {column.name: column.reading[1] for column in columns if column.reading}
    settled = Conventions(
        separator=grid.separator,
        decimal=decimal,
        date_formats=known.date_formats | formats,
        words={column.name: column.meanings for column in columns if column.meanings},
    )
    return table, Spelling(styles, decimal or "."), settled


def _gather(columns: list[_Column], grid: Grid, known: Conventions) -> GapEvidence:
    typed = [c for c in columns if c.reading or c.decimals or c.kind == "numeric"]
    words = {word for column in typed for word in column.meanings}
    if grid.header_is_quoted:
        # Writers that quote names quote text too, so a bare NA is not text.
        words.add("NA")
    return GapEvidence(
        words=words,
        header_is_quoted=grid.header_is_quoted,
        earlier_words={w for column in known.words.values() for w in column if column[w] == "gap"},
        has_empty_cells=any(
            among(pc.utf8_trim_whitespace(pc.filter(column.raw, column.gaps)), ("",)).any()
            for column in columns
            if column.gaps.any()
        ),
    )


def _file_decimal(columns: list[_Column], separator: str, known: Conventions) -> Decimal | None:
    """Return the file's decimal mark, or None if nothing settles it."""
    marked = [column for column in columns if column.decimals and holds_any(column.words, ".,")]
    if shown := {column.decimals[0] for column in marked if len(column.decimals) == 1}:
        return None if len(shown) > 1 else "," if "," in shown else "."
    if known.decimal:
        # A new separator that goes with the other mark suggests another writer.
        is_new = known.separator not in (None, separator)
        if is_new and (separator, known.decimal) in ((",", ","), (";", ".")):
            return None if marked else "."
        return known.decimal
    if marked and separator != ";" and not any(holds_any(c.words, ",") for c in marked):
        return "."
    return None


def _refuse_totals(table: pa.Table, grid: Grid) -> None:
    """Refuse a last row that is labelled as a total and is one: it would become a donor."""
    last = pa.concat_arrays([raw[-1:] for raw in grid.columns])
    if table.num_rows < 3 or not matches(unquote(last), r"(?i)(grand )?(totals?|sum):?").any():
        return
    for column in table.columns:
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            total = column[-1].as_py()
            if total and np.isclose(total, pc.sum(column[:-1]).as_py() or 0, rtol=1e-3, atol=0):
                raise InputError("the last row holds totals, not a record; remove it")
