"""`make test-minimums`: the tests that need no server, with each library at the minimum in pyproject.toml.

Arguments go to pytest. The tests' own tools stay at their newest versions.
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
ENVIRONMENT = ROOT / ".venv/minimums"
_SERVER_FIXTURES = {"broker", "nodes", "registry", "browser"}
# The first compares text that libraries word differently, and the second needs a fuzzer that old FastAPI rules out.
_NEED_NEW_VERSIONS = {
    "test_the_published_schemas_are_current",
    "test_a_fuzzer_finds_every_request_answered_as_described",
}


def pytest_collection_modifyitems(items):
    without_servers = (test for test in items if not _SERVER_FIXTURES & set(test.fixturenames))
    items[:] = [test for test in without_servers if test.name not in _NEED_NEW_VERSIONS]


def minimums():
    """Each `name>=1.2` of the base install and the users' extras, as `name==1.2`."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [names for extra, names in project["optional-dependencies"].items() if extra not in ("dev", "bench")]
    required = [name for names in (project["dependencies"], *extras) for name in names]
    return [name.replace(">=", "==") for name in required]


if __name__ == "__main__":
    uv, python = [sys.executable, "-m", "uv", "--quiet"], ENVIRONMENT / "bin/python"
    subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, ENVIRONMENT], check=True)
    if subprocess.run(
        [*uv, "pip", "install", "--python", python, "--editable", f"{ROOT}[dev]", *minimums()]
    ).returncode:
        sys.exit("The minimums cannot be installed together.")
    own_installs = "--ignore=tests/deploy", "--ignore=tests/commands/test_install.py"  # these get the newest versions
    pytest = [python, "-m", "pytest", "-p", "tests.minimums", *own_installs, *sys.argv[1:]]
    own_cache = {"NUMBA_CACHE_DIR": str(ENVIRONMENT / "compiled")}  # two numba versions would overwrite each other's
    sys.exit(subprocess.run(pytest, cwd=ROOT, env=os.environ | own_cache).returncode)
