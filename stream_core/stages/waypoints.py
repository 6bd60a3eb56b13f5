"""The way that a trip has come, in a fixed number of its fixes, so that a query met late can be checked against it.

A waypoint has a place, a time of arrival and a time of departure. One that its neighbours predict well is left out at
once. When there is no more room, those that add least for their age go.
"""

import numpy as np

from stream_core.compiled.arrays import Array, Record
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.scalars import boolean, float64, int64
from stream_core.compiled.vectors import Point, as_point, distance, minus, plus, point_at, scaled
from stream_core.stages.tolerances import Leg, Tolerances

ARRIVED, DEPARTED = 3, 4
_PREDICTED_STEPS, _LONGEST_MERGED_STEPS = 0.4, 8.0
_THINNED_AT_ONCE = 16


@inline
def waypoint_at(trip: Record, waypoints: Array, number: int) -> Point:
    return plus(as_point(trip.origin), point_at(waypoints, number))


@inline
def leg_to(trip: Record, waypoints: Array, number: int, before: int) -> Leg:
    """The leg to a waypoint from the one `before` it, or from itself."""
    start, end = waypoint_at(trip, waypoints, before), waypoint_at(trip, waypoints, number)
    stood_from, arrived = float64(waypoints[ARRIVED, before]), float64(waypoints[ARRIVED, number])
    departed = min(float64(waypoints[DEPARTED, before]), arrived)
    unseen_s = max(arrived - stood_from, 0.0) + 60.0 * trip.has_whole_minutes
    times = trip.started + departed, trip.started + arrived, departed - stood_from, unseen_s
    return Leg(start, end, distance(start, end), times[0], times[1], times[2], times[3], 0.0, float64(trip.top_speed))


@inline
def _surprise(waypoints: Array, before: int, number: int, after: int) -> float:
    """How far a waypoint is from where the object would have been, going steadily between these two others."""
    start, chord = point_at(waypoints, before), minus(point_at(waypoints, after), point_at(waypoints, before))
    begun = waypoints[DEPARTED, before]
    rate, offset = 1.0 / max(waypoints[ARRIVED, after] - begun, 1e-3), minus(point_at(waypoints, number), start)
    on_arrival = distance(offset, scaled(chord, (waypoints[ARRIVED, number] - begun) * rate))
    return float64(max(on_arrival, distance(offset, scaled(chord, (waypoints[DEPARTED, number] - begun) * rate))))


@inline
def _copy(waypoints: Array, source: int, target: int) -> None:
    for field in range(len(waypoints)):
        waypoints[field, target] = waypoints[field, source]


@stage
def thin(waypoints: Array, first: int, count: int, kept: int, forget_old: bool) -> None:
    """Bring the waypoints from `first` up to `count` down to `kept` of them. The first and last stay."""
    for size in range(count, first + kept, -1):
        least, chosen = np.inf, first + 1
        for number in range(first + 1, size - 1):
            value = _surprise(waypoints, number - 1, number, number + 1)
            value += 0.02 * distance(point_at(waypoints, number - 1), point_at(waypoints, number + 1))
            if forget_old:
                value /= abs(waypoints[ARRIVED, size - 1] - waypoints[ARRIVED, number]) + 1.0
            if value < least:
                least, chosen = value, number
        for number in range(chosen, size - 1):
            _copy(waypoints, number + 1, number)


@inline
def add_waypoint(trip: Record, waypoints: Array, position: Point, time: float) -> None:
    if trip.waypoints == waypoints.shape[1]:
        thin(waypoints, int64(0), int64(trip.waypoints), trip.waypoints - _THINNED_AT_ONCE, boolean(True))
        trip.waypoints -= _THINNED_AT_ONCE
    at = trip.waypoints
    waypoints[0, at], waypoints[1, at], waypoints[2, at] = minus(position, as_point(trip.origin))
    waypoints[ARRIVED, at] = waypoints[DEPARTED, at] = time - trip.started
    trip.waypoints += 1


@inline
def go_to(trip: Record, waypoints: Array, move: Record, tolerances: Tolerances) -> Leg:
    """Add a move's fix as a waypoint, and return the leg to it."""
    last, end = trip.waypoints - 1, as_point(move.position)
    start, stood_s = waypoint_at(trip, waypoints, last), move.departed - trip.started - waypoints[ARRIVED, last]
    waypoints[DEPARTED, last], trip.has_whole_minutes = move.departed - trip.started, move.has_whole_minutes
    add_waypoint(trip, waypoints, end, move.time)
    new, length = trip.waypoints - 1, distance(start, end)
    if new >= 2 and length < _LONGEST_MERGED_STEPS * tolerances.step:
        is_short = (
            distance(point_at(waypoints, new - 2), point_at(waypoints, new)) <= _LONGEST_MERGED_STEPS * tolerances.step
        )
        if is_short and _surprise(waypoints, new - 2, new - 1, new) <= _PREDICTED_STEPS * tolerances.step:
            _copy(waypoints, new, new - 1)
            trip.waypoints -= 1
    if move.time > move.departed and not (move.has_whole_minutes and move.time - move.departed < 60.0):
        # It fades over some hundreds of steps. Noise is taken off, since it makes short legs seem fast.
        speed = (length - tolerances.step / 4) / (move.time - move.departed)
        trip.top_speed = max(trip.top_speed * max(1.0 - length / (400 * tolerances.step), 0.5), speed)
    slack = max(move.accuracy - tolerances.noise, 0.0)
    return Leg(start, end, length, move.departed, move.time, stood_s, move.unseen_s, slack, float64(trip.top_speed))
