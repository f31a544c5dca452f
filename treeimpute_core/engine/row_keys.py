"""Each row's source of randomness, which depends on its values and identity and nothing else."""

import hashlib
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treeimpute_core.errors import InputError
from treeimpute_core.tables.cells import family_of, plain, to_numbers
from treeimpute_core.tables.containers import Container
from treeimpute_core.tables.schema import require_columns
from treeimpute_core.trees.arrays import Floats, Hashes
from treeimpute_core.trees.jit import kernel
from treeimpute_core.trees.streams import scramble

_ROWS_AT_ONCE = 32


class Origin(NamedTuple):
    """Where a batch of rows begins."""

    file: str = ""  # its path within a folder; nothing for a table on its own
    row: int = 0

    def positions(self, n_rows: int) -> Hashes:
        """Number the batch's rows. Each file of a folder counts from a point of its own."""
        digest = hashlib.blake2b(self.file.encode(errors="replace"), digest_size=7).digest()
        first = self.row + (int.from_bytes(digest, "little") if self.file else 0)
        return np.arange(first, first + n_rows, dtype=np.uint64)


START = Origin()


def _as_text(cells: pa.Array) -> pa.Array:
    """Spell each key the same whatever its type, unit, zone or scale."""
    if pa.types.is_temporal(cells.type):
        cells = pa.array(to_numbers(cells))
    text = cells.cast(pa.large_string())
    if pa.types.is_decimal(cells.type):
        return pc.replace_substring_regex(text, r"\.0*$|(\.\d*[1-9])0+$", r"\1")
    if pa.types.is_floating(cells.type):
        numbers = to_numbers(cells)
        is_whole = (numbers == np.rint(numbers)) & (np.abs(numbers) < 2.0**63)
        whole = pa.array(np.where(is_whole, numbers, 0).astype(np.int64))
        return pc.if_else(is_whole, whole.cast(text.type), text)
    return text


def key_hashes(table: Container, key: str) -> Hashes:
    require_columns(table, [key])
    cells = table.cells(key)
    if table.gaps(key).any():
        raise InputError(f"the key column {key!r} has gaps")
    if not table.n_rows:
        return np.empty(0, np.uint64)
    if cells is None or family_of(cells.type) is None:
        raise InputError(f"the key column {key!r} must hold numbers, dates or text")
    text = _as_text(plain(cells)).to_numpy(zero_copy_only=False)
    return np.array(pd.util.hash_array(text, categorize=False), np.uint64)


@kernel
def _mix_in(bits: Hashes, keys: Hashes) -> None:
    # A row's steps wait for each other, so several rows take turns.
    for start in range(0, keys.size, _ROWS_AT_ONCE):
        some, own = keys[start : start + _ROWS_AT_ONCE], bits[start : start + _ROWS_AT_ONCE]
        for row in range(some.size):
            some[row] = scramble(some[row])
        for column in range(bits.shape[1]):
            for row in range(some.size):
                some[row] = scramble(some[row] ^ own[row, column])


def row_keys(table: Container, key: str | None, values: Floats, origin: Origin = START) -> Hashes:
    """The values count too, or the first rows of all batches would share their draws."""
    keys = origin.positions(table.n_rows) if key is None else key_hashes(table, key)
    _mix_in(values.view(np.uint64), keys)
    return keys
