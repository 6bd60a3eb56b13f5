"""The stack without Docker: the image's steps and commands, against a real broker with the stack's settings."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.broker import NoBrokerError, eventually
from tests.broker.hosts import QUICK_START, JavaHost
from tests.deploy.image import Image
from tests.deploy.tools import free_port, missing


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
    yield
    host.remove()


@pytest.fixture
def image():
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory(prefix="trackmatch-image-") as root:
        Path(root).chmod(0o755)
        built = Image(Path(root))
        built.build()
        built.borrow_compiled("stream_core/index", "stream_core/stages", "stream_core/search/whole")
        yield built


@pytest.mark.usefixtures("stack_broker")
def test_the_image_takes_in_the_demo_traffic_as_an_unprivileged_user(compose, image, on_loopback, background):
    worker, traffic = compose["services"]["worker"], compose["services"]["traffic"]
    metrics = on_loopback("127.0.0.1:9108")
    for mount in worker["volumes"]:
        if mount["type"] == "bind":
            target = Path(image.moved(mount["target"]))
            target.parent.mkdir(exist_ok=True)
            shutil.copy(mount["source"], target)

    def start(service, command, **options):
        given = {name: image.moved(on_loopback(value)) for name, value in service["environment"].items()}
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
    eventually(has_traffic)
    assert list(image.root.glob("var/cache/trackmatch/*/stream_core_*/*.nbc"))  # not borrowed, so it wrote them
    for process in processes:
        process.terminate()
        assert process.wait(60) == 0
