"""`trackmatch match`: the worker's pipeline, on files."""

import gc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from trackmatch.cli.console import console, progress
from trackmatch.cli.inputs import FILE, load_points, load_routes, with_point_flags, with_route_flags
from trackmatch.cli.options import MATCHING, with_settings
from trackmatch.cli.outputs import FORMATS, NEW_FILE, check_paths, form_of, open_writer
from trackmatch.formats.common.options import Reading
from trackmatch.gil import quick_switching
from trackmatch.settings import Settings
lazy from stream_core import Matcher, is_cached
lazy from trackmatch.file_matching import FileMatching
lazy from trackmatch.formats.routes.stops import with_feed_stops
lazy from trackmatch.map.page import write_page
lazy from trackmatch.pipeline import compile_matcher
lazy from trackmatch.queries import Query
lazy from trackmatch.view.fleet import FleetView


@click.command()
@click.option(
    "--queries", type=FILE, required=True, help="The routes: GTFS, GeoJSON, Shapefile, GPX, KML, CSV and more."
)
@click.option(
    "--points", type=FILE, required=True, help="The fixes: CSV, JSON lines, Parquet, GPX and more; - is stdin."
)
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
    gc.set_threshold(200_000)  # imports and messages make many objects, and hardly any cycles
    routes = load_routes(queries, route_reading, settings)
    with quick_switching(), ThreadPoolExecutor(1, "loading") as pool:
        loading = pool.submit(_load_compiled_matcher)
        fixes = load_points(points, point_reading, settings)
        is_loaded = loading.result()

    if not is_loaded:
        compile_matcher(console.print)
    with progress() as bars:
        matching = FileMatching(bars.track(routes, description="Indexing routes"), settings, console.print)
    view = _view_of(matching.routes, queries, route_reading, settings) if page else None
    gc.freeze()  # or each collection that the messages cause would walk through all of the compiler's objects
    with open_writer(output, form, matching.routes, fixes, settings) as writer, progress() as bars:
        task = bars.add_task("Matching", total=len(fixes))
        for batch, reports in matching.run(fixes):
            writer.write(matching.pipeline.emitted(reports))
            bars.advance(task, len(batch.ids) if batch else 0)
            if view and batch:
                view.move(batch)
            if view:
                view.apply(reports)
    if view and page:
        write_page(view, page)
    console.print(*matching.summary(), sep="\n")


def _load_compiled_matcher() -> bool:
    """A first compile is left until the points are read, so that a mistake in them is reported at once."""
    if was_cached := is_cached():
        Matcher.compile()
    return was_cached


def _view_of(routes: list[Query], file: Path, reading: Reading, settings: Settings) -> FleetView:
    view = FleetView(settings)
    for route in with_feed_stops(routes, file, reading, console.print):
        view.set_route(route)
    return view
