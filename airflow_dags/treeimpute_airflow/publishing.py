"""The operator that puts a checked table where its readers are."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal

from airflow.sdk import Context, XComArg
from pydantic import BaseModel, ValidationError

from treeimpute_airflow import staging
from treeimpute_airflow.base import Location, TreeimputeOperator, local_path
from treeimpute_airflow.digests import digest, digests
from treeimpute_core.atomic import check_target, replacing
from treeimpute_core.errors import InputError
from treeimpute_core.summary import manifest_path


class _Passed(BaseModel):
    """What `CheckImputationOperator` returns."""

    success: Literal[True]
    table: Path
    sha256: dict[str, str | None]
    inputs: list[Path]


def _check_ending(table: Path, target: Path) -> None:
    from treeimpute_core.tables.files.formats import COMPRESSIONS

    n_endings = 2 if table.suffix.lower() in COMPRESSIONS else 1
    ending = "".join(table.suffixes[-n_endings:]).lower()
    if not target.name.lower().endswith(ending):
        raise InputError(f"cannot publish a {ending} file as {target}: keep its ending")


def _copy_checked(source: Path, scratch: Path, expected: str | None) -> None:
    if not source.is_file():
        raise InputError(f"cannot publish {source}: it is gone; run the task that wrote it again")
    shutil.copyfile(source, scratch)
    # The copy is what readers will get, so the copy is what must match.
    if digest(scratch) != expected:
        raise InputError(f"cannot publish {source}: it changed after it was checked")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


class PublishOperator(TreeimputeOperator):
    """Replace `target` and its manifest with exactly the bytes that passed a check.

    A staged table is removed afterwards. Both parameters are templated.

    :param checked: The output of a `CheckImputationOperator`.
    :param target: Where readers find the table.
    """

    template_fields: Sequence[str] = ("checked", "target")

    def __init__(
        self, *, checked: XComArg | Mapping[str, Any], target: Location, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.checked = checked
        self.target = target

    def work(self, context: Context) -> dict[str, Any]:
        try:
            passed = _Passed.model_validate(self.checked)
        except ValidationError:
            raise InputError(
                "nothing is published unchecked: "
                "checked must be the output of a CheckImputationOperator that passed"
            ) from None
        target = local_path("target", self.target)
        _check_ending(passed.table, target)
        target.parent.mkdir(parents=True, exist_ok=True)
        check_target(target, passed.table, *passed.inputs)

        if digests(target) == passed.sha256:
            self.log.info("%s already holds the checked table", target)
        else:
            self._replace(target, passed)
            self.log.info("Published %s", target)
        staging.discard(passed.table)
        return {"table": str(target), "sha256": passed.sha256}

    def _replace(self, target: Path, passed: _Passed) -> None:
        """Rename the table, then the manifest, once both are copied and found unchanged."""
        with ExitStack() as turn, ExitStack() as renames:
            if expected := passed.sha256["manifest"]:
                scratch = renames.enter_context(replacing(manifest_path(target)))
                _copy_checked(manifest_path(passed.table), scratch, expected)
            scratch = renames.enter_context(replacing(target))
            _copy_checked(passed.table, scratch, passed.sha256["table"])
            # Two runs must not leave the table of one beside the manifest of the other.
            turn.enter_context(_locked(target.parent))
            self.stop_if_killed()
            renames.close()
            if not expected:
                manifest_path(target).unlink(missing_ok=True)
