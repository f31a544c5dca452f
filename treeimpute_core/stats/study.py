"""A table with flag columns, prepared so that each column's fills can be judged."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from treeimpute_core.errors import InputError, unknown_name
from treeimpute_core.settings import Settings
from treeimpute_core.stats.comparable import Comparison, Predictors, Rows, compare_with_observed
from treeimpute_core.tables.containers import FLAG_SUFFIX, Container
from treeimpute_core.tables.inference import infer_schema
from treeimpute_core.tables.schema import Column
from treeimpute_core.tables.weights import prior_weights, row_weights
from treeimpute_core.trees.arrays import Booleans, Integers
from treeimpute_core.trees.binning import bin_predictors

# With this many, sampling noise is already below the differences that matter.
MAX_FILLS = 2500
MAX_OBSERVED = 10_000


class ColumnStudy(NamedTuple):
    n_fills: int
    column: Column | None = None
    comparison: Comparison | None = None
    obstacle: str | None = None  # why there is no comparison
    share_compared: float = 0.0  # of the fills; the others' rows have no comparable ones


class Study:
    """Holds a bounded sample of each column's filled and observed rows. Nothing varies by run."""

    def __init__(
        self, table: Container, settings: Settings, applicable: Mapping[str, Booleans] | None = None
    ) -> None:
        """`applicable` marks the rows to which a column applies, if not all do."""
        self._table, self._settings = table, settings
        self._schema = infer_schema(table, settings.model_copy(update={"priors": {}}))
        # One order for all columns makes their samples overlap, which keeps the matrix small.
        order = np.random.default_rng(0).permutation(table.n_rows)
        self._samples: dict[str, tuple[Integers, Integers]] = {}
        in_sample = np.zeros(table.n_rows, bool)
        for name in self._schema.positions:
            if (flags := table.earlier_flags(name)) is not None and flags.any():
                present = ~table.gaps(name) & (applicable or {}).get(name, True)
                fills = order[(present & flags)[order]][:MAX_FILLS]
                observed = order[(present & ~flags)[order]][:MAX_OBSERVED]
                self._samples[name] = fills, observed
                in_sample[fills] = in_sample[observed] = True
        self._rows = np.flatnonzero(in_sample)
        self._weights = row_weights(table, settings.weight)[self._rows]
        self._filled = np.empty((self._rows.size, len(self._schema.columns)))
        self._known = np.empty_like(self._filled)
        for position, column in enumerate(self._schema.columns):
            cells = table.cells(column.name)
            assert cells is not None
            numbers = column.encode(cells.take(pa.array(self._rows)))
            flags = table.earlier_flags(column.name)
            unknown = np.isnan(numbers) | (False if flags is None else flags[self._rows])
            self._filled[:, position] = numbers
            self._known[:, position] = np.where(unknown, np.nan, numbers)
        self._binned = bin_predictors(self._known, self._schema.n_levels) if self._samples else None

    def of_column(self, name: str) -> ColumnStudy:
        if name not in self._table.positions:
            raise unknown_name("column", name, self._table.names)
        if (flags := self._table.earlier_flags(name)) is None:
            raise InputError(f"there is no boolean column {name + FLAG_SUFFIX!r} to mark the fills")
        n_fills = int((flags & ~self._table.gaps(name)).sum())
        if name not in self._schema.positions:
            return ColumnStudy(n_fills, obstacle=str(self._schema.unfilled[name]))
        position = self._schema.positions[name]
        column = self._schema.columns[position]
        if not n_fills:
            return ColumnStudy(n_fills, column, obstacle="no cell was imputed")
        fills, observed = (np.searchsorted(self._rows, rows) for rows in self._samples[name])
        values = self._filled[:, position]
        observed = observed[np.isfinite(values[observed])]
        if not observed.size:
            return ColumnStudy(n_fills, column, obstacle="no finite value was observed")
        if not fills.size:
            return ColumnStudy(n_fills, column, obstacle="none is in a row where it applies")
        weights = self._weights[observed]
        if priors := column.categorical and self._settings.priors.get(name):
            weights = prior_weights(values[observed], weights, column, priors)
        assert self._binned is not None
        comparison = compare_with_observed(
            Rows(fills, values[fills]),
            Rows(observed, values[observed]),
            Predictors(self._known, self._binned, self._schema.predictors_of(position)),
            np.random.default_rng(0),
            categorical=column.categorical,
            donor_weights=weights if priors or self._settings.weight else None,
        )
        return ColumnStudy(n_fills, column, comparison, None, comparison.fills.size / fills.size)
