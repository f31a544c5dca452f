"""What the gate found, in aggregates only."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    ERROR = "error"


@dataclass(frozen=True)
class Check:
    """The outcome of one check on one column. Its numbers are finite or None."""

    column: str
    check: str
    status: Status
    message: str
    observed: float | None = None
    expected: float | None = None

    @property
    def blocks(self) -> bool:
        return self.status in (Status.FAILED, Status.ERROR)


@dataclass(frozen=True)
class Verdict:
    checks: tuple[Check, ...]
    docs_index: Path | None = None

    @property
    def success(self) -> bool:
        return not self.failed_columns

    @property
    def failed_columns(self) -> list[str]:
        return list(dict.fromkeys(check.column for check in self.checks if check.blocks))

    def describe(self) -> str:
        """Return one line for the whole, and one for each check that did not pass."""
        counts = Counter(check.status for check in self.checks)
        tally = ", ".join(f"{counts[status]:,} {status}" for status in Status if counts[status])
        names = ", ".join(repr(name) for name in self.failed_columns)
        outcome = "passed" if self.success else f"failed for {names}"
        lines = [f"The check {outcome} ({tally})."]
        for check in sorted(self.checks, key=lambda check: not check.blocks):
            if check.status != Status.PASSED:
                lines.append(f"- {check.status}: {check.column!r}, {check.check}: {check.message}")
        return "\n".join(lines)
