"""Two-dimensional numpy arrays. Columns are named by their positions."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from treeimpute_core.errors import InputError
from treeimpute_core.tables.containers.base import Beside
from treeimpute_core.tables.containers.pandas_frame import PandasFrame
from treeimpute_core.trees.arrays import Booleans


class NumpyArray(PandasFrame):
    def __init__(self, array: NDArray[Any]) -> None:
        native = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())
        super().__init__(pd.DataFrame(native, dtype=object if array.dtype == object else None))
        self.array = array

    def like(self, columns: list[Booleans]) -> Any:
        return super().like(columns).to_numpy(copy=True)

    def _rebuilt(self, patched_columns: Mapping[str, Any], beside: Beside) -> NDArray[Any]:
        if any(beside.values()):
            raise InputError("an array has no room for added columns; use run(...).flags")
        # An empty column takes the type of its fills, which the array's own may not hold.
        fits = all(c.dtype == self._values[name].dtype for name, c in patched_columns.items())
        array = self.array.astype(self.array.dtype if fits else object)
        for name, column in patched_columns.items():
            array[:, self.positions[name]] = column
        return array
