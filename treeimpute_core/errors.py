"""The errors and warnings that users see."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A table, option or model file that cannot be used. The message is one line."""


class PluginError(InputError):
    """A plugin broke its contract."""


class CancelledError(RuntimeError):
    """The caller asked the work to stop."""


class GapsLeftWarning(UserWarning):
    """Some gaps were not filled; the message says which and why."""


def unknown_name(
    what: str, name: object, known: Iterable[str], *, secret: bool = False
) -> InputError:
    """Build the error for a name that does not exist, with the nearest one that does.

    `secret` names are values of rows: they are never listed, and suggested only for a near miss.
    """
    by_folded_name = {candidate.casefold(): candidate for candidate in sorted(known)}
    nearest = difflib.get_close_matches(
        str(name).casefold(), by_folded_name, n=1, cutoff=0.8 if secret else 0.5
    )
    if nearest:
        return InputError(f"unknown {what} {name!r}; did you mean {by_folded_name[nearest[0]]!r}?")
    if secret:
        return InputError(f"unknown {what} {name!r}")
    listed = [repr(candidate) for candidate in by_folded_name.values()]
    choices = ", ".join(listed[:12]) + (", ..." if len(listed) > 12 else "")
    return InputError(f"unknown {what} {name!r}; choose from {choices or 'none'}")
