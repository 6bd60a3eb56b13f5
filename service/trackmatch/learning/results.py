"""What was learnt, as users get it: routes that can be registered, and a record of each trip."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from stream_core import MatchSettings
from stream_core.compiled.arrays import Array, Floats
from stream_core.geometry.polylines import polyline_length
from stream_core.geometry.space import EARTH_RADIUS_M, to_lat_lon
from trackmatch.errors import UserError
from trackmatch.formats.points.read import FixTable
from trackmatch.learning.alignment import keeps_to_line, lies_within, runs_whole, share_covered
from trackmatch.learning.assignment import NO_ROUTE, off_route, trips_by_route
from trackmatch.learning.grouping import POINTS, collection_of
from trackmatch.learning.learn import LearntLines, learn_lines
from trackmatch.learning.names import name_lines
from trackmatch.learning.scales import Scales, scales_of
from trackmatch.learning.trips import PastTrips, cut_trips
from trackmatch.queries import Query


class TripRecord(msgspec.Struct):
    trip: str  # the object's id, and the trip's number among its trips
    id: str
    started: float
    elapsed_s: float
    length_m: float
    route: str | None
    distance_m: float | None  # from its route or, if it has none, from the nearest
    off_route_m: float | None
    share_of_route: float | None
    unusual: Literal["no_route", "detour", "beyond_route"] | None
    unusual_rank: int | None = None


class Learning(NamedTuple):
    routes: list[Query]  # the busiest first
    records: list[TripRecord]  # in the order of `trips`
    trips: PastTrips

    @property
    def ranked_records(self) -> list[TripRecord]:
        """The most unusual first, and then the usual ones in order of starting."""
        return sorted(self.records, key=lambda record: record.unusual_rank or len(self.records) + 1)


def coordinates_of(points: Floats, settings: MatchSettings) -> Floats:
    """Points from `to_space`, back in GeoJSON's order. They have a height only if it counts."""
    if not settings.curved:
        return points[:, : 3 if points[:, 2].any() else 2].round(settings.digits)
    lat, lon = to_lat_lon(points)
    heights = [(np.linalg.norm(points, axis=1) - EARTH_RADIUS_M).round(1)] if settings.use_altitude else []
    return np.column_stack([lon.round(6), lat.round(6), *heights])


def _route(name: str, line: Floats, trips: PastTrips, fits: Array, settings: MatchSettings, scales: Scales) -> Query:
    length = polyline_length(line)
    whole = fits["trip"][runs_whole(fits, length, scales)]
    timed = whole if len(whole) else fits["trip"]
    # A line lies nearer to the fixes that it was drawn from than later ones will, so its sigma has a floor.
    sigma = max(float(np.sqrt(np.mean(fits["spread"] ** 2))), settings.sigma / 5)
    properties = {
        "trips": len(fits),
        "duration_s": round(float(np.median(trips.ended[timed] - trips.started[timed])), 1),
        "length_m": round(length, settings.digits),
        "sigma": round(sigma, settings.digits),
    }
    return Query(name, coordinates_of(line, settings), properties)


def _nearest_distances(trips: PastTrips, chosen: Array, lines: list[Floats]) -> Floats:
    """The DTW distance per point from each chosen trip to the nearest line."""
    collection = collection_of((str(number), line) for number, line in enumerate(lines))
    found = collection.nearest_many(trips[trip] for trip in chosen.tolist())
    return np.array([(neighbours.distances or [np.nan])[0] / POINTS**0.5 for neighbours in found])


def _records(
    trips: PastTrips, ids: list[str], learnt: LearntLines, names: list[str], digits: int, scales: Scales
) -> list[TripRecord]:
    fits, has_route = learnt.fits, learnt.route_of != NO_ROUTE
    distances = fits["distance"].copy()
    distances[~has_route] = _nearest_distances(trips, np.flatnonzero(~has_route), learnt.lines)
    line_lengths = np.array([*map(polyline_length, learnt.lines), 1.0])[learnt.route_of]
    faults = [~has_route, ~keeps_to_line(fits, scales), ~lies_within(fits, scales)]
    reasons = np.select(faults, ["no_route", "detour", "beyond_route"], "")
    measures = distances.round(digits), off_route(fits).round(digits), share_covered(fits, line_lengths).round(3)
    columns = trips.objects, trips.started, (trips.ended - trips.started).round(3), learnt.route_of, reasons, *measures
    records, counts = [], Counter[int]()
    for points, row in zip(trips, zip(*(column.tolist() for column in columns), strict=True), strict=True):
        number, started, elapsed, route, reason, distance, off, share = row
        counts[number] += 1
        own = f"{ids[number]}#{counts[number]}", ids[number], started, elapsed, round(polyline_length(points), digits)
        if route == NO_ROUTE:
            records.append(TripRecord(*own, None, distance if names else None, None, None, reason))
        else:
            records.append(TripRecord(*own, names[route], distance, off, share, reason or None))
    unusual = sorted((record for record in records if record.unusual), key=lambda record: -(record.distance_m or 0))
    for rank, record in enumerate(unusual, 1):
        record.unusual_rank = rank
    return records


def learn(
    fixes: FixTable,
    settings: MatchSettings,
    min_trips: int,
    earlier: Sequence[Query] = (),
    on_progress: Callable[[float], object] = lambda share: None,
) -> Learning:
    """The routes that at least `min_trips` trips share. Those that run like an `earlier` route take its id."""
    earlier_lines = {route.id: route.vertices(settings) for route in earlier}
    for name, line in earlier_lines.items():
        if np.isnan(line).any():
            raise UserError(f"the earlier route {name!r} has a vertex that is out of range: mend or remove it")
    scales = scales_of(settings)
    learnt = learn_lines(cut_trips(fixes, settings, scales), scales, min_trips, on_progress)
    trips, names = learnt.trips, name_lines(learnt.lines, earlier_lines, scales)
    routes = [
        _route(name, line, trips, learnt.fits[own], settings, scales)
        for name, line, own in zip(names, learnt.lines, trips_by_route(learnt.route_of, len(names)), strict=True)
    ]
    routes.sort(key=lambda route: (-route.properties["trips"], route.id))
    return Learning(routes, _records(trips, fixes.ids, learnt, names, settings.digits, scales), trips)
