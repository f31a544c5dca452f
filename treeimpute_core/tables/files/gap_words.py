"""Whether a word such as NA in a text column is a gap or, like Namibia's code, a label."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from treeimpute_core.errors import InputError
from treeimpute_core.tables.files.cells import always_quoted, matches
from treeimpute_core.tables.files.conventions import Meaning


@dataclass(frozen=True)
class GapEvidence:
    """How gaps are marked outside the column in question. Words are raw."""

    words: set[str]  # as found among numbers, dates and booleans
    earlier_words: set[str]  # gaps in any column of an earlier file
    has_empty_cells: bool
    header_is_quoted: bool


@dataclass(frozen=True)
class TextColumn:
    """What a column shows apart from the words in question."""

    raw: pa.Array
    labels: pa.Array
    kind: str | None
    earlier: Mapping[str, Meaning] | None  # None if no earlier file is known


def is_gap(word: str, column: TextColumn, evidence: GapEvidence) -> bool:
    """Decide on a raw cell, or refuse to."""
    bare, label = not word.startswith('"'), word.strip('"')
    if bare and (always_quoted(column.raw) if len(column.raw) else evidence.header_is_quoted):
        # R quotes all text and leaves gaps bare.
        return True
    for spelling in (word, label):
        if column.earlier and spelling in column.earlier:
            return column.earlier[spelling] == "gap"
    marks_gaps_elsewhere, has_empty_cells = word in evidence.words, evidence.has_empty_cells
    among_codes = label == "NA" and matches(column.labels, "[A-Z]{2,5}").sum() > (
        len(column.labels) / 2
    )
    if word in evidence.earlier_words and not among_codes:
        return True
    if not len(column.labels) and column.kind is None:
        return marks_gaps_elsewhere or not has_empty_cells
    if marks_gaps_elsewhere and not (among_codes or has_empty_cells):
        return True
    would_be_new_level = column.earlier is not None and column.kind == "categorical"
    seems_label = not marks_gaps_elsewhere and (among_codes or has_empty_cells or not bare)
    if seems_label and not would_be_new_level:
        return False
    raise InputError(
        f"holds {label!r}, which could be a gap or a label; "
        f"set missing to {label!r} for a gap, or to '' for a label"
    )
