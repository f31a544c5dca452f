"""Reading a caller's table as Arrow columns, and returning fills in the same container."""

import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treeimpute_core.errors import InputError
from treeimpute_core.tables.cells import convert, family_of, gaps_in, plain, value_type
from treeimpute_core.trees.arrays import Booleans

FLAG_SUFFIX = "_imputed"


class Patch(NamedTuple):
    """New cells for the rows of one column that `where` marks."""

    where: Booleans
    cells: pa.Array


class Container(ABC):
    """A table whose columns go by their names as text."""

    def __init__(self, labels: list[Any], n_rows: int) -> None:
        self.names = [str(label) for label in labels]
        self.n_rows = n_rows
        self.index_columns: list[Any] = []  # those in which pandas saved a frame's index
        self.positions = {name: position for position, name in enumerate(self.names)}
        if len(self.positions) < len(self.names):
            name = Counter(self.names).most_common(1)[0][0]
            raise InputError(f"the table has more than one column named {name!r}")

    @abstractmethod
    def cells(self, name: str) -> pa.Array | pa.ChunkedArray | None:
        """Return a column, or None if Arrow has no type for it."""

    @abstractmethod
    def gaps(self, name: str) -> Booleans: ...

    @abstractmethod
    def patched(
        self, patches: Mapping[str, Patch], beside: Mapping[str, Mapping[str, pa.Array]]
    ) -> Any:
        """Return a new table with the patches, and with `beside[name]` after column `name`."""

    @abstractmethod
    def like(self, columns: list[Booleans]) -> Any:
        """Return a table of booleans with this one's container, index and column names."""

    def earlier_flags(self, name: str) -> Booleans | None:
        """Return the cells of a column that its flag column says an earlier run filled."""
        flags = self.cells(name + FLAG_SUFFIX) if name + FLAG_SUFFIX in self.positions else None
        if flags is None or family_of(flags.type) != "booleans":
            return None
        return np.asarray(plain(flags).fill_null(False), dtype=bool)


def _with_levels(column: pa.ChunkedArray, patch: Patch) -> pa.Array:
    coded = column.unify_dictionaries().combine_chunks()
    cells = convert(patch.cells, coded.type.value_type)
    distinct = cells.unique()
    new = distinct.filter(pc.invert(pc.is_in(distinct, coded.dictionary)))
    levels = pa.concat_arrays([coded.dictionary, new])
    index_type = coded.type.index_type
    if len(levels) > np.iinfo(index_type.to_pandas_dtype()).max:
        index_type = pa.int32()
    indices = pc.replace_with_mask(
        coded.indices.cast(index_type),
        pa.array(patch.where),
        pc.index_in(cells, levels).cast(index_type),
    )
    return pa.DictionaryArray.from_arrays(indices, levels, ordered=coded.type.ordered)


def _patched_arrow(column: pa.ChunkedArray, patch: Patch) -> pa.Array | pa.ChunkedArray:
    if family_of(column.type) != family_of(patch.cells.type):
        # Only a column with no values can be of another family; its type was a guess.
        column = pa.chunked_array([pa.nulls(len(column), patch.cells.type)])
    if pa.types.is_dictionary(column.type):
        return _with_levels(column, patch)
    cells = plain(column)
    cells = pc.replace_with_mask(cells, pa.array(patch.where), convert(patch.cells, cells.type))
    return cells.cast(column.type)


class _Arrow(Container):
    def __init__(self, table: pa.Table) -> None:
        super().__init__(table.column_names, table.num_rows)
        self.table = table
        self.index_columns = (table.schema.pandas_metadata or {}).get("index_columns", [])

    def cells(self, name: str) -> pa.ChunkedArray:
        return self.table.column(self.positions[name])

    def gaps(self, name: str) -> Booleans:
        return gaps_in(self.cells(name))

    def patched(
        self, patches: Mapping[str, Patch], beside: Mapping[str, Mapping[str, pa.Array]]
    ) -> Any:
        fields, columns = [], []
        for field, column in zip(self.table.schema, self.table.columns, strict=True):
            if field.name in patches:
                column = _patched_arrow(column, patches[field.name])
            fields.append(field.with_type(column.type))
            columns.append(column)
            for name, cells in beside.get(field.name, {}).items():
                fields.append(pa.field(name, cells.type))
                columns.append(cells)
        return pa.Table.from_arrays(columns, schema=pa.schema(fields, self.table.schema.metadata))

    def like(self, columns: list[Booleans]) -> Any:
        return pa.table(columns, names=self.names)


class _Polars(_Arrow):
    def patched(
        self, patches: Mapping[str, Patch], beside: Mapping[str, Mapping[str, pa.Array]]
    ) -> Any:
        return sys.modules["polars"].from_arrow(super().patched(patches, beside))

    def like(self, columns: list[Booleans]) -> Any:
        return sys.modules["polars"].from_arrow(super().like(columns))


def _as_pandas(cells: pa.Array) -> pd.Series:
    return cells.to_pandas(integer_object_nulls=True)


class _Pandas(Container):
    def __init__(self, frame: pd.DataFrame) -> None:
        super().__init__(list(frame.columns), len(frame))
        self.frame = frame
        self._series = {str(label): series for label, series in frame.items()}
        self._cells: dict[str, pa.Array | pa.ChunkedArray | None] = {}

    def cells(self, name: str) -> pa.Array | pa.ChunkedArray | None:
        if name not in self._cells:
            try:
                self._cells[name] = pa.array(self._series[name], from_pandas=True)
            except (pa.ArrowException, OverflowError, TypeError):
                self._cells[name] = None
        return self._cells[name]

    def gaps(self, name: str) -> Booleans:
        cells = self.cells(name)
        return np.asarray(self._series[name].isna()) if cells is None else gaps_in(cells)

    def _patched_column(self, name: str, patch: Patch) -> Any:
        series, cells = self._series[name], self.cells(name)
        assert cells is not None
        if isinstance(series.dtype, pd.ArrowDtype):
            return pd.arrays.ArrowExtensionArray(_patched_arrow(pa.chunked_array(cells), patch))
        fits = family_of(cells.type) == family_of(patch.cells.type)
        fills = convert(patch.cells, value_type(cells.type)) if fits else patch.cells
        if isinstance(series.dtype, pd.CategoricalDtype):
            coded = fills.dictionary_encode()
            levels = pd.Index(_as_pandas(coded.dictionary))
            new = levels[~levels.isin(series.cat.categories)]
            column = series.array.add_categories(new) if len(new) else series.array
            codes = column.codes.copy()
            codes[patch.where] = column.categories.get_indexer(levels)[coded.indices.to_numpy()]
            return pd.Categorical.from_codes(codes, dtype=column.dtype)
        if series.dtype == object:
            column = series.to_numpy(copy=True)
            column[patch.where] = fills.to_pylist()
            return column
        # Only a column with no values can be of another family; its type was a guess.
        values = _as_pandas(fills)
        column = series.array.copy() if fits else values.iloc[:0].reindex(range(self.n_rows)).array
        column[patch.where] = pd.array(values, dtype=column.dtype)
        return column

    def patched(
        self, patches: Mapping[str, Patch], beside: Mapping[str, Mapping[str, pa.Array]]
    ) -> Any:
        labels, columns = [], []
        for label, name in zip(self.frame.columns, self.names, strict=True):
            labels.append(label)
            kept = self._series[name].array
            columns.append(self._patched_column(name, patches[name]) if name in patches else kept)
            for added, cells in beside.get(name, {}).items():
                labels.append(added)
                columns.append(_as_pandas(cells).array)
        # Stating `object` keeps pandas from inferring another dtype.
        series = [pd.Series(c, dtype=object if str(c.dtype) == "object" else None) for c in columns]
        frame = pd.DataFrame(dict(enumerate(series)), index=pd.RangeIndex(self.n_rows), copy=True)
        frame.index = self.frame.index
        same_columns = len(labels) == len(self.names)
        frame.columns = (
            self.frame.columns if same_columns else pd.Index(labels, tupleize_cols=False)
        )
        frame.attrs = self.frame.attrs
        return frame

    def like(self, columns: list[Booleans]) -> Any:
        mask = np.array(columns, dtype=bool).reshape(len(columns), self.n_rows).T
        return pd.DataFrame(mask, index=self.frame.index, columns=self.frame.columns)


class _Numpy(_Pandas):
    def patched(
        self, patches: Mapping[str, Patch], beside: Mapping[str, Mapping[str, pa.Array]]
    ) -> Any:
        if any(beside.values()):
            raise InputError("an array has no room for added columns; use run(...).flags")
        return super().patched(patches, beside).to_numpy(copy=True)

    def like(self, columns: list[Booleans]) -> Any:
        return super().like(columns).to_numpy(copy=True)


def container_of(table: Any) -> Container:
    if isinstance(table, pd.DataFrame):
        return _Pandas(table)
    if isinstance(table, pa.Table):
        return _Arrow(table)
    if "polars" in sys.modules and isinstance(table, sys.modules["polars"].DataFrame):
        return _Polars(table.to_arrow())
    if type(table) is np.ndarray and table.ndim == 2:
        return _Numpy(pd.DataFrame(table, dtype=object if table.dtype == object else None))
    raise InputError(
        f"cannot impute a {type(table).__name__}; pass a pandas or Polars DataFrame, "
        "a pyarrow Table or a two-dimensional numpy array"
    )
