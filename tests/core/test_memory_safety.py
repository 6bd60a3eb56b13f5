import os
import subprocess
import sys
from pathlib import Path

CHECKED = {
    "core": "exactness cleaning verdict completions matcher progress detours plans runs gps_faults",
    "whole": "bounds collection many preparation trip_messages warping",
    "learning": "cutting routes",
    "worker": "state",
}
NOT_THE_SLOW_ONES = "not definition and not (thousand_routes and not (depot and 10s))"


def test_no_kernel_reads_or_writes_outside_its_arrays():
    tests = Path(__file__).parents[1]
    chosen = [tests / folder / f"test_{name}.py" for folder, names in CHECKED.items() for name in names.split()]
    command = [sys.executable, "-m", "pytest", "-qx", "-rf", "-p", "no:cacheprovider", "-k", NOT_THE_SLOW_ONES, *chosen]
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "SCENARIO_SEEDS": "1"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-3000:]
