import os
import shutil
import subprocess
import sys

import pytest

from treeimpute_core.trees import kernel_cache

ROUTINE = "from treeimpute_core.trees.jit import routine\n@routine\ndef number(): return {}\n"
# The copy of the cache's module watches the folder that it lies in.
KERNEL = """
import kernel_cache
from callee import number
from treeimpute_core.trees import jit
jit.KernelCache = kernel_cache.KernelCache
@jit.kernel
def call(): return number()
print(call(), len(call.stats.cache_hits), kernel_cache.cache_statement())
"""


@pytest.fixture
def run(tmp_path):
    """Call a kernel in a new process; return the output and the error output."""
    shutil.copy(kernel_cache.__file__, tmp_path)
    (tmp_path / "caller.py").write_text(KERNEL)

    def run(number=1, **variables):
        (tmp_path / "callee.py").write_text(ROUTINE.format(number))
        folders = {"NUMBA_CACHE_DIR": tmp_path / "cache", "XDG_CACHE_HOME": tmp_path / "home"}
        command, environment = [sys.executable, "-B", "caller.py"], os.environ | folders | variables
        done = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        return done.stdout, done.stderr

    return run


def test_a_kernel_is_compiled_aloud_and_cached_until_a_routine_in_another_file_changes(run):
    runs = [run(number) for number in (1, 1, 2)]
    assert [output[:3] for output, _ in runs] == ["1 0", "1 1", "2 0"]
    assert [said.count("is compiling") for _, said in runs] == [1, 0, 1]


def test_a_kernel_serves_only_the_cpu_that_it_was_compiled_for(run):
    assert run(NUMBA_CPU_NAME="generic")[0].startswith("1 0 Compiled for generic")
    assert run()[0].startswith("1 0 Compiled for this model of CPU")


def test_the_users_folder_stands_in_for_one_that_cannot_be_written(run):
    nowhere = f"{os.devnull}/folder"
    assert [run(NUMBA_CACHE_DIR=nowhere)[0][:3] for _ in range(2)] == ["1 0", "1 1"]
    _, said = run(NUMBA_CACHE_DIR=nowhere, XDG_CACHE_HOME=nowhere)
    assert "the next run compiles too" in said
    assert "InputError: no cache folder is writable" in said


def test_a_stale_or_damaged_file_is_compiled_again(run, tmp_path):
    run(1)
    (file,) = (tmp_path / "cache").glob("*/*")
    stale = file.read_bytes()
    run(2)
    for content in (stale, b"", file.read_bytes()[:-99] + bytes(99)):
        file.write_bytes(content)
        assert run(2)[0][:3] == "2 0"
    assert run(2)[0][:3] == "2 1"
