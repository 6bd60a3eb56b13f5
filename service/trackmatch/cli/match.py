"""`trackmatch match`: the worker's pipeline, on files."""

import gc
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_core import QueryError
from trackmatch.cli.console import console, progress
from trackmatch.cli.inputs import FILE, load_points, load_routes, with_point_flags, with_route_flags
from trackmatch.cli.options import MATCHING, with_settings
from trackmatch.cli.outputs import FORMATS, NEW_FILE, check_paths, form_of, open_writer
from trackmatch.errors import UserError
from trackmatch.formats.common.options import Reading
from trackmatch.settings import Settings
from trackmatch.wording import counted

if TYPE_CHECKING:
    from stream_core import Reports
    from trackmatch.formats.points.read import FixTable
    from trackmatch.pipeline import Pipeline
    from trackmatch.queries import Query
    from trackmatch.view.fleet import FleetView

_BATCH = 16_384
_REFUSALS_SHOWN = 5


@click.command()
@click.option("--queries", type=FILE, required=True, help="The routes: GTFS, GeoJSON, GPX, KML, CSV and more.")
@click.option("--points", type=FILE, required=True, help="The fixes: CSV, JSON lines, Parquet, GPX or KML; - is stdin.")
@click.option("-o", "--output", type=NEW_FILE, help="Write the messages here, not to standard output.")
@click.option("--format", "form", type=click.Choice(FORMATS), help="By default the output's ending, or else jsonl.")
@click.option("--map", "page", type=NEW_FILE, help="Also write a map, as one HTML file.")
@with_route_flags
@with_point_flags
@with_settings(*MATCHING)
def command(
    queries: Path,
    points: Path,
    output: Path | None,
    form: str | None,
    page: Path | None,
    route_reading: Reading,
    point_reading: Reading,
    settings: Settings,
) -> None:
    """Match a file of points against a file of routes; needs no broker.

    When piped, it prints the messages of the matches topic as JSON lines.
    """
    output = None if str(output) == "-" else output
    check_paths([queries, points], [path for path in (output, page) if path])
    form = form or form_of(output)
    routes, fixes = load_routes(queries, route_reading, settings), load_points(points, point_reading, settings)

    from trackmatch.map.page import write_page
    from trackmatch.pipeline import Pipeline, compile_matcher
    from trackmatch.view.fleet import FleetView

    compile_matcher(console.print)
    pipeline, view = Pipeline(settings), FleetView(settings) if page else None
    routes = _register(routes, pipeline, view)
    gc.freeze()  # or each collection that the messages cause would walk through all of the compiler's objects
    with open_writer(output, form, routes, fixes, settings) as writer:
        drops = Counter[int]()
        for reports in _reports(fixes, pipeline, view):
            writer.write(pipeline.emitted(reports))
            drops.update(reports.dropped.reason.tolist())
            if view:
                view.apply(reports)
    if view and page:
        write_page(view, page)
    _summarise(fixes, len(routes), drops)


def _register(routes: "list[Query]", pipeline: "Pipeline", view: "FleetView | None") -> "list[Query]":
    """The routes that the matcher takes. The others are reported."""
    taken, refusals = [], []
    with progress() as bars:
        for route in bars.track(routes, description="Indexing routes"):
            try:
                pipeline.register(route)
            except QueryError as error:
                refusals.append(str(error))
                continue
            taken.append(route)
            if view:
                view.set_route(route)
    if not taken:
        raise UserError(f"none of the routes can be used; {refusals[0]}")
    if refusals:
        console.print(f"Skipped {len(refusals):,} of {len(routes):,} routes:", *refusals[:_REFUSALS_SHOWN], sep="\n  ")
    return taken


def _reports(fixes: "FixTable", pipeline: "Pipeline", view: "FleetView | None") -> "Iterator[Reports]":
    from trackmatch.pipeline import SWAPPED

    warned = False
    with progress() as bars:
        task = bars.add_task("Matching", total=len(fixes))
        for batch in fixes.batches(_BATCH):
            if view:
                view.move(batch)
            yield pipeline.push(batch, received=batch.time)
            if pipeline.looks_swapped and not warned:
                warned = True
                console.print(f"Warning: {SWAPPED}")
            bars.advance(task, len(batch.ids))
        for first in range(0, len(fixes.ids), _BATCH):
            yield pipeline.matcher.end(fixes.ids[first : first + _BATCH])


def _summarise(fixes: "FixTable", route_count: int, drops: Counter[int]) -> None:
    from stream_core import Drop

    sizes = counted(len(fixes), "fix", "fixes"), counted(len(fixes.ids), "object"), counted(route_count, "route")
    console.print("Matched {} of {} against {}.".format(*sizes))
    if drops:
        reasons = (f"{count:,} {Drop(why).name.lower().replace('_', ' ')}" for why, count in drops.most_common())
        console.print(f"Fixes that added nothing to a track: {', '.join(reasons)}.")
