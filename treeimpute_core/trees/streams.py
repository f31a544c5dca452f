"""Random numbers as a function of a 64-bit key, after Steele, Lea and Flood's SplitMix64.

These work on scalars inside kernels and on arrays from Python.
"""

from typing import Any

import numpy as np

from treeimpute_core.trees.arrays import Hashes
from treeimpute_core.trees.jit import routine

_STEP = np.uint64(0x9E3779B97F4A7C15)


@routine
def scramble(key: Any) -> Any:
    """Map keys one to one onto keys that look unrelated."""
    key = key + _STEP
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@routine
def uniform_of(key: Any) -> Any:
    """Return the number in [0, 1) that belongs to a key."""
    return np.int64(scramble(key) >> np.uint64(11)) * 2.0**-53


@routine
def next_uniform(state: Hashes) -> Any:
    """Advance the stream held in `state[0]`."""
    state[0] += _STEP
    return uniform_of(state[0])
