"""Polars frames. Columns without fills are handed back as they are, whatever their type."""

from collections.abc import Mapping
from typing import Any

import polars as pl
import pyarrow as pa

from treeimpute_core.tables.cells import gaps_in
from treeimpute_core.tables.containers.arrow_table import patched_cells
from treeimpute_core.tables.containers.base import Beside, Container, Patch
from treeimpute_core.trees.arrays import Booleans


def _as_arrow(series: pl.Series) -> pa.Array | None:
    if series.dtype.is_nested() or series.dtype.is_object():
        return None
    try:
        return series.to_arrow()
    except pa.ArrowException:  # 128-bit integers
        return None


class PolarsFrame(Container):
    def __init__(self, frame: pl.DataFrame) -> None:
        super().__init__(frame.columns, frame.height)
        self.frame = frame
        self._cells = {series.name: _as_arrow(series) for series in frame}

    def cells(self, name: str) -> pa.Array | None:
        return self._cells[name]

    def gaps(self, name: str) -> Booleans:
        cells = self.cells(name)
        return self.frame[name].is_null().to_numpy() if cells is None else gaps_in(cells)

    def like(self, columns: list[Booleans]) -> pl.DataFrame:
        return pl.DataFrame(dict(zip(self.names, columns, strict=True)))

    def _patched_column(self, name: str, patch: Patch) -> pl.Series:
        cells = patched_cells(pa.chunked_array([self.cells(name)]), patch)
        if not pa.types.is_dictionary(cells.type):
            return pl.Series(name, cells)
        dtype = self.frame[name].dtype
        if isinstance(dtype, pl.Enum):
            dtype = pl.Enum(cells.dictionary.to_pylist())
        return pl.Series(name, cells.dictionary_decode()).cast(dtype)

    def _rebuilt(self, patched_columns: Mapping[str, Any], beside: Beside) -> pl.DataFrame:
        columns = {}
        for name in self.names:
            columns[name] = patched_columns.get(name, self.frame[name])
            columns |= {added: pl.Series(cells) for added, cells in beside.get(name, {}).items()}
        return pl.DataFrame(columns)
