"""Saving and loading a fitted imputer. docs/model-file.md describes the format."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from treeimpute_core.atomic import replacing
from treeimpute_core.engine.archive import ArchiveReader, ArchiveWriter
from treeimpute_core.engine.fitted import ColumnFit, Fitted, Observed, observed_in
from treeimpute_core.engine.recipe import resolve
from treeimpute_core.engine.registry import installed
from treeimpute_core.errors import InputError
from treeimpute_core.settings import Settings
from treeimpute_core.summary import Reason
from treeimpute_core.tables.cells import family_of
from treeimpute_core.tables.schema import Column, Schema
from treeimpute_core.trees.soundness import require

FORMAT = 1


class _UnusableModelError(InputError):
    """The file is whole, but this installation cannot use it."""


def _describe(fitted: Fitted, settings: Settings, writer: ArchiveWriter) -> dict[str, Any]:
    method, fill = fitted.recipe
    return {
        "format": FORMAT,
        "packages": {
            kind: installed().find(kind, plugin.name).package
            for kind, plugin in fitted.recipe._asdict().items()
        },
        # Defaults are written out, so that a later change to one does not change this model.
        "settings": {
            **settings.model_dump(mode="json", exclude={"threads", "options"}),
            "fill": fill.name,
            "options": method.model_dump(mode="json") | fill.model_dump(mode="json"),
        },
        "columns": [
            {
                "name": column.name,
                "categorical": column.categorical,
                "levels": writer.add_cells(column.levels),
                "fillable": column.fillable,
                "predicts": column.predicts,
            }
            for column in fitted.schema.columns
        ],
        "unfilled": fitted.schema.unfilled,
        "observed": {
            name: {
                "cells": writer.add_cells(cells),
                "arrays": writer.add_arrays({"weights": variable.weights}),
            }
            for name, (variable, cells) in fitted.observed.items()
        },
        "shared_fill_state": writer.add_arrays(fitted.shared_fill_state),
        "fits": {
            name: {"model": writer.add_arrays(model.arrays()), "fill": writer.add_arrays(state)}
            for name, (model, state) in fitted.fits.items()
        },
    }


def save_model(path: Path, fitted: Fitted, settings: Settings) -> None:
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        writer = ArchiveWriter(archive)
        writer.describe(_describe(fitted, settings, writer))


def _read_schema(description: dict[str, Any], reader: ArchiveReader) -> Schema:
    schema = Schema(
        tuple(Column(**c | {"levels": reader.cells(c["levels"])}) for c in description["columns"]),
        {name: Reason(reason) for name, reason in description["unfilled"].items()},
    )
    require(len(schema.positions) == len(schema.columns), "column names")
    for column in schema.columns:
        require(family_of(column.levels.type) is not None, "column type")
        require(column.categorical == (len(column.levels) > 0), "levels")
    return schema


def _read_observed(schema: Schema, name: str, saved: Any, reader: ArchiveReader) -> Observed:
    weights = reader.arrays(saved["arrays"])["weights"]
    observed = observed_in(schema, name, reader.cells(saved["cells"]), weights)
    y, n_classes = observed.variable.y, observed.variable.n_classes
    require(y.size and np.isfinite(y).all() and (y[1:] >= y[:-1]).all(), "observed values")
    require(not n_classes or y[-1] < n_classes, "observed values")
    require(weights.dtype == np.float64 and weights.shape == y.shape, "weights")
    require(np.isfinite(weights) & (weights > 0), "weights")
    return observed


def _read(path: Path, reader: ArchiveReader) -> tuple[Fitted, Settings]:
    description = reader.description()
    if description["format"] != FORMAT:
        raise _UnusableModelError(
            f"{path} has model format {description['format']!r}, but this release reads "
            f"format {FORMAT}; upgrade treeimpute"
        )
    settings = Settings.model_validate(description["settings"])
    for kind, package in description["packages"].items():
        if (name := getattr(settings, kind)) not in installed().entries[kind]:
            raise _UnusableModelError(f"{path} needs the {kind} {name!r}; install {package!r}")
    method, fill = recipe = resolve(settings)
    schema = _read_schema(description, reader)
    observed = {
        name: _read_observed(schema, name, saved, reader)
        for name, saved in description["observed"].items()
    }
    require(observed.keys() == {c.name for c in schema.columns if c.fillable}, "list of columns")
    shared, fits = reader.arrays(description["shared_fill_state"]), {}
    for name, (variable, _) in observed.items():
        saved = description["fits"][name]
        state = reader.arrays(saved["fill"])
        fill.check(variable, {**shared, **state})
        fits[name] = ColumnFit(method.restore(variable, reader.arrays(saved["model"])), state)
    return Fitted(recipe, schema, observed, shared, fits), settings


def load_model(path: Path) -> tuple[Fitted, Settings]:
    if not path.is_file():
        raise InputError(f"no such model file: {path}")
    with path.open("rb") as file:
        try:
            return _read(path, ArchiveReader(zipfile.ZipFile(file)))
        except _UnusableModelError:
            raise
        # Altered bytes can surface as nearly any error, from zipfile, Arrow or a plugin.
        except Exception as error:
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise InputError(f"{path} is damaged or not a treeimpute model: {cause}") from error
