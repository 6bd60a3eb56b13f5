"""`trackmatch.learn_routes`."""

from typing import Any, NamedTuple

import polars as pl

from trackmatch.api.frames import Frame, FrameLibrary, as_frame, as_wkt, library_for
from trackmatch.api.inputs import ReadOptions, fixes_from, notes_as_warnings, routes_from, settings_from
from trackmatch.errors import UserError
from trackmatch.formats.output.table import message_table
from trackmatch.formats.readers.content import Source
from trackmatch.learning.options import LEAST_MIN_TRIPS, MIN_TRIPS, SETTINGS
from trackmatch.learning.results import TripRecord, coordinates_of, learn

_ROUTE_COLUMNS = pl.Schema({"id": str, "trips": int, "duration_s": float, "length_m": float, "sigma": float})


class LearntTables(NamedTuple):
    """The routes, busiest first, and the trips, most unusual first. Each row has its line in `geometry`."""

    routes: Frame
    trips: Frame


def learn_routes(
    points: Source,
    *,
    min_trips: int = MIN_TRIPS,
    keep_ids: Source | None = None,
    read_points: ReadOptions = None,
    frames: FrameLibrary | None = None,
    **settings: Any,
) -> LearntTables:
    """Find the routes that at least `min_trips` trips share, as `trackmatch learn` does.

    A route that runs like one of `keep_ids`, a path or frame of earlier routes, takes its id. The other arguments are
    those of `match`; usually only `profile` is needed. The table of routes can be given to `match` as it is.
    """
    given, library = settings_from(settings, SETTINGS), library_for(points, frames)
    if not min_trips >= LEAST_MIN_TRIPS:
        raise UserError(f"min_trips must be at least {LEAST_MIN_TRIPS}, not {min_trips}")
    with notes_as_warnings() as note:
        earlier = [] if keep_ids is None else routes_from(keep_ids, None, given, note)
        learning = learn(fixes_from(points, read_points, given, note), given, min_trips, earlier)
    routes = pl.DataFrame([{"id": route.id} | route.properties for route in learning.routes], _ROUTE_COLUMNS)
    routes = routes.hstack([as_wkt(route.coordinates for route in learning.routes)])
    trips = message_table(learning.records, TripRecord)
    trips = trips.hstack([as_wkt(coordinates_of(trip, given) for trip in learning.trips)])
    trips = trips.sort("unusual_rank", nulls_last=True, maintain_order=True)
    return LearntTables(as_frame(routes, library, given.curved), as_frame(trips, library, given.curved))
