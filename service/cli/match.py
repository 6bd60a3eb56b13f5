"""`trackmatch match`: the worker's pipeline, on files."""

import gc
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click
from rich.console import Console

from service.cli.console import compile_matcher, console, progress
from service.cli.inputs import FILE, load_points, load_routes, with_point_flags, with_route_flags
from service.cli.options import MATCHING, with_settings
from service.cli.wording import counted
from service.errors import UserError
from service.formats.reading import Reading
from service.settings import Settings

if TYPE_CHECKING:
    from service.formats.fixes import Fixes
    from service.formats.output import Writer
    from service.map.scene import Scene
    from service.pipeline import Pipeline
    from service.queries import Query
    from stream_core import Completed, Message, Reports, Trip, Verdict

_BATCH = 16_384
_REFUSALS_SHOWN, _EVENTS_SHOWN = 5, 40
_FORMATS = ("jsonl", "csv", "geojson")
_OTHER_FORMATS = ("parquet", "xlsx", "tsv", "gpx", "kml", "kmz", "zip", "html")
_COMPRESSIONS = ("gz", "bz2", "xz", "zst")
_NEW_FILE = click.Path(path_type=Path, dir_okay=False, writable=True)


@click.command()
@click.option("--queries", type=FILE, required=True, help="The routes: GTFS, GeoJSON, GPX, KML, CSV and more.")
@click.option("--points", type=FILE, required=True, help="The fixes: CSV, JSON lines, Parquet, GPX or KML; - is stdin.")
@click.option("-o", "--output", type=_NEW_FILE, help="Write the messages here, not to standard output.")
@click.option("--format", "form", type=click.Choice(_FORMATS), help="By default the output's ending, or else jsonl.")
@click.option("--map", "page", type=_NEW_FILE, help="Also write a map, as one HTML file.")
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
    _check_paths([queries, points], [path for path in (output, page) if path])
    form = form or _form_of(output)
    routes, fixes = load_routes(queries, route_reading, settings), load_points(points, point_reading, settings)

    from service.map.page import write_page
    from service.map.scene import Scene
    from service.pipeline import Pipeline

    compile_matcher()
    pipeline, scene = Pipeline(settings), Scene(settings) if page else None
    routes = _register(routes, pipeline, scene)
    gc.freeze()  # or each collection that the messages cause would walk through all of the compiler's objects
    with _writer(output, form, routes, fixes, settings) as writer:
        drops = Counter[int]()
        for reports in _reports(fixes, pipeline, scene):
            writer.write(pipeline.emitted(reports))
            drops.update(reports.dropped.reason.tolist())
            if scene:
                scene.apply(reports)
    if scene and page:
        write_page(scene, page)
    _summarise(fixes, len(routes), drops)


def _check_paths(inputs: list[Path], outputs: list[Path]) -> None:
    if all(str(path) == "-" for path in inputs):
        raise UserError("only one of --queries and --points can be standard input: give the other as a file")
    for number, path in enumerate(outputs):
        if any(path.resolve() == other.resolve() for other in (*inputs, *outputs[:number])):
            raise UserError(f"{path} would be overwritten while it is in use: choose another name for the output")
        if not path.parent.is_dir():
            raise UserError(f"cannot write {path}: create its folder first")


def _form_of(output: Path | None) -> str | None:
    endings = [ending[1:].lower() for ending in output.suffixes] if output else []
    form = next((ending for ending in reversed(endings) if ending not in _COMPRESSIONS), None)
    if form in _OTHER_FORMATS:
        raise UserError(f"cannot write .{form}: end the output's name in .jsonl, .csv or .geojson, or use --map")
    return form if form in _FORMATS else None


def _register(routes: "list[Query]", pipeline: "Pipeline", scene: "Scene | None") -> "list[Query]":
    """The routes that the matcher takes. The others are reported."""
    from stream_core import QueryError

    taken, refusals = [], []
    with progress() as bars:
        for route in bars.track(routes, description="Indexing routes"):
            try:
                pipeline.register(route)
            except QueryError as error:
                refusals.append(str(error))
                continue
            taken.append(route)
            if scene:
                scene.set_route(route)
    if not taken:
        raise UserError(f"none of the routes can be used; {refusals[0]}")
    if refusals:
        console.print(f"Skipped {len(refusals):,} of {len(routes):,} routes:", *refusals[:_REFUSALS_SHOWN], sep="\n  ")
    return taken


class _Account:
    """For a person at a terminal: the first events in words. They wait for the progress bar to go."""

    def __init__(self) -> None:
        self._events: list[Verdict | Completed | Trip] = []
        self._count = 0

    def write(self, messages: "Iterable[Message]") -> None:
        from stream_core.messages import Live

        for message in messages:
            self._count += 1
            if len(self._events) < _EVENTS_SHOWN and not isinstance(message, Live):
                self._events.append(message)

    def finish(self) -> None:
        from service.cli.board import describe

        Console(soft_wrap=True).print(*map(describe, self._events), sep="\n")
        console.print(
            f"Shown: {len(self._events):,} of {counted(self._count, 'message')}. For all, use --output or a pipe."
        )


@contextmanager
def _writer(
    path: Path | None, form: str | None, routes: "list[Query]", fixes: "Fixes", settings: Settings
) -> "Iterator[Writer]":
    from xopen import xopen

    from service.formats.output import GeoJson, JsonLines
    from service.formats.spreadsheet import Csv

    try:
        with xopen(path, "wb", threads=0) if path else nullcontext(sys.stdout.buffer) as file:
            writer: Writer
            if form == "csv":
                writer = Csv(file, routes, fixes.ids, settings.curved)
            elif form == "geojson":
                writer = GeoJson(file)
            else:
                writer = _Account() if form is None and file.isatty() else JsonLines(file)
            yield writer
            writer.finish()
            file.flush()
    except BrokenPipeError:
        raise  # click ends quietly, as is usual after `| head`
    except OSError as error:
        raise UserError(f"cannot write {path or 'the output'}: {error.strerror}; write it elsewhere") from None


def _reports(fixes: "Fixes", pipeline: "Pipeline", scene: "Scene | None") -> "Iterator[Reports]":
    from service.pipeline import SWAPPED

    warned = False
    with progress() as bars:
        task = bars.add_task("Matching", total=len(fixes))
        for batch in fixes.batches(_BATCH):
            if scene:
                scene.move(batch)
            yield pipeline.push(batch)
            if pipeline.looks_swapped and not warned:
                warned = True
                console.print(f"Warning: {SWAPPED}")
            bars.advance(task, len(batch.ids))
        for first in range(0, len(fixes.ids), _BATCH):
            yield pipeline.matcher.end(fixes.ids[first : first + _BATCH])


def _summarise(fixes: "Fixes", route_count: int, drops: Counter[int]) -> None:
    from stream_core import Drop

    sizes = counted(len(fixes), "fix", "fixes"), counted(len(fixes.ids), "object"), counted(route_count, "route")
    console.print("Matched {} of {} against {}.".format(*sizes))
    if drops:
        reasons = (f"{count:,} {Drop(why).name.lower().replace('_', ' ')}" for why, count in drops.most_common())
        console.print(f"Fixes that added nothing to a track: {', '.join(reasons)}.")
