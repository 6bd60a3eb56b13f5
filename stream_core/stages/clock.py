"""Judging a fix's time: whether it is late, and whether it is the clock that was wrong instead."""

import math

from stream_core.compiled.arrays import Record
from stream_core.compiled.jit import inline
from stream_core.compiled.vectors import as_point, distance
from stream_core.stages.movement import CLOCK_SLACK_S, SURE_STEPS, WAYPOINT_STEPS, Limits

_CLOCK_FAULT_S = 86_400.0
# Twice as many if the step is over trip_gap, since stepping forward again would end the trip.
_LATE_FIXES_TO_BELIEVE = 3
_YOUNG_TRIP_SHARE = 1 / 6  # of trip_gap
_STEPS_BACK_PER_GAP = 3.0  # a clock may step back by a third of trip_gap without having leapt forward before


@inline
def is_settled(known: Record, time: float) -> bool:
    """Whether an earlier trip of the object accounts for this time."""
    return bool(known.has_settled and time <= known.settled and not known.unused_from < time < known.unused_until)


@inline
def settle(known: Record, state: Record, limits: Limits) -> None:
    """Note that a trip has ended, so that stale repeats of its fixes start no other."""
    # If the trip's date was false, the true time is somewhere before it, and must stay open.
    if not (known.has_settled and state.last.is_ahead and known.unused_until > known.unused_from):
        known.unused_from = known.settled if known.has_settled else -math.inf
    known.unused_until = state.started - (0.0 if state.last.is_ahead else limits.trip_gap)
    known.settled, known.has_settled = state.last.time, True


@inline
def disown_false_trip(known: Record, time: float) -> None:
    """A trip is under way at a time before the last one, whose date was therefore false."""
    if known.has_settled and known.unused_from < time < known.unused_until:
        known.settled, known.has_settled = known.unused_from, known.unused_from > -math.inf
        known.unused_from = known.unused_until = 0.0


@inline
def is_young(state: Record, limits: Limits) -> bool:
    """Whether a trip has been so brief that its own dates may be the false ones."""
    return bool(state.last.time - state.started <= _YOUNG_TRIP_SHARE * limits.trip_gap)


@inline
def is_before_last(state: Record, time: float, limits: Limits) -> bool:
    """Whether a fix is older than its trip's latest. Long before the trip began, it is a suspect instead."""
    doubt = limits.trip_gap if is_young(state, limits) else max(limits.trip_gap, _CLOCK_FAULT_S)
    return bool(state.started - doubt <= time < state.last.time)


@inline
def has_stepped_back(state: Record, fix: Record, lead_s: float, limits: Limits) -> bool:
    """Take note of a late fix, and return whether it shows that the clock has stepped back.

    Repeats and backlogs start further back and come towards the last fix. After a step back, the fixes start at the
    last one and move on from it. `lead_s` is by how much the fix is dated after its receipt.
    """
    if state.last.is_ahead and abs(lead_s) <= CLOCK_SLACK_S and fix.time > state.leap_from:
        return True
    away = distance(as_point(state.last.position), as_point(fix.position))
    if fix.time <= min(state.leap_from, state.last.time - limits.trip_gap / _STEPS_BACK_PER_GAP):
        state.late_count = 0
    elif not state.late_count or fix.time < state.late_time or away < state.late_m - limits.step:
        state.late_count, state.late_m = away <= 2 * state.stride_m + SURE_STEPS * limits.step, away
    elif away >= state.late_m + max(WAYPOINT_STEPS * limits.step, 0.3 * state.stride_m):
        state.late_count, state.late_m = state.late_count + 1, away
    state.late_time = fix.time
    needed = _LATE_FIXES_TO_BELIEVE * (2 if state.last.time - fix.time > limits.trip_gap else 1)
    return bool(state.late_count >= needed and away >= SURE_STEPS * limits.step)


@inline
def leaps_ahead(state: Record, fix: Record, lead_s: float) -> bool:
    """Whether a fix is dated after its receipt by much more than the one before it was."""
    return bool(fix.is_ahead and lead_s - state.lead_s > CLOCK_SLACK_S and not state.last.is_ahead)
