"""Progress: the one position that a trip has along each query that it may be following.

Each waypoint is placed on the query at or after the candidate's floor, as far ahead as the object can have gone.
The floor rises to the lesser of the last two positions, so one wrong placement is put right by the next fix.
A fix that has no place within the corridor is a miss, and leaves the position where it was.
"""

from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Record
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.lanes import LANES
from stream_core.compiled.scalars import float64
from stream_core.compiled.vectors import Point, cosine, distance, minus
from stream_core.index.queries import Queries
from stream_core.stages.placement import likeliest_on, nearest_on, point_on
from stream_core.stages.tolerances import Leg, Tolerances, most_steps
from stream_core.state.records import RunState

_FLOOR_SLACK_STEPS = 2.0
_BACKWARD_STEPS = _STAYED_STEPS = 4.0
_LONG_SILENCE_STOPS = 4.0
_REPEAT_STEPS = 16.0
_ROUNDING_STEPS = 0.01
_MISSES_TO_LEAVE, _FIXES_OF_NO_STRAY = 2, 8
_REJOIN_CORRIDORS = 0.75  # so that a track along the corridor's edge does not keep leaving and joining
_LONGEST_REPEAT_STEPS = 400.0
_NEAR_BEHIND_STEPS = 5.0
_CUT_CORNERS = 1.05  # a route's length over that of the lines between fixes
# A leap along the query is implausible at more than this many times the trip's top speed, and more than a share of
# max_speed. That share grows with the time between the fixes, in which the object may have sped up and slowed again.
_LEAP_TOP_SPEEDS, _LEAP_LEAST_SHARE, _LEAP_MOST_SHARE, _LEAP_SHARE_PER_GAP = 2.0, 0.3, 0.55, 4.0
# Shapes often loop around a terminus in a way that sparse fixes never show.
TERMINAL_LOOP_STEPS = 64.0


class Advance(NamedTuple):
    """What one leg did to a candidate."""

    before: float  # its position
    fits: bool
    follows_fit: bool  # the leg's start was on the query too
    is_new_lap: bool
    has_skipped: bool  # a leap ahead has been confirmed
    span: float  # the most steps that the object can have gone
    seconds: float


@inline
def reset_progress(candidate: Record, position: float, offset_m: float) -> None:
    candidate.position, candidate.offset_m = position, offset_m
    candidate.floor = max(position - 3 * _FLOOR_SLACK_STEPS, 0.0)
    candidate.misses = candidate.unseen_s = candidate.missed_m = candidate.skipped_to = candidate.spare_steps = 0


@inline
def has_left(candidate: Record, tolerances: Tolerances) -> bool:
    return bool(candidate.misses >= _MISSES_TO_LEAVE and candidate.missed_m >= tolerances.leave_m)


@inline
def plausible_steps(metres: float, seconds: float, leg: Leg, tolerances: Tolerances) -> float:
    """How far along a query the object can have gone between fixes that are `metres` apart. Any further is a leap."""
    share = min(max(_LEAP_SHARE_PER_GAP * seconds / tolerances.trip_gap, _LEAP_LEAST_SHARE), _LEAP_MOST_SHARE)
    speed = max(_LEAP_TOP_SPEEDS * leg.top_speed, share * tolerances.max_speed)
    margin = 2 * tolerances.corridor + 2 * leg.slack
    most_m = max(metres + margin, speed * seconds)
    if seconds <= leg.unseen_s:  # a leg that stands for many hides no more than the longest of them did
        most_m = min(most_m, _CUT_CORNERS * leg.travelled + max(margin, speed * leg.longest_unseen_s))
    return most_m / tolerances.step


@inline
def terminal_steps(query: Record, span: float, tolerances: Tolerances) -> float:
    """How much of either end of a query may have gone unseen, if the object can have gone `span` between fixes."""
    return float64(max(2 * tolerances.end_zone, min(span, TERMINAL_LOOP_STEPS, query.length / 4)))


@inline
def _retraces(queries: Queries, query: Record, since: float, until: float, tolerances: Tolerances) -> bool:
    """Whether a loop of the query keeps to the stretches before and after it."""
    length, within, step = until - since, tolerances.corridor, tolerances.step
    for share in (0.25, 0.5, 0.75):
        point = point_on(queries, query, since + share * length)
        before = nearest_on(queries, query, point, (max(since - length, 0.0), since), within, step)[0]
        if min(before, nearest_on(queries, query, point, (until, until + length), within, step)[0]) == np.inf:
            return False
    return True


@stage
def _skips_repeat(
    queries: Queries, query: Record, since: float, until: float, reach: float, leg: Leg, tolerances: Tolerances
) -> bool:
    """Whether two positions are within `reach` steps once a loop from a stretch back onto that stretch is left out.

    Published shapes hold such loops by mistake. Any fixes may skip one that goes nowhere new, and sparse ones any.
    """
    shortest, at = max(until - since - reach, 2 * _REPEAT_STEPS), max(since - _REPEAT_STEPS, 0.0)
    is_sparse = leg.unseen_s >= _LONG_SILENCE_STOPS * tolerances.stop_s
    while at + shortest <= until and shortest <= query.length / 3:
        here, span = point_on(queries, query, at), (at + shortest, min(until, at + query.length / 3))
        offset_m, again = nearest_on(queries, query, here, span, tolerances.noise, tolerances.step)
        for way in (-_REPEAT_STEPS, _REPEAT_STEPS):
            if offset_m < np.inf and at + way >= 0:
                apart = distance(point_on(queries, query, at + way), point_on(queries, query, again + way))
                if apart <= tolerances.noise and (is_sparse or _retraces(queries, query, at, again, tolerances)):
                    return True
        at += _REPEAT_STEPS / 4
    return False


@inline
def _note_leap(
    queries: Queries,
    candidate: Record,
    step: Advance,
    metres: float,
    plausible: float,
    leg: Leg,
    tolerances: Tolerances,
) -> None:
    query = queries.table[candidate.query]
    before, position = step.before, candidate.position + query.lap * step.is_new_lap
    is_skip = position - before > plausible
    if is_skip:
        longest_m = leg.length * min(leg.longest_unseen_s / leg.unseen_s, 1.0) if leg.unseen_s else leg.length
        forgiven = terminal_steps(query, most_steps(longest_m, leg.longest_unseen_s, tolerances), tolerances)
        is_skip = query.length - before > forgiven and position - metres / tolerances.step > forgiven
    if is_skip:
        # The fix before may have been on the way back from a spur, and not on the way there. So may one that seemed
        # to show the object standing.
        spare = max(
            candidate.spare_steps, plausible_steps(0.0, min(leg.stood_s, leg.longest_unseen_s), leg, tolerances)
        )
        here, ahead = point_on(queries, query, before), (before + _STAYED_STEPS, before + spare)
        before = max(before, nearest_on(queries, query, here, ahead, tolerances.noise, tolerances.step)[1])
        is_skip = position - before > plausible
    candidate.spare_steps = min(max(plausible - (position - before), 0.0), 255.0)
    if is_skip and not step.is_new_lap:
        is_skip = not _skips_repeat(queries, query, before, position, plausible, leg, tolerances)
    candidate.skipped_to = candidate.position if is_skip else 0.0
    candidate.has_leapt |= is_skip or position < before - _BACKWARD_STEPS - leg.slack / tolerances.step


@inline
def advance(queries: Queries, candidate: Record, leg: Leg, tolerances: Tolerances) -> Advance:
    """Place the end of a leg on the candidate's query."""
    query, before, follows_fit = queries.table[candidate.query], float64(candidate.position), not candidate.misses
    metres = leg.length if follows_fit else distance(point_on(queries, query, before), leg.end)
    seconds = candidate.unseen_s + leg.unseen_s
    # An object that is about where it was is taken to have stayed, and not to have come round to there again.
    has_stayed = follows_fit and metres < _STAYED_STEPS * tolerances.step
    span, expected = most_steps(metres, 0.0 if has_stayed else seconds, tolerances), before + metres / tolerances.step
    within = tolerances.corridor * (_REJOIN_CORRIDORS if has_left(candidate, tolerances) else 1.0) + leg.slack
    low = candidate.floor - leg.slack / tolerances.step
    likely_steps = plausible_steps(metres, seconds, leg, tolerances)
    plausible = before + min(span, likely_steps)
    # Ever more of the query is looked at, until the fix is plainly on it: the sixteen steps around where it is
    # expected, then all that the object can plausibly have reached, and then what would take a leap.
    cost, offset, position, near = np.inf, np.inf, 0.0, np.floor(max(expected - _NEAR_BEHIND_STEPS, low, 0.0))
    for attempt in range(3 if plausible < before + span else 2):
        since, until = (near, min(near + LANES - 1, plausible)) if attempt == 0 else (low, plausible)
        since, until = (plausible, before + span) if attempt == 2 else (since, until)
        found = likeliest_on(queries, query, leg.end, (since, until), expected, within, tolerances, has_stayed)
        if attempt < 2 or found[0] <= cost:
            cost, offset, position = found
        if offset <= tolerances.noise and position < until and (position > since or since <= low or not since):
            break
    is_new_lap = False
    if query.lap and before + span > query.lap and before > query.length / 4:
        ahead = 0.0, min(before + span - query.lap, before - 1.0)
        next_lap = likeliest_on(queries, query, leg.end, ahead, expected - query.lap, within, tolerances, has_stayed)
        # Where a lap returns by the street that it began on, noise must not end it before the object is at its end.
        is_short_of_end = has_stayed and (query.length - before) * tolerances.step > tolerances.noise / 2
        if next_lap[0] + tolerances.noise * is_short_of_end < cost and next_lap[2] > _ROUNDING_STEPS:
            (cost, offset, position), is_new_lap = next_lap, True
    if cost == np.inf and candidate.run == RunState.RUNNING.value:
        further = before + span, before + span + _LONGEST_REPEAT_STEPS
        beyond = likeliest_on(queries, query, leg.end, further, expected, within, tolerances, False)
        if beyond[0] < np.inf and _skips_repeat(queries, query, before, beyond[2], span, leg, tolerances):
            cost, offset, position = beyond
    if cost == np.inf:
        # One stray fix is forgiven, but not a waypoint that stands for many.
        candidate.misses += leg.unseen_s > _FIXES_OF_NO_STRAY * leg.longest_unseen_s
        candidate.missed_m += leg.length if candidate.misses else 0.0
        candidate.misses, candidate.unseen_s, candidate.offset_m = min(candidate.misses + 1, 100), seconds, np.inf
        return Advance(before, False, follows_fit, False, False, span, seconds)
    has_skipped = candidate.skipped_to > 0 and (is_new_lap or position >= candidate.skipped_to - _BACKWARD_STEPS)
    step = Advance(before, True, follows_fit, is_new_lap, has_skipped, span, seconds)
    candidate.position, candidate.offset_m, candidate.last_fit = position, offset, leg.arrived - leg.trip_started
    # It may have gone round after all if the fixes are far apart in time, so that time still counts for the next.
    is_unsure = has_stayed and leg.unseen_s >= _LONG_SILENCE_STOPS * tolerances.stop_s
    candidate.misses, candidate.missed_m, candidate.unseen_s = 0, 0.0, leg.unseen_s if is_unsure else 0.0
    # Near the start, the object may still be coming in from the other direction.
    confirmed = min(before, position) - leg.slack / tolerances.step
    if is_new_lap:
        candidate.floor = 0.0
    elif confirmed > tolerances.end_zone:
        candidate.floor = max(candidate.floor, confirmed - _FLOOR_SLACK_STEPS)
    _note_leap(queries, candidate, step, metres, likely_steps, leg, tolerances)
    return step


@stage
def place_afresh(queries: Queries, candidate: Record, point: Point, heading: Point, tolerances: Tolerances) -> bool:
    """Find a point anywhere on the query, and return whether it is on it.

    Where the query passes it twice, the place near the old position is taken, unless the object heads against it.
    """
    query, offset, position = queries.table[candidate.query], np.inf, 0.0
    for near in (float64(min(candidate.position, query.length)), 0.0):
        span = 0.0, float64(query.length)
        _, offset, position = likeliest_on(queries, query, point, span, near, tolerances.corridor, tolerances, False)
        way = minus(point_on(queries, query, position + 1.0), point_on(queries, query, max(position - 1.0, 0.0)))
        if not cosine(way, heading) < 0:
            break
    reset_progress(candidate, position if offset < np.inf else 0.0, offset)
    candidate.misses = offset == np.inf
    return bool(offset < np.inf)
