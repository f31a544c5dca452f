"""Flag columns, which say why another column's cells are missing."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from treeimpute_core.errors import InputError
from treeimpute_core.settings import Settings, label_of
from treeimpute_core.tables.cells import coded, family_of
from treeimpute_core.tables.containers import FLAG_SUFFIX, Container
from treeimpute_core.trees.arrays import Booleans, Floats, Integers
from treeimpute_core.trees.layout import NOT_APPLICABLE, gap_for


def _find_labels(cells: pa.Array | pa.ChunkedArray, labels: Iterable[str]) -> Integers:
    """Return, for each cell, the position of its label among `labels`, or -1."""
    wanted = {label: position for position, label in enumerate(labels)}
    codes, levels = coded(cells)
    return np.array([-1, *(wanted.get(label_of(x), -1) for x in levels.to_pylist())]).take(codes)


class Reasons(NamedTuple):
    """How a flag column's codes become the reasons that gaps carry. Other codes are reason 0."""

    column: str
    codes: dict[str, int]

    def tag(self, table: Container, numbers: Floats) -> None:
        """Give the gaps their reasons. A cell that does not apply is a gap, whatever it holds."""
        flags = table.cells(self.column)
        if table.gaps(self.column).all():
            return
        if flags is None or not family_of(flags.type):
            raise InputError(f"the flag column {self.column!r} holds mixed or nested values")
        reason = np.array([*self.codes.values(), 0])[_find_labels(flags, self.codes)]
        gaps = np.isnan(numbers) | (reason == NOT_APPLICABLE)
        numbers[gaps] = gap_for(reason[gaps])


def flag_columns(table: Container, settings: Settings) -> dict[str, str]:
    """Return the flag column of each column that has one."""
    flags = {}
    if pattern := settings.reason_pattern:
        named = {name: pattern.replace("{}", name) for name in table.names}
        marks = {n + FLAG_SUFFIX for n in table.names if table.earlier_flags(n) is not None}
        flags = {
            name: flag
            for name, flag in named.items()
            if flag in table.positions and not marks.intersection((name, flag))
        }
        if not flags:
            raise InputError(f"no two columns are related by the reason_pattern {pattern!r}")
    flags |= settings.reasons
    if settings.not_applicable and not flags:
        raise InputError("option not_applicable needs flag columns: set reasons or reason_pattern")
    for name in sorted(flags.keys() & flags.values()):
        raise InputError(f"column {name!r} cannot both be a flag column and have one")
    return flags


def _codes(table: Container, flag: str, rows: Booleans | None = None) -> list[str]:
    cells = table.cells(flag)
    if cells is None or not family_of(cells.type):
        return []
    found = coded(cells)
    sizes = (found if rows is None else found._replace(codes=found.codes[rows])).counts()
    counts = {label_of(x): n for x, n in zip(found.levels.to_pylist(), sizes, strict=True) if n}
    return sorted(counts, key=lambda code: (-counts[code], code))


def learn_reasons(
    table: Container, settings: Settings, flags: dict[str, str]
) -> dict[str, Reasons]:
    """Beside "not applicable", a column's two commonest codes for a gap are kept apart."""
    skipped = dict.fromkeys(settings.not_applicable, NOT_APPLICABLE)
    if skipped:
        in_use = {code for flag in flags.values() for code in _codes(table, flag)}
        # One code of a survey's list may be absent from a batch, but none at all is a typo.
        if not skipped.keys() & in_use:
            raise InputError(f"no flag column holds any of the not_applicable codes {[*skipped]}")
    reasons = {}
    for name, flag in flags.items():
        gaps, earlier = table.gaps(name), table.earlier_flags(name)
        gaps = gaps if earlier is None else gaps | earlier
        others = [code for code in _codes(table, flag, gaps) if code not in skipped]
        reasons[name] = Reasons(
            flag, dict(zip(others, range(1, NOT_APPLICABLE), strict=False)) | skipped
        )
    return reasons
