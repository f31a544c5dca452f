"""A worker that can write neither to the installed code nor to a home folder."""

import os
import shutil
import site
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

from demo.embedded import isolated
from tests.services.servers import unprivileged
from tests.tables import related, with_gaps

PACKAGES = [f"treeimpute_{name}" for name in ("core", "plugins", "expectations", "airflow")]
BUILD = """
import pandas, treeimpute_core
treeimpute_core.impute(pandas.read_parquet("in.parquet"), method="mean-mode")
"""
PIPELINE = """
import os, sys, treeimpute_core
from treeimpute_airflow import CheckImputationOperator, ImputeOperator, PublishOperator

assert treeimpute_core.__file__.startswith(sys.argv[1])
assert not os.access(treeimpute_core.__path__[0], os.W_OK)
impute = ImputeOperator(task_id="a", source="in.parquet", target="new.parquet", method="mean-mode")
check = CheckImputationOperator(task_id="b", imputed=impute.execute({}))
PublishOperator(task_id="c", checked=check.execute({}), target="out.parquet").execute({})
"""


def python_for(account, environment):
    """Root's own Python often lies in a home folder that is closed to others."""
    for python in (sys.executable, "/usr/bin/python{}.{}".format(*sys.version_info)):
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.run([python, "-c", "import numpy"], check=True, env=environment, **account)
            return python
    pytest.skip("no other user can run this environment")


@pytest.mark.parametrize("is_compiled", [False, True])
def test_the_operators_run_from_a_read_only_install(is_compiled):
    account = unprivileged()
    with tempfile.TemporaryDirectory() as top:
        install, work = Path(top, "install"), Path(top, "work")
        for name in PACKAGES:
            (folder,) = find_spec(name).submodule_search_locations
            shutil.copytree(folder, install / name, ignore=shutil.ignore_patterns("__pycache__"))
        work.mkdir()
        with_gaps(related(100)[["x"]]).to_parquet(work / "in.parquet")
        environment = isolated({"HOME": str(install)}, work / "airflow", work)
        environment["PYTHONPATH"] = os.pathsep.join([str(install), *site.getsitepackages()])
        if is_compiled:
            subprocess.run([sys.executable, "-c", BUILD], check=True, cwd=work, env=environment)
        for path in [Path(top), install, *install.rglob("*"), work / "in.parquet"]:
            path.chmod(0o555)
        work.chmod(0o777)

        command = [python_for(account, environment), "-c", PIPELINE, install]
        log = subprocess.check_output(
            command, cwd=work, env=environment, stderr=subprocess.STDOUT, text=True, **account
        )
        assert ("is compiling" in log) == ("cannot keep" in log) == (not is_compiled)
        assert pd.read_parquet(work / "out.parquet").notna().all(axis=None)
