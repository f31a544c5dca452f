"""A table with flag columns, prepared so that each column's fills can be judged."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from treeimpute_core.settings import Settings
from treeimpute_core.stats.comparable import Predictors, Reference, Rows, Scale
from treeimpute_core.stats.fidelity import Cells, Comparison
from treeimpute_core.stats.relations import (
    PARTNER_BINS,
    Link,
    Pairs,
    closest_partners,
    link_by_bins,
)
from treeimpute_core.tables.containers import Container
from treeimpute_core.tables.inference import infer_schema
from treeimpute_core.tables.schema import Column
from treeimpute_core.tables.weights import prior_weights, row_weights
from treeimpute_core.trees.arrays import Booleans, Floats, Integers
from treeimpute_core.trees.binning import Binned, bin_predictors

# With this many, sampling noise is already below the differences that matter.
MAX_FILLS = 2500
MAX_OBSERVED = 10_000


class ColumnStudy(NamedTuple):
    column: Column | None = None
    comparison: Comparison | None = None
    obstacle: str | None = None  # why there is no comparison
    share_compared: float = 1.0  # of the fills; the others' rows have no comparable ones


class Study:
    """Holds a bounded sample of each column's filled and observed rows. Nothing varies by run."""

    def __init__(
        self,
        table: Container,
        settings: Settings,
        applicable: Mapping[str, Booleans] | None = None,
        keys: Floats | None = None,
    ) -> None:
        """`applicable` marks the rows to which a column applies, if not all do.

        The rows with the least `keys` are sampled. Those are random numbers by default.
        """
        self._settings = settings
        self._schema = infer_schema(table, settings.model_copy(update={"priors": {}}))
        # They depend on no fill, so studies of the same gaps may share them.
        self.references: dict[str, Reference] = {}
        weights = row_weights(table, settings.weight)
        # One order for all columns makes their samples overlap, which keeps the matrix small.
        order = np.argsort(np.random.default_rng(0).random(table.n_rows) if keys is None else keys)
        samples, in_sample = {}, np.zeros(table.n_rows, bool)
        for name in self._schema.positions:
            if (flags := table.earlier_flags(name)) is not None and flags.any():
                present = ~table.gaps(name) & (applicable or {}).get(name, True) & (weights > 0)
                fills = order[(present & flags)[order]][:MAX_FILLS]
                observed = order[(present & ~flags)[order]][:MAX_OBSERVED]
                samples[name] = fills.copy(), observed.copy()
                in_sample[fills] = in_sample[observed] = True
        rows = np.flatnonzero(in_sample)
        self._samples = {
            name: [np.searchsorted(rows, some) for some in sample]
            for name, sample in samples.items()
        }
        self._weights = weights[rows]
        self._filled = np.empty((rows.size, len(self._schema.columns)))
        self._known = np.empty_like(self._filled)
        for position, column in enumerate(self._schema.columns):
            cells = table.cells(column.name)
            assert cells is not None
            numbers = column.encode(cells.take(pa.array(rows)))
            flags = table.earlier_flags(column.name)
            unknown = np.isnan(numbers) | (False if flags is None else flags[rows])
            self._filled[:, position] = numbers
            self._known[:, position] = np.where(unknown, np.nan, numbers)
        self._unknown = np.isnan(self._known)

    @cached_property
    def _binned(self) -> Binned:
        return bin_predictors(self._known, self._schema.n_unordered_levels)

    @cached_property
    def _completed(self) -> Floats:
        return self._schema.without_unranked(self._filled)

    @cached_property
    def _partner_bins(self) -> Integers:
        """Every cell, filled or observed, in a few bins; -1 for a gap."""
        bins = np.full(self._filled.shape, -1, np.int8)
        for position, column in enumerate(self._schema.columns):
            known, cells = self._known[:, position], self._filled[:, position]
            if (known := np.sort(known[~np.isnan(known)])).size:
                scale, present = Scale.of(known, categorical=column.categorical), ~np.isnan(cells)
                bins[present, position] = scale.bins(cells[present], PARTNER_BINS)
        return bins  # type: ignore[return-value]

    def of_column(self, name: str, *, comparable: bool = True) -> ColumnStudy:
        """Compare with comparable rows, or else with all observed cells."""
        if name not in self._schema.positions:
            return ColumnStudy(obstacle=str(self._schema.unfilled[name]))
        position = self._schema.positions[name]
        column, values = self._schema.columns[position], self._filled[:, position]
        if name not in self._samples or not self._samples[name][0].size:
            return ColumnStudy(column, obstacle="none has any weight")
        fills, observed = self._samples[name]
        observed = observed[np.isfinite(values[observed])]
        if not observed.size:
            return ColumnStudy(column, obstacle="no finite value was observed")
        observed = observed[np.argsort(values[observed], kind="stable")]
        theirs = Cells.of(values[observed], self._weights[observed])
        if not comparable:
            ours = Cells.of(values[fills], self._weights[fills])
            return ColumnStudy(column, Comparison.plain(ours, theirs))

        scale = Scale.of(theirs.values, categorical=column.categorical)
        if name not in self.references:
            self.references[name] = self._reference(position, fills, observed, scale)
        reference = self.references[name]
        if not reference.supported.any():
            return ColumnStudy(column, None, "no observed row is comparable to theirs", 0.0)
        fills = fills[reference.supported]
        ours = Cells.of(values[fills], self._weights[fills])
        links = tuple(self._links(position, fills, observed, scale, reference))
        weightings = reference.weightings(self._completed)
        comparison = Comparison(ours, theirs, weightings, reference.n_comparable, links)
        return ColumnStudy(column, comparison, None, float(reference.supported.mean()))

    def _reference(
        self, position: int, fills: Integers, observed: Integers, scale: Scale
    ) -> Reference:
        column, weights = self._schema.columns[position], self._weights[observed]
        if priors := column.categorical and self._settings.priors.get(column.name):
            weights = prior_weights(scale.observed, weights, column, priors)
        usable = self._schema.predictors_of(position)
        return Reference(
            Rows(fills, self._weights[fills]),
            Rows(observed, self._weights[observed]),
            scale,
            Predictors(self._known, self._unknown, self._binned, usable),
            donor_weights=weights if priors or self._settings.weight else None,
        )

    def _links(
        self, position: int, fills: Integers, observed: Integers, scale: Scale, reference: Reference
    ) -> Iterator[Link]:
        ours, theirs = (scale.scores(self._filled[rows, position]) for rows in (fills, observed))
        weights = self._weights[fills] / self._weights[fills].sum()
        predicted = reference.predicted or (np.zeros_like(ours), np.zeros_like(theirs))
        whole = Link(
            None,
            Pairs(ours, predicted[0], weights),
            Pairs(theirs, predicted[1], reference.row_weights),
        )
        if reference.predicted is not None:
            yield whole
        # Beside a fill, a partner's fills count too: that tests cells that were missing together.
        bins = np.where(self._unknown[observed], np.int8(-1), self._partner_bins[observed])
        for partner in closest_partners(theirs, bins, self._schema.predictors_of(position)):
            name = self._schema.columns[partner].name
            yield link_by_bins(name, whole, self._partner_bins[fills, partner], bins[:, partner])
