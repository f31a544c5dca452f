"""Writing a file so that it appears whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from treeimpute_core.errors import InputError


def check_target(target: Path, *sources: Path) -> None:
    """Refuse, before any work is done, a target that cannot be written or is also an input."""
    if target.is_dir():
        raise InputError(f"cannot write {target}: it is a folder")
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {target}: it is not a regular file")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {target}: there is no folder {target.parent}")
    if target.exists() and any(path.exists() and target.samefile(path) for path in sources):
        raise InputError(f"cannot write {target}: it is also an input; choose another name")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `target` if the block succeeds, and vanishes if not.

    The scratch name ends like the target's, because writers pick formats by the ending. Its
    leading dot hides it from dataset readers.
    """
    check_target(target)
    scratch = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        scratch.touch()
        if target.exists():
            # A confidential table must not become readable by being replaced.
            scratch.chmod(target.stat().st_mode | 0o200)
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
