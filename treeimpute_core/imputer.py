"""The Python interface."""

import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar

import pyarrow as pa

from treeimpute_core.engine.context import Context, Control, running
from treeimpute_core.engine.fitted import Fitted
from treeimpute_core.engine.fitting import fit_table
from treeimpute_core.engine.recipe import resolve
from treeimpute_core.engine.results import Result, fill_table
from treeimpute_core.engine.row_keys import START, Origin, row_keys
from treeimpute_core.engine.sampling import DEFAULT_ROWS, Sampler
from treeimpute_core.engine.storage.model_file import load_model, save_model
from treeimpute_core.errors import GapsLeftWarning, InputError
from treeimpute_core.settings import ApplySettings, Settings, settings_from, validated
from treeimpute_core.summary import INTENDED
from treeimpute_core.tables.containers import Container, container_of
from treeimpute_core.tables.files.conventions import Conventions
from treeimpute_core.tables.sentinels import with_sentinels
from treeimpute_core.trees.arrays import Floats

Table = TypeVar("Table")


@contextmanager
def _running(settings: Settings, control: Control | None) -> Iterator[Context]:
    """Each of several imputations has random streams of its own."""
    with running(settings.seed, settings.threads, control) as context:
        number = settings.imputation
        yield context.for_step("imputation", number) if number else context


def table_with_warning(result: Result) -> Any:
    left = [
        f"{column.left:,} in {column.name!r} ({', '.join([str(column.reason), *column.notes])})"
        for column in result.summary.columns
        if column.left and column.reason not in INTENDED
    ]
    if left:
        warnings.warn(f"gaps were left: {'; '.join(left)}", GapsLeftWarning, stacklevel=3)
    return result.table


class Imputer:
    """Learns from one table and fills the gaps of that or later ones.

    The keywords are the fields of `Settings` and the options of the chosen method and fill.
    """

    def __init__(self, **options: Any) -> None:
        self.settings = settings_from(options)
        self._recipe = resolve(self.settings)
        self._fitted: Fitted | None = None
        self.conventions: Conventions | None = None  # of the text file that it was fitted on
        self.sample_rows: int | None = None  # that `fit` has just used, if not all

    @property
    def fitted(self) -> Fitted:
        if self._fitted is None:
            raise InputError("the imputer is not fitted: call fit or load first")
        return self._fitted

    def container(self, table: Any) -> Container:
        """Wrap a table as the engine reads it, with this imputer's missing codes as gaps."""
        return with_sentinels(container_of(table), self.settings.missing_codes)

    @contextmanager
    def _sampling(self, control: Control | None) -> Iterator[Sampler]:
        # The nearest donor in time or place would seldom be in a sample.
        fill = self._recipe.fill
        size = self.settings.sample_rows or (sys.maxsize if fill.columns_read() else DEFAULT_ROWS)
        with _running(self.settings, control) as context:
            mapper = context.mapper(size)
            yield Sampler(size, self.settings, heeds_weights=fill.by_chance, mapper=mapper)

    def _fit(self, sample: Container, control: Control | None, *, only_gaps: bool) -> Fitted:
        # The gaps that a sample shows of a column may all be ones that do not apply.
        only_gaps &= sample.stands_for is None or not self.settings.not_applicable
        with _running(self.settings, control) as context:
            return fit_table(sample, self.settings, self._recipe, context, only_gaps=only_gaps)

    def _keep(self, sample: Container, control: Control | None, *, only_gaps: bool) -> Self:
        fitted = self._fit(sample, control, only_gaps=only_gaps)
        self._fitted = replace(fitted, own_values=None, own_filler=None)
        self.conventions = None
        self.sample_rows = None if sample.stands_for is None else sample.n_rows
        return self

    def _fill(
        self,
        table: Container,
        fitted: Fitted,
        control: Control | None,
        origin: Origin = START,
        values: Floats | None = None,
    ) -> Result:
        with _running(self.settings, control) as context:
            if values is None:
                values = fitted.schema.encode(table, mapper=context.mapper(table.n_rows))
            keys = row_keys(table, self.settings.key, values, origin)
            return fill_table(table, fitted, self.settings, values, keys, context)

    def fit(self, table: Any, *, control: Control | None = None) -> Self:
        """Fit every column, also complete ones, since later tables may have gaps anywhere."""
        with self._sampling(control) as sampler:
            sample = sampler.of_table(self.container(table))
        return self._keep(sample, control, only_gaps=False)

    def fit_batches(
        self,
        batches: Iterable[tuple[Origin, pa.Table]],
        *,
        only_gaps: bool = False,
        control: Control | None = None,
    ) -> Self:
        """Fit as `fit` would on all the batches together, without holding them.

        With `only_gaps`, the imputer serves for these batches alone.
        """
        with self._sampling(control) as sampler:
            sample = sampler.of_batches(batches)
        return self._keep(sample, control, only_gaps=only_gaps)

    def run(self, table: Any, *, control: Control | None = None, origin: Origin = START) -> Result:
        """Fill a table, or the batch of one that begins at `origin`, with flags and a summary."""
        return self._fill(self.container(table), self.fitted, control, origin)

    def run_once(self, table: Any, *, control: Control | None = None) -> Result:
        """Return what `fit(table).run(table)` would, but fit only what is needed and keep none."""
        container = self.container(table)
        with self._sampling(control) as sampler:
            sample = sampler.of_table(container)
        fitted = self._fit(sample, control, only_gaps=True)
        if sample is container:
            return self._fill(container, fitted, control, values=fitted.own_values)
        result = self._fill(container, fitted, control)
        result.summary.sample_rows = sample.n_rows
        return result

    def transform(self, table: Table) -> Table:
        """Return a filled copy of a table, and warn if gaps are left."""
        filled: Table = table_with_warning(self.run(table))
        return filled

    def fit_transform(self, table: Table) -> Table:
        filled: Table = table_with_warning(self.fit(table).run(table))
        return filled

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model. It holds observed values, so it is as confidential as its data."""
        save_model(Path(path), self.fitted, self.settings, self.conventions)

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Read a model. The keywords override those of its settings that fitting does not fix."""
        for name in sorted(
            options.keys() & (Settings.model_fields.keys() - ApplySettings.model_fields)
        ):
            raise InputError(f"option {name!r} was fixed when the model was fitted")
        chosen = validated(ApplySettings, options)
        fitted, settings, conventions = load_model(Path(path), trust=chosen.trust)
        imputer = cls(**settings.model_dump() | options)
        imputer._fitted, imputer.conventions = fitted, conventions
        return imputer


def impute(table: Table, **options: Any) -> Table:
    """Return a filled copy of a table, and warn if gaps are left. Options are as for `Imputer`."""
    filled: Table = table_with_warning(Imputer(**options).run_once(table))
    return filled
