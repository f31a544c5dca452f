"""What all the operators share: options, the retry policy, progress and cancellation."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from airflow.sdk import BaseOperator, Context, XComArg
from airflow.sdk.exceptions import AirflowFailException

from treeimpute_core.errors import CancelledError, InputError

if TYPE_CHECKING:
    from treeimpute_core import Control

Location: TypeAlias = str | os.PathLike[str] | XComArg
_PROGRESS_LINES = 10


def local_path(name: str, value: object) -> Path:
    """Return the rendered field `name` as a path that holds from any working directory."""
    if not isinstance(value, str | os.PathLike) or not str(value):
        raise InputError(f"{name} must be the path of a file")
    if "://" in str(value):
        # The address is left out, as it may hold a password.
        raise InputError(f"{name} must be a local path, not a URL")
    return Path(value).expanduser().absolute()


def merged_options(*layers: object) -> dict[str, Any]:
    """Validate and merge options, later layers winning."""
    from treeimpute_core.settings import settings_from

    mappings = [layer for layer in layers if isinstance(layer, Mapping)]
    if any(not isinstance(layer, Mapping | None) for layer in layers):
        raise InputError("options must be a mapping of names to values")
    return settings_from(*mappings).model_dump(exclude_unset=True)


class TreeimputeOperator(BaseOperator):
    """Bad input fails the task at once; any other fault is left to its `retries`."""

    template_fields: Sequence[str] = ()
    ui_color = "#d5ecd4"
    _killed = False

    def work(self, context: Context) -> dict[str, Any]:
        """Do the task, and return its XCom: plain JSON without any row's values."""
        raise NotImplementedError

    def execute(self, context: Context) -> dict[str, Any]:
        try:
            return self.work(context)
        except InputError as error:
            raise AirflowFailException(str(error)) from None

    def on_kill(self) -> None:
        # Raising here would cost a timed-out task its retries, so the work is asked to stop.
        self._killed = True

    def stop_if_killed(self) -> None:
        if self._killed:
            raise CancelledError("the task was killed")

    def control(self) -> "Control":
        from treeimpute_core import Control

        return Control(self._log_progress, lambda: self._killed)

    def _log_progress(self, stage: str, done: int, total: int) -> None:
        if done == total or done % max(1, total // _PROGRESS_LINES) == 0:
            self.log.info("%s: %d of %d", stage, done, total)
