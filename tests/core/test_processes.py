"""The command as a process of its own."""

import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.tables import quick, recipes
from treeimpute_core import impute

COMMAND = "from treeimpute_core.cli.main import main; code = main()"


def loaded_of(modules, script, *arguments):
    script = f"{script}; import sys; print(code, {modules} & set(sys.modules))"
    return subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)


def test_no_help_loads_a_heavy_library():
    script = f"{COMMAND}; from treeimpute_core.cli.main import cli"
    script += "; code += sum(main([name, '--help']) for name in list(cli.commands))"
    output = loaded_of({"numba", "pandas", "pyarrow", "great_expectations"}, script, "--help")
    assert {"impute", "check", "compile"} < set(re.findall(r"Usage: treeimpute (\w+)", output))
    assert output.splitlines()[-1] == "0 set()"


def test_a_short_run_loads_neither_the_compiler_nor_what_it_does_not_use(folder, frame):
    impute(frame)
    unused = {"numba.np.linalg", "scipy.linalg", "scipy.special", "duckdb", "great_expectations"}
    assert loaded_of(unused, COMMAND, "impute", "in.csv", "out.csv").splitlines()[-1] == "0 set()"


def test_a_terminal_shows_progress_and_a_second_process_compiles_nothing(folder, frame):
    impute(frame)
    screen, terminal = pty.openpty()
    arguments = [sys.executable, "-c", f"{COMMAND}; exit(code)", "impute", "in.csv", "out.csv"]
    environment = os.environ | {"TERM": "xterm"}
    shown = b""
    with subprocess.Popen(arguments, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        with open(screen, "rb", buffering=0) as reader, suppress(OSError):  # noqa: PTH123
            while chunk := reader.read(4096):
                shown += chunk
    text = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", shown.decode())
    assert process.returncode == 0
    assert re.search(r"Filling .*5/5", text)
    assert re.search(rf"group +categorical +{frame.group.isna().sum()} +[0-9.]+% +0", text)
    assert "compiling" not in text


def test_compile_reaches_every_kernel_and_leaves_later_work_nothing_to_compile(folder):
    options = json.dumps([quick(recipe.values[0]) for recipe in recipes()])
    script = Path(__file__).with_name("after_compile.py")
    output = subprocess.check_output([sys.executable, script, options], text=True)
    compiled, after_work = json.loads(output.splitlines()[-1])
    assert len(compiled) > 10
    assert [kernel for kernel, n_signatures in compiled.items() if not n_signatures] == []
    assert after_work == compiled
