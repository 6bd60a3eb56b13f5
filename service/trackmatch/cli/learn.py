"""`trackmatch learn`: routes from a file of history."""

import random
from pathlib import Path

import click
lazy import msgspec

from trackmatch.cli.console import console, progress
from trackmatch.cli.inputs import FILE, load_points, load_routes, with_point_flags
from trackmatch.cli.options import with_settings
from trackmatch.cli.outputs import NEW_FILE, check_paths, open_output
from trackmatch.errors import UserError
from trackmatch.formats.common.options import Reading
from trackmatch.learning.options import LEAST_MIN_TRIPS, MIN_TRIPS, SETTINGS
from trackmatch.settings import Settings
from trackmatch.wording import counted
lazy from trackmatch.learning.results import Learning, TripRecord, coordinates_of, learn
lazy from trackmatch.map.trips import DrawnTrip, write_trips_page
lazy from trackmatch.queries import Query, encode_query

_TRIP_FORMATS = ("csv", "parquet", "jsonl")
_MOST_MAPPED = 5000  # trips on the map, which a browser must hold whole
_NOTES = {
    "no_route": "It follows no route.",
    "detour": "It makes a detour from its route.",
    "beyond_route": "It goes beyond the ends of its route.",
}


@click.command()
@click.argument("points", type=FILE)
@click.option("-o", "--output", type=NEW_FILE, help="Write the routes here as GeoJSON, not to standard output.")
@click.option("--trips", type=NEW_FILE, help="Also list the trips, the most unusual first: .csv, .parquet or .jsonl.")
@click.option("--map", "page", type=NEW_FILE, help="Also draw the routes and trips, as one HTML file.")
@click.option(
    "--min-trips",
    type=click.IntRange(LEAST_MIN_TRIPS),
    default=MIN_TRIPS,
    show_default=True,
    metavar="N",
    help="How many trips make a route.",
)
@click.option("--keep-ids", type=FILE, help="Routes learnt earlier. A route that runs like one of them takes its id.")
@with_point_flags
@with_settings(*SETTINGS)
def command(
    points: Path,
    output: Path | None,
    trips: Path | None,
    page: Path | None,
    min_trips: int,
    keep_ids: Path | None,
    point_reading: Reading,
    settings: Settings,
) -> None:
    """Find the routes that objects repeat in a file of points.

    POINTS holds fixes with an id and a time; - is stdin. An id may be one trip, or a vehicle's whole history.
    """
    output = None if str(output) == "-" else output
    # The earlier routes are read first, so the output may replace them.
    inputs = [points, keep_ids] if keep_ids and keep_ids != output else [points]
    check_paths(inputs, [path for path in (output, trips, page) if path])
    if output and output.suffix.lower() not in ("", ".geojson", ".json"):
        raise UserError(f"the routes are written as GeoJSON: end the name of {output} in .geojson")
    if trips and trips.suffix[1:].lower() not in _TRIP_FORMATS:
        raise UserError(f"cannot tell how to write {trips}: end its name in .csv, .parquet or .jsonl")
    earlier = load_routes(keep_ids, Reading(), settings) if keep_ids else []
    fixes = load_points(points, point_reading, settings)

    with progress() as bars:
        task = bars.add_task("Learning", total=None)
        learning = learn(fixes, settings, min_trips, earlier, lambda done: bars.update(task, total=1, completed=done))
    if trips:
        with open_output(trips, trips.suffix[1:].lower(), TripRecord) as writer:
            writer.write(learning.ranked_records)
    if page:
        _write_map(learning, page, settings)
    console.print(f"Cut {counted(len(fixes), 'fix', 'fixes')} of {counted(len(fixes.ids), 'object')} into", end=" ")
    console.print(f"{counted(len(learning.trips), 'trip')}.")
    if not learning.routes:
        # An empty file given to `queries sync` would remove every route, so the old output is left as it is.
        raise UserError(
            f"found no route that {min_trips} trips share: give more history, lower --min-trips, "
            f"or check that the profile ({settings.profile}) suits these objects"
        )
    _write_routes(learning.routes, output)
    unusual = sum(record.unusual is not None for record in learning.records)
    console.print(f"Found {counted(len(learning.routes), 'route')} and {counted(unusual, 'unusual trip')}.")


def _write_routes(routes: list[Query], path: Path | None) -> None:
    features = [msgspec.json.decode(encode_query(route)) | {"id": route.id} for route in routes]
    for feature in features:  # some GIS programs show only properties
        feature["properties"] = {"id": feature["id"]} | feature["properties"]
    try:
        with click.open_file(path or "-", "wb") as file:
            file.write(msgspec.json.encode({"type": "FeatureCollection", "features": features}) + b"\n")
    except BrokenPipeError:
        raise  # click ends quietly, as is usual after `| head`
    except OSError as error:
        raise UserError(f"cannot write {path or 'the output'}: {error.strerror}; write it elsewhere") from None


def _write_map(learning: Learning, path: Path, settings: Settings) -> None:
    trips, records = learning.trips, learning.records
    unusual = sorted((record.unusual_rank, number) for number, record in enumerate(records) if record.unusual_rank)
    shown = [number for _, number in unusual[: _MOST_MAPPED // 2]]
    usual = [number for number, record in enumerate(records) if not record.unusual]
    shown += random.Random(0).sample(usual, min(len(usual), _MOST_MAPPED - len(shown)))
    drawn = []
    for number in shown:
        record, (east, north) = records[number], coordinates_of(trips[number], settings).T[:2]
        times = trips.times_of(number)
        first, second = (north, east) if settings.curved else (east, north)
        note = f"Rank {record.unusual_rank:,} of the unusual. {_NOTES[record.unusual]}" if record.unusual else ""
        drawn.append(DrawnTrip(record.trip, times, first, second, record.route, bool(record.unusual), note))
    write_trips_page(path, settings, learning.routes, drawn)
    if len(shown) < len(records):
        console.print(f"The map has {len(shown):,} of the trips: the most unusual, and a sample of the usual.")
