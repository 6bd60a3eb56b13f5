"""Run the benchmarks: python -m benchmarks --help."""

import subprocess
import sys
from pathlib import Path

import click

from benchmarks import feed, footprint, growth, library, plans
from benchmarks.workloads import city, from_files
from stream_core import Matcher

_OWN_PARTS = ("library", "feed", "yardstick", "peer", "ablation", "growth", "plans", "memory", "start")
_PROGRAMS = ("files", "whole_trips", "learning", "kafka", "avro", "arrivals", "serve", "map")
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(_OWN_PARTS + _PROGRAMS))
@click.option(
    "--data", type=(_FILE, _FILE), multiple=True, metavar="ROUTES POINTS", help="Real files; may be repeated."
)
@click.option("--tracks", default=500, show_default=True, help="How many tracks of each workload to use.")
def main(parts: tuple[str, ...], data: tuple[tuple[Path, Path], ...], tracks: int) -> None:
    """Run these parts, or all of them, on generated cities or on your own files."""
    Matcher.compile()
    workloads = [from_files(*files, tracks) for files in data] or [city(routes, tracks) for routes in (15, 200, 10_000)]
    largest = max(workloads, key=lambda workload: len(workload.routes))
    middling = min(workloads, key=lambda workload: abs(len(workload.routes) - 200))
    for part in parts or _OWN_PARTS + _PROGRAMS:
        match part:
            case "library":
                library.interface(workloads)
            case "feed":
                feed.interfaces(data)
            case "plans":
                plans.against_routes(middling)
            case "yardstick":
                library.against_yardstick(workloads)
            case "peer":
                library.against_peer(workloads)
            case "ablation":
                library.ablation(workloads)
                library.ablation([city(200, 100, blocks=500)], window=10_000)
            case "growth":
                growth.scaling()
                growth.long_trips(middling)
            case "memory":
                footprint.memory(middling, largest)
            case "start":
                footprint.start_up()
            case _:
                subprocess.run([sys.executable, "-m", f"benchmarks.{part}"], check=True)


if __name__ == "__main__":
    main()
