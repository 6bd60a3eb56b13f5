import json
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from tests.deploy.tools import ROOT, missing


@pytest.fixture(scope="session")
def compose():
    """docker-compose.yml as Compose itself reads it, which needs no Docker engine."""
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]):
            version = subprocess.run([*command, "version", "--short"], capture_output=True, text=True)
            if version.returncode == 0 and not version.stdout.startswith("1."):
                config = [*command, "--file", "docker-compose.yml", "--profile", "*", "config", "--format", "json"]
                return json.loads(subprocess.check_output(config, cwd=ROOT))
    return missing("Docker Compose 2 or later")


@pytest.fixture
def background():
    """Takes a process, and kills it when the test ends."""
    with ExitStack() as stack:

        def keep(process):
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield keep
