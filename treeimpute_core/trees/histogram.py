"""A node's totals for each code of one predictor.

Only the codes that occur are visited, so a small node costs little however many codes exist.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from treeimpute_core.trees.arrays import Bytes, Floats, Hashes, Indices, Integers, Records
from treeimpute_core.trees.jit import routine
from treeimpute_core.trees.layout import GAP_CODES

# The columns of a bin's totals. From SUMS on: the weighted sum of y or, with more than two
# classes, the weight of each class.
COUNT, WEIGHT, SUMS = range(3)

UNDECIDED = 2  # a side, beside 1 for left and 0 for right

_ONE = np.uint64(1)


class Histogram(NamedTuple):
    """Buffers that every node reuses. A *bin* is a code that occurs in the node."""

    codes: Indices  # per bin, ascending
    totals: Floats  # (bins, SUMS + slots)
    goes_left: Bytes  # per bin: the best split found
    order: Integers  # scratch for the split search, per bin
    keys: Floats  # likewise
    sums: Floats  # likewise, (4, SUMS + slots)
    by_code: Floats  # like `totals`; all zero between calls, as are the next two
    code_marks: Hashes  # a bit for each code that occurs
    word_marks: Hashes  # a bit for each word of `code_marks` that is not zero


def new_histogram(n_codes: int, n_slots: int) -> Histogram:
    return Histogram(
        codes=np.empty(n_codes, np.uint32),
        totals=np.empty((n_codes, SUMS + n_slots)),
        goes_left=np.empty(n_codes, np.uint8),
        order=np.empty(n_codes, np.int64),
        keys=np.empty(n_codes),
        sums=np.empty((4, SUMS + n_slots)),
        by_code=np.zeros((n_codes, SUMS + n_slots)),
        code_marks=np.zeros(n_codes // 64 + 1, np.uint64),
        word_marks=np.zeros(n_codes // 4096 + 1, np.uint64),
    )


@routine
def _set_bit(words: Hashes, bit: Any) -> None:
    words[np.uint64(bit) >> np.uint64(6)] |= _ONE << (np.uint64(bit) & np.uint64(63))


@routine
def _list_marked_codes(histogram: Histogram, n_codes: int) -> int:
    n_bins = 0
    for group in range(n_codes // 4096 + 1):
        words = histogram.word_marks[group]
        histogram.word_marks[group] = 0
        while words:
            word = group * 64 + np.int64(trailing_zeros(words))
            words &= words - _ONE
            marks = histogram.code_marks[word]
            histogram.code_marks[word] = 0
            while marks:
                histogram.codes[n_bins] = word * 64 + np.int64(trailing_zeros(marks))
                marks &= marks - _ONE
                n_bins += 1
    return n_bins


@routine
def list_codes(histogram: Histogram, codes: Indices, n_codes: int) -> int:
    """List the codes whose weight in `by_code` is not zero, and return how many there are."""
    if n_codes <= 2 * codes.size:
        n_bins = 0
        for code in range(n_codes):
            histogram.codes[np.uint64(n_bins)] = code
            n_bins += histogram.by_code[code, WEIGHT] > 0
        return n_bins
    for i in range(codes.size):
        _set_bit(histogram.code_marks, codes[i])
        _set_bit(histogram.word_marks, codes[i] >> 6)
    return _list_marked_codes(histogram, n_codes)


@routine
def count_gap_bins(histogram: Histogram, n_bins: int, below: int = GAP_CODES) -> int:
    n_gaps = 0
    while n_gaps < n_bins and histogram.codes[n_gaps] < below:
        n_gaps += 1
    return n_gaps


@routine
def tally(
    histogram: Histogram,
    codes: Indices,
    n_codes: int,
    sample: Records,
    slots: Bytes,
    n_slots: int,
    unweighted: bool,
) -> int:
    """Overwrite the histogram's `codes` and `totals`, and return the number of bins.

    `codes[i]` and `slots[i]` belong to `sample[i]`. With one slot, `slots` is not read.
    """
    by_code, totals = histogram.by_code, histogram.totals
    if unweighted and n_slots == 1:
        for i in range(sample.size):
            code, y = codes[i], sample[i]["y"]
            by_code[code, WEIGHT] += 1.0
            by_code[code, SUMS] += y
    elif unweighted:
        for i in range(sample.size):
            code, slot = codes[i], slots[i]
            by_code[code, WEIGHT] += 1.0
            by_code[code, SUMS + slot] += 1.0
    else:
        for i in range(sample.size):
            code, weight = codes[i], np.float64(abs(sample[i]["weight"]))
            by_code[code, COUNT] += sample[i]["weight"] > 0
            by_code[code, WEIGHT] += weight
            if n_slots == 1:
                by_code[code, SUMS] += weight * sample[i]["y"]
            else:
                by_code[code, SUMS + slots[i]] += weight
    n_bins = list_codes(histogram, codes[: sample.size], n_codes)
    for b in range(n_bins):
        code = histogram.codes[b]
        for column in range(SUMS + 1):
            totals[b, column], by_code[code, column] = by_code[code, column], 0.0
        for column in range(SUMS + 1, SUMS + n_slots):
            totals[b, column], by_code[code, column] = by_code[code, column], 0.0
        if unweighted:
            totals[b, COUNT] = totals[b, WEIGHT]
    return n_bins
