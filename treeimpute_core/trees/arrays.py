"""Names for the array types that kernels take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Integers = NDArray[np.int64]
Indices = NDArray[np.uint32]  # unsigned, so that indexing needs no test for a negative value
Bytes = NDArray[np.uint8]
Booleans = NDArray[np.bool_]
Hashes = NDArray[np.uint64]
Records = NDArray[Any]
