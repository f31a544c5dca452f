"""The digests that tie what is published to what was checked."""

import hashlib
from pathlib import Path

from treeimpute_core.summary import manifest_path


def digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digests(table: Path) -> dict[str, str | None]:
    """Return the SHA-256 of a table and of its manifest; None where there is no such file."""
    return {"table": digest(table), "manifest": digest(manifest_path(table))}
