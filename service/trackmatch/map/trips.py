"""A page of routes and past trips, with the unusual trips marked."""

import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Floats
from stream_core.settings import MatchSettings
from trackmatch.map.drawing import Json, route_shape
from trackmatch.map.page import write_stored_page
from trackmatch.queries import Query
from trackmatch.view.routes import RouteLine
from trackmatch.view.trail import Trail


class DrawnTrip(NamedTuple):
    """At least one fix, in time order. `first` and `second` are latitude and longitude, or x and y."""

    id: str
    time: Floats
    first: Floats
    second: Floats
    route: str | None = None
    unusual: bool = False
    note: str = ""  # one sentence for its card


def write_trips_page(path: Path, settings: MatchSettings, routes: Iterable[Query], trips: Iterable[DrawnTrip]) -> None:
    shapes = [route_shape(RouteLine(route, settings)) for route in routes]
    objects, rows, vehicles = [], [], defaultdict[str, list[Json]](list)
    for trip in trips:
        trail, state = _trail(trip, settings), "unusual" if trip.unusual else "usual"
        rows.append((trip.id, trail.east, trail.north, state, trip.route, None))
        following = [] if trip.route is None else [trip.route]
        drawn = {"id": trip.id, "state": state, "time": trail.time, "position": (trail.east, trail.north)}
        objects.append(drawn | {"trail": trail.lines(), "following": following, "note": trip.note})
        for route in following:
            vehicles[route].append({"id": trip.id, "state": state})
    overview = {"objects": rows, "events": [], "route_count": len(shapes), "routes_version": ""}
    stored = {"routes": {"version": "", "routes": shapes}, "overview": overview}
    write_stored_page(path, settings, stored | {"objects": objects, "vehicles": vehicles}, of_trips=True)


def _trail(trip: DrawnTrip, settings: MatchSettings) -> Trail:
    east, north = np.round([trip.second, trip.first], 6) if settings.curved else (trip.first, trip.second)
    fixes = zip(east.tolist(), north.tolist(), trip.time.tolist(), strict=True)
    trail = Trail(*next(fixes), settings, math.inf)
    for fix in fixes:
        trail.extend(*fix)
    return trail
