"""The gate on files, as the CLI and the Airflow operator run it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from treeimpute_core.settings import Settings, settings_from
from treeimpute_core.summary import Summary, manifest_path, read_manifest
from treeimpute_core.tables.cells import family_of, plain, value_type
from treeimpute_core.tables.files.cells import GAP_WORDS
from treeimpute_core.tables.files.formats import TableFile, read_table
from treeimpute_core.tables.files.options import FileOptions
from treeimpute_expectations.gate import validate
from treeimpute_expectations.verdict import Verdict


def validate_files(
    original: str | os.PathLike[str],
    imputed: str | os.PathLike[str],
    *,
    docs_dir: str | os.PathLike[str] | None = None,
    options: Mapping[str, Any] | None = None,
    **more_options: Any,
) -> Verdict:
    """Judge the file `imputed`, with the manifest beside it if there is one.

    The options are those of the run that filled it; ones that do not bear on a check are ignored.
    """
    settings = settings_from(options or {}, more_options)
    original, imputed = Path(original), Path(imputed)
    beside = manifest_path(imputed)
    manifest = read_manifest(beside) if beside.exists() else None
    before = _read_original(original, settings, manifest)
    return validate(
        before.table,
        _read_imputed(imputed, before, settings),
        manifest=manifest,
        docs_dir=docs_dir,
        kinds=settings.kinds,
        exclude=settings.exclude,
        key=settings.key,
    )


def _read_original(path: Path, settings: Settings, manifest: Summary | None) -> TableFile:
    kinds = {name: "text" if k == "identifier" else k for name, k in settings.kinds.items()}
    return read_table(path, settings, kinds)


def _read_imputed(path: Path, original: TableFile, settings: Settings) -> pa.Table:
    """Read a text file as its original was read: filling removes some of the evidence."""
    schema = original.table.schema
    kinds = {field.name: "text" for field in schema if family_of(field.type) == "text"}
    options: dict[str, Any] = {"decimal": ".", "letter_case": "keep", "empty_rows": "keep"}
    if original.text is not None:
        options = settings.model_dump(include=set(FileOptions.model_fields))
        options["decimal"] = original.text[1].decimal
        if original.ending not in [suffix.lower() for suffix in path.suffixes]:
            options |= {"separator": None, "skip_rows": None}
    options["missing"] = options.get("missing") or ("",)
    file = read_table(path, FileOptions(**options), kinds)
    table = file.table
    for position, name in enumerate(table.column_names):
        if file.text is not None and name in schema.names:
            table = table.set_column(position, name, _like(table[name], original.table[name]))
    return table


def _like(cells: pa.ChunkedArray, original: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Give cells that were read from text the original's type and its words for a gap."""
    if family_of(original.type) == family_of(cells.type) == "text":
        cells = plain(cells)
        words = pc.is_in(pc.ascii_upper(cells), pa.array(sorted(GAP_WORDS), cells.type))
        return pc.if_else(pc.and_not(words, pc.is_in(cells, plain(original))), None, cells)
    with suppress(pa.ArrowException):
        cells = cells.cast(value_type(original.type))
    return cells.dictionary_encode() if pa.types.is_dictionary(original.type) else cells
