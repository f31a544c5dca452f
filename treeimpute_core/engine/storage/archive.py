"""The container of a model file: a zip of JSON and compressed arrays, none of it executable."""

import json
import math
import zipfile
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from treeimpute_core.engine.contracts import Arrays

_DESCRIPTION = "model.json"
_LONG_PLANE = 2000


def _is_plain(dtype: np.dtype[Any]) -> bool:
    parts = [dtype[name] for name in dtype.names] if dtype.names else [dtype]
    return all(part.kind in "biuf" for part in parts)


class ArchiveWriter:
    """Each `add_*` stores something and returns the JSON that finds it again."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def _add(self, content: bytes, name: str | None = None) -> str:
        name = name or f"data/{len(self._archive.filelist)}"
        # A ZipInfo has a fixed date, so equal models are equal files.
        self._archive.writestr(zipfile.ZipInfo(name), content)
        return name

    def _add_array(self, array: NDArray[Any]) -> dict[str, Any]:
        if not _is_plain(array.dtype):
            raise TypeError(f"only arrays of numbers can be saved, not {array.dtype}")
        # Grouping the items' first bytes, then their second and so on compresses far better.
        planes = (
            np.ascontiguousarray(array).reshape(-1).view(np.uint8).reshape(-1, array.itemsize).T
        )
        # Long planes get a frame, and so a code table, each. Frames decompress as one.
        parts = planes if array.size > _LONG_PLANE else [planes]
        frames = (pa.compress(part.tobytes(), "zstd", asbytes=True) for part in parts)
        return {
            "entry": self._add(b"".join(frames)),
            "dtype": array.dtype.descr if array.dtype.names else array.dtype.str,
            "shape": array.shape,
        }

    def add_arrays(self, arrays: Arrays) -> dict[str, Any]:
        return {name: self._add_array(np.asarray(array)) for name, array in arrays.items()}

    def add_cells(self, cells: pa.Array) -> str:
        batch, sink = pa.record_batch([cells], ["cells"]), pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_stream(sink, batch.schema, options=options) as stream:
            stream.write(batch)
        return self._add(sink.getvalue().to_pybytes())

    def describe(self, description: dict[str, Any]) -> None:
        self._add(json.dumps(description).encode(), _DESCRIPTION)


class ArchiveReader:
    """The inverse of ArchiveWriter. zipfile verifies each entry's checksum."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def _array(self, entry: str, dtype: Any, shape: list[int]) -> NDArray[Any]:
        item = np.dtype(dtype if isinstance(dtype, str) else [tuple(field) for field in dtype])
        if not _is_plain(item):
            raise ValueError("an array does not hold numbers")
        if not all(isinstance(length, int) and length >= 0 for length in shape):
            raise ValueError("invalid array shape")
        size = math.prod(shape) * item.itemsize
        planes = np.frombuffer(pa.decompress(self._archive.read(entry), size, "zstd"), np.uint8)
        return planes.reshape(item.itemsize, -1).T.copy().reshape(-1).view(item).reshape(shape)

    def arrays(self, references: dict[str, Any]) -> Arrays:
        return {name: self._array(**reference) for name, reference in references.items()}

    def cells(self, entry: str) -> pa.Array:
        cells = pa.ipc.open_stream(self._archive.read(entry)).read_next_batch().column(0)
        cells.validate(full=True)
        return cells

    def description(self) -> Any:
        return json.loads(self._archive.read(_DESCRIPTION))
