"""The operator that judges a filled table with Great Expectations."""

from collections.abc import Mapping, Sequence
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from treeimpute_airflow.base import Location, TreeimputeOperator, local_path, merged_options
from treeimpute_airflow.digests import digests

_XCOM_LINES = 40


class CheckImputationOperator(TreeimputeOperator):
    """Fail, naming the columns, unless the fills pass the checks. Every parameter is templated.

    :param imputed: The output of an `ImputeOperator` or `ApplyImputerOperator`, or a filled file.
    :param original: The table with gaps. Default: the source of the task that gave `imputed`.
    :param docs_dir: Where to build the Data Docs. Default: none are built.
    :param options: How to read the files and see their columns, such as `missing` or `kinds`.
        Default: as the task that gave `imputed` did.
    """

    template_fields: Sequence[str] = ("imputed", "original", "docs_dir", "options")

    def __init__(
        self,
        *,
        imputed: Location | Mapping[str, Any],
        original: Location | None = None,
        docs_dir: Location | None = None,
        options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.imputed = imputed
        self.original = original
        self.docs_dir = docs_dir
        self.options = options

    def work(self, context: Context) -> dict[str, Any]:
        from treeimpute_expectations import validate_files

        run = self.imputed if isinstance(self.imputed, Mapping) else {"table": self.imputed}
        table = local_path("imputed", run.get("table"))
        original = local_path("original", self.original or run.get("source"))
        docs_dir = local_path("docs_dir", self.docs_dir) if self.docs_dir else None
        options = merged_options(run.get("options"), self.options)

        checked = digests(table)
        verdict = validate_files(original, table, docs_dir=docs_dir, options=options)
        self.stop_if_killed()
        if digests(table) != checked:
            raise RuntimeError(f"{table} changed while it was being checked")

        self.log.info("%s", verdict.describe())
        lines = verdict.describe().split("\n")
        if len(lines) > _XCOM_LINES:
            lines[_XCOM_LINES:] = [f"- and {len(lines) - _XCOM_LINES:,} more in the task's log"]
        report = {
            "success": verdict.success,
            "description": "\n".join(lines),
            "failed_columns": list(verdict.failed_columns),
            "docs": verdict.docs_index and str(verdict.docs_index),
        }
        # Pushed under a key of its own because a task that fails returns nothing.
        if self.do_xcom_push and "ti" in context:
            context["ti"].xcom_push("verdict", report)
        if not verdict.success:
            # A retry would judge the same table.
            raise AirflowFailException(report["description"])
        inputs = {str(original), *(run[name] for name in ("source", "model") if name in run)}
        return {"success": True, "table": str(table), "sha256": checked, "inputs": sorted(inputs)}
