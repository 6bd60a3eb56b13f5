"""The steps from trips to routes, in order."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Floats
from stream_core.geometry.polylines import polyline_length
from stream_core.search.whole.threads import map_on_threads
from trackmatch.learning.alignment import fit_trips, keeps_to_line, runs_whole, share_covered
from trackmatch.learning.assignment import assign_trips, fit_to_lines, trips_by_route
from trackmatch.learning.drawing import LineDrawing
from trackmatch.learning.grouping import TripGroup, find_groups
from trackmatch.learning.nearby import TripGrid
from trackmatch.learning.scales import Scales
from trackmatch.learning.selection import select_routes
from trackmatch.learning.terminals import cut_at_terminals
from trackmatch.learning.trips import PastTrips

_MOST_DRAWN = 100  # trips for one line; more add time and no detail


class LearntLines(NamedTuple):
    trips: PastTrips  # those given, some of which may have been cut again
    lines: list[Floats]
    route_of: Array  # for each trip, the number of its line or NO_ROUTE
    fits: Array  # for each trip, its FIT to that line


def _spread_sample(rows: Array) -> Array:
    return rows[:: len(rows) // _MOST_DRAWN + 1]


def _finished(line: Floats, trips: PastTrips, members: Array, grid: TripGrid, scales: Scales, min_trips: int) -> Floats:
    """The line, redrawn from the trips that keep to it, including those that run only a part."""
    fits = fit_trips(line, trips, _spread_sample(members), scales)
    length = polyline_length(line)
    is_whole, runs_most = runs_whole(fits, length, scales), share_covered(fits, length) >= 0.5
    # If too few trips run all of the line to make a route, and many run most of it, its ends are trimmed to theirs.
    sets_ends = is_whole if is_whole.sum() >= min(min_trips, runs_most.sum() / 3) else runs_most
    drawing = LineDrawing(line, trips, fits["trip"], sets_ends, scales)
    drawing.refine()
    # Only on streets: across a wide lane, another route's fixes say nothing of where this one runs.
    if drawing.scatter < scales.step < drawing.fix_spacing:
        drawing.borrow_corners(_spread_sample(np.setdiff1d(grid.near(line, least=2), fits["trip"])))
    return drawing.line


def _route_groups(
    trips: PastTrips, grid: TripGrid, scales: Scales, min_trips: int, on_progress: Callable[[float], object]
) -> tuple[list[TripGroup], list[Array]]:
    """The groups that are routes, and for each the fits of the trips that are mostly on its line."""
    groups = find_groups(trips, grid, scales, min_trips, on_progress)
    near = fit_to_lines([group.line for group in groups], trips, grid, scales)
    kept = select_routes(groups, near, len(trips), scales)
    return [groups[number] for number in kept], [near[number] for number in kept]


def learn_lines(
    given: PastTrips, scales: Scales, min_trips: int, on_progress: Callable[[float], object]
) -> LearntLines:
    """The lines that at least `min_trips` trips keep to. `on_progress` is told the share of the trips grouped."""
    grid = TripGrid(given, scales)
    groups, near = _route_groups(given, grid, scales, min_trips, on_progress)
    if (trips := cut_at_terminals(given, groups, scales)) is not given:
        grid = TripGrid(trips, scales)
        groups, near = _route_groups(trips, grid, scales, min_trips, on_progress)
    lines = [group.line for group in groups]
    route_of, fits = assign_trips(lines, near, len(trips))
    members = [own[keeps_to_line(fits[own], scales)] for own in trips_by_route(route_of, len(lines))]
    busy = [(line, own) for line, own in zip(lines, members, strict=True) if len(own) >= min_trips]
    lines = map_on_threads(lambda route: _finished(route[0], trips, route[1], grid, scales, min_trips), busy)
    near = fit_to_lines(lines, trips, grid, scales)
    # A line may have lost trips to another that was drawn better.
    route_of, _ = assign_trips(lines, near, len(trips))
    kept = [number for number, own in enumerate(trips_by_route(route_of, len(lines))) if len(own) >= min_trips]
    lines = [lines[number] for number in kept]
    return LearntLines(trips, lines, *assign_trips(lines, [near[number] for number in kept], len(trips)))
