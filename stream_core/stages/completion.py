"""Completion: whether a trip has run a query from its start to its end. It reads the candidate's progress.

State     Event                                                              Next
NONE      the trip is found to have passed the start, or begins a new lap    WAITING
WAITING   the object stands or goes back near the start (the clock restarts) WAITING
WAITING   it gets beyond the start's corridor                                RUNNING
RUNNING   it is back within the start's corridor                             WAITING
RUNNING   it comes within the corridor of the end, in order                  ARRIVING
ARRIVING  it comes nearer to the end (the clock runs on)                     ARRIVING
ARRIVING  it has come no nearer for a while                                  STOPPED
STOPPED   it comes nearer by more than noise would                           ARRIVING
ARRIVING or STOPPED: it passes the end, goes away, halts or ends its trip    DONE, with a completion
WAITING or RUNNING:  it leaves the query, or skips a part of it              NONE

Published shapes often pass their terminus, go round and come back to it. If that is within the last quarter, a run
that stood there or ended its trip there is complete too, as of that first arrival, unless it goes on to arrive again.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Record
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.scalars import float64
from stream_core.compiled.vectors import Point, as_point, cosine, distance, minus, plus, project, scaled
from stream_core.index.queries import Queries
from stream_core.stages.movement import WAYPOINT_STEPS
from stream_core.stages.placement import nearest_on, point_on
from stream_core.stages.progress import Advance, has_left, plausible_steps, terminal_steps
from stream_core.stages.tolerances import WINDING, Leg, Tolerances, creep_speed
from stream_core.state.records import RunState

NONE, WAITING, RUNNING, ARRIVING, STOPPED, DONE = (state.value for state in RunState)
SAME_DIRECTION = 0.6  # the least cosine
# The distance to the query is taken about this many times along it, but every so few to so many steps.
_MEASURES, _LEAST_MEASURE_STEPS, _MOST_MEASURE_STEPS = 24, 4.0, 16.0
_STRAIGHT_SHARE = 0.005
_GOLDEN = (5**0.5 - 1) / 2
_SLOWING = 1.25


class CompletedRun(NamedTuple):
    is_complete: bool
    started: float
    elapsed_s: float
    distance_m: float


@inline
def is_under_way(candidate: Record) -> bool:
    return bool(NONE < candidate.run < DONE)


@inline
def has_arrived(candidate: Record) -> bool:
    return bool(RUNNING < candidate.run < DONE)


@inline
def await_start(candidate: Record) -> None:
    candidate.run, candidate.entered, candidate.squares, candidate.weight = WAITING, np.inf, 0.0, 0.0
    candidate.is_followed = candidate.is_at_early_end = candidate.stood_at_early_end = False


@inline
def complete(candidate: Record) -> CompletedRun:
    candidate.run = DONE
    distance_m = (
        math.sqrt(float64(candidate.squares) / candidate.weight) if candidate.weight else float64(candidate.to_end_m)
    )
    return CompletedRun(True, candidate.started, max(float64(candidate.elapsed_s), 0.0), distance_m)


@inline
def approach(leg: Leg, point: Point) -> tuple[float, float]:
    """How near a leg comes to a point, and the share of the leg before that."""
    squared, share = project(minus(point, leg.start), minus(leg.end, leg.start))
    return math.sqrt(squared), float64(share)


@inline
def time_at(leg: Leg, share: float) -> float:
    return leg.departed + share * (leg.arrived - leg.departed)


@inline
def set_out(candidate: Record, time: float, position: float) -> None:
    candidate.started, candidate.entered, candidate.squares, candidate.weight = time, position, 0.0, 0.0


@inline
def _is_still_waiting(candidate: Record, leg: Leg, time: float, position: float, tolerances: Tolerances) -> bool:
    """Whether the object has got no further than a creep would have taken it since it seemed to set out."""
    gained = (position - candidate.entered) * tolerances.step
    crept = creep_speed(leg.top_speed, tolerances) * (time - candidate.started)
    return bool(candidate.entered < np.inf and gained <= crept)


@inline
def _is_nearer(candidate: Record, leg: Leg, elapsed_s: float, to_end: float, tolerances: Tolerances) -> bool:
    """Whether the object has come nearer to the end by more than a creep, or noise while it stands, would explain."""
    crept = creep_speed(leg.top_speed, tolerances) * max(elapsed_s - candidate.elapsed_s, 0.0)
    has_stood = leg.departed - candidate.started - candidate.elapsed_s > tolerances.stop_s / 3
    is_slight = has_stood or leg.length < WAYPOINT_STEPS * tolerances.step
    return bool(to_end < candidate.to_end_m - min(crept, tolerances.noise * (1.0 if is_slight else 0.25)))


@inline
def _start_zone(query: Record, tolerances: Tolerances) -> float:
    return float64(min(tolerances.end_zone, query.length / 4))


@inline
def _wait(queries: Queries, candidate: Record, leg: Leg, step: Advance, tolerances: Tolerances) -> float:
    """Keep the time at which the object last set out from the start. Return the share of the leg before that."""
    query, before = queries.table[candidate.query], 0.0 if step.is_new_lap else step.before
    start, reach = as_point(query.start), tolerances.corridor + leg.slack
    to_start, share = approach(leg, start)
    if step.follows_fit and _is_still_waiting(candidate, leg, leg.departed, before, tolerances):
        set_out(candidate, leg.departed, before)
    if to_start <= reach and (before <= 0 or candidate.entered == np.inf) and (share < 1 or step.fits):
        nearest, span = plus(leg.start, scaled(minus(leg.end, leg.start), share)), (0.0, tolerances.end_zone)
        set_out(candidate, time_at(leg, share), nearest_on(queries, query, nearest, span, np.inf, tolerances.step)[1])
    else:
        share = 0.0
    is_near = step.fits and distance(leg.end, start) <= reach
    if is_near and _is_still_waiting(candidate, leg, leg.arrived, candidate.position, tolerances):
        set_out(candidate, leg.arrived, candidate.position)
        return 1.0
    return share


@stage
def _measure(
    queries: Queries, candidate: Record, leg: Leg, shares: tuple[float, float], before: float, step: float
) -> None:
    """Add the distances from a part of a leg to the query, taken every few steps."""
    query, steps = queries.table[candidate.query], (shares[1] - shares[0]) * leg.length / step
    # Beside a short or straight part of the query, the leg is about as far off as its end.
    is_straight = steps <= _MOST_MEASURE_STEPS and abs(candidate.position - before - steps) <= _STRAIGHT_SHARE * steps
    if (steps <= _LEAST_MEASURE_STEPS or is_straight) and shares[1] - shares[0] == 1 and candidate.offset_m < np.inf:
        candidate.squares += candidate.offset_m**2 * steps
        candidate.weight += steps
        return
    count = math.ceil(steps / min(max(query.length / _MEASURES, _LEAST_MEASURE_STEPS), _MOST_MEASURE_STEPS))
    # A leg is furthest from a corner in its middle, so the points that stand for it must not always lie there.
    phase = candidate.weight * _GOLDEN + 0.5
    phase -= math.floor(phase)
    until = float64(query.length) if shares[1] < 1 else float64(candidate.position)
    for i in range(count):
        share = shares[0] + (shares[1] - shares[0]) * (i + phase) / count
        point = plus(leg.start, scaled(minus(leg.end, leg.start), share))
        # A long leg is compared with the part of the query that is about as far along as the point is.
        middle = before + (until - before) * (i + phase) / count
        reach = max(7.0, until - before - steps)
        span = max(middle - reach, before - 1.0), min(middle + reach, until + 1.0)
        metres, _ = nearest_on(queries, query, point, span, np.inf, step)
        if metres < np.inf:
            candidate.squares += metres * metres * steps / count
            candidate.weight += steps / count


@inline
def _passes_end(queries: Queries, candidate: Record, leg: Leg, step: Advance, tolerances: Tolerances) -> bool:
    """Whether a leg whose end is not on this lap of the query can have run the rest of it."""
    query = queries.table[candidate.query]
    rest, way = query.length - step.before, minus(as_point(query.end), point_on(queries, query, step.before))
    if rest <= 2 * tolerances.end_zone and step.before - candidate.entered >= query.length / 2:
        return True
    metres = distance(way, (0.0, 0.0, 0.0))
    if rest > plausible_steps(metres, step.seconds, leg, tolerances):
        return False
    is_direct = rest * tolerances.step <= WINDING * metres
    return bool(step.is_new_lap or (is_direct and cosine(way, minus(leg.end, leg.start)) > SAME_DIRECTION))


@inline
def _arrival_time(candidate: Record, leg: Leg, step: Advance, share: float, tolerances: Tolerances) -> float:
    """A leg that ends at the end may hold a wait there. It then took about as long as the run's own pace gives."""
    time, steps = time_at(leg, share), step.before - candidate.entered
    if steps <= tolerances.end_zone or (1 - share) * leg.length > tolerances.noise:
        return time
    rest = max(candidate.position - step.before, share * leg.length / tolerances.step)
    return min(
        time, leg.departed + _SLOWING * rest * (leg.departed - candidate.started) / steps + tolerances.stop_s / 3
    )


@inline
def _arrive(queries: Queries, candidate: Record, leg: Leg, step: Advance, tolerances: Tolerances) -> tuple[bool, float]:
    """Keep the time of the nearest approach to the end. Return if the run is over, and its share of the leg."""
    query, reach = queries.table[candidate.query], tolerances.corridor + leg.slack
    end, is_on_lap = as_point(query.end), step.fits and not step.is_new_lap
    (to_end, share), rest = approach(leg, end), query.length - candidate.position
    if is_on_lap:
        is_last_part = rest <= terminal_steps(query, step.span, tolerances) and not candidate.skipped_to
        is_due = is_last_part and candidate.position - candidate.entered >= query.length / 2
    else:
        is_due = _passes_end(queries, candidate, leg, step, tolerances)
    if step.is_new_lap and is_due and to_end > reach:  # sparse fixes have cut the corner at which the lap ends
        to_end, share = reach, (query.length - step.before) / (query.lap - step.before + candidate.position)
    if is_due and to_end <= reach:
        elapsed_s = _arrival_time(candidate, leg, step, share, tolerances) - candidate.started
        is_past = share < 1 and (not is_on_lap or rest <= 1e-3)
        later_s = elapsed_s - candidate.elapsed_s
        is_soon = later_s < min(tolerances.stop_s / 3, share * leg.length / tolerances.fastest_creep)
        has_driven_past = is_past and is_soon and leg.length >= WAYPOINT_STEPS * tolerances.step
        if not has_arrived(candidate) or has_driven_past or _is_nearer(candidate, leg, elapsed_s, to_end, tolerances):
            candidate.run, candidate.to_end_m, candidate.elapsed_s = ARRIVING, to_end, elapsed_s
        elif later_s >= tolerances.stop_s:
            candidate.run = STOPPED
        if is_past:
            return True, share
    if step.is_new_lap:
        return has_arrived(candidate), share
    if not has_arrived(candidate) or distance(leg.end, end) <= reach + tolerances.noise * is_on_lap:
        return False, 1.0
    candidate.to_end_m = max(candidate.to_end_m, 2 * reach)  # on a loop around the terminus, it may arrive again
    return not is_on_lap or rest <= 2 * tolerances.end_zone, share


@inline
def _note_early_end(queries: Queries, candidate: Record, leg: Leg, step: Advance, tolerances: Tolerances) -> None:
    query, was_there = queries.table[candidate.query], candidate.is_at_early_end
    to_end = distance(leg.end, as_point(query.end))
    candidate.is_at_early_end = to_end <= tolerances.corridor and candidate.position >= 0.75 * query.length
    candidate.stood_at_early_end |= was_there and leg.stood_s >= tolerances.stop_s
    if candidate.is_at_early_end:
        elapsed_s = _arrival_time(candidate, leg, step, 1.0, tolerances) - candidate.started
        if not was_there or _is_nearer(candidate, leg, elapsed_s, to_end, tolerances):
            candidate.elapsed_s, candidate.to_end_m = elapsed_s, to_end


@stage
def update_run(queries: Queries, candidate: Record, leg: Leg, step: Advance, tolerances: Tolerances) -> CompletedRun:
    """Take a leg that `advance` has placed."""
    query, result, shares = queries.table[candidate.query], CompletedRun(False, 0.0, 0.0, 0.0), (0.0, 1.0)
    # A plan that was cut down to what is left of it has the object at its start too, but after a long way.
    is_back_at_start = (
        candidate.position <= _start_zone(query, tolerances) and candidate.weight <= 4 * tolerances.end_zone
    )
    if candidate.run == RUNNING and is_back_at_start and not step.is_new_lap:
        candidate.run = WAITING
    if candidate.run == WAITING and not step.is_new_lap:
        shares = _wait(queries, candidate, leg, step, tolerances), 1.0
        if shares[0] > 0:  # the run begins on this leg, so where the leg began is of no account
            step = Advance(float64(candidate.entered), step.fits, True, False, False, step.span, step.seconds)
    if step.has_skipped and not has_arrived(candidate):
        candidate.run = NONE
    if is_under_way(candidate) and candidate.entered < np.inf:
        is_near_end = query.length - step.before <= step.span + terminal_steps(query, step.span, tolerances)
        is_over, last_share = _arrive(queries, candidate, leg, step, tolerances) if is_near_end else (False, 1.0)
        if (step.fits or is_over) and step.follows_fit and last_share > shares[0] and candidate.run != STOPPED:
            _measure(queries, candidate, leg, (shares[0], last_share), step.before, tolerances.step)
        if candidate.run == RUNNING and step.before + step.span >= 0.75 * query.length:
            _note_early_end(queries, candidate, leg, step, tolerances)
        if is_over or (candidate.stood_at_early_end and has_left(candidate, tolerances)):
            result = complete(candidate)
            candidate.position = candidate.position if step.fits else query.length
            candidate.floor = max(candidate.floor, (candidate.position - 2.0) * (not step.is_new_lap))
        elif has_left(candidate, tolerances):
            candidate.run = NONE
        elif candidate.run == WAITING and candidate.position > _start_zone(query, tolerances):
            candidate.run = RUNNING
    elif candidate.run == WAITING and (has_left(candidate, tolerances) or candidate.position > 2 * tolerances.end_zone):
        candidate.run = NONE
    if step.is_new_lap:
        _begin_lap(queries, candidate, leg, step, tolerances)
    return result


@inline
def _begin_lap(queries: Queries, candidate: Record, leg: Leg, step: Advance, tolerances: Tolerances) -> None:
    query, was_followed = queries.table[candidate.query], candidate.is_followed
    await_start(candidate)
    share = _wait(queries, candidate, leg, step, tolerances)
    if candidate.entered == np.inf:  # sparse fixes have cut the corner at which the lap begins
        share = (query.lap - step.before) / (query.lap - step.before + candidate.position)
        set_out(candidate, time_at(leg, share), 0.0)
    _measure(queries, candidate, leg, (share, 1.0), 0.0, tolerances.step)
    candidate.run, candidate.is_followed = (
        RUNNING if candidate.position > tolerances.end_zone else WAITING,
        was_followed,
    )
