"""The spacing of a column of whole numbers, which made-up values must keep."""

import numpy as np

from treeimpute_core.plugin_api import Variable


def step_of(variable: Variable) -> float:
    """Return 1 for counts, 100 for round hundreds, a day for dates; 0 if nothing needs rounding."""
    # From 2**53 on, every float is whole.
    if not variable.is_whole or np.abs(variable.y[[0, -1]]).max() >= 2.0**53:
        return 0.0
    return float(np.gcd.reduce(np.diff(variable.y.astype(np.int64))))
