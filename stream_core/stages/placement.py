"""Placing a point on a query's line. A position is in steps from the query's start, with a fraction."""

import numpy as np

from stream_core.compiled.arrays import Record
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.lanes import (
    LANES,
    Lanes,
    bits,
    first_lane,
    lane,
    lane_numbers,
    least,
    magnitude,
    maximum,
    minimum,
    root,
    where,
)
from stream_core.compiled.scalars import float32, float64, int64
from stream_core.compiled.vectors import Point, distance, dot, minus, plus, project, scaled
from stream_core.index.queries import NEAR_STEPS, GridPoint, Queries, offsets_from, on_grid, sample_at
from stream_core.stages.tolerances import Tolerances

# Where a query passes a point twice, the nearer pass may be so by chance. So a position costs this many metres for
# each metre by which it lies beyond or short of where the point was expected.
# Going beyond costs more if the object has hardly moved.
_BEYOND_COSTS, _SHORT_COST = (0.15, 0.03), 0.5


@inline
def _position(query: Record, segment: int, share: float) -> float:
    """The last segment of an open query is shorter than a step."""
    scale = min(query.length - segment, 1.0) if query.count == query.own_count else 1.0
    return float64(min(segment + share * scale, query.length))


@inline
def point_on(queries: Queries, query: Record, position: float) -> Point:
    segment = min(int64(position), query.own_count - 1)
    start = sample_at(queries, query, segment)
    share = (position - segment) / max(_position(query, segment, 1.0) - segment, 1e-6)
    return plus(start, scaled(minus(sample_at(queries, query, segment + 1), start), min(share, 1.0)))


@inline
def _segments(queries: Queries, query: Record, point: GridPoint, first: int) -> tuple[Lanes, Lanes, float]:
    """The squared distance to each of sixteen segments, the share of each, and the distance to their end."""
    start, end = offsets_from(queries, query, first, point), offsets_from(queries, query, first + 1, point)
    squared, share = project(start, minus(start, end))
    last = lane(end[0], LANES - 1), lane(end[1], LANES - 1), lane(end[2], LANES - 1)
    return squared, share, root(dot(last, last))


@stage
def nearest_on(
    queries: Queries, query: Record, point: Point, span: tuple[float, float], within: float, step: float
) -> tuple[float, float]:
    """The distance from a point to the query between two positions, and the position of that spot.

    The distance is infinite if it is more than `within`.
    """
    best, position = float32(min(within, 1e18) ** 2), -1.0
    first, end = int64(max(span[0], 0.0)), int64(min(span[1] + 1.0, query.own_count))
    origin = on_grid(queries, point)
    while first < end:
        squared, share, to_last = _segments(queries, query, origin, first)
        squared = where(lane_numbers(np.int32) < end - first, squared, np.inf)
        if bits(squared < best):
            best = least(squared)
            place = first_lane(bits(squared <= best))
            position = _position(query, first + place, lane(share, place))
        # The query comes at most one step nearer with each sample.
        first += LANES + (int64(min(max(to_last - root(best), 0.0) / step, 1e9)) if first + LANES < end else 0)
    return (float64(root(best)), position) if position >= 0 else (np.inf, 0.0)


@stage
def likeliest_on(
    queries: Queries,
    query: Record,
    point: Point,
    span: tuple[float, float],
    expected: float,
    within: float,
    tolerances: Tolerances,
    has_stayed: bool,
) -> tuple[float, float, float]:
    """Place a point that is expected at some position. Return the place's cost, its distance and its position.

    The cost is the distance plus a little for being elsewhere than expected. Both are infinite if the query is not
    `within` reach anywhere in the span.
    """
    cost, offset, position, step = float32(np.inf), np.inf, 0.0, tolerances.step
    first, end = int64(min(max(span[0], 0.0), query.own_count - 1)), int64(min(span[1] + 1.0, query.own_count))
    origin, beyond_cost = on_grid(queries, point), _BEYOND_COSTS[0] if has_stayed else _BEYOND_COSTS[1]
    while first < end and (first - expected) * beyond_cost * step < cost:
        squared, share, to_last = _segments(queries, query, origin, first)
        numbers = lane_numbers(np.float32)
        metres = where((numbers < end - first) & (squared <= within * within), root(squared), np.inf)
        beyond = (numbers + share + (first - expected)) * step
        short = minimum(maximum((beyond + step / 2) * -_SHORT_COST, 0.0), 1.5 * tolerances.noise)
        costs = metres + maximum(beyond * beyond_cost, short)
        if bits(costs < cost):
            cost = least(costs)
            # The cost chooses the pass of the query. Within it, the nearest spot is the right one.
            metres = where(magnitude(numbers - first_lane(bits(costs <= cost))) <= 1.0, metres, np.inf)
            offset = float64(least(metres))
            place = first_lane(bits(metres <= offset))
            position = _position(query, first + place, lane(share, place))
        first += LANES + (int64(min(max(to_last - min(cost, within), 0.0) / step, 1e9)) if first + LANES < end else 0)
    return float64(cost), offset, position


@inline
def offset_from(queries: Queries, query: Record, point: Point, near: float, step: float) -> float:
    """The distance from a point to the whole query, or to the position `near` if that is very far."""
    within = float64(distance(point, point_on(queries, query, near)))
    if within > NEAR_STEPS * step:
        return within
    return min(nearest_on(queries, query, point, (0.0, float64(query.length)), within, step)[0], within)
