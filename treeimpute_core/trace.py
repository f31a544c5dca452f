"""The course of an iterative method."""

from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel

if TYPE_CHECKING:
    import pandas as pd

Measure = Literal["value_change", "error", "structure_change"]


class Step(BaseModel):
    """One column in one sweep. Changes are since the round before, so the first round has none."""

    sweep: int
    column: str
    # Of the gaps' conditional means: the root mean square in units of the column's standard
    # deviation, or the share of likeliest levels that changed.
    value_change: float | None
    # The model's squared error on its own training rows, as a share of their variance.
    error: float
    # Of the pairs of donors that share a leaf in either sweep, the share that do not in both.
    structure_change: float | None


class Trace(BaseModel):
    sweeps: int = 1
    sweeps_a_round: int = 1  # more if sweeps of different kinds take turns
    stopped: str = "the method makes one pass"
    steps: list[Step] = []

    def means(self, measure: Measure) -> list[float]:
        """Return the mean over the columns, at the end of each round that has the measure."""
        by_sweep: dict[int, list[float]] = {}
        for step in self.steps:
            value = getattr(step, measure)
            if value is not None and step.sweep % self.sweeps_a_round == 0:
                by_sweep.setdefault(step.sweep, []).append(value)
        return [sum(values) / len(values) for values in by_sweep.values()]

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(
            [step.model_dump() for step in self.steps], columns=[*Step.model_fields]
        )
