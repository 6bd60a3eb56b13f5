"""The path through many trips' fixes whose hops are shortest.

A hop costs its length squared, so the path visits every fix that is nearly on its way, and none that is far aside. It
follows the street, and takes the busier side where trips differ, whereas their mean would run between the two.
"""

import numpy as np

from stream_core.compiled.arrays import Array, Floats
from stream_core.compiled.jit import kernel
from stream_core.compiled.vectors import as_point, squared_distance
from stream_core.geometry.polylines import vertex_distances
from trackmatch.learning.alignment import Placed

_LOOK_BACK = 96  # fixes that one hop may skip
_END_QUANTILE = 0.35  # sparse fixes begin late and end early, so the ends are taken a little beyond the median


@kernel
def _shortest_hops(points: Floats, along: Floats, costs: Floats, previous: Array) -> None:
    """Lower each point's cost to that of the cheapest path to it. `costs` starts as the cost of beginning there.

    No hop counts as shorter than its advance `along` the route, or the path would skip every spur.
    """
    for point in range(len(points)):
        previous[point] = -1
        for earlier in range(max(point - _LOOK_BACK, 0), point):
            hop = squared_distance(as_point(points[point]), as_point(points[earlier]))
            cost = costs[earlier] + max(hop, (along[point] - along[earlier]) ** 2)
            if cost < costs[point]:
                costs[point], previous[point] = cost, earlier


def _progress(placed: Placed, step: float) -> tuple[Array, Floats]:
    """The rows from each trip's first placed fix to its last, and how far along the route each is.

    A fix that was not placed gets its share of the way between its neighbours. A stretch of the line counts for as
    much as the trips travel beside it, so a detour that few of them make counts for little.
    """
    is_placed, travelled = np.isfinite(placed.gap), vertex_distances(placed.points)
    known, is_leg = placed.along[is_placed], np.diff(placed.trip[is_placed]) == 0
    is_inside = is_placed | np.concatenate([[False], is_leg, [False]])[is_placed.cumsum()]
    along = np.where(is_placed, placed.along, np.interp(travelled, travelled[is_placed], known))[is_inside]
    cells = ((known - known.min()) / step).astype(np.int64)
    is_leg &= np.diff(cells) > 0
    ratios = np.minimum(np.diff(travelled[is_placed])[is_leg] / np.diff(known)[is_leg], 1)

    def sum_over_legs(weights: Floats) -> Floats:
        entering, leaving = (np.bincount(at[is_leg], weights, cells.max() + 1) for at in (cells[:-1], cells[1:]))
        return np.asarray((entering - leaving).cumsum() + 1e-3)  # a cell that no leg crosses counts in full

    counted = step * sum_over_legs(ratios) / sum_over_legs(np.ones(len(ratios)))
    edges = known.min() + step * np.arange(len(counted) + 1)
    return np.flatnonzero(is_inside), np.interp(along, edges, np.append(0, counted.cumsum()))


def path_through(placed: Placed, is_whole: Array, step: float) -> Floats:
    """The path from where the trips marked `is_whole` usually start to where they usually end. It may be empty."""
    if not np.isfinite(placed.gap[is_whole[placed.trip]]).any():
        return placed.points[:0]
    rows, along = _progress(placed, step)
    trips, firsts = np.unique(placed.trip[rows], return_index=True)
    begin = np.quantile(np.minimum.reduceat(along, firsts)[is_whole[trips]], _END_QUANTILE, method="nearest")
    end = np.quantile(np.maximum.reduceat(along, firsts)[is_whole[trips]], 1 - _END_QUANTILE, method="nearest")
    order = np.argsort(along, kind="stable")
    points, along = placed.points[rows[order]], along[order]
    costs, previous = 4 * (along - begin) ** 2, np.empty(len(points), np.int64)
    _shortest_hops(points, along, costs, previous)
    path = [int(np.argmin(costs + 4 * (along - end) ** 2))]
    while (earlier := previous.item(path[-1])) >= 0:
        path.append(earlier)
    return points[path[::-1]]
