import os
import shutil
import subprocess
import sys

from treeimpute_core.trees import jit

ROUTINE = "from jit import routine\n@routine\ndef number(): return {}\n"
KERNEL = """
from jit import kernel
from callee import number
@kernel
def call(): return number()
print(call(), len(call.stats.cache_hits))
"""


def test_a_kernel_is_cached_until_a_routine_in_another_file_changes(tmp_path):
    shutil.copy(jit.__file__, tmp_path)
    (tmp_path / "caller.py").write_text(KERNEL)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def result_and_hits(number):
        (tmp_path / "callee.py").write_text(ROUTINE.format(number))
        command = [sys.executable, "-B", tmp_path / "caller.py"]
        return subprocess.check_output(command, env=environment, text=True).strip()

    assert [result_and_hits(number) for number in (1, 1, 2)] == ["1 0", "1 1", "2 0"]
