"""Great Expectations classes that judge imputed tables, and a gate that is made of them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from treeimpute_expectations.batch import batch_of as batch_of
    from treeimpute_expectations.classes import *  # noqa: F403
    from treeimpute_expectations.files import validate_files as validate_files
    from treeimpute_expectations.gate import validate as validate
    from treeimpute_expectations.monitoring.health import Health as Health
    from treeimpute_expectations.monitoring.health import monitor as monitor
    from treeimpute_expectations.monitoring.health import monitor_files as monitor_files
    from treeimpute_expectations.project import load_suite as load_suite
    from treeimpute_expectations.verdict import Check as Check
    from treeimpute_expectations.verdict import Status as Status
    from treeimpute_expectations.verdict import Verdict as Verdict

# Imported on first use, so that `treeimpute --help` loads neither Great Expectations nor numba.
_HOMES = {
    **dict.fromkeys(["Check", "Status", "Verdict"], "verdict"),
    **dict.fromkeys(["Health", "monitor", "monitor_files"], "monitoring.health"),
    "batch_of": "batch",
    "load_suite": "project",
    "validate": "gate",
    "validate_files": "files",
}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return [*_HOMES, *import_module(f"{__name__}.classes").__all__]
    if name not in _HOMES and not name.startswith("Expect"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'classes')}"), name)
