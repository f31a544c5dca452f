"""Whole DAGs, in a real Airflow."""

import json
import threading
from pathlib import Path

import pandas as pd

from treeimpute_core import Imputer, impute
from treeimpute_core.summary import manifest_path, read_manifest

EXAMPLE = "impute_check_publish"


def states(tasks):
    return {name: task.state for name, task in tasks.items()}


def test_a_table_that_passes_is_published_and_survives_a_run_that_fails(run_dag, source, output):
    tasks = run_dag(EXAMPLE, input=source, output=output)

    assert set(states(tasks).values()) == {"success"}
    original = pd.read_parquet(source)
    pd.testing.assert_frame_equal(pd.read_parquet(output), impute(original))
    assert read_manifest(manifest_path(output)).filled == original["income"].isna().sum()
    assert set(output.parent.iterdir()) == {
        output,
        manifest_path(output),
        output.with_name("_data_docs"),
    }
    assert Path(tasks["check"].xcoms["verdict"]["docs"]).is_file()
    assert len(json.dumps([task.xcoms for task in tasks.values()], allow_nan=False)) < 5000

    published = output.read_bytes(), manifest_path(output).read_bytes()
    tasks = run_dag(EXAMPLE, input=source, output=output, fill="node-mean")
    assert tasks["check"].state == "failed"
    assert (output.read_bytes(), manifest_path(output).read_bytes()) == published


def test_a_failed_check_names_the_column_and_publishes_nothing(run_dag, source, output):
    tasks = run_dag(EXAMPLE, input=source, output=output, fill="node-mean")

    assert states(tasks) == {"impute": "success", "check": "failed", "publish": "upstream_failed"}
    assert tasks["check"].tries == 1
    assert tasks["check"].error.startswith("The check failed for 'income'")
    assert tasks["check"].xcoms["verdict"]["failed_columns"] == ["income"]
    assert tasks["check"].xcoms["return_value"] is None
    assert not output.exists()
    assert not manifest_path(output).exists()


def test_a_fitted_model_is_applied_with_templated_options(run_dag, source, output, tmp_path):
    model = tmp_path / "models" / "people.treeimpute"
    tasks = run_dag("fit_apply", input=source, output=output, model=model, trees=30)

    assert set(states(tasks).values()) == {"success"}
    assert tasks["fit"].xcoms["return_value"]["columns"] == 3
    assert tasks["check"].xcoms["return_value"]["inputs"] == sorted([str(model), str(source)])
    expected = Imputer(trees=30).fit(pd.read_parquet(source))
    expected.save(tmp_path / "expected.treeimpute")
    reseeded = Imputer.load(tmp_path / "expected.treeimpute", seed=7)
    pd.testing.assert_frame_equal(
        pd.read_parquet(output), reseeded.transform(pd.read_parquet(source))
    )


def test_only_faults_that_may_pass_are_retried(run_dag, source, output):
    impute(pd.read_parquet(source))  # so that the timeout interrupts trees, not the compiler
    tasks = run_dag("faults", input=source, output=output)

    assert set(states(tasks).values()) == {"failed"}
    tries = {name: task.tries for name, task in tasks.items()}
    assert tries == {"bad_input": 1, "unchecked": 1, "io_fault": 2, "timeout": 2}
    assert "did you mean 'guide-forest'" in tasks["bad_input"].error
    assert "Timeout" in tasks["timeout"].error
    assert not [thread for thread in threading.enumerate() if "treeimpute" in thread.name]
    assert not list(output.parent.iterdir())
