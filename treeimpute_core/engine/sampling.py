"""A bounded sample of a table's rows to fit on, which is the same however they arrive.

Each row draws a ticket from its position, and the lowest tickets win. So do the lowest among
the rows that hold a level, that observe a column or that lack it, however rare these are. A row's
chance is then the highest ticket with which it would still have won, and it stands for one over
that many rows (Duffield, Lund and Thorup's priority sampling). With a weight column, the lowest
ratios of ticket to weight win too, since a few rows may carry most of it.
"""

import threading
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from treeimpute_core.engine.row_keys import START, Origin
from treeimpute_core.settings import Settings
from treeimpute_core.tables.cells import cast, coded, family_of, gaps_in, to_numbers, without_views
from treeimpute_core.tables.condition_parser import names_in
from treeimpute_core.tables.containers import Container, Patch, container_of
from treeimpute_core.tables.containers.base import Beside
from treeimpute_core.tables.identifiers import MAX_LEVELS
from treeimpute_core.tables.inference import is_categorical
from treeimpute_core.tables.reasons import flag_columns
from treeimpute_core.tables.sentinels import with_sentinels
from treeimpute_core.trees.arrays import Booleans, Floats, Integers
from treeimpute_core.trees.binning import Mapper
from treeimpute_core.trees.streams import scramble, uniform_of

DEFAULT_ROWS = 100_000
# Rare values may add this share to the sample, besides one row for each level.
_SHARE_FOR_RARE = 0.25
# A fill that takes the nearest donor, whatever its weight, would give them too often.
_SHARE_WITHOUT_WEIGHTS = 0.005


def _tickets(origin: Origin, n_rows: int, seed: int) -> Floats:
    salt = scramble(np.array([seed], np.uint64))
    return np.asarray(uniform_of(origin.positions(n_rows) ^ salt))


class _Sample(Container):
    """Some rows of a table. They are fitted on, and never filled."""

    def __init__(
        self, table: Container, rows: Booleans, stands_for: Floats, mapper: Mapper
    ) -> None:
        super().__init__(table.names, stands_for.size)
        self.index_columns, self.stands_for = table.index_columns, stands_for
        positions, mask = np.flatnonzero(rows), pa.array(rows)

        def take(name: str) -> tuple[str, tuple[pa.Array | pa.ChunkedArray | None, Booleans]]:
            cells = table.cells(name)
            cells = None if cells is None else _filtered(cells, mask)
            return name, (cells, table.gaps(name)[positions] if cells is None else gaps_in(cells))

        self._columns = dict(mapper(take, table.names))

    def cells(self, name: str) -> pa.Array | pa.ChunkedArray | None:
        return self._columns[name][0]

    def gaps(self, name: str) -> Booleans:
        return self._columns[name][1]

    def like(self, columns: list[Booleans]) -> Any:
        raise TypeError("a sample cannot be filled")

    def _patched_column(self, name: str, patch: Patch) -> Any:
        raise TypeError("a sample cannot be filled")

    def _rebuilt(self, patched_columns: Mapping[str, Any], beside: Beside) -> Any:
        raise TypeError("a sample cannot be filled")


def _filtered(cells: pa.Array | pa.ChunkedArray, mask: pa.Array) -> pa.Array | pa.ChunkedArray:
    """Arrow cannot filter its view types."""
    return cast(cells, without_views(cells.type)).filter(mask)


def some_rows(table: pa.Table, rows: Booleans) -> pa.Table:
    mask = pa.array(rows)
    columns = [cast(_filtered(column, mask), column.type) for column in table.columns]
    return pa.table(columns, schema=table.schema)


def _favoured(
    tickets: Floats, winners: Integers, groups: NDArray[Any], n_winners: int
) -> tuple[Integers, Floats]:
    """Return rows whose group raises their chance to its lowest losing ticket. 0 is no group."""
    # A group with enough members among the table's winners changes no chance.
    is_short = np.bincount(groups[winners], minlength=int(groups.max()) + 1) <= n_winners
    is_short[0] = False
    rows = np.flatnonzero(is_short[groups]) if is_short.any() else winners[:0]
    rows = rows[np.lexsort([tickets[rows], groups[rows]])]
    sizes = np.bincount(groups[rows])
    losers = np.minimum(np.cumsum(sizes) - sizes + n_winners, rows.size - 1)
    return rows, np.where(sizes > n_winners, tickets[rows[losers]], 1.0).repeat(sizes)


def _chances_by_weight(tickets: Floats, weights: Floats, n_winners: int) -> Floats:
    rows = np.flatnonzero(weights)
    if rows.size <= n_winners:
        return (weights > 0).astype(np.float64)
    loser = rows[np.argpartition(tickets[rows] / weights[rows], n_winners)[n_winners]]
    return np.asarray(np.minimum(weights / weights[loser] * tickets[loser], 1.0))


class Sampler:
    """Draws one sample, of about `size` rows."""

    def __init__(
        self, size: int, settings: Settings, *, heeds_weights: bool = True, mapper: Mapper = map
    ) -> None:
        self._size, self._settings, self._mapper = size, settings, mapper
        self._n_extra = int(size * (_SHARE_FOR_RARE if heeds_weights else _SHARE_WITHOUT_WEIGHTS))
        # What has no part in a model has none in its sample, so an outcome cannot leak.
        self._unused = {*settings.exclude, *settings.outcome, settings.key, settings.weight}
        # A condition or a rule may name a rare level of an excluded column.
        self._unused -= {name for text in settings.applies.values() for name in names_in(text)}
        self._unused -= {name for text in settings.rules for name in names_in(text, "rule")}
        self._too_many_levels = {n for n, kind in settings.kinds.items() if kind == "identifier"}

    def _levels(self, table: Container, name: str, *, is_flag: bool) -> tuple[Integers, int] | None:
        """Return a categorical column's codes, and the number of levels that occur."""
        cells = table.cells(name)
        if cells is None or name in self._too_many_levels or not family_of(cells.type):
            return None
        if not (is_flag or is_categorical(cells.type, self._settings.kinds.get(name))):
            return None
        found = coded(cells)
        if (n_levels := int(np.count_nonzero(found.counts()))) > MAX_LEVELS:
            self._too_many_levels.add(name)
            return None
        return found.codes, n_levels

    def _weights(self, table: Container) -> Floats | None:
        name = self._settings.weight
        cells = table.cells(name) if name is not None and name in table.positions else None
        if cells is None or family_of(cells.type) != "numbers":
            return None
        return to_numbers(cells)

    def _chances(self, table: Container, tickets: Floats) -> Floats:
        chances = np.full(tickets.size, np.partition(tickets, self._size)[self._size])
        winners = np.flatnonzero(tickets < chances)
        names = [name for name in table.names if name not in self._unused]
        flags = flag_columns(table, self._settings).values()
        quota, lock = max(1, self._n_extra // max(len(names), 1)), threading.Lock()

        def favour(groups: NDArray[Any], n_winners: int) -> None:
            groups = groups.view(np.uint8) if groups.dtype == bool else groups
            rows, limits = _favoured(tickets, winners, groups, n_winners)
            with lock:
                chances[rows] = np.maximum(chances[rows], limits)

        def favour_rare(name: str) -> None:
            gaps, earlier = table.gaps(name), table.earlier_flags(name)
            favour(gaps, 1)
            favour(~gaps if earlier is None else ~gaps & ~earlier, quota)
            if levels := self._levels(table, name, is_flag=name in flags):
                codes, n_levels = levels
                favour(codes, max(1, quota // max(n_levels, 1)))

        list(self._mapper(favour_rare, names))
        if (weights := self._weights(table)) is not None:
            is_valid = np.isfinite(weights) & (weights >= 0)
            favour(~is_valid, 1)  # for the fit to refuse
            weights = np.where(is_valid, weights, 0)
            np.maximum(chances, _chances_by_weight(tickets, weights, self._n_extra), out=chances)
        return chances

    def _draw(self, table: Container, tickets: Floats) -> Container:
        if table.n_rows <= self._size:
            return table
        chances = self._chances(table, tickets)
        rows = tickets < chances
        return _Sample(table, rows, 1 / chances[rows], self._mapper)

    def of_table(self, table: Container) -> Container:
        """Return the table itself if it is small enough."""
        if table.n_rows <= self._size:
            return table
        return self._draw(table, _tickets(START, table.n_rows, self._settings.seed))

    def of_batches(self, batches: Iterable[tuple[Origin, pa.Table]]) -> Container:
        """Take one or more batches of one schema, and hold only the rows that may yet win."""
        tables: list[pa.Table] = []
        drawn: list[Floats] = []
        n_new = 0
        for origin, batch in batches:
            if n_new > self._size:
                pool, tickets = pa.concat_tables(tables), np.concatenate(drawn)
                # The first loser of each group stays, since its ticket is the others' chance.
                rows = tickets <= self._chances(self._container(pool), tickets)
                tables, drawn, n_new = [some_rows(pool, rows)], [tickets[rows]], 0
            tables.append(batch)
            drawn.append(_tickets(origin, batch.num_rows, self._settings.seed))
            n_new += batch.num_rows
        return self._draw(self._container(pa.concat_tables(tables)), np.concatenate(drawn))

    def _container(self, table: pa.Table) -> Container:
        return with_sentinels(container_of(table), self._settings.missing_codes)
