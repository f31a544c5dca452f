"""The driver that fits a model for each column."""

import numpy as np

from treeimpute_core.engine.context import Context
from treeimpute_core.engine.contracts import Problem
from treeimpute_core.engine.fitted import ColumnFit, Fitted, Observed, matrix_of, observed_in
from treeimpute_core.engine.recipe import Recipe
from treeimpute_core.errors import InputError
from treeimpute_core.settings import Settings
from treeimpute_core.tables.cells import plain
from treeimpute_core.tables.containers import Container
from treeimpute_core.tables.schema import infer_schema
from treeimpute_core.trees.arrays import Indices
from treeimpute_core.trees.grower import sorted_target


def fit_table(
    table: Container, settings: Settings, recipe: Recipe, context: Context, *, only_gaps: bool
) -> Fitted:
    """Fit every fillable column or, with `only_gaps`, just those that this table needs.

    Each column has its own random stream, so leaving some out does not change the others.
    """
    if not table.n_rows or not table.names:
        raise InputError(f"the table has no {'rows' if table.names else 'columns'} to learn from")
    method, fill = recipe
    schema = infer_schema(table, settings, fill.columns_read())
    matrix = matrix_of(schema, schema.encode(table, for_fitting=True))
    n_gaps = dict(zip(matrix.names, np.isnan(matrix.values).sum(axis=0), strict=True))
    # The fullest columns come first: the others are then drawn given the most information.
    names = sorted(
        (c.name for c in schema.columns if c.fillable and (n_gaps[c.name] or not only_gaps)),
        key=lambda name: (n_gaps[name], name),
    )
    if not names:
        return Fitted(recipe, schema, {}, {}, {})

    def find_donors(name: str) -> tuple[Observed, Indices]:
        position = schema.positions[name]
        target = sorted_target(matrix.values[:, position].copy(), schema.n_levels[position])
        cells = plain(table.cells(name)).take(target.rows)
        return observed_in(schema, name, cells, target.weights), target.rows

    advance = context.stage("Fitting", len(names))
    donors = dict(zip(names, context.map(find_donors, names), strict=True))
    prepared = method.prepare(matrix, context.for_step("prepare"))

    def fit_column(name: str) -> ColumnFit:
        observed, rows = donors[name]
        problem = Problem(observed.variable, matrix, rows)
        model = method.fit(problem, prepared, context.for_step("model", name))
        state = fill.fit(problem, model, context.for_step("fill", name))
        advance()
        return ColumnFit(model, state)

    return Fitted(
        recipe,
        schema,
        observed={name: observed for name, (observed, _) in donors.items()},
        shared_fill_state=fill.prepare(matrix, context.for_step("prepare fill")),
        fits=dict(zip(names, context.map(fit_column, names), strict=True)),
    )
