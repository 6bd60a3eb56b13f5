"""Why an object no longer follows what it did, and the detours that it then makes."""

import numpy as np

from stream_core.compiled.arrays import Record
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.scalars import float64
from stream_core.compiled.vectors import as_point, cosine, distance, minus
from stream_core.index.eligibility import is_eligible
from stream_core.index.queries import Queries
from stream_core.stages.candidates import TripView
from stream_core.stages.events import Leaving
from stream_core.stages.placement import nearest_on, offset_from, point_on
from stream_core.stages.progress import TERMINAL_LOOP_STEPS
from stream_core.stages.tolerances import Tolerances
from stream_core.stages.waypoints import ARRIVED, DEPARTED, waypoint_at

_FINISHED_SHARE = 0.1  # of the query: leaving within this of its end, or within a terminal loop, is finishing
_PARALLEL_CORRIDORS = 2.0
_TURNED_ROUND = -0.9  # the greatest cosine


@inline
def _has_turned_round(queries: Queries, view: TripView, candidate: Record, tolerances: Tolerances) -> bool:
    """Whether the object is back on an earlier part of the query, or is heading straight back beside it."""
    query, here, position = queries.table[candidate.query], as_point(view.move.position), float64(candidate.position)
    behind = 0.0, position - tolerances.end_zone
    offset_m, beside = nearest_on(
        queries, query, here, behind, _PARALLEL_CORRIDORS * tolerances.corridor, tolerances.step
    )
    heading = minus(point_on(queries, query, beside + 2.0), point_on(queries, query, max(beside - 2.0, 0.0)))
    moved = minus(here, waypoint_at(view.trip, view.waypoints, max(view.trip.waypoints - 2, 0)))
    return offset_m <= tolerances.corridor or (offset_m < np.inf and cosine(heading, moved) < _TURNED_ROUND)


@stage
def explain_leaving(queries: Queries, view: TripView, along: float, event: Record, tolerances: Tolerances) -> None:
    """Fill in why a verdict lists none of its previous queries, and begin a detour if that is why."""
    reason, chosen = Leaving.REMOVED.value, -1
    for at in range(view.trip.candidates):
        candidate = view.candidates[at]
        if not candidate.was_listed or candidate.is_replaced or not is_eligible(queries, candidate.query, view.subject):
            continue
        query = queries.table[candidate.query]
        rest = query.length - candidate.position
        if rest <= 2 * tolerances.end_zone and not query.lap:
            reason, chosen = Leaving.FINISHED.value, -1
            break
        is_at_end = rest <= max(2 * tolerances.end_zone, min(TERMINAL_LOOP_STEPS, _FINISHED_SHARE * query.length))
        is_at_end |= rest * tolerances.step <= view.trip.top_speed * candidate.unseen_s / max(candidate.misses, 1)
        is_between_laps = query.lap and candidate.position <= 2 * tolerances.end_zone
        if is_at_end or is_between_laps or _has_turned_round(queries, view, candidate, tolerances):
            reason = Leaving.FINISHED.value if chosen < 0 else reason
        elif chosen < 0 or candidate.doubt < view.candidates[chosen].doubt:
            reason, chosen = Leaving.DETOUR.value, at
    event.reason = reason
    if chosen >= 0:
        give_up_detour(view)
        view.candidates[chosen].is_detour, view.trip.detour_along = True, along
        event.left_at = view.candidates[chosen].position * tolerances.step
        view.trip.detour_since = view.candidates[chosen].last_fit


@inline
def give_up_detour(view: TripView) -> None:
    for candidate in view.candidates[: view.trip.candidates]:
        candidate.is_detour = False


@stage
def describe_detour(queries: Queries, view: TripView, candidate: Record, event: Record, tolerances: Tolerances) -> None:
    """Fill in the detour that has come back to a candidate, from the last waypoint on its query to the first again."""
    trip, waypoints, query = view.trip, view.waypoints, queries.table[candidate.query]
    first, near, step = trip.waypoints - 1, float64(candidate.position), tolerances.step
    while first and waypoints[ARRIVED, first] > trip.detour_since:
        first -= 1
    offset_m = offset_from(queries, query, waypoint_at(trip, waypoints, first), near, step)
    while first and offset_m > tolerances.noise:
        earlier = offset_from(queries, query, waypoint_at(trip, waypoints, first - 1), near, step)
        if earlier >= offset_m:
            break
        first, offset_m = first - 1, earlier
    length, greatest, walked, counted = 0.0, 0.0, 0.0, waypoint_at(trip, waypoints, first)
    for number in range(first + 1, trip.waypoints):
        point, was_off = waypoint_at(trip, waypoints, number), offset_m > tolerances.noise
        offset_m = offset_from(queries, query, point, near, step)
        since = distance(counted, point)
        if was_off or offset_m > tolerances.noise:
            length, greatest = walked + since, max(greatest, offset_m)
        if since >= 3 * step:  # noise would lengthen a sum of shorter legs
            walked, counted = walked + since, point
    event.query, event.started = candidate.query, trip.started + waypoints[DEPARTED, first]
    event.extent, event.distance = length + (offset_m if offset_m > tolerances.noise else 0.0), greatest
    candidate.is_detour = False
