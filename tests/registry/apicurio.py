"""A real Schema Registry: Apicurio, built once from its Maven jars. It keeps its schemas in memory."""

import fcntl
import hashlib
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

import platformdirs

from tests.broker import eventually
from tests.deploy.tools import tool
from tests.ports import free_port

POM = Path(__file__).with_name("pom.xml")

# The newest Apicurio that Maven Central has whole is built by a plugin that does not load in Maven 3.10.
_OLDER_MAVEN = "3.9.16"
# Unless Quarkus is told to index this jar, it finds no API in it and answers 404 to everything.
_PROPERTIES = """
quarkus.index-dependency.app.group-id=io.apicurio
quarkus.index-dependency.app.artifact-id=apicurio-registry-app
"""


def _build(folder):
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        shutil.copy(POM, scratch)
        resources = Path(scratch, "src/main/resources")
        resources.mkdir(parents=True)
        (resources / "application.properties").write_text(_PROPERTIES)
        options = "--batch-mode", "--quiet", "--global-settings", POM.with_name("maven-settings.xml")
        maven = f"-Dartifact=org.apache.maven:apache-maven:{_OLDER_MAVEN}:tar.gz:bin", "-DoutputDirectory=."
        subprocess.run([tool("mvn"), *options, "dependency:unpack", *maven], cwd=scratch, check=True)
        subprocess.run([f"apache-maven-{_OLDER_MAVEN}/bin/mvn", *options, "package"], cwd=scratch, check=True)
        Path(scratch, "target").rename(folder)


def _jar():
    cache = platformdirs.user_cache_path("trackmatch-registry", ensure_exists=True)
    folder = cache / hashlib.sha256(POM.read_bytes()).hexdigest()[:16]
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Maven's local repository is not safe for two builds that download at once
        if not folder.is_dir():
            _build(folder)
    return folder / "registry-1-runner.jar"


@contextmanager
def apicurio(folder):
    """Runs one on loopback, and gives the URL of its Confluent API."""
    port = free_port()
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
    quick = "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"
    address = "-Dquarkus.http.host=127.0.0.1", f"-DHTTP_PORT={port}"
    command = [tool("java"), *quick, *address, "-jar", _jar()]

    def answers():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(OSError), urlopen(f"{url}/subjects", timeout=10):
            return True

    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log, cwd=folder) as server:
        try:
            eventually(answers, timeout_s=180)
            yield url
        finally:
            server.kill()
