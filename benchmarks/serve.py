"""`trackmatch serve` behind a worker on real Apache Kafka: `python -m benchmarks.serve [--routes FILE]`.

While the look-ups are timed, one client watches the map and another polls VehiclePositions. The server's CPU time and
memory are read from /proc, which takes Linux.
"""

import random
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from multiprocessing import get_context
from pathlib import Path
from urllib.parse import quote

import click
import httpx
import numpy as np
from confluent_kafka import Producer
from prometheus_client import ProcessCollector

from benchmarks.laps import show
from tests.broker import Broker, Sandbox, eventually
from tests.server.servers import client_of, started
from tests.worker.deployment import Deployment
from trackmatch.demo.town import town_routes
from trackmatch.demo.traffic import Traffic
from trackmatch.formats.common.options import Reading
from trackmatch.formats.routes.read import read_routes
from trackmatch.kafka.points import encode_points
from trackmatch.queries import Query

_FIX_GAP_S, _SENDS_PER_FIX = 5, 100
_PAST_S = 120  # of traffic before the measurement, so that the objects have verdicts
_BETWEEN_REQUESTS_S = 0.01


def process_figure(pid: int, name: str) -> float:
    families = ProcessCollector(pid=lambda: pid, registry=None).collect()
    return next(family.samples[0].value for family in families if family.name == name)


def cpu_seconds(pid: int) -> float:
    return process_figure(pid, "process_cpu_seconds")


def publish(deployment: Deployment, traffic: Traffic, stopping: threading.Event) -> None:
    """Each round of fixes is spread over the five seconds after its time. Rounds in the past go at once."""
    producer = Producer({"bootstrap.servers": deployment.settings.bootstrap, "queue.buffering.max.messages": 0})
    while not stopping.is_set():
        points = traffic.advance(_FIX_GAP_S)
        records = list(zip(points.ids, encode_points(points), strict=True))
        for part in range(_SENDS_PER_FIX):
            stopping.wait(traffic.time + _FIX_GAP_S * part / _SENDS_PER_FIX - time.time())
            for key, value in records[part::_SENDS_PER_FIX]:
                producer.produce(deployment.settings.points_topic, value, key)
        producer.poll(0)
    producer.flush(60)


def poll(address: httpx.URL, path: str, period_s: float, stopping: threading.Event) -> None:
    with client_of(address) as client:
        while not stopping.wait(period_s):
            client.get(path).raise_for_status()


def time_requests(port: int, ids: list[str], routes: list[Query], seconds: float) -> dict[str, list[float]]:
    """Milliseconds for each kind of request. It uses http.client, which adds the least time of its own."""
    rng, taken, end = random.Random(0), defaultdict(list), time.monotonic() + seconds
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        while time.monotonic() < end:
            route = rng.choice(routes)
            lon, lat = rng.choice(route.coordinates.tolist())[:2]
            area = f"west={lon - 0.002}&east={lon + 0.002}&south={lat - 0.002}&north={lat + 0.002}"
            paths = {
                "an object": f"objects/{rng.choice(ids)}",
                "an object's events": f"events/{rng.choice(ids)}",
                "100 objects on a route": f"objects?route={quote(route.id)}",
                "100 objects in an area": f"objects?{area}",
                "a route with all its vehicles": f"routes/{quote(route.id)}",
            }
            (kind,) = rng.choices(list(paths), weights=[4, 1, 1, 1, 1])
            before = time.perf_counter()
            connection.request("GET", f"/v1/{paths[kind]}")
            answer = connection.getresponse()
            answer.read()
            taken[kind].append(1000 * (time.perf_counter() - before))
            assert answer.status == 200, (paths[kind], answer.status)
            time.sleep(_BETWEEN_REQUESTS_S)
    return taken


def measure(deployment: Deployment, traffic: Traffic, seconds: float, stopping: threading.Event) -> None:
    with started(deployment.kafka, "serve") as client:
        pid, address = client.process.pid, client.base_url
        start_s, before = cpu_seconds(pid), time.monotonic()
        time.sleep(seconds / 3)
        following = (cpu_seconds(pid) - start_s) / (time.monotonic() - before)
        pollers = [
            threading.Thread(target=poll, args=(address, path, period_s, stopping))
            for path, period_s in (("/map/overview", 2), ("/gtfs-realtime/vehicle-positions.pb", 10))
        ]
        for poller in pollers:
            poller.start()
        cpu, before = cpu_seconds(pid), time.monotonic()
        # In a process of its own, or the times would include waiting for the publisher's thread.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            taken = pool.submit(time_requests, address.port, traffic.ids, deployment.routes, seconds).result()
        answering = (cpu_seconds(pid) - cpu) / (time.monotonic() - before)
        # The first object's fix is sent on time and the next one five seconds later, so any greater age is lag.
        age_s = time.time() - client.get(f"/v1/objects/{traffic.ids[0]}").json()["time"]
        memory_mb = process_figure(pid, "process_resident_memory_bytes") / 1e6
        stopping.set()
        for poller in pollers:
            poller.join()
    rows = [[kind, len(times), *np.percentile(times, [50, 99])] for kind, times in sorted(taken.items())]
    show(f"{len(traffic.ids):,} objects at a fix every {_FIX_GAP_S} s", ("request", "count", "p50 ms", "p99 ms"), rows)
    columns = "CPU s to start", "% CPU following", "% CPU answering too", "age of a position, s", "memory, MB"
    show("The server", columns, [[start_s, 100 * following, 100 * answering, age_s, memory_mb]])


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--routes", type=click.Path(exists=True, path_type=Path), help="By default, the demo's town.")
@click.option("--vehicles", default=20_000)
@click.option("--seconds", default=60, help="For how long to time requests.")
def main(routes: Path | None, vehicles: int, seconds: int) -> None:
    lines = read_routes(routes, Reading(), True, note=print) if routes else town_routes()
    with (
        Broker(hasty=False) as broker,
        tempfile.TemporaryDirectory() as folder,
        Deployment(Sandbox(broker), Path(folder)) as deployment,
    ):
        deployment.prepare(routes=lines)
        deployment.start(client={}).ready()
        traffic, stopping = Traffic(lines, vehicles, start_time=time.time() - _PAST_S, detour=False), threading.Event()
        publisher = threading.Thread(target=publish, args=(deployment, traffic, stopping))
        publisher.start()
        try:
            eventually(lambda: traffic.time > time.time() - _FIX_GAP_S, 600)
            time.sleep(3 * _FIX_GAP_S)  # for the worker to catch up
            measure(deployment, traffic, seconds, stopping)
        finally:
            stopping.set()
            publisher.join()


if __name__ == "__main__":
    main()
