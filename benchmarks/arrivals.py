"""Whether one `trackmatch arrivals` keeps up with a large bus fleet on Kafka: python -m benchmarks.arrivals."""

import tempfile
import time
from pathlib import Path

import click
import numpy as np

from benchmarks.laps import show
from tests.arrivals.process import ArrivalsProcess
from tests.arrivals.town import at, lat_lon, trip, write_feed
from tests.broker import Broker, Sandbox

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
def main(buses: int, every: int) -> None:
    """Replay the two minutes in which every bus first needs a trip, and then two more."""
    rows, cpu = [], "process_cpu_seconds_total"
    with tempfile.TemporaryDirectory() as folder, Broker() as broker:
        kafka, (feed, lines) = Sandbox(broker), _city(Path(folder), buses)
        kafka.create(kafka.settings.points_topic, 12)
        fixes, log = list(_fixes(lines, every, 240)), Path(folder, "log")
        with ArrivalsProcess(kafka, log, "--queries", feed).ready() as process:
            for name, first, end in (("cold start", 0, len(fixes) // 2), ("running", len(fixes) // 2, len(fixes))):
                before_s = process.metric(cpu)
                kafka.write(kafka.settings.points_topic, fixes[first:end])
                while process.metric("arrivals_fixes_total") < end:
                    time.sleep(1)
                fix_s = (process.metric(cpu) - before_s) / (end - first)
                on_trips = int(process.metric("arrivals_vehicles", has="trip"))
                megabytes = process.metric("process_resident_memory_bytes") / 1e6
                rows.append((name, on_trips, fix_s * 1e6, fix_s * buses / every, megabytes))
        with ArrivalsProcess(kafka, log, "--queries", feed).ready() as process:
            restart = f"a restart after kill -9 takes {process.metric(cpu):.0f} CPU seconds"
    header = "", "on trips", "CPU µs per fix", "share of one core", "MB"
    show(f"Arrivals through Kafka: {buses:,} buses, each with a fix every {every} s; {restart}", header, rows)


if __name__ == "__main__":
    main()
