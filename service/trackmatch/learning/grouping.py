"""Finding the groups of trips that run the same way from start to end.

Each trip that is in no group yet is searched for by DTW among the others. The most typical of its neighbours is the
first guess at a line, which is then redrawn from them all. Every trip that runs the whole of that line joins the group
and leaves the search. So a route costs one search, however many trips it has.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from stream_core import Collection
from stream_core.compiled.arrays import Array, Floats
from stream_core.geometry.polylines import polyline_length
from trackmatch.learning.alignment import fit_trips, keeps_to_line, runs_whole
from trackmatch.learning.drawing import LineDrawing
from trackmatch.learning.nearby import TripGrid
from trackmatch.learning.scales import Scales
from trackmatch.learning.trips import PastTrips

POINTS, _BAND = 64, 10
_NEIGHBOURS = 40
_LEAST_WHOLE_RUNS = 3  # trips that run only a part may make up the rest of `min_trips`


class TripGroup(NamedTuple):
    line: Floats
    members: Array


def collection_of(named: Iterable[tuple[str, Floats]]) -> Collection:
    collection = Collection(POINTS, _BAND, by_distance=True)
    for name, points in named:
        collection.add(name, points)
    return collection


def likeness_limit(points: Floats, scales: Scales) -> float:
    """The greatest DTW distance at which another trajectory may be of the same route as this one.

    Sparse fixes cut corners and miss the ends, so it grows with the length.
    """
    return float((scales.corridor + 0.03 * polyline_length(points)) * np.sqrt(POINTS))


def _most_typical(trips: PastTrips, alike: Array) -> int:
    """The trip whose nearest few among these are nearest."""
    matrix = collection_of((str(trip), trips[trip]) for trip in alike.tolist()).distance_matrix(threads=1)
    few = max(_LEAST_WHOLE_RUNS, len(alike) // 3)
    return int(alike[np.argmin(np.sort(matrix, axis=1)[:, :few].sum(axis=1))])


def _draw(guess: Floats, trips: PastTrips, alike: Array, least: int, scales: Scales) -> Floats | None:
    """The line that most of these trips agree on, or None if fewer than `least` do."""
    drawing = LineDrawing(guess, trips, alike, np.ones(len(alike), bool), scales)
    for corridors in (4, 3):
        drawing.follow_fixes(corridors * scales.corridor)
    line = drawing.line
    agreeing = alike[keeps_to_line(fit_trips(line, trips, alike, scales), scales)]
    if len(agreeing) < least:
        return None
    drawing = LineDrawing(line, trips, agreeing, np.ones(len(agreeing), bool), scales)
    drawing.refine()
    return drawing.line


def find_groups(
    trips: PastTrips, grid: TripGrid, scales: Scales, min_trips: int, on_progress: Callable[[float], object]
) -> list[TripGroup]:
    collection = collection_of((str(trip), points) for trip, points in enumerate(trips))
    is_free, is_tried = np.ones(len(trips), bool), np.zeros(len(trips), bool)
    groups, least = [], min(min_trips, _LEAST_WHOLE_RUNS)
    for seed in range(len(trips)):
        # The first group that a trip leads to may be that of a busier variant, which it is not in.
        while is_free[seed] and not is_tried[seed]:
            on_progress(seed / len(trips))
            found = collection.nearest(trips[seed], _NEIGHBOURS)
            alike = np.array(found.names, np.int64)[np.array(found.distances) <= likeness_limit(trips[seed], scales)]
            if len(alike) < least or is_tried[typical := _most_typical(trips, alike)]:
                break
            is_tried[typical] = True
            if (line := _draw(trips[typical], trips, alike, least, scales)) is None:
                break
            near = grid.near(line)
            fits = fit_trips(line, trips, near[is_free[near]], scales)
            if len(members := fits["trip"][runs_whole(fits, polyline_length(line), scales)]) < least:
                break
            groups.append(TripGroup(line, members))
            is_free[members] = False
            for trip in members.tolist():
                collection.remove(str(trip))
    return groups
