"""The gate on files, as the CLI and the Airflow operator run it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from treeimpute_core.settings import CHECK_OPTIONS, Settings, settings_from
from treeimpute_core.summary import Summary, manifest_path, read_manifest
from treeimpute_core.tables.cells import family_of, plain, value_type
from treeimpute_core.tables.files.cells import GAP_WORDS
from treeimpute_core.tables.files.formats import BINARY_FORMATS, SEPARATORS, read_table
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
    read = _read_from_binary if _is_binary(original) else _read_from_text
    before, after = read(original, imputed, settings, manifest)
    if not _is_binary(imputed):
        for position, name in enumerate(after.column_names):
            if name in before.column_names:
                after = after.set_column(position, name, _like(after[name], before[name]))
    given = settings.model_dump(include=set(CHECK_OPTIONS), exclude_defaults=True)
    return validate(before, after, manifest=manifest, docs_dir=docs_dir, **given)


def _is_binary(path: Path) -> bool:
    return path.suffix.lower() in BINARY_FORMATS


def _read_from_binary(
    original: Path, imputed: Path, settings: Settings, manifest: Summary | None
) -> tuple[pa.Table, pa.Table]:
    before = read_table(original).table
    texts = {field.name: "text" for field in before.schema if family_of(field.type) == "text"}
    as_written = FileOptions(decimal=".", missing=("",), letter_case="keep", empty_rows="keep")
    return before, read_table(imputed, as_written, texts).table


def _read_from_text(
    original: Path, imputed: Path, settings: Settings, manifest: Summary | None
) -> tuple[pa.Table, pa.Table]:
    """Read both files alike, although filling changes what a file shows about its columns."""
    kinds: dict[str, str] = {
        c.name: c.kind for c in (manifest.columns if manifest else []) if c.kind
    }
    kinds |= {name: "text" if k == "identifier" else k for name, k in settings.kinds.items()}
    changes: dict[str, Any] = {"missing": settings.missing or ("",)}
    if _separators(original) != _separators(imputed):
        changes |= {"separator": None, "skip_rows": None}
    as_read = manifest.conventions if manifest else None
    # Cells keep their decimal mark when the separator changes.
    as_written = as_read and as_read.model_copy(update={"separator": None})
    after = read_table(imputed, settings.model_copy(update=changes), kinds, as_written).table
    for name, cells in zip(after.column_names, after.columns, strict=True):
        if family_of(cells.type) == "booleans" or (name not in settings.kinds and _yes_no(cells)):
            kinds.pop(name, None)
        elif _is_binary(imputed) and family_of(cells.type) == "text":
            kinds.setdefault(name, "text")
    return read_table(original, settings, kinds, as_read).table, after


def _separators(path: Path) -> set[str]:
    return SEPARATORS.keys() & {suffix.lower() for suffix in path.suffixes[-2:]}


def _yes_no(cells: pa.ChunkedArray) -> bool:
    """A manifest calls booleans categorical, which would have them read as text."""
    if family_of(cells.type) != "text":
        return False
    words = pc.ascii_upper(plain(cells).unique().drop_null())
    return set(words.to_pylist()) <= {"TRUE", "FALSE", *GAP_WORDS}


def _like(cells: pa.ChunkedArray, original: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Give cells that were read from text the original's words for a gap, and its type."""
    if family_of(cells.type) == "text":
        cells = plain(cells)
        gaps = pc.is_in(pc.ascii_upper(cells), pa.array(sorted(GAP_WORDS), cells.type))
        if family_of(original.type) == "text":
            gaps = pc.and_not(gaps, pc.is_in(cells, plain(original)))
        cells = pc.if_else(gaps, None, cells)
    # Cells that the type cannot hold stay as they are, and so count as changed or as fills.
    with suppress(pa.ArrowException):
        cells = cells.cast(value_type(original.type))
    return cells.dictionary_encode() if pa.types.is_dictionary(original.type) else cells
