"""The stack without Docker: the image's steps and commands, against a real broker with the stack's settings."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.request import urlopen

import pytest
from confluent_kafka.admin import AdminClient

from tests.broker import NoBrokerError, eventually
from tests.broker.hosts import QUICK_START, JavaHost
from tests.deploy.image import Image
from tests.deploy.tools import missing
from tests.ports import free_port

# Only one is built, to save time. On a machine with AVX-512, the launcher must then fall back to it.
CPU_TYPE = "x86-64-v3" if "x86-64-v3 (supported" in subprocess.getoutput("ld.so --help") else "generic"


@pytest.fixture(scope="module")
def on_loopback():
    """Rewrites the stack's addresses to free ports of this machine."""
    ports = {port: free_port() for port in ("9092", "9093", "19092", "9108")}
    address = re.compile(rf"(?:kafka|127\.0\.0\.1)?:({'|'.join(ports)})\b")
    return lambda text: address.sub(lambda found: f"127.0.0.1:{ports[found[1]]}", text)


@pytest.fixture
def stack_broker(compose, on_loopback, tmp_path):
    try:
        host = JavaHost(tmp_path)
    except NoBrokerError:
        missing("Java and Maven")
    given = compose["services"]["kafka"]["environment"] | {"KAFKA_LOG_DIRS": str(host.data)}
    properties = [
        f"{name.removeprefix('KAFKA_').lower().replace('_', '.')}={on_loopback(value)}\n"
        for name, value in given.items()
        if name.startswith("KAFKA_")
    ]
    host.prepare("".join(properties), [], ["-Xmx512m", *QUICK_START], [])
    host.start()
    admin = AdminClient({"bootstrap.servers": on_loopback("kafka:19092"), "log_level": 0})
    eventually(lambda: admin.list_topics(timeout=1).brokers, timeout_s=180)
    yield
    host.remove()


@pytest.fixture(scope="module")
def image():
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory(prefix="trackmatch-image-") as root:
        Path(root).chmod(0o755)
        built = Image(Path(root))
        built.build(CPU_TYPES=CPU_TYPE)
        yield built


def test_the_image_has_the_extras(image):
    extras = "google.transit.gtfs_realtime_pb2, pyproj, pyogrio, matplotlib, fastavro, aws_msk_iam_sasl_signer"
    assert (
        image.start(["python", "-c", f"import {extras}"], {"MPLCONFIGDIR": image.moved("/var/cache/trackmatch")}).wait()
        == 0
    )


@pytest.mark.usefixtures("stack_broker")
def test_the_image_takes_in_the_demo_traffic_unprivileged_and_without_compiling(
    compose, image, on_loopback, background
):
    worker, traffic = compose["services"]["worker"], compose["services"]["traffic"]
    metrics = on_loopback("127.0.0.1:9108")
    for mount in worker["volumes"]:
        if mount["type"] == "bind":
            target = Path(image.moved(mount["target"]))
            target.parent.mkdir(exist_ok=True)
            shutil.copy(mount["source"], target)

    def start(service, command, **options):
        given = {name: image.moved(on_loopback(value)) for name, value in service["environment"].items() if value}
        given["TRACKMATCH_METRICS_HOST"], given["TRACKMATCH_METRICS_PORT"] = metrics.split(":")
        return background(image.start(list(map(on_loopback, command)), given, **options))

    def is_healthy():
        assert [process.poll() for process in processes] == [None, None]
        return start(worker, worker["healthcheck"]["test"][1:], stderr=subprocess.DEVNULL).wait() == 0

    def has_traffic():
        with urlopen(f"http://{metrics}/metrics") as response:
            return len(re.findall(rb"^trackmatch_(queries|live_tracks) [1-9]", response.read(), re.MULTILINE)) == 2

    processes = [start(service, image.command(service)) for service in (worker, traffic)]
    eventually(is_healthy, timeout_s=300)
    eventually(has_traffic, timeout_s=300)
    compiled = list(image.root.glob("var/cache/trackmatch/**/*.nbc"))
    assert compiled
    assert [file.name for file in compiled if not file.is_symlink()] == [], "precompile.py must reach these kernels"
    for process in processes:
        process.terminate()
        assert process.wait(60) == 0
