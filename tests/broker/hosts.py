"""Where a broker runs: in a container if a Docker engine answers, or else on this machine's Java."""

import hashlib
import shlex
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import docker
import platformdirs
import requests

POM = Path(__file__).with_name("pom.xml")
VERSION = ElementTree.parse(POM).findtext("{*}dependencies/{*}dependency/{*}version")
# Kafka 4.3 and 4.4 can end a transaction on only some of its partitions when a lone broker is killed (KAFKA-20734).
ATOMIC_VERSION = "4.2.0"
QUICK_START = ("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")


class NoBrokerError(Exception):
    """This machine cannot run a broker. The message says what it lacks."""


def _launch(libraries, properties, java_options, format_options):
    java = ["java", "-cp", f"{libraries}/*", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    storage = ["kafka.tools.StorageTool", "format", "-t", "trackmatch-local-brokA", "-c", properties]
    formatted = shlex.quote(f"{properties}.formatted")
    prepare = shlex.join([*java, *QUICK_START, *storage, *format_options])
    serve = shlex.join([*java, *java_options, "kafka.Kafka", properties])
    return ["sh", "-c", f"{{ test -e {formatted} || {prepare}; }} && touch {formatted} && exec {serve}"]


def kafka_jars(version=VERSION):
    pom = POM.read_text().replace(f">{VERSION}<", f">{version}<")
    cache = platformdirs.user_cache_path("trackmatch-kafka", ensure_exists=True)
    folder = cache / hashlib.sha256(pom.encode()).hexdigest()[:16]
    if missing := [tool for tool in ["java", *([] if folder.is_dir() else ["mvn"])] if not shutil.which(tool)]:
        raise NoBrokerError(f"no Docker engine and no {' or '.join(missing)}: install Docker, or Java 25 and Maven")
    if not folder.is_dir():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            Path(scratch, POM.name).write_text(pom)
            copy = ["mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
            done = subprocess.run(copy, cwd=scratch, capture_output=True, text=True)
            if done.returncode:
                raise NoBrokerError(f"Maven could not fetch Kafka: {done.stdout.strip()[:300]}")
            with suppress(OSError):  # another test run got there first
                Path(scratch, "jars").rename(folder)
    return folder


class JavaHost:
    listens_on = "127.0.0.1"

    def __init__(self, folder, version=VERSION):
        self.data, self._folder, self._libraries, self._process = folder / "data", folder, kafka_jars(version), None

    def prepare(self, properties, ports, java_options, format_options):
        file = self._folder / "server.properties"
        file.write_text(properties)
        self._command = _launch(self._libraries, str(file), java_options, format_options)

    def start(self):
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log)

    def is_running(self):
        return self._process.poll() is None

    def stop(self, kill):
        self._process.kill() if kill else self._process.terminate()
        self._process.wait()

    def remove(self):
        if self._process:
            self.stop(kill=True)

    def log(self):
        return (self._folder / "log").read_text()


class DockerHost:
    listens_on, data = "0.0.0.0", "/tmp/data"

    def __init__(self, version):
        self._image = f"apache/kafka:{version}"

    def prepare(self, properties, ports, java_options, format_options):
        from testcontainers.core.container import DockerContainer

        file = "/tmp/server.properties"
        self._container = DockerContainer(self._image)
        self._container.with_command(_launch("/opt/kafka/libs", file, java_options, format_options))
        self._container.with_copy_into_container(properties.encode(), file)
        for port in ports:
            self._container.with_bind_ports(port, ("127.0.0.1", port))
        self._started = None

    def start(self):
        if self._started:
            self._started.start()
        else:
            self._started = self._container.start().get_wrapped_container()

    def is_running(self):
        self._started.reload()
        return self._started.status in ("created", "running")

    def stop(self, kill):
        self._started.stop(timeout=0 if kill else 30)

    def remove(self):
        if self._started:
            self._container.stop()

    def log(self):
        return self._started.logs().decode()


def find_host(folder, version=VERSION):
    try:
        docker.from_env(timeout=3).ping()
    except docker.errors.DockerException, requests.RequestException:
        return JavaHost(folder, version)
    return DockerHost(version)
