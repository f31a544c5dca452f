"""The command as a process of its own."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

from treeimpute_core import impute

COMMAND = "from treeimpute_core.cli.main import main; code = main()"


def test_help_loads_no_heavy_library():
    heavy = "{'numba', 'pandas', 'pyarrow', 'great_expectations'}"
    script = f"{COMMAND}; import sys; print(code, {heavy} & set(sys.modules))"
    output = subprocess.check_output([sys.executable, "-c", script, "--help"], text=True)
    assert "Fill the gaps" in output
    assert output.splitlines()[-1] == "0 set()"


def test_a_terminal_shows_progress_and_a_second_process_compiles_nothing(folder, frame):
    impute(frame)
    screen, terminal = pty.openpty()
    arguments = [sys.executable, "-c", f"{COMMAND}; exit(code)", "impute", "in.csv", "out.csv"]
    environment = os.environ | {"TERM": "xterm", "NUMBA_DEBUG_CACHE": "1"}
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
    assert "data loaded from" in text
    assert "data saved to" not in text
    assert "Compiling" not in text
