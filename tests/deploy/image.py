"""The Dockerfile's steps, followed without Docker in a folder that stands for the image's root."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.deploy.tools import ROOT, missing

_IMAGE_FOLDERS = re.compile(r"(?<![\w/])/(?=opt/|var/cache/|etc/trackmatch)")
_IS_ROOT = os.geteuid() == 0


def instructions():
    text = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", " ")
    return [line.split(None, 1) for line in text.splitlines() if line and not line.startswith("#")]


def variables():
    return dict(pair.split("=") for word, rest in instructions() if word == "ENV" for pair in rest.split())


def _python_for_anyone():
    """An interpreter that another user may run, which one in root's home is not."""
    python = Path(sys.executable).resolve()
    if not _IS_ROOT or all(folder.stat().st_mode & 1 for folder in python.parents):
        return python
    return missing("a Python that users other than root may run")


class Image:
    """Under root, its processes run as the Dockerfile's user. Otherwise they run as whoever runs the tests."""

    def __init__(self, root):
        self.root, self._said = root, dict(instructions())
        (root / "bin").mkdir()
        (root / "bin/python").symlink_to(_python_for_anyone())
        self._environment = {name: self.moved(value) for name, value in variables().items()}
        self._environment["PATH"] = self._environment["PATH"].replace("$PATH", f"{root}/bin:{os.defpath}")

    def moved(self, text):
        return _IMAGE_FOLDERS.sub(f"{self.root}/", text)

    def build(self, **arguments):
        outside = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "NUMBA"))}
        environment = outside | self._environment | {"PIP_COMPILE": "false", "PIP_QUIET": "1"} | arguments
        for word, rest in instructions():
            if word == "COPY":
                self._copy_context(Path(self.moved(rest.removeprefix(". "))))
            elif word == "RUN":
                step = rest if _IS_ROOT else re.sub(r" -[og] \d+", "", rest)
                subprocess.run(self.moved(step), shell=True, check=True, env=environment, cwd=self.root, umask=0o022)

    def start(self, command, environment, **options):
        """A process with no home and no variables but the image's and these."""
        user, group = map(int, self._said["USER"].split(":"))
        identity = {"user": user, "group": group, "extra_groups": []} if _IS_ROOT else {}
        given = self._environment | {"HOME": "/nonexistent"} | environment
        return subprocess.Popen(command, env=given, cwd=self.root, **identity, **options)

    def command(self, service):
        return json.loads(self._said["ENTRYPOINT"]) + (service.get("command") or json.loads(self._said["CMD"]))

    def _copy_context(self, target):
        target.mkdir(parents=True)
        for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, target / name, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(ROOT / name, target)
        launcher = target / "deploy/image/trackmatch"
        launcher.write_text(self.moved(launcher.read_text()))
