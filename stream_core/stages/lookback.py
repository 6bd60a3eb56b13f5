"""Looking back: whether a trip ran a query from its start before that query became a candidate.

The trip's waypoints go through progress and completion again, from where they passed the start. That is how a query
which found no room among many ties, or a run which silence interrupted, is still completed.
"""

import numpy as np

from stream_core.compiled.arrays import Array, Record
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.lanes import LANES, bits, first_bits, pulled
from stream_core.compiled.scalars import float64, int64
from stream_core.compiled.vectors import Point, as_point, assign, distance, load_points, minus, point_at, project
from stream_core.index.queries import Queries
from stream_core.stages.completion import (
    DONE,
    RUNNING,
    WAITING,
    CompletedRun,
    await_start,
    has_arrived,
    is_under_way,
    set_out,
    update_run,
)
from stream_core.stages.placement import nearest_on
from stream_core.stages.progress import advance, has_left, reset_progress
from stream_core.stages.tolerances import Tolerances, creep_speed
from stream_core.stages.waypoints import ARRIVED, DEPARTED, add_waypoint, leg_to, thin, waypoint_at
from stream_core.state.records import PAUSED_WAYPOINTS

MOST_GAPS_PAUSED = 4
_MOST_ATTEMPTS = 4  # from the latest pass by the start, from there as the second start, and from two earlier passes


@inline
def _legs_near(trip: Record, waypoints: Array, point: Point, within: float) -> int:
    """A bit for each waypoint whose leg to the next passes near a point. The last waypoint stands for itself."""
    local, near = minus(point, as_point(trip.origin)), 0
    for first in range(0, trip.waypoints, LANES):
        start, after = load_points(waypoints, first), point_at(waypoints, min(first + LANES, trip.waypoints - 1))
        end = pulled(start[0], after[0]), pulled(start[1], after[1]), pulled(start[2], after[2])
        squared, _ = project(minus(local, start), minus(end, start))
        near |= (bits(squared <= within * within) & first_bits(trip.waypoints - 1 - first)) << first
    last = int64(trip.waypoints - 1)
    return near | int64(distance(point_at(waypoints, last), local) <= within) << last


@inline
def has_passed_start(query: Record, trip: Record, waypoints: Array, tolerances: Tolerances) -> bool:
    return _legs_near(trip, waypoints, as_point(query.start), tolerances.corridor + trip.slack_m) != 0


@inline
def _second_start(queries: Queries, query: Record, tolerances: Tolerances) -> float:
    """Where a query that begins with a loop or a spur is back at its start, within its first quarter; or else 0."""
    span = 4 * tolerances.end_zone, query.length / 4.0
    return nearest_on(queries, query, as_point(query.start), span, tolerances.corridor, tolerances.step)[1]


@inline
def _departure(trip: Record, waypoints: Array, among: tuple[int, int], start: Point, tolerances: Tolerances) -> int:
    """The waypoint from which the object left a place at more than a creep."""
    chosen, latest = among[0], -np.inf
    for number in range(among[0], among[1]):
        away = distance(waypoint_at(trip, waypoints, number), start)
        time = waypoints[DEPARTED, number] - away / creep_speed(trip.top_speed, tolerances)
        if time >= latest:
            chosen, latest = number, time
    return chosen


@stage
def _replay(
    queries: Queries,
    trip: Record,
    waypoints: Array,
    trial: Record,
    legs: tuple[int, int],
    second_start: float,
    known: Record,
    tolerances: Tolerances,
) -> CompletedRun:
    """Follow a trial candidate to the last waypoint, or until its run is broken.

    The legs between the two waypoints in `legs` pass near the query's start, so the run may begin on any of them.
    """
    result, (number, last_near), is_new = CompletedRun(False, 0.0, 0.0, 0.0), legs, True
    while number < trip.waypoints:
        leg = leg_to(trip, waypoints, number, number if is_new else number - 1)
        if is_new:
            reset_progress(trial, second_start, np.inf)
            await_start(trial)
        # A run that had come to its end when the trip before broke off was completed then.
        if leg.departed < trip.started <= leg.arrived and (has_arrived(trial) or trial.is_at_early_end):
            trial.run = DONE
        step = advance(queries, trial, leg, tolerances)
        if is_new and second_start:
            set_out(trial, trip.started + waypoints[DEPARTED, number], second_start)
            trial.run = RUNNING
        run = update_run(queries, trial, leg, step, tolerances)
        result = run if run.is_complete else result
        # The few waypoints of a paused run cut corners, so its own sums stand in for them.
        was_paused = known.paused_weight and known.paused_checksum == queries.table[trial.query].checksum
        if leg.departed < trip.started and not is_new and was_paused:
            trial.squares, trial.weight = known.paused_squares, known.paused_weight
        has_set_out = is_under_way(trial) and step.fits
        if is_new and number < last_near and not is_under_way(trial):  # it is still on its way in
            reset_progress(trial, 0.0, np.inf)
            await_start(trial)
            trial.misses = 1
        is_new = number < last_near and not (is_new or has_set_out or result.is_complete)
        if not (is_new or is_under_way(trial)) and (trial.run != DONE or has_left(trial, tolerances)):
            break
        number += not is_new
    return result


@stage
def look_back(
    queries: Queries,
    trip: Record,
    waypoints: Array,
    candidates: tuple[Record, Record],
    since: float,
    known: Record,
    tolerances: Tolerances,
) -> CompletedRun:
    """Give the first candidate the run that the waypoints show, if there is one. The second is working memory.

    A completion is returned only if it came after `since`, since an earlier one has been dealt with.
    """
    (candidate, trial), number, last_near = candidates, int64(trip.waypoints), 0
    query, trial.query = queries.table[candidate.query], candidate.query
    start, reach = as_point(query.start), tolerances.corridor + trip.slack_m
    # The rest of a lap that is done passes the start too. The next lap begins in `update_run`.
    if candidate.run == DONE and query.lap and not candidate.misses and candidate.position > query.length / 2:
        return CompletedRun(False, 0.0, 0.0, 0.0)
    near = _legs_near(trip, waypoints, start, reach)
    # Noise at the corridor's edge must not cut one pass by the start in two.
    nearly = _legs_near(trip, waypoints, start, reach + tolerances.noise) if near & (near - 1) else near
    # A run that the candidate has completed must not be found again.
    not_before = candidate.started + candidate.elapsed_s / 2 if candidate.run == DONE else -np.inf
    not_before = max(not_before, query.valid_from - 1e-3)
    for attempt in range(_MOST_ATTEMPTS if near else 0):
        second_start = _second_start(queries, query, tolerances) if attempt == 1 else 0.0
        if attempt == 1 and not 0 < second_start <= candidate.position:
            continue
        if attempt != 1:
            while number and not near >> (number - 1) & 1:
                number -= 1
            if not number:
                break
            last_near = number
            for earlier in range(last_near - 1, -1, -1):
                # Two legs that both touch the start may be a whole way out and back.
                away = distance(waypoint_at(trip, waypoints, earlier + 1), start) if earlier + 1 < last_near else 0.0
                if not nearly >> earlier & 1 or away > reach + tolerances.noise:
                    break
                number = earlier if near >> earlier & 1 else number
        legs = number, last_near
        if second_start:
            legs = _departure(trip, waypoints, legs, start, tolerances), 0
        result = _replay(queries, trip, waypoints, trial, legs, second_start, known, tolerances)
        is_fresh = result.is_complete and result.started + result.elapsed_s > since and result.started > not_before
        is_open = is_under_way(trial) and not trial.skipped_to and (trial.started > not_before or trial.run == WAITING)
        if is_fresh or (is_open and not (trial.misses and candidate.is_weighed)):
            _take_over(candidate, trial, since)
            return CompletedRun(is_fresh, result.started, result.elapsed_s, result.distance_m)
    return CompletedRun(False, 0.0, 0.0, 0.0)


@inline
def _take_over(candidate: Record, trial: Record, since: float) -> None:
    if not (trial.misses and candidate.is_weighed):
        reset_progress(candidate, trial.position, trial.offset_m)
        candidate.floor, candidate.skipped_to, candidate.misses = trial.floor, trial.skipped_to, trial.misses
    candidate.run, candidate.entered, candidate.started = trial.run, trial.entered, trial.started
    candidate.elapsed_s, candidate.to_end_m = trial.elapsed_s, trial.to_end_m
    candidate.squares, candidate.weight = trial.squares, trial.weight
    candidate.is_at_early_end, candidate.stood_at_early_end = trial.is_at_early_end, trial.stood_at_early_end
    if trial.run > RUNNING and trial.started + trial.elapsed_s <= since:
        candidate.run = DONE


@inline
def begin_at(trip: Record, waypoints: Array, position: Point, time: float) -> int:
    """Make a waypoint of the place and time at which a run began. Return its number."""
    first = 0
    while first + 2 < trip.waypoints and waypoints[ARRIVED, first + 1] <= time - trip.started:
        first += 1
    waypoints[0, first], waypoints[1, first], waypoints[2, first] = minus(position, as_point(trip.origin))
    waypoints[ARRIVED, first] = waypoints[DEPARTED, first] = time - trip.started
    return first


@stage
def pause_run(trip: Record, waypoints: Array, first: int, known: Record, time: float) -> None:
    """Keep, with the object, a few of the waypoints from `first` on, since the end of its trip interrupts a run."""
    known.paused_count, known.paused_until = min(trip.waypoints - first, PAUSED_WAYPOINTS), time
    thin(waypoints, first, trip.waypoints, known.paused_count, False)
    for at in range(known.paused_count):
        for axis in range(3):
            known.paused[at, axis] = waypoints[axis, first + at] + trip.origin[axis]
        known.paused[at, 3] = time - trip.started - waypoints[ARRIVED, first + at]


@inline
def forget_paused(known: Record) -> None:
    for paused in known.paused[: known.paused_count]:
        assign(paused, (0.0, 0.0, 0.0))
    known.paused_count = 0


@inline
def can_resume(known: Record, move: Record, tolerances: Tolerances) -> bool:
    """Whether a trip begins near enough to the object's paused run, and soon enough after it."""
    if not (known.paused_count and 0 <= move.time - known.paused_until <= MOST_GAPS_PAUSED * tolerances.trip_gap):
        return False
    return bool(
        distance(as_point(known.paused[known.paused_count - 1]), as_point(move.position)) <= tolerances.resume_m
    )


@stage
def resume_run(trip: Record, waypoints: Array, known: Record, shortest_m: float) -> float:
    """Begin a trip's waypoints with those of the paused run, and judge it from the last that is `shortest_m` away.

    Return the time of the last of them.
    """
    for paused in known.paused[: known.paused_count]:
        add_waypoint(trip, waypoints, as_point(paused), known.paused_until - paused[3])
        if distance(as_point(paused), as_point(trip.origin)) >= shortest_m:
            assign(trip.judged_at, as_point(paused))
            trip.judged_time = known.paused_until - paused[3]
    forget_paused(known)
    return float64(trip.started + waypoints[ARRIVED, trip.waypoints - 1])
