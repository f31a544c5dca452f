"""Saving and loading a fitted imputer. docs/model-file.md describes the format."""

import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from treeimpute_core.atomic import replacing
from treeimpute_core.engine.contracts import Arrays, Offer, Plugin, Variable
from treeimpute_core.engine.fitted import (
    BlockFit,
    ColumnFit,
    Fitted,
    Observed,
    Sweep,
    variable_of,
    without,
)
from treeimpute_core.engine.guards import GuardedModel
from treeimpute_core.engine.iteration import SweepPlan
from treeimpute_core.engine.profile import Profile
from treeimpute_core.engine.recipe import Recipe
from treeimpute_core.engine.registry import OWN_PACKAGE, installed
from treeimpute_core.engine.rules.limits import Rules
from treeimpute_core.engine.scopes.scope import Scope
from treeimpute_core.engine.storage.archive import ArchiveReader, ArchiveWriter
from treeimpute_core.errors import InputError, PluginError
from treeimpute_core.settings import Settings
from treeimpute_core.summary import Reason
from treeimpute_core.tables.cells import family_of
from treeimpute_core.tables.conditions import from_json, to_json
from treeimpute_core.tables.files.conventions import Conventions
from treeimpute_core.tables.reasons import Reasons
from treeimpute_core.tables.schema import Column, Schema
from treeimpute_core.trace import Trace
from treeimpute_core.trees.layout import GAP_CODES
from treeimpute_core.trees.soundness import require

FORMAT = 3  # 2 is the same with trees unpacked, and 1 also lacks `profile` and `ordered`
_NEVER_SAVED = {"threads", "batch_rows", "trust"}


class _UnusableModelError(InputError):
    """The file is whole, but this installation cannot use it."""


def _describe_observed(observed: Observed, writer: ArchiveWriter) -> dict[str, Any]:
    applies, without_donors = observed.scope
    return {
        "cells": writer.add_cells(observed.cells),
        "arrays": writer.add_arrays({"weights": observed.variable.weights}),
        "keys": None if observed.keys is None else writer.add_cells(observed.keys),
        "applies": applies and to_json(applies),
        "without_donors": [to_json(group) for group in without_donors],
    }


def _describe_state(state: Arrays, plugin: Plugin, writer: ArchiveWriter) -> dict[str, Any]:
    try:
        return writer.add_arrays(state)
    except (TypeError, AttributeError) as error:
        raise PluginError(
            f"the state of plugin {plugin.name!r} cannot be saved: {error}"
        ) from error


def _describe_fit(fit: ColumnFit, recipe: Recipe, writer: ArchiveWriter) -> dict[str, Any]:
    saved: dict[str, Any] = {
        "model": _describe_state(fit.model.arrays(), recipe.method, writer),
        "fill": _describe_state(fit.fill_state, recipe.fill, writer),
    }
    if fit.share < 1:
        saved["share"] = fit.share
    if fit.without_block:
        block, lesser = fit.without_block
        saved["without_block"] = {"block": block.tolist(), **_describe_fit(lesser, recipe, writer)}
    return saved


def _describe_sweep(sweep: Sweep, recipe: Recipe, writer: ArchiveWriter) -> dict[str, Any]:
    fits = {name: _describe_fit(fit, recipe, writer) for name, fit in sweep.fits.items()}
    return {"plan": sweep.plan._asdict(), "fits": fits}


def _describe_column(column: Column, writer: ArchiveWriter) -> dict[str, Any]:
    return {
        "name": column.name,
        "levels": writer.add_cells(column.levels),
        "ordered": column.ordered,
        "fillable": column.fillable,
        "predicts": column.predicts,
        "predictors": column.predictors,
        "flag": column.reasons and {"column": column.reasons.column, "codes": column.reasons.codes},
    }


def _describe(fitted: Fitted, settings: Settings, writer: ArchiveWriter) -> dict[str, Any]:
    method, fill, _ = fitted.recipe
    # Only what was chosen is written, so that an older release need not know every option.
    chosen = settings.model_dump(mode="json", exclude=_NEVER_SAVED, exclude_defaults=True)
    return {
        "format": FORMAT,
        "release": version(OWN_PACKAGE),
        "settings": chosen | {"method": method.name, "fill": fill.name, "seed": settings.seed},
        "plugins": [
            {
                "kind": kind,
                "name": plugin.name,
                "package": installed().find(kind, plugin.name).package,
                # With the defaults, so that a later change to one does not change this model.
                "options": plugin.model_dump(mode="json"),
            }
            for kind, plugin in fitted.recipe.plugins()
        ],
        "columns": [_describe_column(column, writer) for column in fitted.schema.columns],
        "unfilled": fitted.schema.unfilled,
        "observed": {
            n: _describe_observed(column, writer) for n, column in fitted.observed.items()
        },
        "shared_fill_state": _describe_state(fitted.shared_fill_state, fill, writer),
        "sweeps": [_describe_sweep(sweep, fitted.recipe, writer) for sweep in fitted.sweeps],
        "trace": fitted.trace.model_dump(mode="json"),
        "profile": fitted.profile and fitted.profile.model_dump(mode="json"),
    }


def save_model(
    path: Path, fitted: Fitted, settings: Settings, conventions: Conventions | None
) -> None:
    optional = {"conventions": conventions.model_dump(mode="json")} if conventions else {}
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        writer = ArchiveWriter(archive)
        writer.describe(_describe(fitted, settings, writer) | optional)


def _read_column(saved: dict[str, Any], reader: ArchiveReader) -> Column:
    levels, flag = reader.cells(saved["levels"]), saved["flag"]
    require(isinstance(saved["name"], str) and family_of(levels.type) is not None, "column")
    require(not flag or set(flag["codes"].values()) <= set(range(GAP_CODES)), "flag codes")
    return Column(
        name=saved["name"],
        categorical=len(levels) > 0,
        levels=levels,
        fillable=saved["fillable"],
        predicts=saved["predicts"],
        predictors=None if saved["predictors"] is None else tuple(saved["predictors"]),
        reasons=Reasons(flag["column"], flag["codes"]) if flag else None,
        ordered=len(levels) > 0 and saved.get("ordered") is True,
    )


def _read_options(path: Path, model: Any, saved: dict[str, Any], release: str) -> Any:
    for name in sorted(saved.keys() - model.model_fields.keys()):
        raise _UnusableModelError(
            f"{path} was written by treeimpute {release!r} with the option {name!r}, "
            "which is unknown here; upgrade treeimpute and its plugins"
        )
    return model.model_validate(saved)


def _read_plugin(path: Path, saved: dict[str, Any], release: str, trust: bool) -> Any:
    kind, name = saved["kind"], saved["name"]
    if name not in installed().entries[kind]:
        raise _UnusableModelError(f"{path} needs the {kind} {name!r}; install {saved['package']!r}")
    plugin = installed().find(kind, name).plugin
    if plugin.needs_trust and not trust:
        raise _UnusableModelError(
            f"{path} uses the {kind} {name!r}, so loading it can run any code; "
            "set the option trust if you know who wrote the file"
        )
    return _read_options(path, plugin, saved["options"], release)


def _read_observed(schema: Schema, name: str, saved: Any, reader: ArchiveReader) -> Observed:
    cells, weights = reader.cells(saved["cells"]), reader.arrays(saved["arrays"])["weights"]
    y = schema.columns[schema.positions[name]].encode(cells)
    variable = variable_of(schema, name, y, weights)
    require(y.size and np.isfinite(y).all() and (y[1:] >= y[:-1]).all(), "observed values")
    require(not variable.n_classes or y[-1] < variable.n_classes, "observed values")
    require(weights.dtype == np.float64 and weights.shape == y.shape, "weights")
    require(np.isfinite(weights) & (weights > 0), "weights")
    keys = saved["keys"] and reader.cells(saved["keys"])
    require(keys is None or len(keys) == y.size, "donor keys")
    scope = Scope(
        saved["applies"] and from_json(saved["applies"], schema.columns),
        tuple(from_json(group, schema.columns) for group in saved["without_donors"]),
    )
    return Observed(variable, cells, scope, keys)


def _read_fit(fitted: Fitted, variable: Variable, saved: Any, reader: ArchiveReader) -> ColumnFit:
    state = reader.arrays(saved["fill"])
    method, fill, _ = fitted.recipe
    fill.check(variable, {**fitted.shared_fill_state, **state})
    fit = ColumnFit(method.restore(variable, reader.arrays(saved["model"])), state)
    needs = fill.needs_for(categorical=variable.n_classes > 0) - {Offer.OUT_OF_BAG}
    GuardedModel(fit.model, method, variable).check_fitted(needs)
    fit = fit._replace(share=float(saved.get("share", 1.0)))
    require(0 <= fit.share <= 1, "share of a sweep")
    if lesser := saved.get("without_block"):
        block = np.array(lesser["block"], np.int64).ravel()
        require(np.isin(block, variable.predictors), "block of predictors")
        lesser_fit = _read_fit(fitted, without(variable, block), lesser, reader)
        return fit._replace(without_block=BlockFit(block, lesser_fit))
    return fit


def _read_sweep(fitted: Fitted, saved: Any, reader: ArchiveReader) -> Sweep:
    fits = {
        name: _read_fit(fitted, fitted.observed[name].variable, fit, reader)
        for name, fit in saved["fits"].items()
    }
    return Sweep(SweepPlan(**saved["plan"]), fits)


def _read(
    path: Path, reader: ArchiveReader, trust: bool
) -> tuple[Fitted, Settings, Conventions | None]:
    description = reader.description()
    if description["format"] not in range(1, FORMAT + 1):
        raise _UnusableModelError(
            f"{path} has model format {description['format']!r}, but this release reads "
            f"formats up to {FORMAT}; upgrade treeimpute"
        )
    release = description["release"]
    settings = _read_options(path, Settings, description["settings"], release)
    require(not settings.trust, "options")
    plugins = description["plugins"]
    method, fill, *criteria = (_read_plugin(path, saved, release, trust) for saved in plugins)
    require([method.name, fill.name] == [settings.method, settings.fill], "plugins")
    schema = Schema(
        tuple(_read_column(column, reader) for column in description["columns"]),
        {name: Reason(reason) for name, reason in description["unfilled"].items()},
    )
    require(len(schema.positions) == len(schema.columns), "column names")
    fitted = Fitted(
        Recipe(method, fill, tuple(criteria)),
        schema,
        Rules(settings.rules, schema),
        {
            n: _read_observed(schema, n, saved, reader)
            for n, saved in description["observed"].items()
        },
        reader.arrays(description["shared_fill_state"]),
        [],
        Trace.model_validate(description["trace"]),
        Profile.model_validate(description["profile"]) if description.get("profile") else None,
    )
    require(
        not fitted.profile or fitted.profile.columns.keys() == schema.positions.keys(), "profile"
    )
    require([name in schema.positions for name in fitted.recipe.fill.columns_read()], "options")
    fitted.sweeps.extend(_read_sweep(fitted, saved, reader) for saved in description["sweeps"])
    fillable = {column.name for column in schema.columns if column.fillable}
    require(fillable == fitted.observed.keys() == fitted.sweeps[0].fits.keys(), "list of columns")
    require([(c.keys is not None) == settings.donor_keys for c in fitted.observed.values()], "keys")
    conventions = description.get("conventions")
    return fitted, settings, Conventions.model_validate(conventions) if conventions else None


def load_model(path: Path, *, trust: bool = False) -> tuple[Fitted, Settings, Conventions | None]:
    if not path.is_file():
        raise InputError(f"no such model file: {path}")
    with path.open("rb") as file:
        try:
            return _read(path, ArchiveReader(zipfile.ZipFile(file)), trust)
        except _UnusableModelError:
            raise
        # Altered bytes can surface as nearly any error, from zipfile, Arrow or a plugin.
        except Exception as error:
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise InputError(f"{path} is damaged or not a treeimpute model: {cause}") from error
