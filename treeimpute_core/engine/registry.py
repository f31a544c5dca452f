"""Finding plugins by entry point. One that is broken is noted and takes no other down."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points
from typing import Any, NamedTuple

import pluggy

from treeimpute_core.engine import hookspecs
from treeimpute_core.errors import InputError, unknown_name

OWN_PACKAGE = "treeimpute"
KINDS = {
    "method": "treeimpute_methods",
    "fill": "treeimpute_fills",
    "criterion": "treeimpute_criteria",
    "command": "treeimpute_commands",
}


class Entry(NamedTuple):
    plugin: Any
    package: str


def _check_contract(kind: str, plugin: Any) -> None:
    if kind == "command":
        return
    # Imported here, because `--help` registers commands and must not load numba.
    from treeimpute_core.engine.contracts import Fill, Method
    from treeimpute_core.engine.iteration import Criterion

    base: Any = {"method": Method, "fill": Fill, "criterion": Criterion}[kind]
    if not (isinstance(plugin, type) and issubclass(plugin, base)):
        raise TypeError(f"{plugin!r} is not a subclass of {base.__name__}")
    unset = {name for name in base.__class_vars__ if not hasattr(plugin, name)}
    if lacking := sorted(unset | vars(plugin)["__abstractmethods__"]):
        raise TypeError(f"{plugin.__name__} lacks {', '.join(lacking)}")


@dataclass
class Registry:
    entries: dict[str, dict[str, Entry]] = field(default_factory=lambda: {k: {} for k in KINDS})
    problems: list[str] = field(default_factory=list)

    def register(self, module: object, package: str) -> None:
        """Add all that an object with hook implementations offers, or raise and add nothing."""
        manager = pluggy.PluginManager("treeimpute")
        manager.add_hookspecs(hookspecs)
        manager.register(module)
        manager.check_pending()
        offered = [
            (kind, plugin)
            for kind, hook in KINDS.items()
            for plugins in getattr(manager.hook, hook)()
            for plugin in plugins
        ]
        entries = {kind: dict(named) for kind, named in self.entries.items()}
        for kind, plugin in offered:
            _check_contract(kind, plugin)
            if taken := entries[kind].get(plugin.name):
                raise ValueError(f"the {kind} name {plugin.name!r} is taken by {taken.package}")
            entries[kind][plugin.name] = Entry(plugin, package)
        self.entries = entries

    def find(self, kind: str, name: str) -> Entry:
        if name in self.entries[kind]:
            return self.entries[kind][name]
        error = unknown_name(kind, name, self.entries[kind])
        raise InputError(f"{error} ({'; '.join(self.problems)})") if self.problems else error


def _package(point: EntryPoint) -> str:
    return point.dist.name if point.dist else point.module


def load_registry(points: Iterable[EntryPoint]) -> Registry:
    registry = Registry()
    # Ours load first, so that installing a package cannot change what a built-in name means.
    for point in sorted(points, key=lambda p: (_package(p) != OWN_PACKAGE, _package(p), p.name)):
        try:
            registry.register(point.load(), _package(point))
        except (Exception, SystemExit) as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            registry.problems.append(f"plugin {point.name} of {_package(point)} failed: {cause}")
    return registry


@functools.cache
def installed(group: str = "treeimpute") -> Registry:
    return load_registry(entry_points(group=group))
