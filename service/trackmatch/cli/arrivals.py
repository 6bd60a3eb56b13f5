"""`trackmatch arrivals`, on files or on Kafka."""

import gc
import logging
from pathlib import Path

import click
lazy from prometheus_client import disable_created_metrics

from stream_core.settings import MatchSettings
from trackmatch.arrivals.messages import ArrivalMessage, Arrived
from trackmatch.cli.console import console, progress, start_logging
from trackmatch.cli.inputs import FILE, load_points, load_routes, with_point_flags, with_route_flags
from trackmatch.cli.metrics_port import start_on_metrics_port
from trackmatch.cli.options import with_settings
from trackmatch.cli.outputs import NEW_FILE, check_paths, form_of, open_output
from trackmatch.cli.stopping import run_until_signalled
from trackmatch.errors import UserError
from trackmatch.formats.common.options import Reading
from trackmatch.settings import Settings
from trackmatch.wording import counted
lazy from trackmatch.arrivals.accuracy import AccuracyMeter
lazy from trackmatch.arrivals.gtfs import read_timetable
lazy from trackmatch.arrivals.pipeline import ArrivalPipeline
lazy from trackmatch.arrivals.service import ArrivalService
lazy from trackmatch.arrivals.timetable import Timetable
lazy from trackmatch.pipeline import SWAPPED, compile_matcher
lazy from trackmatch.queries import Query

_FORMATS = ("jsonl", "csv", "parquet")
_BATCH = 4096
_KAFKA = ("bootstrap", "kafka", "points_topic", "queries_topic", "arrivals_topic", "group", "point_fields")
_REGISTRY = ("schema_registry", "schema_registry_config", "publish_as")
_SERVICE = ("commit_interval", "unusable_state", "metrics_host", "metrics_port")
_MATCHING = [name for name in MatchSettings.model_fields if name not in ("k", "verdicts")]


@click.command()
@click.option("--queries", type=FILE, help="A GTFS feed, or any file of routes. On Kafka it adds to the queries topic.")
@click.option("--points", type=FILE, help="A file of fixes; - is stdin. Without it, the points topic is read.")
@click.option("-o", "--output", type=NEW_FILE, help="With --points: write here, not to standard output.")
@click.option("--format", "form", type=click.Choice(_FORMATS), help="By default the output's ending, or else jsonl.")
@click.option(
    "--err-early/--no-err-early",
    default=True,
    help="Make the ETAs of a timetable's stops up to 90 s early, so that riders seldom miss a bus.  [default: True]",
)
@with_route_flags
@with_point_flags
@with_settings(*_KAFKA, *_REGISTRY, *_SERVICE, *_MATCHING)
def command(
    queries: Path | None,
    points: Path | None,
    output: Path | None,
    form: str | None,
    err_early: bool,
    route_reading: Reading,
    point_reading: Reading,
    settings: Settings,
) -> None:
    """Work out when each vehicle reached its stops, and when it will reach the next.

    With --points it prints `arrived` and `eta` messages as JSON lines; CSV and Parquet hold the arrivals alone.
    Without, it publishes them to the arrivals topic, exactly once. Unless --metrics-port is given, its metrics
    are on port 9109, or on a free one if that is taken.
    """
    if points is None and (output or form):
        raise UserError("--output and --format are for files: add --points, or leave them out to run on Kafka")
    if points is not None:
        if queries is None:
            raise UserError("--points needs the routes too: add --queries with a GTFS feed or a file of routes")
        output = None if str(output) == "-" else output
        check_paths([queries, points], [output] if output else [])
        if (form := form or form_of(output) or "jsonl") not in _FORMATS:
            raise UserError(f"arrivals cannot be written as {form}: end the output's name in .jsonl, .csv or .parquet")
    routes, timetable = _load_network(queries, route_reading, settings) if queries else ([], None)
    gc.set_threshold(200_000)  # a batch is thousands of short-lived objects, which need no collecting
    if points is None:
        _run_on_kafka(routes, timetable, err_early, settings)
    else:
        _run_on_file(routes, timetable, err_early, settings, points, point_reading, output, str(form))


def _load_network(path: Path, reading: Reading, settings: Settings) -> tuple[list[Query], Timetable | None]:
    routes = load_routes(path, reading, settings)
    if path.is_file() or path.is_dir():
        return routes, read_timetable(path, reading, console.print)
    if any("shape_id" in route.properties for route in routes):
        console.print("A timetable cannot be read from a pipe, so each route's only stop is its end: give a file.")
    return routes, None


def _run_on_kafka(routes: list[Query], timetable: Timetable | None, errs_early: bool, settings: Settings) -> None:
    start_logging()
    disable_created_metrics()  # type: ignore[no-untyped-call]

    def service_on(port: int) -> ArrivalService:
        on_port = settings.model_copy(update={"metrics_port": port})
        return ArrivalService(on_port, routes, timetable, errs_early=errs_early)

    given_port = settings.metrics_port if "metrics_port" in settings.model_fields_set else None
    run_until_signalled(start_on_metrics_port(service_on, given_port))
    logging.info("Stopped.")


def _run_on_file(
    routes: list[Query],
    timetable: Timetable | None,
    errs_early: bool,
    settings: Settings,
    points: Path,
    reading: Reading,
    output: Path | None,
    form: str,
) -> None:
    fixes = load_points(points, reading, settings)
    compile_matcher(console.print)
    pipeline, meter = ArrivalPipeline(settings, timetable, errs_early=errs_early), AccuracyMeter()
    if refusals := pipeline.register_all(routes):
        console.print(f"Skipped {len(refusals):,} of {len(routes):,} routes, such as: {refusals[0][1]}")
        if len(refusals) == len(routes):
            raise UserError("none of the routes can be used")
    reached = on_trips = 0
    types = ArrivalMessage if form == "jsonl" else Arrived
    with open_output(output, form, types, curved=settings.curved, routes=routes) as writer, progress() as bars:
        task = bars.add_task("Working out arrivals", total=len(fixes))
        for batch in fixes.batches(_BATCH):
            messages = pipeline.push(batch)
            arrivals = [message for message in messages if isinstance(message, Arrived)]
            writer.write(messages if form == "jsonl" else arrivals)
            meter.observe(messages)
            reached, on_trips = reached + len(arrivals), on_trips + sum(one.trip is not None for one in arrivals)
            bars.advance(task, len(batch.ids))
    sizes = counted(reached, "arrival"), counted(len(fixes), "fix", "fixes"), counted(len(fixes.ids), "object")
    console.print("Found {} in {} of {}".format(*sizes) + (f", {on_trips:,} on scheduled trips." if timetable else "."))
    if pipeline.matching.looks_swapped:
        console.print(f"Warning: {SWAPPED}")
    if timetable and reached and not on_trips:
        console.print("No trip fits: check that the feed's calendar covers these days, and the points' --timezone.")
    if pipeline.drops:
        reasons = (f"{count:,} {why.name.lower().replace('_', ' ')}" for why, count in pipeline.drops.most_common())
        console.print(f"Fixes that were of no use: {', '.join(reasons)}.")
    _print_accuracy(meter)


def _print_accuracy(meter: AccuracyMeter) -> None:
    for horizon, score in meter.scores.items():
        if count := score.count:
            console.print(
                f"ETAs {horizon.name} ahead: {score.accurate / count:.0%} of {count:,} accurate, "
                f"mean error {score.absolute_error_s / count:.0f} s, arrival minus ETA {score.error_s / count:+.0f} s."
            )
