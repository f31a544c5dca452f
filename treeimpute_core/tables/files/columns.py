"""From a column's raw cells to its type and values: what is a gap, a number, a date or a label."""

import re
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treeimpute_core.errors import InputError
from treeimpute_core.tables.files import dates, numbers
from treeimpute_core.tables.files.cells import (
    N_STYLE_CELLS,
    SET_KIND,
    Mask,
    always_quoted,
    among,
    as_mask,
    holds_any,
    lengths,
    matches,
)
from treeimpute_core.tables.files.conventions import Conventions, Meaning
from treeimpute_core.tables.files.gap_words import GapEvidence, TextColumn, is_gap
from treeimpute_core.tables.files.options import FileOptions
from treeimpute_core.tables.files.tally import SortedCells, Tally

Style = numbers.NumberStyle | numbers.BooleanStyle | dates.DateStyle

MAX_STRAY_WORDS = 3
MAX_STRAY_SHARE = 0.1
MAX_LEVELS_TO_COMPARE = 1000


class Column:
    """What a column's own cells show and, after `settle`, how any of its cells is read."""

    def __init__(
        self,
        name: str,
        tally: Tally,
        n_rows: int,
        kind: str | None,
        options: FileOptions,
        earlier: Conventions | None,
    ) -> None:
        self.name, self.kind, self.cells = name, kind, SortedCells(tally.raw, options.missing)
        self.meanings: dict[str, Meaning] = {word.strip(): "gap" for word in self.cells.gap_words}
        # By decimal mark, for each under which every word is a number.
        self.as_numbers: dict[str, tuple[pa.Array, numbers.NumberStyle]] = {}
        self._tally, self._n_rows, self._options = tally, n_rows, options
        self._earlier_format = earlier.date_formats.get(name) if earlier else None
        self._earlier_words = earlier.words.get(name, {}) if earlier else None
        self._reading: tuple[pa.Array, Style] | None = None
        self._merged: tuple[pa.Array, pa.Array] | None = None  # labels, and what each is read as
        if len(self.cells.words) and kind in (None, "numeric"):
            with self._named():
                self._recognise()

    @property
    def style(self) -> Style | None:
        return self._reading[1] if self._reading else None

    @property
    def type(self) -> pa.DataType:
        if self._reading:
            return self._reading[0].type
        has_labels = len(self.cells.words) or "label" in self.meanings.values()
        return pa.string() if has_labels else pa.null()

    def outcome(self) -> Hashable:
        """Sum up what these cells, apart from their gaps, add to the reading of a file."""
        if self._reading:
            return self.type, self.style
        # Only a column's first cells settle its places.
        forms = [(v.type, replace(style, min_places=0)) for v, style in self.as_numbers.values()]
        words = self.cells.words
        return *forms, len(words) > 0, bool(forms) and holds_any(words, ".,")

    def is_quoted(self) -> bool:
        raw = self.cells.raw
        return holds_any(raw, '"') and always_quoted(
            pc.filter(raw, self._observed(self.cells))[:N_STYLE_CELLS]
        )

    @contextmanager
    def _named(self) -> Iterator[None]:
        """Start the messages of errors with this column's name."""
        try:
            yield
        except InputError as error:
            raise InputError(f"column {self.name!r} {error}") from None

    def _recognise(self) -> None:
        words, date_format = self.cells.words, self._options.date_format
        self._reading = numbers.read_booleans(words)
        if not self._reading and date_format:
            self._reading = dates.read_stated(words, date_format)
        self._reading = self._reading or dates.read_iso(words)
        if self._reading:
            return
        for mark in ".," if holds_any(words, ".,") else ".":
            if reading := numbers.read_numbers(words, mark, widen=self.kind is not None):
                self.as_numbers[mark] = reading
        if self.as_numbers:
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

    def _n_distinct(self, chosen: Mask) -> int:
        """Count the chosen words. The tally of a long column may list a cell many times."""
        return len(pc.filter(self.cells.words, chosen).unique())

    def _recognise_codes(self) -> None:
        codes = numbers.are_codes(self.cells.words)
        if not codes.any():
            return
        self.as_numbers = {}
        one_width = np.ptp(lengths(self.cells.words)) == 0
        if one_width or codes.mean() >= MAX_STRAY_SHARE:
            return
        if self._n_distinct(codes) <= MAX_STRAY_WORDS:
            raise InputError(
                "holds numbers, a few of them zero-padded or very long like codes; "
                "set its kind (--kind COLUMN=numeric or COLUMN=categorical)"
            )

    def _recognise_dates(self, dated: Mask) -> None:
        candidates = pc.filter(self.cells.words, dated)
        reading = dates.read_iso(candidates) or dates.read_dates(candidates, self._earlier_format)
        if not reading and matches(self.cells.words, dates.ISO).mean() > 1 - MAX_STRAY_SHARE:
            raise InputError(
                "holds timestamps that do not exist, or only some with an offset from UTC; "
                f"mend them, or {SET_KIND}"
            )
        dated[dated.copy()] = as_mask(reading[0].is_valid()) if reading else False
        if dated.all():
            self._reading = reading
        else:
            self._refuse_strays(dated, "date")

    def _refuse_strays(self, sound: Mask, what: str) -> None:
        """Refuse a column that a few odd cells would turn into labels."""
        counts = self._tally.counts[self.cells.present]
        n_strays = counts[~sound].sum()
        few_words = self._n_distinct(~sound) <= min(MAX_STRAY_WORDS, sound.sum() - 1)
        if self.kind or few_words or n_strays <= MAX_STRAY_SHARE * counts.sum():
            row = int(self._tally.first_rows[self.cells.present][~sound].min()) + 1
            guesses = {1: " (a row of units?)", self._n_rows: " (a row of totals?)"}
            guess = guesses.get(row, "") if n_strays == 1 else ""
            raise InputError(
                f"holds {what}s and {n_strays} other cell(s), the first in data row {row}"
                f"{guess}; mend them, list them in missing if they mark gaps, "
                f"{'set date_format, ' if what == 'date' else ''}or {SET_KIND}"
            )

    def settle(self, decimal: str | None, evidence: GapEvidence) -> None:
        """Decide what is still in doubt, now that the rest of the file has been seen."""
        with self._named():
            if self.as_numbers:
                self._settle_numbers(decimal)
            elif not self._reading and self.kind != "numeric":
                self._settle_gap_words(evidence)
                self._settle_case()

    def _settle_numbers(self, file_decimal: str | None) -> None:
        if not holds_any(self.cells.words, ".,"):
            values, style = self.as_numbers["."]
            self._reading = values, replace(style, decimal=file_decimal or ".")
            return
        shown = next(iter(self.as_numbers)) if len(self.as_numbers) == 1 else None
        decimal = self._options.decimal or shown or file_decimal
        if decimal is None:
            raise InputError(
                "holds numbers like 1,234 or 1.234, whose mark could be for decimals "
                "or for thousands; set decimal to '.' or ','"
            )
        if decimal not in self.as_numbers:
            raise InputError(f"does not fit decimal {decimal!r}; change that, or {SET_KIND}")
        self._reading = self.as_numbers[decimal]

    def _settle_gap_words(self, evidence: GapEvidence) -> None:
        cells = self.cells
        for word in self.meanings:
            raw = pc.filter(cells.raw, cells.present)
            others = TextColumn(raw, cells.words, self.kind, self._earlier_words)
            if self._options.missing or not is_gap(word, others, evidence):
                self.meanings[word] = "label"

    def _settle_case(self) -> None:
        choice, observed = self._options.letter_case, self._observed(self.cells)
        is_free_text = self.kind == "text" or observed.sum() > MAX_LEVELS_TO_COMPARE
        if choice == "keep" or (choice is None and is_free_text):
            return
        labels = pc.filter(self.cells.text, observed)
        folded = pc.utf8_lower(pc.utf8_normalize(labels, "NFKD")).dictionary_encode()
        if len(folded.dictionary) == len(labels.unique()):
            return
        if choice is None:
            warnings.warn(
                f"column {self.name!r} has labels that differ only in letter case or Unicode form; "
                "they are kept apart; set letter_case to merge or keep",
                stacklevel=2,
            )
            return
        groups = folded.indices.to_numpy()
        commonest_first = np.argsort(-self._tally.counts[observed], kind="stable")
        _, firsts = np.unique(groups[commonest_first], return_index=True)
        self._merged = labels, labels.take(commonest_first[firsts][groups])

    def _observed(self, cells: SortedCells) -> Mask:
        labels = tuple(w for w in cells.gap_words if self.meanings.get(w.strip()) == "label")
        return cells.present | among(cells.raw, labels) if labels else cells.present

    def values(self, cells: SortedCells) -> pa.Array:
        """Return the value of each of these cells."""
        if self._reading:
            return cells.spread(self._without_codes(self._read(cells, *self._reading)))
        if pa.types.is_null(self.type):
            return pa.nulls(len(cells.raw))
        labels = pc.if_else(self._observed(cells), cells.text, None)
        if self._merged:
            spellings, commonest = self._merged
            return pc.coalesce(commonest.take(pc.index_in(labels, spellings)), labels)
        return labels

    def _read(self, cells: SortedCells, own: pa.Array, style: Style) -> pa.Array:
        if cells is self.cells:
            return own
        values = style.read(cells.words, own.type) if len(cells.words) else own[:0]
        if values is None or values.null_count:
            raise InputError(f"column {self.name!r} has cells unlike its others; {SET_KIND}")
        return values

    def _without_codes(self, values: pa.Array) -> pa.Array:
        """A code such as -999 is a gap however it is spelled: pandas writes -999.0."""
        codes = [code for code in self._options.missing if re.fullmatch(r"-?\d+([.,]\d+)?", code)]
        if not codes or not self.as_numbers:
            return values
        wanted = pa.array([float(code.replace(",", ".")) for code in codes])
        return pc.if_else(pc.is_in(values.cast(pa.float64(), safe=False), wanted), None, values)
