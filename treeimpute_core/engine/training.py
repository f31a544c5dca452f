"""From a table to what its columns are fitted on: the matrix, each column's donors and scope."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treeimpute_core.engine.context import Context
from treeimpute_core.engine.contracts import Fill
from treeimpute_core.engine.fitted import Observed, variable_of
from treeimpute_core.engine.profile import ColumnProfile, Profile
from treeimpute_core.engine.row_keys import row_keys
from treeimpute_core.engine.rules.limits import Rules
from treeimpute_core.engine.scopes.donorless import DonorlessSearch
from treeimpute_core.engine.scopes.scope import Scope, fill_order
from treeimpute_core.errors import InputError, unknown_name
from treeimpute_core.settings import EVERY_COLUMN, Settings
from treeimpute_core.summary import Reason
from treeimpute_core.tables.cells import plain
from treeimpute_core.tables.condition_parser import names_in, parse_condition
from treeimpute_core.tables.containers import Container
from treeimpute_core.tables.inference import infer_schema
from treeimpute_core.tables.schema import Schema, row_major
from treeimpute_core.tables.weights import bootstrapped, coarsened, row_weights, with_priors
from treeimpute_core.trees.arrays import Booleans, Floats, Indices
from treeimpute_core.trees.binning import Mapper
from treeimpute_core.trees.streams import uniform_of
from treeimpute_core.trees.target import sorted_target


class Training(NamedTuple):
    schema: Schema
    rules: Rules
    values: Floats
    weights: Floats
    order: list[str]  # in which columns are filled, those that this table does not need included
    observed: dict[str, Observed]  # in that order
    donor_rows: dict[str, Indices]
    counts: dict[str, tuple[int, int]]  # per column: the rows in which it may apply, and their gaps

    def profile(self, errors: Mapping[str, float | None]) -> Profile:
        columns = {
            name: ColumnProfile(rows=rows, gaps=gaps, out_of_bag_error=errors.get(name))
            for name, (rows, gaps) in self.counts.items()
        }
        return Profile(rows=len(self.values), columns=columns)


def _schema(table: Container, settings: Settings, fill: Fill, mapper: Mapper) -> Schema:
    if not table.n_rows or not table.names:
        raise InputError(f"the table has no {'rows' if table.names else 'columns'} to learn from")
    filters = {name for text in settings.applies.values() for name in names_in(text)}
    for name in sorted(filters - table.positions.keys()):
        raise InputError(f"{unknown_name('column', name, table.names)} (in applies, quote a level)")
    for name in sorted(filters):
        if table.gaps(name).all():
            raise InputError(f"a condition in applies reads {name!r}, which is never observed")
    keys = table.cells(str(settings.key)) if settings.key in table.positions else None
    if settings.donor_keys and keys is not None and len(plain(keys).unique()) < table.n_rows:
        raise InputError(
            f"option donor_keys needs a key without duplicates, unlike {settings.key!r}"
        )
    ruled = {name for text in settings.rules for name in names_in(text, "rule")}
    return infer_schema(table, settings, {*fill.columns_read(), *filters, *ruled}, mapper)


def _count(table: Container, rows: Booleans) -> int:
    """Count rows as a uniform sample of this size would hold them."""
    if table.stands_for is None:
        return int(np.count_nonzero(rows))
    return round(table.stands_for[rows].sum() / table.stands_for.mean())


def prepare_training(
    table: Container, settings: Settings, fill: Fill, context: Context, *, only_gaps: bool
) -> Training:
    """Cover every fillable column or, with `only_gaps`, just those that this table needs."""
    mapper = context.mapper(table.n_rows)
    schema = _schema(table, settings, fill, mapper)
    rules = Rules(settings.rules, schema)
    rules.check()
    by_column = schema.encode_columns(table, for_fitting=True, mapper=mapper)
    values = row_major(by_column, mapper)
    weights = design_weights = row_weights(table, settings.weight)
    if settings.imputation:
        keys = row_keys(table, settings.key, values) ^ np.uint64(context.for_step("bootstrap").seed)
        weights = bootstrapped(weights, np.asarray(uniform_of(keys)))
    conditions = {name: parse_condition(text, schema) for name, text in settings.applies.items()}
    scopes = {c.name: Scope(conditions.get(c.name)) for c in schema.columns if c.fillable}
    applies: dict[str, Booleans] = {
        name: scopes.get(name, Scope()).may_apply(by_column, position)
        for name, position in schema.positions.items()
    }
    gaps, can_donate = np.isnan(by_column), np.isfinite(by_column) & (weights > 0)[:, None]
    for name in [n for n in scopes if not (can_donate[:, schema.positions[n]] & applies[n]).any()]:
        if name in conditions or not weights.any():
            raise InputError(
                f"column {name!r} is never observed in a row where it applies and has weight"
            )
        schema = schema.leaving(name, Reason.NOTHING_OBSERVED)
        del scopes[name]
    lacking = {name: gaps[:, schema.positions[name]] & rows for name, rows in applies.items()}
    counts = {n: (_count(table, applies[n]), _count(table, lacking[n])) for n in applies}
    n_gaps = {name: int(np.count_nonzero(lacking[name])) for name in scopes}

    anyway = scopes if EVERY_COLUMN in settings.fill_anyway else settings.fill_anyway
    if searched := [name for name in scopes if n_gaps[name] and name not in anyway]:
        shared = replace(context, seed=settings.seed)  # every imputation must leave the same gaps
        search = DonorlessSearch(schema, by_column, shared.for_step("groups"))

        def narrow_scope(name: str) -> None:
            position, step = schema.positions[name], shared.for_step("groups", name)
            groups = search.groups(position, applies[name], step)
            scopes[name] = scopes[name]._replace(without_donors=groups)

        context.map(narrow_scope, searched)

    def find_donors(name: str) -> tuple[Observed, Indices]:
        column = schema.columns[position := schema.positions[name]]
        target = sorted_target(by_column[:, position], len(column.levels), weights * applies[name])
        random = context.for_step("weights", name).random()
        target = target._replace(weights=coarsened(target.weights, random))
        if name in settings.priors:
            target = with_priors(target, column, settings.priors[name])
        variable = variable_of(schema, name, target.y, target.weights)
        if settings.imputation:
            design = target._replace(weights=design_weights[target.rows])
            if name in settings.priors:
                design = with_priors(design, column, settings.priors[name])
            variable = replace(variable, design_weights=design.weights)
        if column.categorical:
            cells = column.levels.take(target.y.astype(np.int64))
        else:
            cells = plain(table.cells(name)).take(target.rows)
        keys = (
            plain(table.cells(str(settings.key))).take(target.rows) if settings.donor_keys else None
        )
        return Observed(variable, cells, scopes[name], keys), target.rows

    every_column = settings.donor_keys or not only_gaps  # each gets a column of donor keys
    # Even without gaps, a column's condition binds its filters, and its priors are checked.
    named = {*conditions, *settings.priors}
    order = fill_order(n_gaps, scopes, {name: rules.linked(name) for name in rules.names})
    names = [n for n in order if n_gaps[n] or every_column or n in named]
    found = dict(zip(names, mapper(find_donors, names), strict=True))
    observed = {name: column for name, (column, _) in found.items()}
    donor_rows = {name: rows for name, (_, rows) in found.items()}
    return Training(schema, rules, values, weights, order, observed, donor_rows, counts)
