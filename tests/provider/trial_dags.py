"""DAGs that only the tests run."""

from datetime import timedelta

from airflow.sdk import DAG

from treeimpute_airflow import (
    ApplyImputerOperator,
    CheckImputationOperator,
    FitImputerOperator,
    ImputeOperator,
    PublishOperator,
)

INPUT, OUTPUT = "{{ params.input }}", "{{ params.output }}"
PARAMS = {"input": "", "output": "", "model": "", "trees": "20"}
RETRY_AT_ONCE = {"retries": 1, "retry_delay": timedelta(0)}

with DAG("fit_apply", params=PARAMS):
    fit = FitImputerOperator(
        task_id="fit",
        source=INPUT,
        model="{{ params.model }}",
        options={"trees": "{{ params.trees }}"},
    )
    apply = ApplyImputerOperator(
        task_id="apply", model=fit.output, source=INPUT, stage_for=OUTPUT, seed="{{ 3 + 4 }}"
    )
    check = CheckImputationOperator(task_id="check", imputed=apply.output)
    PublishOperator(task_id="publish", checked=check.output, target=OUTPUT)

with DAG("faults", params=PARAMS, default_args=RETRY_AT_ONCE):
    ImputeOperator(task_id="bad_input", source=INPUT, stage_for=OUTPUT, method="guide-forrest")
    ImputeOperator(task_id="io_fault", source=INPUT, target=f"{INPUT}/under/a/file.parquet")
    ImputeOperator(
        task_id="timeout",
        source=INPUT,
        stage_for=OUTPUT,
        options={"trees": 10_000},
        execution_timeout=timedelta(seconds=0.2),
    )
    PublishOperator(task_id="unchecked", checked=None, target=OUTPUT)
