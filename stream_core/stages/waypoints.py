"""The way that a trip has come, in a fixed number of its fixes, so that a query met late can be checked against it.

A waypoint has a place, a time of arrival and a time of departure. One that its neighbours predict well is left out at
once. When there is no more room, those that add least for their age go.
"""

import numpy as np

from stream_core.compiled.arrays import Array, Record
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.lanes import LANES, local_row
from stream_core.compiled.scalars import float64
from stream_core.compiled.vectors import Point, as_point, distance, minus, plus, point_at, scaled
from stream_core.stages.tolerances import Leg, Tolerances
from stream_core.state.records import WAYPOINTS

# After x, y and z: two times, the way so far, and the longest time between two fixes since the waypoint before.
ARRIVED, DEPARTED, _TRAVELLED, _UNSEEN = 3, 4, 5, 6
_PREDICTED_STEPS, _LONGEST_MERGED_STEPS = 0.4, 8.0
_THINNED_AT_ONCE, _VECTORS = 16, WAYPOINTS // LANES


@inline
def waypoint_at(trip: Record, waypoints: Array, number: int) -> Point:
    return plus(as_point(trip.origin), point_at(waypoints, number))


@inline
def leg_to(trip: Record, waypoints: Array, number: int, before: int) -> Leg:
    """The leg to a waypoint from the one `before` it, or from itself."""
    start, end = waypoint_at(trip, waypoints, before), waypoint_at(trip, waypoints, number)
    stood_from, arrived = float64(waypoints[ARRIVED, before]), float64(waypoints[ARRIVED, number])
    departed = min(float64(waypoints[DEPARTED, before]), arrived)
    length, rounding_s = distance(start, end), 60.0 * trip.has_whole_minutes
    return Leg(
        start=start,
        end=end,
        length=length,
        departed=trip.started + departed,
        arrived=trip.started + arrived,
        stood_s=departed - stood_from,
        unseen_s=arrived - departed + rounding_s,
        travelled=max(float64(waypoints[_TRAVELLED, number] - waypoints[_TRAVELLED, before]), length),
        longest_unseen_s=(float64(waypoints[_UNSEEN, number]) or arrived - departed) + rounding_s,
        slack=float64(trip.slack_m),
        top_speed=float64(trip.top_speed),
        trip_started=trip.started,
    )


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


@inline
def _leave_out(waypoints: Array, number: int, after: int) -> None:
    waypoints[_UNSEEN, after] = max(waypoints[_UNSEEN, after], waypoints[_UNSEEN, number])


@inline
def _worth(waypoints: Array, before: int, number: int, after: int, now: float) -> float:
    """What a waypoint adds to its neighbours. If `now` is finite, that counts for less the older it is."""
    worth = _surprise(waypoints, before, number, after) + 0.02 * distance(
        point_at(waypoints, before), point_at(waypoints, after)
    )
    return float64(worth / (abs(now - waypoints[ARRIVED, number]) + 1.0) if now < np.inf else worth)


@inline
def _neighbour(worths: Array, number: int, way: int) -> int:
    number += way
    while worths[0, number] < 0:
        number += way
    return number


@stage
def thin(waypoints: Array, first: int, count: int, kept: int, forget_old: bool) -> None:
    """Bring the waypoints from `first` up to `count` down to `kept` of them. The first and last stay."""
    worths, now = local_row(_VECTORS, waypoints.dtype), waypoints[ARRIVED, count - 1] if forget_old else np.inf
    worths[0, first] = worths[0, count - 1] = np.inf
    for number in range(first + 1, count - 1):
        worths[0, number] = _worth(waypoints, number - 1, number, number + 1, now)
    for _ in range(count - first - kept):
        least, chosen = np.inf, _neighbour(worths, first, 1)
        for number in range(first + 1, count - 1):
            if 0 <= worths[0, number] < least:
                least, chosen = worths[0, number], number
        worths[0, chosen] = -1.0
        _leave_out(waypoints, chosen, _neighbour(worths, chosen, 1))
        for number in (_neighbour(worths, chosen, -1), _neighbour(worths, chosen, 1)):
            if first < number < count - 1:
                around = _neighbour(worths, number, -1), _neighbour(worths, number, 1)
                worths[0, number] = _worth(waypoints, around[0], number, around[1], now)
    for number in range(first, count):
        if not worths[0, number] < 0:
            _copy(waypoints, number, first)
            first += 1


@inline
def add_waypoint(trip: Record, waypoints: Array, position: Point, time: float) -> None:
    if trip.waypoints == waypoints.shape[1]:
        thin(waypoints, 0, trip.waypoints, trip.waypoints - _THINNED_AT_ONCE, True)
        trip.waypoints -= _THINNED_AT_ONCE
    at = trip.waypoints
    waypoints[0, at], waypoints[1, at], waypoints[2, at] = minus(position, as_point(trip.origin))
    waypoints[ARRIVED, at] = waypoints[DEPARTED, at] = time - trip.started
    if at:
        length = distance(point_at(waypoints, at - 1), point_at(waypoints, at))
        waypoints[_TRAVELLED, at] = waypoints[_TRAVELLED, at - 1] + length
        waypoints[_UNSEEN, at] = waypoints[ARRIVED, at] - waypoints[DEPARTED, at - 1]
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
            _leave_out(waypoints, new - 1, new)
            _copy(waypoints, new, new - 1)
            trip.waypoints -= 1
    if move.time > move.departed and not (move.has_whole_minutes and move.time - move.departed < 60.0):
        # It fades over some hundreds of steps. Noise is taken off, since it makes short legs seem fast.
        speed = (length - tolerances.step / 4) / (move.time - move.departed)
        trip.top_speed = max(trip.top_speed * max(1.0 - length / (400 * tolerances.step), 0.5), speed)
    slack = max(move.accuracy - tolerances.noise, 0.0)
    trip.slack_m = max(trip.slack_m, slack)
    return Leg(
        start=start,
        end=end,
        length=length,
        departed=move.departed,
        arrived=move.time,
        stood_s=stood_s,
        unseen_s=move.unseen_s,
        travelled=np.inf,
        longest_unseen_s=move.unseen_s,
        slack=slack,
        top_speed=float64(trip.top_speed),
        trip_started=trip.started,
    )
