"""Placing a point on a query's line. A position is in steps from the query's start, with a fraction."""

import numpy as np

from stream_core.compiled.arrays import Record
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.lanes import (
    LANES,
    Lanes,
    bits,
    greater_cost,
    lane,
    lane_numbers,
    least_lane,
    maximum,
    minimum,
    root,
    where,
)
from stream_core.compiled.scalars import float32, float64, int64
from stream_core.compiled.vectors import Point, distance, minus, narrowed, plus, project, scaled
from stream_core.index.queries import NEAR_STEPS, GridCell, Queries, load_cells, nearest_cell, sample_at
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
def _segments(queries: Queries, query: Record, cell: GridCell, first: int) -> tuple[Lanes, Lanes]:
    """The squared distance to each of sixteen segments, and the share of each before the nearest spot."""
    start, end = load_cells(queries, query, first), load_cells(queries, query, first + 1)
    squared, share = project(narrowed(minus(cell, start)), narrowed(minus(end, start)))
    return squared * (queries.unit * queries.unit), share


@inline
def _next_worth_a_look(first: int, end: int, squared: Lanes, within: float, step: float) -> int:
    """The query comes at most one step nearer with each sample."""
    if first + LANES >= end:
        return end
    return first + LANES + int64(min(max(root(lane(squared, LANES - 1)) - within, 0.0) / step, 1e9))


@stage
def nearest_on(
    queries: Queries, query: Record, point: Point, span: tuple[float, float], within: float, step: float
) -> tuple[float, float]:
    """The distance from a point to the query between two positions, and the position of that spot.

    The distance is infinite if it is more than `within`.
    """
    best, position = float32(min(within, 1e18) ** 2), -1.0
    first, end = int64(max(span[0], 0.0)), int64(min(span[1] + 1.0, query.own_count))
    cell = nearest_cell(queries, point)
    while first < end:
        squared, share = _segments(queries, query, cell, first)
        squared = where(lane_numbers(np.int32) < end - first, squared, np.inf)
        if bits(squared < best):
            place = least_lane(squared)
            best, position = lane(squared, place), _position(query, first + place, lane(share, place))
        first = _next_worth_a_look(first, end, squared, float64(root(best)), step)
    return (float64(root(best)), position) if position >= 0 else (np.inf, 0.0)


@inline
def _nearest_beside(metres: Lanes, middle: int) -> int:
    """The first lane with the least distance, of one and its two neighbours."""
    before, after = max(middle - 1, 0), min(middle + 1, LANES - 1)
    nearest = before if lane(metres, before) <= lane(metres, middle) else middle
    return after if lane(metres, after) < lane(metres, nearest) else nearest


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
    cell, beyond_cost = nearest_cell(queries, point), _BEYOND_COSTS[0] if has_stayed else _BEYOND_COSTS[1]
    while first < end and (first - expected) * beyond_cost * step < cost:
        squared, share = _segments(queries, query, cell, first)
        numbers = lane_numbers(np.float32)
        metres = where((numbers < end - first) & (squared <= within * within), root(squared), np.inf)
        beyond = (numbers + share + (first - expected)) * step
        short = minimum(greater_cost((beyond + step / 2) * -_SHORT_COST, 0.0), 1.5 * tolerances.noise)
        costs = metres + maximum(beyond * beyond_cost, short)
        if bits(costs < cost):
            # The cost chooses the pass of the query. Within it, the nearest spot is the right one.
            likeliest = least_lane(costs)
            cost, place = lane(costs, likeliest), _nearest_beside(metres, likeliest)
            offset, position = float64(lane(metres, place)), _position(query, first + place, lane(share, place))
        first = _next_worth_a_look(first, end, squared, min(cost, within), step)
    return float64(cost), offset, position


@inline
def offset_from(queries: Queries, query: Record, point: Point, near: float, step: float) -> float:
    """The distance from a point to the whole query, or to the position `near` if that is very far."""
    within = float64(distance(point, point_on(queries, query, near)))
    if within > NEAR_STEPS * step:
        return within
    return min(nearest_on(queries, query, point, (0.0, float64(query.length)), within, step)[0], within)
