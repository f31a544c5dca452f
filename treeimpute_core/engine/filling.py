"""The driver that fills a matrix's gaps, column by column."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treeimpute_core.engine.context import Context
from treeimpute_core.engine.contracts import Donors, Fill, Recipients, Values, Variable
from treeimpute_core.engine.fitted import Fitted, matrix_of
from treeimpute_core.errors import PluginError
from treeimpute_core.trees.arrays import Floats, Hashes, Indices, Integers

# A fill may hold a share for each class and row at once.
_CELLS_A_BATCH = 4_000_000
_ROWS_A_BATCH = 32_768


class ColumnFills(NamedTuple):
    rows: Indices  # ascending
    numbers: Floats
    donors: Integers | None


def _checked(choice: object, fill: Fill, variable: Variable, n_rows: int) -> Donors | Values:
    def refuse(what: str) -> PluginError:
        return PluginError(f"fill {fill.name!r} returned {what} for column {variable.name!r}")

    if not isinstance(choice, Donors | Values):
        raise refuse("neither Donors nor Values")
    chosen = np.asarray(choice[0])
    if chosen.shape != (n_rows,):
        raise refuse(f"shape {chosen.shape} instead of {(n_rows,)}")
    if chosen.dtype.kind not in "iuf" or not np.isfinite(chosen).all():
        raise refuse("gaps or values that are not finite numbers")
    limit = variable.y.size if isinstance(choice, Donors) else variable.n_classes
    if limit and ((chosen < 0) | (chosen >= limit) | (chosen % 1 != 0)).any():
        raise refuse(f"a {'donor' if isinstance(choice, Donors) else 'level'} that does not exist")
    return choice


def _fill_column(fitted: Fitted, recipients: Recipients) -> ColumnFills:
    fill, variable, rows = fitted.recipe.fill, recipients.variable, recipients.rows
    model, own_state = fitted.fits[variable.name]
    state = {**fitted.shared_fill_state, **own_state}
    size = min(_ROWS_A_BATCH, _CELLS_A_BATCH // max(variable.n_classes, 1))

    def choose(start: int) -> Donors | Values:
        part = slice(start, start + size)
        batch = replace(recipients, rows=rows[part], keys=recipients.keys[part])
        return _checked(fill.choose(batch, model, state), fill, variable, batch.rows.size)

    choices = recipients.context.map(choose, range(0, rows.size, size))
    chosen = np.concatenate([choice[0] for choice in choices])
    if isinstance(choices[0], Values):
        return ColumnFills(rows, chosen.astype(np.float64), None)
    donors = chosen.astype(np.int64)
    return ColumnFills(rows, variable.y[donors], donors)


def fill_matrix(
    fitted: Fitted, values: Floats, keys: Hashes, context: Context
) -> dict[str, ColumnFills]:
    """Fill the gaps of each fitted column. `values` may be overwritten.

    Draws are chained: each column is drawn given the draws before it, which keeps the relation
    between two cells that are missing in one row. A conditional mean is less variable than an
    observed value and cannot stand in for one, so other fills see only the observed cells.
    """
    matrix, draws = matrix_of(fitted.schema, values), fitted.recipe.fill.draws
    gaps = np.isnan(values)
    has_gaps = gaps.any(axis=0)
    variables = [v for v, _ in fitted.observed.values() if has_gaps[v.position]]
    advance = context.stage("Filling", len(variables))

    def fill_column(variable: Variable) -> ColumnFills:
        rows = np.flatnonzero(gaps[:, variable.position]).astype(np.uint32)
        step = context.for_step("draw", variable.name)
        fills = _fill_column(
            fitted, Recipients(variable, matrix, rows, keys[rows] ^ np.uint64(step.seed), step)
        )
        if draws:
            values[rows, variable.position] = fills.numbers
        advance()
        return fills

    filled = map(fill_column, variables) if draws else context.map(fill_column, variables)
    return {variable.name: fills for variable, fills in zip(variables, filled, strict=True)}
