"""Whether one `trackmatch arrivals` keeps up with a large bus fleet on Kafka: python -m benchmarks.arrivals."""

import tempfile
import time
from pathlib import Path

import click
import numpy as np

from benchmarks.laps import show
from tests.arrivals.process import ArrivalsProcess
from tests.arrivals.town import at, lat_lon, trip, write_feed
from tests.broker import Broker, Sandbox, eventually

_STOPS, _BLOCK_M, _LINK_S = 41, 400, 60
_HEADWAY_S = 120


def _line(random: np.random.Generator, blocks: int) -> np.ndarray:
    """A staircase through a grid of streets with a stop at each corner, so that lines share streets and stops."""
    ways = np.diag(random.choice([-1, 1], 2))[np.repeat(random.integers(0, 2, _STOPS // 5), 5)]
    return np.vstack([[0, 0], ways.cumsum(axis=0)]) + random.integers(0, blocks, 2)


def _city(folder: Path, buses: int) -> tuple[Path, list[np.ndarray]]:
    random, count = np.random.default_rng(0), buses // 20
    lines = [_line(random, int(3 * count**0.5) + 1) for _ in range(count)]
    names = [[f"{x},{y}" for x, y in line.tolist()] for line in lines]
    stops = {
        name: _BLOCK_M * place
        for line, own in zip(lines, names, strict=True)
        for name, place in zip(own, line, strict=True)
    }
    trips = [
        trip(f"{n}/{minute}", f"8:{minute}", f"line{n}", own, _LINK_S, route_id=n)
        for n, own in enumerate(names)
        for minute in range(0, 60, _HEADWAY_S // 60)
    ]
    shapes = {f"line{n}": _BLOCK_M * line for n, line in enumerate(lines)}
    return write_feed(folder, trips, shapes, stops), list(shapes.values())


def _fixes(lines: list[np.ndarray], every: int, seconds: int):
    """Each line has 20 buses under way, each up to 40 s late, with 5 m of noise."""
    random = np.random.default_rng(1)
    starts = np.arange(20) * _HEADWAY_S + random.uniform(0, 40, (len(lines), 20))
    for moment in range(2340, 2340 + seconds, every):
        for n, line in enumerate(lines):
            links = (moment - starts[n]) / _LINK_S
            east, north = (np.interp(links, range(_STOPS), axis) + random.normal(0, 5, 20) for axis in line.T)
            for bus, (lat, lon) in enumerate(zip(*lat_lon(east, north), strict=True)):
                yield f"{n}-{bus}", f'{{"time":{at("08:00") + moment},"lat":{lat:.6f},"lon":{lon:.6f}}}'


@click.command()
@click.option("--buses", default=20_000, show_default=True)
@click.option("--every", default=5, show_default=True, help="Seconds between a bus's fixes.")
@click.option("--seconds", default=180, show_default=True, help="How much of the fleet's time to replay.")
def main(buses: int, every: int, seconds: int) -> None:
    with tempfile.TemporaryDirectory() as folder, Broker() as broker:
        kafka, (feed, lines) = Sandbox(broker), _city(Path(folder), buses)
        kafka.create(kafka.settings.points_topic, 12)
        fixes = list(_fixes(lines, every, seconds))
        with ArrivalsProcess(kafka, Path(folder, "log"), "--queries", feed).ready() as process:
            marks, sent = [], 0
            for until in (len(fixes) // 3, len(fixes)):  # the first part finds the lines and trips
                kafka.write(kafka.settings.points_topic, fixes[sent:until])
                eventually(lambda until=until: process.metric("arrivals_fixes_total") == until, 3600)
                marks.append(process.metric("process_cpu_seconds_total"))
                sent = until
            cpu_s, timed = marks[1] - marks[0], len(fixes) - len(fixes) // 3
            on_trips, memory = (
                process.metric("arrivals_vehicles", has="trip"),
                process.metric("process_resident_memory_bytes"),
            )
            process.kill()
        began = time.monotonic()
        with ArrivalsProcess(kafka, Path(folder, "log"), "--queries", feed).ready():
            restart_s = time.monotonic() - began
    header = "buses", "on trips", "CPU µs per fix", "share of one core", "MB", "restart s"
    row = buses, int(on_trips), cpu_s / timed * 1e6, cpu_s / timed * buses / every, memory / 1e6, restart_s
    show(f"Arrivals through Kafka, with a fix every {every} s from each bus", header, [row])


if __name__ == "__main__":
    main()
