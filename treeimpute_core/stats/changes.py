"""Counting the observed cells that did not come back as they were."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treeimpute_core.tables.cells import family_of, plain
from treeimpute_core.tables.containers import Container


def count_changed(table: Container, name: str, original: str) -> int:
    """Compare every cell that column `original` holds with that of column `name`, exactly."""
    observed = ~table.gaps(original)
    lost = observed & table.gaps(name)
    rows = np.flatnonzero(observed & ~lost)
    before, after = table.cells(original), table.cells(name)
    if before is not None and after is not None and rows.size:
        family = family_of(before.type)
        if family is not None and family == family_of(after.type):
            before, after = plain(before), plain(after)
            if before.type == after.type or family == "numbers":
                try:
                    differs = pc.not_equal(before, after).fill_null(False)
                except pa.ArrowException:
                    pass  # no common type holds both exactly; Python's numbers do
                else:
                    return int(lost.sum() + np.asarray(differs, dtype=bool).sum())
    pairs = zip(_objects(table, original, rows), _objects(table, name, rows), strict=True)
    # The text is compared too, because a NaN within a list does not equal itself.
    return int(lost.sum()) + sum(not (_equal(a, b) or repr(a) == repr(b)) for a, b in pairs)


def _objects(table: Container, name: str, rows: Any) -> list[Any]:
    cells = table.cells(name)
    if cells is None:
        return list(table.frame[name].iloc[rows])  # type: ignore[attr-defined]
    return list(cells.take(rows).to_pylist())


def _equal(first: Any, second: Any) -> bool:
    return (first == second) is True
