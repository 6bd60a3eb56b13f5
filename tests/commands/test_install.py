"""The demo from a real install, which sees neither the checkout nor any library that the package does not declare."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done


def wheel(folder):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of its own, so that it has the changes that are not yet committed."""
    run("git", "init", "--quiet", folder)
    git = ["git", f"--git-dir={folder / '.git'}", f"--work-tree={ROOT}", "-c", "user.name=t", "-c", "user.email=t@t"]
    run(*git, "add", "--all")
    run(*git, "commit", "--no-verify", "--no-gpg-sign", "--message", "Test")
    return f"git+{folder.as_uri()}"


def link_requirements(distribution, extras, site):
    """Borrow them from this environment, which is quicker than downloading them."""
    for needed in map(Requirement, distribution.requires or ()):
        if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            library = metadata.distribution(needed.name)
            for top in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
                if not (site / top).exists():
                    (site / top).symlink_to(library.locate_file(top))
            link_requirements(library, needed.extras, site)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Both installs go to one path in turn, so that only the first has to compile."""
    return tmp_path_factory.mktemp("home")


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_runs_the_demo(source, home, tmp_path):
    prefix = home / "venv"
    shutil.rmtree(prefix, ignore_errors=True)
    venv.create(prefix, symlinks=True)
    run(*PIP, "install", *OFFLINE, "--ignore-installed", "--prefix", prefix, source(tmp_path / "source"))
    site = Path(sysconfig.get_path("purelib", vars={"base": prefix}))
    link_requirements(next(metadata.distributions(name="trackmatch", path=[str(site)])), (), site)

    environment = {"PATH": os.defpath, "HOME": str(home), "NUMBA_CACHE_DIR": str(home / "cache")}
    python, script = prefix / "bin" / "python", prefix / "bin" / "trackmatch"
    demo = run(python, script, "demo", "--speed", "1000", "--port", "0", cwd=tmp_path, env=environment)
    assert "bus-01 left 1-airport" in demo.stdout
    assert "bus-09 completed 5-mill" in demo.stdout
    assert "van-1 joined parcels" in demo.stdout
    assert re.search(r"Next arrivals: \S+ at \S+ \(\d\d:", demo.stdout)
    assert "1,980 fixes gave" in demo.stdout
    assert [line for line in demo.stderr.splitlines() if not line.startswith("Compiling")] == []
