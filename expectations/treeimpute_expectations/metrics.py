"""Core's statistics as Great Expectations metrics."""
# ruff: noqa: N805
# Great Expectations calls these methods with the class as the keyword `cls`.

from typing import Any, NamedTuple

from great_expectations.core.metric_domain_types import MetricDomainTypes
from great_expectations.execution_engine.pandas_execution_engine import PandasExecutionEngine
from great_expectations.expectations.metrics.metric_provider import metric_value
from great_expectations.expectations.metrics.table_metric_provider import TableMetricProvider
from great_expectations.validator.metric_configuration import MetricConfiguration

from treeimpute_core.errors import unknown_name
from treeimpute_core.settings import settings_from
from treeimpute_core.stats.changes import count_changed
from treeimpute_core.stats.study import ColumnStudy, Study
from treeimpute_core.tables.containers import FLAG_SUFFIX, container_of
from treeimpute_expectations.batch import APPLIES_SUFFIX, ORIGINAL_SUFFIX, applicable_in, companions

Kwargs = dict[str, Any]


def _frame(engine: PandasExecutionEngine, domain: Kwargs) -> Any:
    return engine.get_compute_domain(domain, MetricDomainTypes.TABLE)[0]


def _column(engine: PandasExecutionEngine, domain: Kwargs, name: str) -> Any:
    frame = _frame(engine, domain)
    labels = {str(label): label for label in frame.columns}
    if name not in labels:
        raise unknown_name("column", name, labels)
    return frame[labels[name]]


def _name(values: Kwargs) -> str:
    return str(values["unescaped_column"] or values["column"] or "")


class TableStudy(TableMetricProvider):
    """Shared by all columns, so that the table is sampled and binned once."""

    metric_name = "table.imputation_study"
    value_keys = ("kinds", "exclude", "weight", "priors")

    @metric_value(engine=PandasExecutionEngine)
    def _pandas(
        cls,
        execution_engine: PandasExecutionEngine,
        metric_domain_kwargs: Kwargs,
        metric_value_kwargs: Kwargs,
        **_: Any,
    ) -> Study:
        frame = _frame(execution_engine, metric_domain_kwargs)
        options = {key: metric_value_kwargs[key] for key in cls.value_keys}
        options["exclude"] = [*(options["exclude"] or ()), *companions(frame)]
        settings = settings_from({k: v for k, v in options.items() if v is not None})
        return Study(container_of(frame), settings, applicable_in(frame))


class ColumnFills(TableMetricProvider):
    metric_name = "table.imputed_column_study"
    value_keys = ("column", "unescaped_column", *TableStudy.value_keys)

    @metric_value(engine=PandasExecutionEngine)
    def _pandas(cls, metric_value_kwargs: Kwargs, metrics: Kwargs, **_: Any) -> ColumnStudy:
        study: Study = metrics[TableStudy.metric_name]
        return study.of_column(_name(metric_value_kwargs))

    @classmethod
    def _get_evaluation_dependencies(
        cls, metric: MetricConfiguration, *_: Any, **__: Any
    ) -> dict[str, MetricConfiguration]:
        shared = {key: metric.metric_value_kwargs[key] for key in TableStudy.value_keys}
        name = TableStudy.metric_name
        return {name: MetricConfiguration(name, metric.metric_domain_kwargs, shared)}


class ChangedCells(TableMetricProvider):
    metric_name = "table.changed_cell_count"
    value_keys = ("column", "unescaped_column")

    @metric_value(engine=PandasExecutionEngine)
    def _pandas(
        cls,
        execution_engine: PandasExecutionEngine,
        metric_domain_kwargs: Kwargs,
        metric_value_kwargs: Kwargs,
        **_: Any,
    ) -> int:
        name = _name(metric_value_kwargs)
        original = _column(execution_engine, metric_domain_kwargs, name + ORIGINAL_SUFFIX)
        return count_changed(original, _column(execution_engine, metric_domain_kwargs, name))


class GapCounts(NamedTuple):
    left: int  # where the column applies
    not_applicable: int = 0
    wrongly_filled: int = 0  # where it does not


class GapsLeft(TableMetricProvider):
    metric_name = "table.gap_count"
    value_keys = ("column", "unescaped_column")

    @metric_value(engine=PandasExecutionEngine)
    def _pandas(
        cls,
        execution_engine: PandasExecutionEngine,
        metric_domain_kwargs: Kwargs,
        metric_value_kwargs: Kwargs,
        **_: Any,
    ) -> GapCounts:
        name, frame = _name(metric_value_kwargs), _frame(execution_engine, metric_domain_kwargs)
        column = _column(execution_engine, metric_domain_kwargs, name)
        own = frame.filter([name + FLAG_SUFFIX, name + APPLIES_SUFFIX])
        own.insert(0, name, column)
        table = container_of(own)
        gaps, applies = table.gaps(name), applicable_in(own).get(name)
        if applies is None:
            return GapCounts(int(gaps.sum()))
        filled = table.earlier_flags(name)
        n_wrong = 0 if filled is None else int((filled & ~gaps & ~applies).sum())
        return GapCounts(int((gaps & applies).sum()), int((gaps & ~applies).sum()), n_wrong)
