"""Telling identifiers and free text from data: filling one would invent a duplicate."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treeimpute_core.tables.cells import family_of, plain
from treeimpute_core.trees.arrays import Floats, Integers

MAX_LEVELS = 10_000
# With fewer values than this, all of them being distinct says little.
_MIN_VALUES = 20
_NEARLY_ALL = 0.9

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Names such as NEWID have no break before the id, but "paid", "acid" and "bid" are words.
_LAST_WORD = re.compile(r"key|code|no|nr|g?u+id|(?!(ac|b|cov|gr|hybr|lip|val)id)\w*(?<![aou])id")


def _named_like_an_id(name: str) -> bool:
    words = [word.lower() for word in _WORDS.findall(name)]
    return bool(words) and (words[0] == "id" or _LAST_WORD.fullmatch(words[-1]) is not None)


def levels_identify(counts: Integers) -> bool:
    """Judge a categorical column by the number of cells with each level."""
    n_observed, n_distinct = counts.sum(), np.count_nonzero(counts)
    many = n_distinct >= _NEARLY_ALL * n_observed or n_distinct > MAX_LEVELS
    return bool(n_observed >= _MIN_VALUES and many)


def numbers_identify(
    name: str, cells: pa.Array | pa.ChunkedArray, numbers: Floats, stands_for: Floats | None
) -> bool:
    """Judge a numeric column, which may be a sample, by the cells whose `numbers` are not NaN."""
    n_rows, observed = len(numbers), ~np.isnan(numbers)
    if family_of(cells.type) != "numbers" or (observed & (numbers != np.rint(numbers))).any():
        return False
    n_observed = n_sampled = int(np.count_nonzero(observed))
    if n_sampled < _MIN_VALUES or np.isinf(numbers).any():
        return False
    least, most = float(np.nanmin(numbers)), float(np.nanmax(numbers))
    span, is_exact = most - least, max(most, -least) < 2.0**53
    if is_exact and span + 1 < _NEARLY_ALL * n_sampled:  # no room for so many whole numbers
        return False
    if stands_for is not None:
        n_rows, n_observed = stands_for.sum(), stands_for[observed].sum()
    # A few amounts are distinct by chance, so the observed values must cover half their range.
    if span >= min(n_rows / _NEARLY_ALL, 2 * n_observed) and not _named_like_an_id(name):
        return False
    # Two equal values are both in a sample with the square of the chance that one is.
    n_repeats = n_sampled - pc.count_distinct(plain(cells).filter(pa.array(observed))).as_py()
    n_repeats *= (n_observed / n_sampled) ** 2
    return bool(n_observed - n_repeats >= _NEARLY_ALL * n_observed)
