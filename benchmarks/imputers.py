"""Imputers by name: `treeimpute`, `METHOD/FILL` or a peer, then `:setting=value,...`."""

import json
from dataclasses import dataclass
from typing import Any

from treeimpute_core.errors import InputError, unknown_name

OURS = "treeimpute"
# Each peer's settings, with their defaults.
PYTHON_PEERS: dict[str, dict[str, int]] = {
    # Mean matching, on by default in miceforest, is slower and crashes on several tables.
    "miceforest": {"sweeps": 5, "mean_match_candidates": 0},
    "lightgbm": {},
    "iterative-imputer": {},
}
R_PEERS: dict[str, dict[str, int]] = {
    "mice-cart": {"sweeps": 5},
    "mice-pmm": {"sweeps": 5},
    "missforest": {},
}
PEERS = PYTHON_PEERS | R_PEERS


@dataclass(frozen=True)
class Contender:
    """An imputer as the user wrote it (`label`): a program and all of its settings."""

    label: str
    program: str
    settings: dict[str, Any]


def parse(label: str) -> Contender:
    name, _, listed = label.partition(":")
    settings = dict(_setting(text) for text in listed.split(",") if text)
    if name == OURS:
        return Contender(label, OURS, settings)
    if "/" in name:
        method, _, fill = name.partition("/")
        return Contender(label, OURS, {"method": method, "fill": fill} | settings)
    if name not in PEERS:
        raise unknown_name("imputer", name, [OURS, "METHOD/FILL", *PEERS])
    for key, value in settings.items():
        if key not in PEERS[name]:
            raise unknown_name(f"{name} setting", key, PEERS[name])
        if type(value) is not int or value < 0:
            raise InputError(f"{name}'s {key} must be a whole number, not {value!r}")
    return Contender(label, name, PEERS[name] | settings)


def _setting(text: str) -> tuple[str, Any]:
    """Split `key=value`. A value is JSON, or else a bare word."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"write the setting {text!r} as name=value")
    try:
        return key, json.loads(value)
    except json.JSONDecodeError:
        return key, value
