import os
import subprocess
import sys
from pathlib import Path


def test_no_kernel_reads_or_writes_outside_its_arrays():
    here = Path(__file__).parent
    chosen = [str(here / f"test_{name}.py") for name in ("exactness", "cleaning", "verdict", "completions", "matcher")]
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", "-k", "not definition", *chosen]
    run = subprocess.run(command, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-3000:]
