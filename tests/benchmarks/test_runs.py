import sys

import numpy as np
import pytest

from benchmarks.runs import RunError, peak_memory


def python(code):
    return [sys.executable, "-c", code]


def test_peak_memory_counts_children_but_not_the_caller():
    ballast = np.ones(200_000_000, dtype=np.uint8)
    assert peak_memory(python("print('chatter')"), threads=1) < ballast.nbytes / 1e6 / 2
    hungry = python("b'x' * 150_000_000")
    assert 150 < peak_memory(python(f"import subprocess; subprocess.run({hungry})"), 1) < 200


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("raise ValueError('no donors')", "^ValueError: no donors$"),
        (r"import sys; sys.exit('Loading\nError in f():\n  bad')", r"^Error in f\(\): bad$"),
        ("import signal; signal.raise_signal(signal.SIGTERM)", "signal: Terminated"),
        ("import sys; sys.exit(3)", "exit code 3"),
    ],
)
def test_a_failed_process_gives_its_cause(code, message):
    with pytest.raises(RunError, match=message):
        peak_memory(python(code), threads=1)
