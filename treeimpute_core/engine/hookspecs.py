"""The hooks that plugins implement. Each is called once, and must not compile or read data."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    import click

    from treeimpute_core.engine.contracts import Fill, Method
    from treeimpute_core.engine.iteration import Criterion

hookspec = pluggy.HookspecMarker("treeimpute")
hookimpl = pluggy.HookimplMarker("treeimpute")


@hookspec
def treeimpute_methods() -> "Iterable[type[Method]]":
    """Return the plugin's methods. Users select one by its `name`."""
    raise NotImplementedError


@hookspec
def treeimpute_fills() -> "Iterable[type[Fill]]":
    """Return the plugin's fills. Users select one by its `name`."""
    raise NotImplementedError


@hookspec
def treeimpute_criteria() -> "Iterable[type[Criterion]]":
    """Return the plugin's convergence criteria. Users list them by `name` in `criteria`."""
    raise NotImplementedError


@hookspec
def treeimpute_commands() -> "Iterable[click.Command]":
    """Return commands to add to the CLI.

    Register these in the entry point group `treeimpute.commands`, which `--help` loads without
    loading any method.
    """
    raise NotImplementedError
