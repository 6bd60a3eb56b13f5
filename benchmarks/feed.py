"""One feed through each interface: the library, `trackmatch match`, and a worker on real Apache Kafka.

The feed's raw fixes are repeated under new ids, as a larger fleet would send them. The worker is set beside a loop
that only consumes and decodes, and beside Quix Streams, on the same topic.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click
import polars as pl

from benchmarks.files import geojson, simulate
from benchmarks.kafka import PARTITIONS, backlog_rate, new_producer, quix_python, rival
from benchmarks.laps import show
from stream_core import QueryError
from tests.broker import Broker, Sandbox
from tests.worker.deployment import Deployment
from trackmatch.demo.town import town_routes
from trackmatch.formats.common.options import Reading
from trackmatch.formats.points.read import read_fixes
from trackmatch.formats.routes.read import read_routes
from trackmatch.past_trips import cleaned
from trackmatch.pipeline import Pipeline
from trackmatch.queries import Query
from trackmatch.settings import Settings

_BATCH, _FIXES = 8192, 1_000_000
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _repeated(points: Path, wanted: int) -> pl.DataFrame:
    [batch] = read_fixes(points, Reading(), True, print).batches(2**40)
    fixes = pl.DataFrame({"id": batch.ids, "time": batch.time, "lat": batch.first, "lon": batch.second})
    copies = pl.DataFrame({"copy": range(max(wanted // len(fixes), 1))})
    fixes = fixes.join(copies, how="cross", maintain_order="left_right")
    return fixes.with_columns(id=pl.format("{}/{}", "copy", "id")).drop("copy")


def _library_us(routes: list[Query], fixes: pl.DataFrame, settings: Settings) -> float:
    """With the typed messages built, and the trips ended."""
    pipeline = Pipeline(settings)
    for route in routes:
        with suppress(QueryError):  # `match` and the worker skip it too
            pipeline.register(route)
    matcher, began = pipeline.matcher, time.process_time()
    for part in fixes.iter_slices(_BATCH):
        list(matcher.push(part["id"].to_list(), part["time"], lat=part["lat"], lon=part["lon"]))
    list(matcher.end())
    return (time.process_time() - began) / len(fixes) * 1e6


def _command_us(routes: Path, points: Path, count: int, profile: str, cores: set[int]) -> float:
    """By the clock, from start to exit."""
    command = [sys.executable, "-m", "trackmatch", "match", "--queries", routes, "--points", points]
    quiet, began = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}, time.perf_counter()
    command += ["--profile", profile]
    subprocess.run(command, preexec_fn=lambda: os.sched_setaffinity(0, cores), check=True, **quiet)
    return (time.perf_counter() - began) / count * 1e6


def _topic_figures(deployment: Deployment, fixes: pl.DataFrame, profile: str, quix: bool) -> list[object]:
    producer, size = new_producer(deployment), 0
    for key, value in zip(fixes["id"], fixes.write_ndjson().splitlines(), strict=True):
        producer.produce(deployment.settings.points_topic, value, key)
        size += len(key) + len(value)
    assert producer.flush(120) == 0
    bare = rival(sys.executable, "bare", deployment, len(fixes))
    quix_us = 1e6 / rival(quix_python(), "quix", deployment, len(fixes)) if quix else ""
    worker, own = backlog_rate(deployment, len(fixes), profile=profile)
    written = worker.metric("messages_total") / len(fixes), worker.metric("state_bytes_total") / size
    return [1e6 / own, bare / own, quix_us, *written]


def interfaces(
    data: Sequence[tuple[Path, Path]], profile: str = "road", fixes: int = _FIXES, quix: bool = True
) -> None:
    settings, rows, cores = Settings(profile=profile), [], os.sched_getaffinity(0)
    with Broker(hasty=False, heap="1g") as broker, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if not data:
            data = [(folder / "town.geojson", folder / "town.csv")]
            data[0][0].write_text(geojson({route.id: route.coordinates.tolist() for route in town_routes()}))
            simulate(100_000).write_csv(data[0][1])
        for routes_file, points_file in data:
            routes = cleaned(read_routes(routes_file, Reading(), True, print), settings.matching)
            (repeated := _repeated(points_file, fixes)).write_csv(file := folder / "repeated.csv")
            row = [points_file.parent.name, f"{len(repeated):,}", _library_us(routes, repeated, settings)]
            row += [_command_us(routes_file, file, len(repeated), profile, some) for some in ({min(cores)}, cores)]
            with Deployment(Sandbox(broker), folder) as deployment:
                rows.append(row + _topic_figures(deployment.prepare(PARTITIONS, routes), repeated, profile, quix))
    header = "", "fixes", "library", "match, one core", f"{len(cores)} cores", "worker", "times the bare loop", "Quix"
    show("Microseconds a fix", (*header, "messages a fix", "state over input"), rows)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option(
    "--data", type=(_FILE, _FILE), multiple=True, metavar="ROUTES POINTS", help="By default, the demo's town."
)
@click.option("--profile", default="road")
@click.option("--fixes", default=_FIXES, help="About how many, after repeating.")
@click.option("--quix/--no-quix", default=True)
def main(**options: object) -> None:
    interfaces(**options)


if __name__ == "__main__":
    main()
