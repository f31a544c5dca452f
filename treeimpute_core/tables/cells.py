"""Typed Arrow cells as the numbers that trees read, and numbers as typed cells."""

import decimal
import functools
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treeimpute_core.trees.arrays import Booleans, Floats, Integers

# Types of one family can stand in for each other between fitting and applying.
Family = Literal[
    "numbers", "dates", "dates with a zone", "durations", "times of day", "booleans", "text"
]

_TICKS_A_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_SECONDS_A_DAY = 86_400
_FEW_LEVELS = 100
_CASTS_VIEWS = pa.cpp_version_info.major >= 18


def value_type(arrow_type: pa.DataType) -> pa.DataType:
    return arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type


@functools.lru_cache(maxsize=256)
def family_of(arrow_type: pa.DataType) -> Family | None:
    """Return None for a type that cannot be imputed, such as a list or bytes."""
    kind, types = value_type(arrow_type), pa.types
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return "numbers"
    if types.is_timestamp(kind) or types.is_date(kind):
        return "dates with a zone" if getattr(kind, "tz", None) else "dates"
    if types.is_duration(kind):
        return "durations"
    if types.is_time(kind):
        return "times of day"
    if types.is_boolean(kind):
        return "booleans"
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return "text"
    return None


def without_views(kind: pa.DataType) -> pa.DataType:
    """Return a type for the same values that Arrow can filter, and can write as Parquet."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, without_views(kind.value_type), kind.ordered)
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    return pa.large_string() if pa.types.is_string_view(kind) else kind


def _cast_views(cells: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> pa.Array:
    if isinstance(cells, pa.ChunkedArray):
        return pa.chunked_array([_cast_views(chunk, kind) for chunk in cells.chunks], kind)
    if pa.types.is_dictionary(kind):
        levels = _cast_views(cells.dictionary, kind.value_type)
        return pa.DictionaryArray.from_arrays(cells.indices, levels, ordered=kind.ordered)
    return pa.array(cells.to_pylist(), kind)


def cast(cells: pa.Array | pa.ChunkedArray, kind: pa.DataType, *, safe: bool = True) -> pa.Array:
    # Even a cast that changes nothing takes longer than the rest of a short column's work.
    if cells.type == kind:
        return cells
    if not _CASTS_VIEWS and any(without_views(each) != each for each in (cells.type, kind)):
        return _cast_views(cells, kind)
    return cells.cast(kind, safe=safe)


def overwritten(cells: pa.Array, where: pa.Array, value: str | None = None) -> pa.Array:
    """Put one value, or a gap, in the marked cells."""
    # pyarrow 16 garbles a slice of text here, so it gets a copy.
    return pc.if_else(where, value, pa.concat_arrays([cells]) if cells.offset else cells)


def chunks_of(cells: pa.Array | pa.ChunkedArray) -> list[pa.Array]:
    return list(cells.chunks) if isinstance(cells, pa.ChunkedArray) else [cells]


def plain_type(stored: pa.DataType) -> pa.DataType:
    if family_of(kind := value_type(stored)) == "text":
        return pa.large_string()
    return pa.float32() if pa.types.is_float16(kind) else kind


def _decoded(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    kind = plain_type(cells.type)
    if pa.types.is_dictionary(cells.type):
        # Arrow cannot decode every type of level, so the levels are cast first.
        cells = cast(cells, pa.dictionary(cells.type.index_type, kind))
    cells = cast(cells, kind)
    if isinstance(cells, pa.ChunkedArray):
        return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    return cells


def plain(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return one array of values that every compute function takes, with NaN as null."""
    cells = _decoded(cells)
    if pa.types.is_floating(cells.type):
        return pa.array(cells.to_numpy(zero_copy_only=False), from_pandas=True)
    return cells


class Coded(NamedTuple):
    codes: Integers  # per cell: 0 for a gap, else its level's position counted from 1
    levels: pa.Array  # plain and distinct; some may be in no cell

    def counts(self) -> Integers:
        """Per level."""
        return np.bincount(self.codes, minlength=len(self.levels) + 1)[1:]


def _own_levels(cells: pa.Array | pa.ChunkedArray) -> pa.Array | None:
    """Return the cells' dictionary if they have one that can serve as their levels."""
    if not pa.types.is_dictionary(cells.type) or not (chunks := chunks_of(cells)):
        return None
    listed = chunks[0].dictionary
    if len(listed) > max(len(cells), _FEW_LEVELS):
        return None
    if not all(chunk.dictionary.equals(listed) for chunk in chunks[1:]):
        return None
    levels = plain(listed)
    return None if levels.null_count or len(levels.unique()) < len(levels) else levels


def coded(cells: pa.Array | pa.ChunkedArray) -> Coded:
    """Number the distinct values, if possible without decoding a dictionary."""
    if (levels := _own_levels(cells)) is None:
        cells = plain(cells).dictionary_encode()
        levels = cells.dictionary
    indices = pa.concat_arrays([chunk.indices for chunk in chunks_of(cells)])
    if indices.null_count:
        indices = cast(indices, pa.int64()).fill_null(-1)
    return Coded(indices.to_numpy().astype(np.int64, copy=False) + 1, levels)


def _has_gap_among_levels(cells: pa.Array | pa.ChunkedArray) -> bool:
    if not pa.types.is_dictionary(cells.type):
        return False
    return any(gaps_in(chunk.dictionary).any() for chunk in chunks_of(cells))


def gaps_in(cells: pa.Array | pa.ChunkedArray) -> Booleans:
    family = family_of(cells.type)
    if family and (_has_gap_among_levels(cells) or pa.types.is_float16(cells.type)):
        cells = plain(cells)
    if family and not cells.null_count and not pa.types.is_floating(cells.type):
        return np.zeros(len(cells), bool)
    return np.asarray(pc.is_null(cells, nan_is_null=True), dtype=bool)


def _ticks_a_second(kind: pa.DataType) -> float:
    if pa.types.is_date32(kind):
        return 1 / _SECONDS_A_DAY
    return _TICKS_A_SECOND["ms" if pa.types.is_date64(kind) else kind.unit]


def _tick_type(kind: pa.DataType) -> pa.DataType:
    return pa.int32() if kind.bit_width == 32 else pa.int64()


def to_numbers(cells: pa.Array | pa.ChunkedArray) -> Floats:
    """Return cells as floats with NaN for gaps. Times of every unit become seconds."""
    cells = _decoded(cells)
    if pa.types.is_date32(cells.type):
        return to_numbers(cells.view(pa.int32())) * _SECONDS_A_DAY
    if pa.types.is_temporal(cells.type):
        return to_numbers(cells.view(_tick_type(cells.type))) / _ticks_a_second(cells.type)
    if pa.types.is_decimal(cells.type):
        # Arrow's direct cast gives 0.1 and 0.100 different floats.
        cells = cells.cast(pa.large_string())
    floats = cast(cells, pa.float64(), safe=False)
    numbers: Floats = floats.to_numpy(zero_copy_only=False, writable=True)
    return numbers


def from_numbers(numbers: Floats, kind: pa.DataType) -> pa.Array:
    """Return the nearest values that `kind` can hold: the inverse of `to_numbers`."""
    if pa.types.is_floating(kind):
        return cast(pa.array(numbers), kind, safe=False)
    if pa.types.is_decimal(kind):
        step = decimal.Decimal(1).scaleb(-kind.scale)
        with decimal.localcontext(decimal.Context(prec=decimal.MAX_PREC)):
            return pa.array([decimal.Decimal(x).quantize(step) for x in numbers.tolist()], kind)
    if pa.types.is_date64(kind):
        return from_numbers(numbers, pa.date32()).cast(kind)
    if pa.types.is_temporal(kind):
        return from_numbers(numbers * _ticks_a_second(kind), _tick_type(kind)).view(kind)
    dtype = kind.to_pandas_dtype()
    # As a float, the largest 64-bit integer rounds up to one that does not fit.
    beyond = float(np.iinfo(dtype).max + 1)
    whole = np.rint(numbers)
    whole[whole == beyond] = np.nextafter(beyond, 0) if kind.bit_width == 64 else beyond
    if ((whole < np.iinfo(dtype).min) | (whole >= beyond)).any():
        raise pa.ArrowInvalid(f"a value is outside the range of {kind}")
    return pa.array(whole.astype(dtype))


def convert(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    """Return `cells` as another type of their family: exactly if it can hold them, else rounded.

    Raise ArrowInvalid if one is outside the type's range.
    """
    if cells.type == kind:
        return cells
    try:
        converted = cast(cells, kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        converted = from_numbers(to_numbers(cells), kind)
    if pa.types.is_floating(kind) and np.isinf(to_numbers(converted)).any():
        raise pa.ArrowInvalid(f"a value is outside the range of {kind}")
    return converted
