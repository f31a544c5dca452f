"""What the engine asks of any table."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from treeimpute_core.errors import InputError
from treeimpute_core.tables.cells import family_of, plain
from treeimpute_core.trees.arrays import Booleans, Floats

if TYPE_CHECKING:
    from treeimpute_core.trees.binning import Mapper

FLAG_SUFFIX = "_imputed"

# For a column's name, the new columns that follow it.
Beside = Mapping[str, Mapping[str, pa.Array]]


class Patch(NamedTuple):
    """New cells for the rows of one column that `where` marks."""

    where: Booleans
    cells: pa.Array


class Container(ABC):
    """A table whose columns go by their names as text."""

    def __init__(self, labels: list[Any], n_rows: int) -> None:
        self.names = [str(label) for label in labels]
        self.n_rows = n_rows
        self.index_columns: list[Any] = []  # those in which pandas saved a frame's index
        self.stands_for: Floats | None = None  # in a sample, how many rows each row stands for
        self.positions = {name: position for position, name in enumerate(self.names)}
        if len(self.positions) < len(self.names):
            name = Counter(self.names).most_common(1)[0][0]
            raise InputError(f"the table has more than one column named {name!r}")

    @abstractmethod
    def cells(self, name: str) -> pa.Array | pa.ChunkedArray | None:
        """Return a column, or None if Arrow has no type for it."""

    @abstractmethod
    def gaps(self, name: str) -> Booleans: ...

    @abstractmethod
    def like(self, columns: list[Booleans]) -> Any:
        """Return a table of booleans with this one's container, index and column names."""

    @abstractmethod
    def _patched_column(self, name: str, patch: Patch) -> Any: ...

    @abstractmethod
    def _rebuilt(self, patched_columns: Mapping[str, Any], beside: Beside) -> Any: ...

    def patched(self, patches: Mapping[str, Patch], beside: Beside, mapper: "Mapper" = map) -> Any:
        """Return a new table with the patches, and with `beside[name]` after column `name`."""

        def patch_column(name: str) -> tuple[str, Any]:
            try:
                return name, self._patched_column(name, patches[name])
            except pa.ArrowInvalid:
                # Arrow's own message would quote the value.
                raise InputError(
                    f"the type of column {name!r} is too narrow for its fills; "
                    f"it was {patches[name].cells.type} when the imputer was fitted"
                ) from None

        return self._rebuilt(dict(mapper(patch_column, patches)), beside)

    def rounds(self, name: str) -> bool:
        """Whether a column can hold nothing but integers."""
        cells = self.cells(name)
        return cells is not None and pa.types.is_integer(cells.type)

    def earlier_flags(self, name: str) -> Booleans | None:
        """Return the cells of a column that its flag column says an earlier run filled."""
        flags = self.cells(name + FLAG_SUFFIX) if name + FLAG_SUFFIX in self.positions else None
        if flags is None or family_of(flags.type) != "booleans":
            return None
        return np.asarray(plain(flags).fill_null(False), dtype=bool)
