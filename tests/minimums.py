"""`make test-minimums`: the tests that need no server, with each library at the minimum in pyproject.toml.

Arguments go to pytest. The tests' own tools stay at their newest versions.
"""

import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
ENVIRONMENT = ROOT / ".venv/minimums"
_SERVER_FIXTURES = {"broker", "cluster", "registry", "browser"}


def pytest_collection_modifyitems(items):
    items[:] = [test for test in items if not _SERVER_FIXTURES & set(test.fixturenames)]


def minimums():
    """Each `name>=1.2` of the base install and the users' extras, as `name==1.2`."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [names for extra, names in project["optional-dependencies"].items() if extra not in ("dev", "bench")]
    required = [name for names in (project["dependencies"], *extras) for name in names]
    return [name.replace(">=", "==") for name in required]


if __name__ == "__main__":
    uv, python = [sys.executable, "-m", "uv", "--quiet"], ENVIRONMENT / "bin/python"
    subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, ENVIRONMENT], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, "--editable", f"{ROOT}[dev]", *minimums()], check=True)
    pytest = [python, "-m", "pytest", "-p", "tests.minimums", "--ignore=tests/deploy", *sys.argv[1:]]
    sys.exit(subprocess.run(pytest, cwd=ROOT).returncode)
