"""Convergence criteria for iterative methods.

Trees refitted on new fills keep differing by chance, so a change may never reach its tolerance.
Like missForest's rule (Stekhoven and Bühlmann 2012), each criterion therefore also holds once
its change has stopped shrinking.
"""

from itertools import pairwise

from pydantic import Field

from treeimpute_core.plugin_api import Criterion, Trace, hookimpl

# A change that is still this share of the one before has stopped shrinking.
_STALLED = 0.9


class _Settling(Criterion):
    stop_on_stall: bool = Field(True, description="Also hold once the change stops shrinking.")

    def _settled(self, what: str, changes: list[float], tolerance: float) -> str | None:
        if changes and changes[-1] <= tolerance:
            return f"the change in {what} fell to {changes[-1]:.2g}"
        if self.stop_on_stall and len(changes) > 1 and changes[-1] >= _STALLED * changes[-2]:
            return f"the change in {what} stopped shrinking, at {changes[-1]:.2g}"
        return None


class ValuesSettled(_Settling):
    """The gaps' conditional means have settled."""

    name = "values"

    value_tolerance: float = Field(0.01, ge=0, description="In standard deviations, or a share.")

    def holds(self, trace: Trace) -> str | None:
        return self._settled("imputed values", trace.means("value_change"), self.value_tolerance)


class ErrorSettled(_Settling):
    """The models' predictive ability has settled."""

    name = "error"

    error_tolerance: float = Field(0.005, ge=0, description="As a share of the variance.")

    def holds(self, trace: Trace) -> str | None:
        changes = [abs(after - before) for before, after in pairwise(trace.means("error"))]
        return self._settled("predictive ability", changes, self.error_tolerance)


class StructureSettled(_Settling):
    """The trees put the same donors together as before."""

    name = "structure"

    structure_tolerance: float = Field(0.05, ge=0, description="As a share of pairs of donors.")

    def holds(self, trace: Trace) -> str | None:
        changes = trace.means("structure_change")
        return self._settled("tree structure", changes, self.structure_tolerance)


@hookimpl
def treeimpute_criteria() -> list[type[Criterion]]:
    return [ValuesSettled, ErrorSettled, StructureSettled]
