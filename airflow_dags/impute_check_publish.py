"""Fill a table's gaps, check the fills with Great Expectations, and publish only what passed.

The Data Docs of each run are built beside the output, in `_data_docs/`.
"""

from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG, Param

from treeimpute_airflow import CheckImputationOperator, ImputeOperator, PublishOperator

OPTIONAL = ["null", "string"]


def docs_folder(output: str, run_id: str) -> Path:
    # A run's id is free text with colons in it, so it is no safe name for a folder.
    name = "".join(letter if letter.isalnum() else "-" for letter in run_id)
    return Path(output).parent / "_data_docs" / name


with DAG(
    dag_id="impute_check_publish",
    doc_md=__doc__,
    schedule=None,
    params={
        "input": Param(type="string", description="The table with gaps: Parquet or CSV."),
        "output": Param(type="string", description="Where to publish the filled table."),
        "method": Param(None, type=OPTIONAL, description="The model of each column."),
        "fill": Param(None, type=OPTIONAL, description="What a gap gets."),
        "config": Param(None, type=OPTIONAL, description="A TOML file of further options."),
    },
    user_defined_macros={"docs_folder": docs_folder},
    default_args={"retries": 2, "retry_delay": timedelta(minutes=1)},
    tags={"treeimpute"},
) as dag:
    impute = ImputeOperator(
        task_id="impute",
        source="{{ params.input }}",
        stage_for="{{ params.output }}",
        method="{{ params.method or '' }}",
        fill="{{ params.fill or '' }}",
        config="{{ params.config or '' }}",
    )
    check = CheckImputationOperator(
        task_id="check",
        imputed=impute.output,
        docs_dir="{{ docs_folder(params.output, run_id) }}",
    )
    PublishOperator(task_id="publish", checked=check.output, target="{{ params.output }}")
