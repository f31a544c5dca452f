"""Reading and writing a table in the format that its file name's ending gives."""

import bz2
import codecs
import gzip
import lzma
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from treeimpute_core.atomic import replacing
from treeimpute_core.errors import InputError
from treeimpute_core.tables.files.columns import Spelling, type_columns
from treeimpute_core.tables.files.conventions import Conventions
from treeimpute_core.tables.files.csv_writer import fresh_text, retyped_text
from treeimpute_core.tables.files.dialect import Grid, read_grid
from treeimpute_core.tables.files.options import FileOptions

BINARY_FORMATS = {
    ".parquet": "Parquet",
    ".pq": "Parquet",
    ".feather": "Feather",
    ".arrow": "Feather",
}
SEPARATORS = {".csv": ",", ".tsv": "\t"}
# Each wraps an open file, for mode "rb" or "wb".
COMPRESSIONS: dict[str, Callable[[BinaryIO, Any], Any]] = {
    "": lambda file, mode: file,
    # With no name or time in the header, equal tables give equal files.
    ".gz": lambda file, mode: gzip.GzipFile("", mode, 6, file, mtime=0),
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
    ".zst": lambda file, mode: (
        pa.CompressedInputStream if mode == "rb" else pa.CompressedOutputStream
    )(file, "zstd"),
}
DEFAULT_OPTIONS = FileOptions()


@dataclass(frozen=True)
class TableFile:
    """A file's table, and what `write_table` needs to write it the same way."""

    table: pa.Table
    ending: str
    text: tuple[Grid, Spelling] | None = None
    conventions: Conventions | None = None


def check_format(path: Path) -> None:
    """Refuse a file name whose ending is not that of a known format."""
    _endings(path)


def read_table(
    path: Path,
    options: FileOptions = DEFAULT_OPTIONS,
    kinds: Mapping[str, str] | None = None,
    earlier: Conventions | None = None,
) -> TableFile:
    """Read a file. `kinds` settles columns of delimited text as numeric, categorical or text.

    `earlier` settles what the text leaves in doubt. With it, a word such as NA is a label of a
    categorical column only if `earlier` or the options say so.
    """
    if path.is_dir():
        raise InputError(f"cannot read {path}: it is a folder")
    ending, compression = _endings(path)
    with _explained("read", path), path.open("rb") as file:
        if not file.peek(1):
            raise InputError("the file is empty")
        if ending in BINARY_FORMATS:
            table = _read_binary(path, BINARY_FORMATS[ending])
            _refuse_duplicates(table.column_names)
            return TableFile(table, ending)
        grid = read_grid(_decompress(file, compression), SEPARATORS[ending], options)
        _refuse_duplicates(name for name in grid.names if name is not None)
        table, spelling, conventions = type_columns(grid, options, kinds or {}, earlier)
        return TableFile(table, ending, (grid, spelling), conventions)


def write_table(path: Path, table: pa.Table, source: TableFile | None = None) -> None:
    """Write a file, whole or not at all. `table` has the rows of `source`, in their order."""
    ending, compression = _endings(path)
    if source and source.table.schema.metadata and not table.schema.metadata:
        table = table.replace_schema_metadata(source.table.schema.metadata)
    with replacing(path) as scratch, _explained("write", path), scratch.open("wb") as file:
        if ending in SEPARATORS:
            with COMPRESSIONS[compression](file, "wb") as stream:
                for chunk in _text(table, ending, source):
                    stream.write(chunk)
        elif BINARY_FORMATS[ending] == "Parquet":
            pq.write_table(table, file)
        else:
            layout = pa.ipc.IpcWriteOptions(compression="lz4", unify_dictionaries=True)
            with pa.ipc.new_file(file, table.schema, options=layout) as writer:
                writer.write_table(table)


def _endings(path: Path) -> tuple[str, str]:
    """Return the endings that give the format and the compression."""
    name = Path(path.name.lower())
    if name.suffix in BINARY_FORMATS or name.suffix in SEPARATORS:
        return name.suffix, ""
    if name.suffix in COMPRESSIONS and Path(name.stem).suffix in SEPARATORS:
        return Path(name.stem).suffix, name.suffix
    raise InputError(
        f"cannot tell the format of {path}: end its name with .parquet, .feather, .csv or .tsv "
        "(the last two also with .gz, .bz2, .xz or .zst)"
    )


@contextmanager
def _explained(verb: str, path: Path) -> Iterator[None]:
    """Turn a failure into one line that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot {verb} {path}: {error}") from None
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"cannot {verb} {path}: there is no such file") from None
    except PermissionError:
        raise InputError(f"cannot {verb} {path}: permission denied") from None
    except pa.ArrowNotImplementedError as error:
        raise InputError(f"cannot {verb} {path}: {str(error).splitlines()[0]}") from None


def _read_binary(path: Path, name: str) -> pa.Table:
    try:
        with pa.OSFile(str(path)) as file:
            table = _read_parquet(file) if name == "Parquet" else pa.ipc.open_file(file).read_all()
        # Damaged offsets or indices would otherwise crash whatever reads them next.
        table.validate(full=True)
    except MemoryError:
        raise InputError("the file is damaged, or too large for the memory") from None
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None):  # a fault of the disk, which a retry may not meet
            raise
        raise InputError(f"the file is damaged, or is not a {name} file") from None
    return table


def _read_parquet(file: pa.NativeFile) -> pa.Table:
    parquet = pq.ParquetFile(file, page_checksum_verification=True)
    table = parquet.read()
    if any(column.physical_type == "INT96" for column in parquet.schema):
        # Spark's timestamps are read as nanoseconds, in which a year like 9999 silently overflows.
        coarse = pq.ParquetFile(file, coerce_int96_timestamp_unit="us").read()
        for name, column in zip(coarse.column_names, coarse.columns, strict=True):
            is_time = pa.types.is_timestamp(column.type)
            if is_time and not table[name].cast(column.type, safe=False).equals(column):
                return coarse
    return table


def _decompress(file: BinaryIO, compression: str) -> bytes:
    try:
        return bytes(COMPRESSIONS[compression](file, "rb").read())
    except (OSError, EOFError, lzma.LZMAError, zlib.error):
        if not compression:
            raise
        raise InputError(f"the file is damaged, or is not a {compression} file") from None


def _refuse_duplicates(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}; give each its own name")


def _text(table: pa.Table, ending: str, source: TableFile | None) -> Iterator[bytes]:
    if source is None or source.text is None:
        yield from fresh_text(table, SEPARATORS[ending])
        return
    grid, spelling = source.text
    separator = grid.separator if ending == source.ending else SEPARATORS[ending]
    encoder = codecs.getincrementalencoder(grid.encoding)()
    try:
        for chunk in retyped_text(table, source.table, grid, spelling, separator):
            yield encoder.encode(chunk.decode())
    except UnicodeEncodeError:
        raise InputError(f"a fill has letters that {grid.encoding} lacks; write Parquet") from None
