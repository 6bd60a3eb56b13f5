"""Giving each trip the route that it fits best."""

import numpy as np

from stream_core.compiled.arrays import Array, Floats
from stream_core.geometry.polylines import polyline_length
from stream_core.search.whole.threads import map_on_threads
from trackmatch.learning.alignment import FIT, fit_trips
from trackmatch.learning.nearby import TripGrid
from trackmatch.learning.scales import Scales
from trackmatch.learning.trips import PastTrips

NO_ROUTE = -1
_MOST_OFF_ROUTE = 0.4  # of a trip's length


def off_route(fits: Array) -> Floats:
    return np.asarray(fits["off_inside"] + fits["off_outside"])


def is_closed(line: Floats, scales: Scales) -> bool:
    return bool(np.linalg.norm(line[0] - line[-1]) < min(2 * scales.shortest, polyline_length(line) / 4))


def with_second_lap(line: Floats, scales: Scales) -> Floats:
    """A closed line twice over, since a lap of it may start anywhere. Any other line as it is."""
    return np.concatenate([line, line]) if is_closed(line, scales) else line


def fit_to_lines(lines: list[Floats], trips: PastTrips, grid: TripGrid, scales: Scales) -> list[Array]:
    """For each line, the fits of the trips that are mostly on it."""

    def fit(line: Floats) -> Array:
        fits = fit_trips(with_second_lap(line, scales), trips, grid.near(line), scales)
        return np.asarray(fits[(off_route(fits) <= _MOST_OFF_ROUTE * fits["length"]) & (fits["end"] > fits["begin"])])

    return map_on_threads(fit, lines)


def assign_trips(lines: list[Floats], fits: list[Array], trip_count: int) -> tuple[Array, Array]:
    """The number of each trip's line, or NO_ROUTE, and its fit to that line."""
    routes, best, least = np.full(trip_count, NO_ROUTE), np.zeros(trip_count, FIT), np.full(trip_count, np.inf)
    for number, (line, own) in enumerate(zip(lines, fits, strict=True)):
        not_run = np.maximum(polyline_length(line) - (own["end"] - own["begin"]), 0)
        misfit = off_route(own) + 0.1 * not_run + 5 * own["distance"]
        is_better = misfit < least[own["trip"]]
        better = own["trip"][is_better]
        routes[better], best[better], least[better] = number, own[is_better], misfit[is_better]
    return routes, best


def trips_by_route(routes: Array, route_count: int) -> list[Array]:
    order = np.argsort(routes, kind="stable")
    return np.split(order, np.searchsorted(routes[order], np.arange(route_count + 1)))[1:-1]
