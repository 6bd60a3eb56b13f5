"""`trackmatch match`: the worker's pipeline, on files."""

import sys
from collections import Counter
from pathlib import Path

import click

from service.cli.console import compile_matcher, console, progress
from service.cli.inputs import FILE, load_points, load_routes, with_point_flags, with_route_flags
from service.cli.options import MATCHING, with_settings
from service.formats.reading import Reading
from service.settings import Settings


@click.command()
@click.option("--queries", type=FILE, required=True, help="The routes.")
@click.option("--points", type=FILE, required=True, help="The fixes; - is standard input.")
@with_route_flags
@with_point_flags
@with_settings(*MATCHING)
def command(queries: Path, points: Path, route_reading: Reading, point_reading: Reading, settings: Settings) -> None:
    """Match a file of points against a file of routes; needs no broker."""
    from service.formats.output import JsonLines
    from service.pipeline import SWAPPED, Pipeline
    from stream_core import Drop, QueryError

    routes, fixes = load_routes(queries, route_reading, settings), load_points(points, point_reading, settings)
    compile_matcher()
    pipeline, output, drops, swapped = Pipeline(settings), JsonLines(sys.stdout.buffer), Counter[int](), False
    for route in routes:
        try:
            pipeline.register(route)
        except QueryError as error:
            console.print(f"Skipped: {error}")
    with progress() as bars:
        task = bars.add_task("Matching", total=len(fixes))
        for batch in fixes.batches(16384):
            reports = pipeline.push(batch)
            output.write(pipeline.emitted(reports))
            drops.update(reports.dropped.reason.tolist())
            swapped |= pipeline.looks_swapped
            bars.advance(task, len(batch.ids))
    reports = pipeline.matcher.end()
    output.write(pipeline.emitted(reports))
    drops.update(reports.dropped.reason.tolist())
    if drops:
        console.print("Dropped fixes: " + ", ".join(f"{n:,} {Drop(why).name.lower()}" for why, n in drops.items()))
    if swapped:
        console.print(f"Warning: {SWAPPED}")
