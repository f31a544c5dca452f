"""pandas frames. Observed cells are copied in their own dtype; only fills come from Arrow."""

from collections.abc import Mapping
from datetime import datetime
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from treeimpute_core.errors import InputError
from treeimpute_core.tables.cells import convert, family_of, gaps_in, value_type
from treeimpute_core.tables.containers.arrow_table import patched_cells
from treeimpute_core.tables.containers.base import Beside, Container, Patch
from treeimpute_core.trees.arrays import Booleans


def _values_of(series: pd.Series) -> Any:
    """Return the bare array: a Series costs more to build than a short column does to fill."""
    dtype = series.dtype
    return series.to_numpy() if isinstance(dtype, np.dtype) else series.array


def _has_bands(dtype: Any) -> bool:
    """Tell categories that Arrow cannot compare, such as those of `pd.cut`. They go by labels."""
    return isinstance(dtype, pd.CategoricalDtype) and isinstance(
        dtype.categories, pd.IntervalIndex | pd.PeriodIndex
    )


def _checked_objects(values: Any, cells: pa.Array) -> pa.Array | None:
    """Return None where Arrow forced unlike objects into one type, as it reads 5 as a date."""
    observed = values[~gaps_in(cells)]
    forms = {
        (issubclass(kind, Number), kind is bool, issubclass(kind, datetime), is_zoned)
        for kind, is_zoned in {(type(c), getattr(c, "tzinfo", None) is not None) for c in observed}
    }
    if len(forms) > 1 or (pa.types.is_time(cells.type) and observed[0].tzinfo):
        return None
    if pa.types.is_timestamp(cells.type) and any(getattr(c, "nanosecond", 0) for c in observed):
        return pa.array(values, pa.timestamp("ns", cells.type.tz), from_pandas=True)
    return cells


def _as_dictionary(values: pd.Categorical) -> pa.DictionaryArray:
    """Like `pa.array`, without checking again what pandas guarantees."""
    codes, levels = values.codes, pa.array(values.categories, from_pandas=True)
    if isinstance(levels, pa.ChunkedArray):
        levels = levels.combine_chunks()
    indices = pa.array(codes, mask=codes < 0)
    return pa.DictionaryArray.from_arrays(indices, levels, ordered=bool(values.ordered), safe=False)


def _as_arrow(values: Any) -> pa.Array | pa.ChunkedArray | None:
    if _has_bands(values.dtype):
        values = values.rename_categories(str)
    elif isinstance(values.dtype, pd.PeriodDtype):
        values = values.to_timestamp()
    elif isinstance(values.dtype, pd.SparseDtype):
        values = values.to_dense()
    elif isinstance(values.dtype, np.dtype) and not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder())
    try:
        if isinstance(values, pd.Categorical):
            return _as_dictionary(values)
        cells = pa.array(values, from_pandas=True)
        if values.dtype == object and family_of(cells.type) not in (None, "text", "booleans"):
            return _checked_objects(values, cells)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        return None
    return cells


def _with_levels(name: str, values: pd.Categorical, patch: Patch) -> pd.Categorical:
    fills, has_bands = patch.cells.dictionary_encode(), _has_bands(values.dtype)
    levels = pd.Index(fills.dictionary.to_pandas())
    known = pd.Index([str(band) for band in values.categories]) if has_bands else values.categories
    if (is_new := (positions := known.get_indexer(levels)) < 0).any():
        if has_bands:
            raise InputError(f"column {name!r} lacks categories that the imputer was fitted on")
        values = values.add_categories(levels[is_new])
        positions = values.categories.get_indexer(levels)
    codes = values.codes.copy()
    codes[patch.where] = positions[fills.indices.to_numpy()]
    return pd.Categorical.from_codes(codes, dtype=values.dtype)


def _with_fills(values: Any, patch: Patch) -> Any:
    dtype = values.dtype
    if isinstance(dtype, pd.SparseDtype):
        return pd.array(_with_fills(values.to_dense(), patch), dtype=dtype)
    column = values.copy()
    if isinstance(dtype, pd.DatetimeTZDtype):
        # Arrow keeps a zone's name, but not the library that it came from.
        column[patch.where] = patch.cells.to_pandas().array.tz_convert(dtype.tz)
    elif not isinstance(dtype, np.dtype):
        column[patch.where] = pd.array(patch.cells.to_pandas(), dtype=dtype)
    elif dtype.kind == "O":
        column[patch.where] = patch.cells.to_pylist()
    else:
        column[patch.where] = patch.cells.to_numpy(zero_copy_only=False)
    return column


class PandasFrame(Container):
    def __init__(self, frame: pd.DataFrame) -> None:
        super().__init__(list(frame.columns), len(frame))
        self.frame = frame
        self._values = {str(label): _values_of(series) for label, series in frame.items()}
        self._cells: dict[str, pa.Array | pa.ChunkedArray | None] = {}

    def cells(self, name: str) -> pa.Array | pa.ChunkedArray | None:
        if name not in self._cells:
            self._cells[name] = _as_arrow(self._values[name])
        return self._cells[name]

    def rounds(self, name: str) -> bool:
        return super().rounds(name) and self._values[name].dtype != object

    def gaps(self, name: str) -> Booleans:
        values = self._values[name]
        if isinstance(values, pd.Categorical):
            return np.asarray(values.codes < 0)
        if isinstance(values, np.ndarray) and values.dtype.kind == "f":
            return np.isnan(values)
        cells = self.cells(name)
        return np.asarray(pd.isna(values)) if cells is None else gaps_in(cells)

    def like(self, columns: list[Booleans]) -> Any:
        mask = np.array(columns, dtype=bool).reshape(len(columns), self.n_rows).T
        return pd.DataFrame(mask, index=self.frame.index, columns=self.frame.columns)

    def _patched_column(self, name: str, patch: Patch) -> Any:
        values, cells = self._values[name], self.cells(name)
        assert cells is not None
        if isinstance(values.dtype, pd.ArrowDtype):
            return pd.arrays.ArrowExtensionArray(patched_cells(pa.chunked_array(cells), patch))
        fits = family_of(cells.type) == family_of(patch.cells.type)
        holds_objects = values.dtype == object
        # Arrow infers a width and a scale for Python's numbers, but they have neither.
        if fits and not (holds_objects and family_of(cells.type) == "numbers"):
            patch = Patch(patch.where, convert(patch.cells, value_type(cells.type)))
        if isinstance(values.dtype, pd.CategoricalDtype):
            return _with_levels(name, values, patch)
        if fits or holds_objects:
            return _with_fills(values, patch)
        # Only a column with no values can be of another family; its type was a guess.
        fills = patch.cells.to_pandas().set_axis(np.flatnonzero(patch.where))
        return _values_of(fills.reindex(range(self.n_rows)))

    def _rebuilt(self, patched_columns: Mapping[str, Any], beside: Beside) -> Any:
        labels, columns = [], []
        for label, name in zip(self.frame.columns, self.names, strict=True):
            labels.append(label)
            columns.append(patched_columns.get(name, self._values[name]))
            for added, cells in beside.get(name, {}).items():
                labels.append(added)
                columns.append(_values_of(cells.to_pandas()))
        # Stating `object` keeps pandas from inferring another dtype.
        columns = [pd.Series(c, dtype=object) if c.dtype == object else c for c in columns]
        frame = pd.DataFrame(dict(enumerate(columns)), index=pd.RangeIndex(self.n_rows), copy=True)
        frame.index = self.frame.index.view()
        if len(labels) == len(self.names):
            frame.columns = self.frame.columns.view()
        else:
            frame.columns = pd.Index(labels, name=self.frame.columns.name, tupleize_cols=False)
        # This is how pandas itself keeps a subclass, its metadata and `attrs`.
        frame = frame if type(self.frame) is pd.DataFrame else self.frame._constructor(frame)
        return frame.__finalize__(self.frame)
