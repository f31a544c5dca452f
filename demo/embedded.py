"""A real Airflow inside this process: SQLite, no services and no listening port."""

import asyncio
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from airflow.sdk import DAG, Context

DAGS_FOLDER = Path(__file__).resolve().parent.parent / "airflow_dags"


@dataclass(frozen=True)
class TaskOutcome:
    state: str
    tries: int
    xcoms: dict[str, Any]
    error: str | None


def isolate(home: Path, dags_folder: Path = DAGS_FOLDER) -> None:
    """Point Airflow at `home` alone. It reads its settings once, so call this before importing it.

    The user's own variables are dropped: they may name a real deployment's database.
    """
    if "airflow" in sys.modules:
        raise RuntimeError("Airflow was imported before it was isolated")
    for name in list(os.environ):
        if name.startswith(("AIRFLOW", "_AIRFLOW", "OPENLINEAGE")):
            del os.environ[name]
    os.environ.update(
        AIRFLOW_HOME=str(home),
        AIRFLOW__CORE__DAGS_FOLDER=str(dags_folder),
        AIRFLOW__CORE__LOAD_EXAMPLES="False",
        AIRFLOW__LOGGING__COLORED_CONSOLE_LOG="False",
    )


def create_database() -> None:
    from airflow.utils.db import initdb

    initdb()


def load_dag(dag_id: str) -> "DAG":
    from airflow.dag_processing.dagbag import DagBag

    bag = DagBag()
    if bag.import_errors:
        raise ImportError("\n".join(bag.import_errors.values()))
    return cast("DAG", bag.dags[dag_id])


def run_dag(dag: "DAG", conf: Mapping[str, Any]) -> dict[str, TaskOutcome]:
    """Run a DAG to its end, and return what became of each task."""
    from airflow import settings

    errors: dict[str, str] = {}

    def note_error(context: "Context") -> None:
        errors[context["ti"].task_id] = str(context["exception"])

    for task in dag.tasks:
        task.on_failure_callback = [note_error]
    run = dag.test(run_conf=dict(conf))
    # Left to Airflow's exit handler, closing these connections prints a harmless traceback.
    if settings.async_engine:
        asyncio.run(settings.async_engine.dispose())
    return {
        task.task_id: TaskOutcome(
            str(task.state),
            task.try_number,
            {key: task.xcom_pull(task.task_id, key=key) for key in ("return_value", "verdict")},
            errors.get(task.task_id),
        )
        for task in run.get_task_instances()
    }
