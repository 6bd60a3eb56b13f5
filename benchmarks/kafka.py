"""One worker on real Apache Kafka, with its default settings: `python -m benchmarks.kafka [--routes FILE]`.

CPU time and memory are the worker's own, as its /metrics gives them, which takes Linux.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

import click
import platformdirs
from confluent_kafka import Producer

from tests.broker import Broker, Sandbox, eventually
from tests.worker.deployment import Deployment, Process
from trackmatch.demo.town import town_routes
from trackmatch.demo.traffic import Traffic
from trackmatch.formats.common.options import Reading
from trackmatch.formats.routes.read import read_routes
from trackmatch.kafka.points import encode_points
from trackmatch.queries import Query

QUIX = "quixstreams==3.28.2"
QUIX_PYTHON = "python3.14"  # the Kafka client that it needs has no build for 3.15
PARTITIONS = 12
SENDS_PER_SECOND = 100
CHURN_TRIP_GAP_S, CHURN_FIXES_PER_ID = 2, 5


def show(name: str, figure: str) -> None:
    print(f"{name:<58}{figure}", flush=True)


def new_producer(deployment: Deployment) -> Producer:
    client = {"bootstrap.servers": deployment.settings.bootstrap, "partitioner": "murmur2_random"}
    return Producer(client | {"enable.idempotence": True, "queue.buffering.max.messages": 0})


class Publisher:
    """Publishes one fix of each vehicle for each simulated second."""

    def __init__(self, deployment: Deployment, vehicles: int) -> None:
        self.fixes = self.size = 0
        self._topic, self._traffic = (
            deployment.settings.points_topic,
            Traffic(deployment.routes, vehicles, detour=False),
        )
        self._producer = new_producer(deployment)

    def publish(self, seconds: int, *, live: bool, rename: Callable[[list[str]], list[str]] = list) -> None:
        started = time.monotonic()
        for second in range(seconds):
            points = self._traffic.advance()
            points = points._replace(ids=rename(points.ids))
            records = list(zip(points.ids, encode_points(points), strict=True))
            for part in range(SENDS_PER_SECOND):
                if live:
                    time.sleep(max(started + second + part / SENDS_PER_SECOND - time.monotonic(), 0))
                for key, value in records[part::SENDS_PER_SECOND]:
                    self._producer.produce(self._topic, value, key)
            self._producer.poll(0)
            self.fixes += len(records)
            self.size += sum(len(key) + len(value) for key, value in records)
        assert self._producer.flush(120) == 0


def quix_python() -> Path:
    folder = platformdirs.user_cache_path("trackmatch-bench") / QUIX.replace("==", "-")
    if not (installed := folder / "installed").exists():
        subprocess.run([QUIX_PYTHON, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "-q", QUIX], check=True)
        installed.touch()
    return folder / "bin/python"


def rival(python: Path | str, name: str, deployment: Deployment, fixes: int) -> float:
    script, settings = Path(__file__).with_name("kafka_rivals.py"), deployment.settings
    command = [python, "-P", script, name, settings.bootstrap, settings.points_topic, str(fixes)]
    return float(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)


def catch_up(worker: Process, fixes: int) -> None:
    eventually(lambda: time.sleep(0.2) or worker.metric("fixes_total") >= fixes, 3600)


def backlog_rate(deployment: Deployment, fixes: int, **settings: object) -> tuple[Process, float]:
    """Start a worker, and let it work off the topic. Return it, and its fixes per CPU second."""
    worker = deployment.start(client={}, **settings)
    eventually(lambda: "Joining" in worker.log, 600)
    before = worker.metric("process_cpu_seconds_total")
    catch_up(worker, fixes)
    return worker, fixes / (worker.metric("process_cpu_seconds_total") - before)


def backlog(deployment: Deployment, publisher: Publisher, seconds: int) -> Process:
    publisher.publish(seconds, live=False)
    bare = rival(sys.executable, "bare", deployment, publisher.fixes)
    worker, own = backlog_rate(deployment, publisher.fixes)
    print(f"A backlog of {publisher.fixes:,} fixes, in fixes per CPU second")
    show("  consume and decode only", f"{bare:,.0f}")
    show(f"  trackmatch ({worker.metric('messages_total'):,.0f} messages out)", f"{own:,.0f}")
    return worker


def live(worker: Process, publisher: Publisher, seconds: int) -> None:
    def totals() -> list[float]:
        cpu, state = worker.metric("process_cpu_seconds_total"), worker.metric("state_bytes_total")
        return [time.monotonic(), cpu, state, publisher.size, *(s.value for s in worker.samples(buckets))]

    buckets = "latency_seconds_bucket"
    before = totals()
    publisher.publish(seconds, live=True)
    catch_up(worker, publisher.fixes)
    wall, cpu, state, size, *counts = (after - earlier for after, earlier in zip(totals(), before, strict=True))
    bounds = [float(sample.labels["le"]) for sample in worker.samples(buckets)]
    p99 = next(bound for bound, fixes in zip(bounds, counts, strict=True) if fixes >= 0.99 * counts[-1])
    print(f"At live pace for {seconds} s")
    show("  share of a core", f"{cpu / wall:.1%}")
    show("  p99 from consuming a fix to committing it", f"under {1000 * p99:.0f} ms")
    show("  state bytes over input bytes", f"{state / size:.2f} ({state / wall / 1e6:.2f} MB/s)")
    show("  memory", f"{worker.metric('process_resident_memory_bytes') / 1e6:,.0f} MB")


def handover(deployment: Deployment, worker: Process) -> None:
    worker.stop()
    successor = deployment.start(client={}).ready()
    show("A new owner restores all tracks in", f"{successor.metric('restore_seconds_sum'):.2f} s")
    successor.stop()


def churn(deployment: Deployment, vehicles: int, seconds: int) -> None:
    ticks = count()

    def rename(ids: list[str]) -> list[str]:
        tick = next(ticks)
        return [f"{name}.{(tick + number) // CHURN_FIXES_PER_ID}" for number, name in enumerate(ids)]

    publisher, worker, sizes = (
        Publisher(deployment, vehicles),
        deployment.start(client={}, trip_gap=CHURN_TRIP_GAP_S).ready(),
        [],
    )
    for _ in range(4):
        publisher.publish(seconds // 4, live=True, rename=rename)
        sizes.append(f"{worker.metric('process_resident_memory_bytes') / 1e6:,.0f}")
    show(f"Memory while {publisher.fixes // CHURN_FIXES_PER_ID:,} ids come and go", f"{', '.join(sizes)} MB")


def run(routes: list[Query], vehicles: int, backlog_seconds: int, live_seconds: int, churn_seconds: int) -> None:
    print(f"{vehicles:,} vehicles on {len(routes):,} routes, one fix a second each, committed every 100 ms")
    with Broker(hasty=False, heap="1g") as broker, tempfile.TemporaryDirectory() as folder:
        with Deployment(Sandbox(broker), Path(folder)) as deployment:
            publisher = Publisher(deployment.prepare(PARTITIONS, routes), vehicles)
            worker = backlog(deployment, publisher, backlog_seconds)
            live(worker, publisher, live_seconds)
            handover(deployment, worker)
        with Deployment(Sandbox(broker), Path(folder)) as deployment:
            churn(deployment.prepare(PARTITIONS, routes), vehicles, churn_seconds)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--routes", type=click.Path(exists=True, path_type=Path), help="By default, the demo's town.")
@click.option("--vehicles", default=10_000)
@click.option("--backlog-seconds", default=300)
@click.option("--live-seconds", default=120)
@click.option("--churn-seconds", default=60)
def main(routes: Path | None, **sizes: int) -> None:
    run(read_routes(routes, Reading(), True, note=print) if routes else town_routes(), **sizes)


if __name__ == "__main__":
    main()
