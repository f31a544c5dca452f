"""Where a table waits between being imputed and being published."""

import hashlib
from contextlib import suppress
from pathlib import Path

from airflow.sdk import Context

from treeimpute_core.summary import manifest_path

# Dataset readers skip names that start with a dot.
_PREFIX = ".treeimpute-staged-"


def staged_path(destination: Path, context: Context) -> Path:
    """Make a private folder beside `destination`, and return the table's path in it.

    A retry gets the same folder; another run, task or map index gets its own.
    """
    task = context["ti"]
    identity = (task.dag_id, task.run_id, task.task_id, task.map_index, destination.name)
    name = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    folder = destination.with_name(_PREFIX + name)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / destination.name


def remove_empty_folder(table: Path) -> None:
    """Remove the staging folder of `table`, if it has one and nothing is in it."""
    if table.parent.name.startswith(_PREFIX):
        with suppress(OSError):
            table.parent.rmdir()


def discard(table: Path) -> None:
    """Remove a staged table. One that lies anywhere else is the user's, and stays."""
    if table.parent.name.startswith(_PREFIX):
        table.unlink(missing_ok=True)
        manifest_path(table).unlink(missing_ok=True)
        remove_empty_folder(table)
