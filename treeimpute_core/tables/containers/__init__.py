"""Reading a caller's table as Arrow columns, and returning fills in the same container."""

import sys
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from treeimpute_core.errors import InputError
from treeimpute_core.tables.containers.arrow_table import ArrowTable
from treeimpute_core.tables.containers.base import FLAG_SUFFIX, Container, Patch
from treeimpute_core.tables.containers.numpy_array import NumpyArray
from treeimpute_core.tables.containers.pandas_frame import PandasFrame

__all__ = ["FLAG_SUFFIX", "Container", "Patch", "container_of"]


def container_of(table: Any) -> Container:
    if isinstance(table, pd.DataFrame):
        return PandasFrame(table)
    if isinstance(table, pa.Table):
        return ArrowTable(table)
    # Polars is optional, and whoever holds one of its frames has imported it.
    if "polars" in sys.modules and isinstance(table, sys.modules["polars"].DataFrame):
        from treeimpute_core.tables.containers.polars_frame import PolarsFrame

        return PolarsFrame(table)
    if type(table) is np.ndarray and table.ndim == 2:
        return NumpyArray(table)
    raise InputError(
        f"cannot impute a {type(table).__name__}; pass a pandas or Polars DataFrame, "
        "a pyarrow Table or a two-dimensional numpy array"
    )
