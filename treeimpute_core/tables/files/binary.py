"""Parquet and Feather files, read and written in batches."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from treeimpute_core.errors import InputError
from treeimpute_core.tables.cells import cast, plain, without_views
from treeimpute_core.tables.files.endings import refuse_duplicates

_BUFFER_BYTES = 1 << 20  # for each column; without it, a whole row group is read at once
_ROWS_TO_COMPARE = 1 << 18
# Arrow's own limit lets a batch of measurements into a dictionary, which takes most of the time.
_DICTIONARY_BYTES = 1 << 17


@contextmanager
def _damage_explained(format_name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise InputError("the file is damaged, or too large for the memory") from None
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None):  # a fault of the disk, which a retry may not meet
            raise
        raise InputError(f"the file is damaged, or is not a {format_name} file") from None


def open_natively(path: Path) -> pa.NativeFile:
    """Arrow reads a file of its own on several threads."""
    return pa.OSFile(os.fspath(path))


def _parquet(file: Any, int96_unit: str) -> pq.ParquetFile:
    return pq.ParquetFile(
        file,
        buffer_size=_BUFFER_BYTES,
        pre_buffer=False,
        coerce_int96_timestamp_unit=int96_unit,
        page_checksum_verification=True,
    )


def _int96_unit(file: Any) -> str:
    """Spark's timestamps are read as nanoseconds, in which a year like 9999 silently overflows."""
    fine = _parquet(file, "ns")
    stored = {column.path for column in fine.schema if column.physical_type == "INT96"}
    if names := [name for name in fine.schema_arrow.names if name in stored]:
        readings = (
            parquet.iter_batches(_ROWS_TO_COMPARE, columns=names, use_threads=False)
            for parquet in (fine, _parquet(file, "us"))
        )
        for ours, coarse in zip(*readings, strict=True):
            if not ours.cast(coarse.schema, safe=False).equals(coarse):
                return "us"
    return "ns"


class BinaryFile:
    """`open_file` is called once for each pass. `format_name` is Parquet or Feather."""

    def __init__(self, open_file: Callable[[], Any], format_name: str) -> None:
        self._open, self._format = open_file, format_name
        with _damage_explained(format_name), open_file() as file:
            if not file.read(1):
                raise InputError("the file is empty")
            if format_name == "Parquet":
                self._unit = _int96_unit(file)
                parquet = _parquet(file, self._unit)
                self.schema: pa.Schema = parquet.schema_arrow
                self.n_rows: int = parquet.metadata.num_rows
            else:
                self.schema = pa.ipc.open_file(file).schema
                self.n_rows = sum(len(b) for b in self._feather(file, self.schema.names[:1]))
        refuse_duplicates(self.schema.names)

    def _feather(self, file: Any, columns: list[str] | None) -> Iterator[pa.RecordBatch]:
        fields = [i for i, name in enumerate(self.schema.names) if name in (columns or ())]
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=fields))
        return map(reader.get_batch, range(reader.num_record_batches))

    def batches(self, n_rows: int, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Yield at most `n_rows` rows at a time, or a Feather file's own batches."""
        with _damage_explained(self._format), self._open() as file:
            if self._format == "Parquet":
                # Arrow's threads can deadlock on a Python file when the interpreter exits.
                batches = _parquet(file, self._unit).iter_batches(
                    n_rows, columns=columns, use_threads=isinstance(file, pa.NativeFile)
                )
            else:
                batches = self._feather(file, columns)
            for batch in batches:
                # Damaged offsets or indices would otherwise crash whatever reads them next.
                batch.validate(full=True)
                yield pa.Table.from_batches([batch])


class _Levels:
    """Keeps the levels of each category in one order. A later batch may only add some."""

    def __init__(self, format_name: str) -> None:
        self._format = format_name
        self._known: dict[str, pa.Array] = {}

    def _recoded(self, name: str, cells: pa.DictionaryArray) -> pa.DictionaryArray:
        known, own = self._known.setdefault(name, cells.dictionary), cells.dictionary
        if known.equals(own):
            return cells
        is_new = pc.invert(pc.is_in(plain(own), plain(known)))
        known = self._known[name] = pa.concat_arrays([known, own.filter(is_new)])
        indices = pc.index_in(plain(own), plain(known)).take(cells.indices)
        return pa.DictionaryArray.from_arrays(
            indices.cast(cells.type.index_type), known, ordered=cells.type.ordered
        )

    def aligned(self, table: pa.Table) -> pa.Table:
        for position, field in enumerate(table.schema):
            if pa.types.is_dictionary(field.type):
                had_none = field.name in self._known and not len(self._known[field.name])
                chunks = [self._recoded(field.name, chunk) for chunk in table[position].chunks]
                if had_none and len(self._known[field.name]) and self._format == "Feather":
                    raise InputError(
                        f"Feather cannot hold column {field.name!r}, whose first batch has no "
                        "levels; write Parquet"
                    )
                # Once more, so that the earlier chunks have the levels of the later ones.
                chunks = [self._recoded(field.name, chunk) for chunk in chunks]
                table = table.set_column(position, field, pa.chunked_array(chunks, field.type))
        return table


def _storable_in_parquet(table: pa.Table) -> pa.Table:
    fields = [field.with_type(without_views(field.type)) for field in table.schema]
    columns = [cast(cells, field.type) for cells, field in zip(table.columns, fields, strict=True)]
    return pa.table(columns, schema=pa.schema(fields, table.schema.metadata))


@contextmanager
def binary_writer(file: BinaryIO, format_name: str) -> Iterator[Callable[[pa.Table], None]]:
    """Yield the function that writes a batch. The first settles the schema; `file` stays open."""
    levels, writer = _Levels(format_name), None

    def write(table: pa.Table) -> None:
        nonlocal writer
        if format_name == "Parquet":
            table = _storable_in_parquet(table)
            writer = writer or pq.ParquetWriter(
                file, table.schema, dictionary_pagesize_limit=_DICTIONARY_BYTES
            )
        elif writer is None:
            layout = pa.ipc.IpcWriteOptions(compression="lz4", emit_dictionary_deltas=True)
            writer = pa.ipc.new_file(file, table.schema, options=layout)
        writer.write_table(levels.aligned(table))

    try:
        yield write
    except BaseException:
        # Left open, the writer would write to a closed file when it is collected.
        with suppress(Exception):
            if writer:
                writer.close()
        raise
    if writer:
        writer.close()
