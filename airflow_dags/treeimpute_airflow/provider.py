"""What Airflow reads to list this package among its providers."""

from typing import Any


def get_provider_info() -> dict[str, Any]:
    modules = [f"treeimpute_airflow.{name}" for name in ("imputing", "checking", "publishing")]
    return {
        "package-name": "treeimpute",
        "name": "treeimpute",
        "description": "Fill missing values with decision trees, check the fills and publish.",
        "operators": [{"integration-name": "treeimpute", "python-modules": modules}],
    }
