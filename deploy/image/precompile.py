"""A step of the image's build: `precompile.py FOLDER CPU_TYPE...` fills FOLDER with a numba cache for each type."""

import os
import subprocess
import sys
from pathlib import Path

# Importing the worker also writes the standard library's bytecode, which the base image leaves out.
_COMPILE = """
import trackmatch.cli.run, trackmatch.worker.runner
from stream_core import Matcher
from trackmatch.arrivals.link_times import compile_link_times
from trackmatch.worker.state.log_writer import compile_logs

Matcher.compile()
compile_logs()
compile_link_times()
"""

if __name__ == "__main__":
    folder, *cpu_types = sys.argv[1:]
    loader_help = subprocess.check_output(["ld.so", "--help"], text=True)
    for cpu in cpu_types:
        # Compiling also runs the code, so the building machine must have the CPU's instructions.
        if cpu == "generic" or f"{cpu} (supported" in loader_help:
            # Unless the features are set empty, numba adds all of the building machine's.
            target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(Path(folder, cpu))}
            subprocess.run([sys.executable, "-P", "-c", _COMPILE], env=os.environ | target, check=True)
        else:
            print(f"Leaving out {cpu}, which this machine cannot run.")
