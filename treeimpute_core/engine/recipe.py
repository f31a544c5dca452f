"""From names and options to a method and a fill that suit each other."""

from typing import Any, NamedTuple

from treeimpute_core.engine.contracts import Fill, Method
from treeimpute_core.engine.registry import installed
from treeimpute_core.errors import InputError, unknown_name
from treeimpute_core.settings import Settings, validated


class Recipe(NamedTuple):
    method: Method
    fill: Fill


def _build(plugin: Any, options: dict[str, Any]) -> Any:
    return validated(plugin, {k: v for k, v in options.items() if k in plugin.model_fields})


def resolve(settings: Settings) -> Recipe:
    method = installed().find("method", settings.method).plugin
    fill = installed().find("fill", settings.fill or method.default_fill).plugin
    if lacking := sorted(need.value for need in fill.needs - method.offers):
        raise InputError(
            f"fill {fill.name!r} needs {' and '.join(lacking)}, "
            f"which method {method.name!r} does not offer"
        )
    known = {*method.model_fields, *fill.model_fields}
    for name in sorted(settings.options.keys() - known):
        for kind, entries in installed().entries.items():
            if owners := [n for n, entry in entries.items() if name in entry.plugin.model_fields]:
                raise InputError(
                    f"option {name!r} belongs to {kind} {owners[0]!r}, not in use here"
                )
        raise unknown_name("option", name, {*known, *Settings.model_fields})
    return Recipe(_build(method, settings.options), _build(fill, settings.options))
