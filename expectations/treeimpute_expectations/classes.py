"""The expectations. Import this module before loading a stored suite that holds any of them."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from great_expectations.compatibility import pydantic

from treeimpute_core.errors import InputError
from treeimpute_core.stats.comparable import Comparison
from treeimpute_core.stats.fidelity import category_gap, distribution_gap, variance_kept
from treeimpute_core.stats.study import ColumnStudy
from treeimpute_core.summary import Reason
from treeimpute_core.tables.schema import Column
from treeimpute_expectations.base import Finding, ImputationExpectation
from treeimpute_expectations.metrics import ChangedCells, ColumnFills, GapCounts, GapsLeft
from treeimpute_expectations.verdict import Status

_MIN_COMPARABLE = 10
_WITHIN = "which the tolerance or sampling noise allows"
_TRY_A_DRAW = "Try a fill that draws, such as random-draw or hot-deck"
_TRY_FOR_SHARES = f"{_TRY_A_DRAW}, and a model that was fitted on data like this."


class FillExpectation(ImputationExpectation, ABC):
    """Compares the cells that `<column>_imputed` marks with those of comparable rows."""

    alpha: float = pydantic.Field(0.001, gt=0, lt=0.5)
    min_cells: int = pydantic.Field(30, ge=2)
    kinds: dict[str, str] = pydantic.Field({})
    exclude: list[str] = pydantic.Field([])
    weight: str | None = None
    priors: dict[str, Any] = pydantic.Field({})

    categorical: ClassVar[bool] = False
    observed_format = "{:.1%} against {:.1%}"
    metric_dependencies = (ColumnFills.metric_name,)
    success_keys: ClassVar[tuple[str, ...]] = (*ColumnFills.value_keys, "alpha", "min_cells")

    @abstractmethod
    def _compare(self, comparison: Comparison, column: Column) -> Finding: ...

    def _judge(self, metric: ColumnStudy) -> Finding:
        column, comparison = metric.column, metric.comparison
        if column is not None and column.categorical != self.categorical:
            kind = "categorical" if self.categorical else "numeric"
            raise InputError(f"column {column.name!r} is not {kind}; if it should be, set `kinds`")
        if metric.n_fills < self.min_cells:
            cells = f"{metric.n_fills:,} imputed, {self.min_cells:,} needed"
            return Finding(Status.INCONCLUSIVE, f"Too few cells to judge: {cells}.")
        if column is None or comparison is None:
            return Finding(Status.INCONCLUSIVE, f"The fills cannot be judged: {metric.obstacle}.")
        if comparison.fills.size < self.min_cells or comparison.n_comparable < _MIN_COMPARABLE:
            message = "Too few observed rows are comparable to those that were filled."
            return Finding(Status.INCONCLUSIVE, message)
        finding = self._compare(comparison, column)
        if metric.share_compared < 1:
            rest = f"{1 - metric.share_compared:.0%} of the fills"
            message = f"{finding.message} {rest} have no comparable rows and were not judged."
            return finding._replace(message=message)
        return finding


class ExpectImputedVarianceToBeKept(FillExpectation):
    """Expect a numeric column's fills to vary as much as the cells of comparable rows do."""

    min_ratio: float = pydantic.Field(0.8, gt=0, le=1)

    check = "variance"
    observed_format = "{:.0%} kept"
    statement = (
        "The fills of $column must keep at least $min_ratio of the variance of comparable rows, "
        "up to sampling noise."
    )
    success_keys = (*FillExpectation.success_keys, "min_ratio")

    def _compare(self, comparison: Comparison, column: Column) -> Finding:
        kept = variance_kept(comparison, self.min_ratio, self.alpha)
        if kept is None:
            return Finding(Status.INCONCLUSIVE, "Nearly all comparable rows hold one value.")
        seen = f"have {kept.ratio:.0%} of the variance of comparable rows"
        if kept.limit <= 0:
            message = f"The fills {seen}, but with so few cells any loss could be noise."
            return Finding(Status.INCONCLUSIVE, message, kept.ratio)
        seen += f"; at least {kept.limit:.0%} was expected."
        if kept.suppressed:
            message = f"The variance was suppressed: the fills {seen} {_TRY_A_DRAW}."
            return Finding(Status.FAILED, message, kept.ratio, kept.limit)
        return Finding(Status.PASSED, f"The fills {seen}", kept.ratio, kept.limit)


class ExpectImputedDistributionToMatchComparableRows(FillExpectation):
    """Expect a numeric column's fills to be distributed as the cells of comparable rows are."""

    tolerance: float = pydantic.Field(0.2, ge=0)

    check = "distribution"
    statement = (
        "The fills of $column must be distributed like the cells of comparable rows, "
        "within $tolerance (Cohen's h) or sampling noise."
    )
    success_keys = (*FillExpectation.success_keys, "tolerance")

    def _compare(self, comparison: Comparison, column: Column) -> Finding:
        gap = distribution_gap(comparison, self.tolerance, self.alpha)
        seen = f"{gap.of_fills:.1%} of the fills lie in the lowest {gap.of_comparable:.1%} of "
        seen += "what comparable rows hold"
        if gap.differs:
            message = f"The distribution differs: {seen}; about as many were expected. "
            return Finding(Status.FAILED, message + _TRY_FOR_SHARES, *gap[:2])
        return Finding(Status.PASSED, f"At worst, {seen}, {_WITHIN}.", *gap[:2])


class ExpectImputedCategorySharesToMatchComparableRows(FillExpectation):
    """Expect each level to be as common among the fills as it is in comparable rows."""

    tolerance: float = pydantic.Field(0.2, ge=0)

    check = "category shares"
    statement = (
        "Each level of $column must be as common among the fills as in comparable rows, "
        "within $tolerance (Cohen's h) or sampling noise."
    )
    categorical = True
    success_keys = (*FillExpectation.success_keys, "tolerance")

    def _compare(self, comparison: Comparison, column: Column) -> Finding:
        gap = category_gap(comparison, self.tolerance, self.alpha)
        seen = f"{gap.of_fills:.1%} of the fills and {gap.of_comparable:.1%} of comparable rows"
        if not gap.differs:
            return Finding(Status.PASSED, f"At worst, a level has {seen}, {_WITHIN}.", *gap[:2])
        # Many cells hold a level whose share differs beyond noise, so its name is no one row's.
        if gap.level is None:
            level = "the rarer levels have"
        elif gap.level == len(column.levels):
            level = "levels that were never observed have"
        else:
            level = f"level {str(column.levels[gap.level].as_py())!r} has"
        message = f"The shares differ: {level} {seen}; about the same share was expected. "
        return Finding(Status.FAILED, message + _TRY_FOR_SHARES, *gap[:2])


class ExpectObservedCellsToBeUnchanged(ImputationExpectation):
    """Expect a column to equal `<column>_original` wherever that holds a value."""

    check = "observed cells"
    statement = "Every observed cell of $column must be unchanged."
    observed_format = "{:,} changed"
    metric_dependencies = (ChangedCells.metric_name,)

    def _judge(self, metric: int) -> Finding:
        if not metric:
            return Finding(Status.PASSED, "No observed cell was changed.", 0, 0)
        message = (
            f"{metric:,} of the observed cells changed; none was expected to. See that the tables "
            "have the same rows in the same order, and that no step rounded or recoded them."
        )
        return Finding(Status.FAILED, message, metric, 0)


class ExpectGapsToBeFilledOrExplained(ImputationExpectation):
    """Expect a column to have no gaps, unless `reason` says why they may stay.

    Rows in which a boolean `<column>_applies` is false may keep their gaps, and must get no fill.
    """

    reason: str | None = None
    reason_notes: list[str] = pydantic.Field([])

    check = "gaps"
    statement = "Gaps in $column must be filled, or left for a stated reason."
    observed_format = "{:,} left"
    metric_dependencies = (GapsLeft.metric_name,)
    success_keys = (*ImputationExpectation.success_keys, "reason", "reason_notes")

    def _judge(self, metric: GapCounts) -> Finding:
        n_left, n_skipped, n_wrong = metric
        if n_wrong:
            message = (
                f"{n_wrong:,} of the fills are in rows where the column does not apply; none was "
                "expected. Impute with the same `applies` and flag columns."
            )
            return Finding(Status.FAILED, message, n_left, 0)
        if n_skipped and not n_left:
            return Finding(
                Status.PASSED, f"Only gaps that do not apply are left: {n_skipped:,}.", 0, 0
            )
        if not n_left:
            return Finding(Status.PASSED, "No gap is left.", 0, 0)
        left = "1 gap is left" if n_left == 1 else f"{n_left:,} gaps are left"
        if self.reason == Reason.NO_COMPARABLE_DONORS:
            notes = "; ".join(n if n.isprintable() else repr(n) for n in self.reason_notes)
            notes = notes and f" ({notes})"
            message = (
                f"{left} for want of comparable donors{notes}; none was expected. Declare the "
                "column not applicable in those rows (option `applies`), or fill it anyway "
                "(option `fill_anyway`)."
            )
            return Finding(Status.FAILED, message, n_left, 0)
        if self.reason:
            return Finding(Status.PASSED, f"{left}: {self.reason}.", n_left)
        message = (
            f"{left} without a reason; none was expected. Fill the column, exclude it, or give "
            "the manifest of the run."
        )
        return Finding(Status.FAILED, message, n_left, 0)
