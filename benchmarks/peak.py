"""Runs a command and prints its peak resident memory in MB: python -m benchmarks.peak COMMAND...

On Linux a process's peak starts at its parent's, so the parent has to be as small as this one.
"""

import resource
import signal
import subprocess
import sys

if __name__ == "__main__":
    status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
    if status < 0:
        sys.exit(f"ended by a signal: {signal.strsignal(-status)}")
    unit = 1 if sys.platform == "darwin" else 1024
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit / 1e6)
    sys.exit(status)
