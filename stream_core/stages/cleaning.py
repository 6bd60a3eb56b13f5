"""Cleaning: from raw fixes to moves, the clean polyline of each trip.

Invariants:
- While a trip's fixes are valid, in time order, four steps or more apart and within `max_speed` and `trip_gap` of
  each other, each becomes a move at once.
- A fix that would break the trip is a suspect. It starts a new trip if the next fix confirms it, or else is dropped.
- Nothing here depends on the queries, on other objects or on where a batch ends.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Floats, Record, record
from stream_core.compiled.jit import inline, kernel
from stream_core.compiled.vectors import Point, as_point, assign, distance, minus, plus, scaled
from stream_core.geometry.space import can_be_fix, place
from stream_core.settings import MatchSettings


class Drop(IntEnum):
    """Why a fix added nothing to its track."""

    INVALID = 0  # no time, or no position in range
    INACCURATE = 1
    DUPLICATE = 2
    LATE = 3
    WILD = 4  # too far in space or time, and not confirmed
    PARKED = 5  # too near to count as movement; it still keeps the trip alive
    TRACK_LIMIT = 6


class Move(IntEnum):
    START = 0
    LEG = 1
    HALT = 2  # the object has stood for a while
    END = 3


class Ending(IntEnum):
    END = 0
    GAP = 1
    JUMP = 2
    SILENCE = 3


# A leg runs from its trip's last vertex, left at `departed`, to `position`, reached at `time`.
MOVE = record(kind="i1", ending="i1", object="i4", row="i8", time="f8", departed="f8", position=("f8", 3))
DROPPED = record(reason="i1", object="i4", tag="i8", time="f8")
MOVES_PER_FIX, DROPS_PER_FIX = 4, 3

_SURE_STEPS, _MOVING_STEPS = 4.0, 2.0
_SMOOTHING = 1 / 3
_HALTS_PER_GAP = 15.0
_CLOCK_FAULT_S = 86_400.0


class Limits(NamedTuple):
    step: float
    max_speed: float
    trip_gap: float
    max_accuracy: float
    curved: bool


def limits_of(settings: MatchSettings) -> Limits:
    return Limits(settings.step, settings.max_speed, settings.trip_gap, settings.max_accuracy, settings.curved)


class Fixes(NamedTuple):
    """A batch, as columns. Height and accuracy are NaN where they are not known."""

    object: Array
    time: Floats
    first: Floats
    second: Floats
    height: Floats
    accuracy: Floats
    end: Array
    tag: Array


class Cleaned(NamedTuple):
    moves: Array
    drops: Array
    sizes: Array  # of the two


@inline
def _drop(out: Cleaned, number: int, reason: Drop, tag: int, time: float) -> None:
    drop = out.drops[out.sizes[1]]
    drop.reason, drop.object, drop.tag, drop.time = reason.value, number, tag, time
    out.sizes[1] += 1


@inline
def _move(out: Cleaned, number: int, kind: Move, state: Record) -> Record:
    move = out.moves[out.sizes[0]]
    move.kind, move.object, move.time = kind.value, number, state.last.time
    move.departed = state.vertex_time
    assign(move.position, as_point(state.last.position))
    out.sizes[0] += 1
    return move


@inline
def _keep(fix: Record, time: float, position: Point, tag: int) -> None:
    fix.time, fix.tag = time, tag
    assign(fix.position, position)


@inline
def _mark_vertex(state: Record) -> None:
    assign(state.vertex, as_point(state.last.position))
    assign(state.smooth_at_vertex, as_point(state.smooth))
    state.vertex_time, state.is_halted = state.last.time, False


@inline
def _start(out: Cleaned, number: int, state: Record, time: float, position: Point, tag: int) -> None:
    _keep(state.last, time, position, tag)
    assign(state.smooth, position)
    _mark_vertex(state)
    state.fixes, state.started = 1, time
    _move(out, number, Move.START, state)


@inline
def _dismiss_suspect(out: Cleaned, number: int, state: Record) -> None:
    if state.has_suspect:
        _drop(out, number, Drop.WILD, state.suspect.tag, state.suspect.time)
        state.has_suspect = False


@inline
def _end(out: Cleaned, number: int, state: Record, ending: Ending, settles: bool) -> None:
    if state.fixes:
        _move(out, number, Move.END, state).ending = ending.value
        # A lone fix may have a false date, which would make every later one late.
        if settles and state.fixes > 1:
            state.settled, state.has_settled = state.last.time, True
        state.fixes = 0


@inline
def _can_follow(fix: Record, time: float, position: Point, limits: Limits) -> bool:
    # At a high fix rate, noise alone can exceed the speed limit, so it gets an allowance.
    reach = limits.max_speed * (time - fix.time) + _SURE_STEPS * limits.step
    return bool(0 <= time - fix.time <= limits.trip_gap and distance(as_point(fix.position), position) <= reach)


@inline
def _is_late(state: Record, time: float, limits: Limits) -> bool:
    """Whether a fix is from the past. Long before the trip began, it may be the trip's own date that is false."""
    if state.has_settled and time <= state.settled:
        return True
    doubt = limits.trip_gap if state.fixes == 1 else max(limits.trip_gap, _CLOCK_FAULT_S)
    return bool(state.fixes and state.started - doubt <= time < state.last.time)


@inline
def _is_repeat(fix: Record, time: float, position: Point, limits: Limits) -> bool:
    return bool(time == fix.time and distance(as_point(fix.position), position) < _SURE_STEPS * limits.step)


@inline
def _restart_from_suspect(out: Cleaned, number: int, state: Record, limits: Limits) -> None:
    suspect, elapsed = state.suspect, state.suspect.time - state.last.time
    if state.fixes == 1:
        _drop(out, number, Drop.WILD, state.last.tag, state.last.time)
    _end(out, number, state, Ending.GAP if abs(elapsed) > limits.trip_gap else Ending.JUMP, elapsed > 0)
    _start(out, number, state, suspect.time, as_point(suspect.position), suspect.tag)
    state.has_suspect = False


@inline
def _continue(out: Cleaned, fixes: Fixes, row: int, state: Record, position: Point, limits: Limits) -> None:
    """Believe a fix. It is a leg if it is clearly elsewhere, or if the average of recent fixes has moved too."""
    number, time, smooth = fixes.object[row], fixes.time[row], as_point(state.smooth)
    is_clear = distance(smooth, position) >= _SURE_STEPS * limits.step * (1 - 1e-9)
    smooth = position if is_clear else plus(smooth, scaled(minus(position, smooth), _SMOOTHING))
    leg = distance(as_point(state.vertex), position)
    noise = _MOVING_STEPS * (fixes.accuracy[row] if fixes.accuracy[row] > limits.step else limits.step)
    is_leg = leg >= limits.step and (is_clear or distance(as_point(state.smooth_at_vertex), smooth) >= noise)
    # After standing, the leg is taken to have been run at the latest speed.
    pace = (time - state.last.time) / max(distance(as_point(state.last.position), position), 1e-9 * limits.step)
    _keep(state.last, time, position, fixes.tag[row])
    assign(state.smooth, smooth)
    state.fixes = 2
    if is_leg:
        move = _move(out, number, Move.LEG, state)
        move.row, move.departed = row, max(state.vertex_time, time - leg * pace)
        _mark_vertex(state)
        return
    _drop(out, number, Drop.PARKED, fixes.tag[row], time)
    if not state.is_halted and time - state.vertex_time >= limits.trip_gap / _HALTS_PER_GAP:
        _move(out, number, Move.HALT, state)
        state.is_halted = True


@inline
def _admit(out: Cleaned, fixes: Fixes, row: int, state: Record, limits: Limits) -> None:
    """Place a fix that is not late in its trip."""
    number, time, tag = fixes.object[row], fixes.time[row], fixes.tag[row]
    first, second = fixes.first[row], fixes.second[row]
    height = state.height if math.isnan(fixes.height[row]) else fixes.height[row]
    if not can_be_fix(first, second, height, limits.curved):
        return _drop(out, number, Drop.INVALID, tag, time)
    if fixes.accuracy[row] > limits.max_accuracy:
        return _drop(out, number, Drop.INACCURATE, tag, time)
    position, state.height = place(first, second, height, limits.curved), height
    if not state.fixes:
        return _start(out, number, state, time, position, tag)
    if _is_repeat(state.last, time, position, limits) or (
        state.has_suspect and _is_repeat(state.suspect, time, position, limits)
    ):
        return _drop(out, number, Drop.DUPLICATE, tag, time)
    if _can_follow(state.last, time, position, limits):
        _dismiss_suspect(out, number, state)
    elif state.has_suspect and _can_follow(state.suspect, time, position, limits):
        _restart_from_suspect(out, number, state, limits)
    else:
        _dismiss_suspect(out, number, state)
        state.has_suspect = True
        return _keep(state.suspect, time, position, tag)
    return _continue(out, fixes, row, state, position, limits)


@kernel
def clean(objects: Array, fixes: Fixes, first_row: int, end_row: int, limits: Limits, out: Cleaned) -> None:
    out.sizes[0] = out.sizes[1] = 0
    for row in range(first_row, end_row):
        number, time, tag = fixes.object[row], fixes.time[row], fixes.tag[row]
        if number < 0 or not math.isfinite(time):
            _drop(out, number, Drop.TRACK_LIMIT if number < 0 else Drop.INVALID, tag, time)
            continue
        state = objects[number]
        if _is_late(state, time, limits):
            _drop(out, number, Drop.DUPLICATE if time == state.settled else Drop.LATE, tag, time)
            continue
        _admit(out, fixes, row, state, limits)
        if fixes.end[row]:
            _dismiss_suspect(out, number, state)
            _end(out, number, state, Ending.END, True)


@kernel
def silence(objects: Array, numbers: Array, out: Cleaned) -> None:
    out.sizes[0] = out.sizes[1] = 0
    for number in numbers:
        _dismiss_suspect(out, number, objects[number])
        _end(out, number, objects[number], Ending.SILENCE, True)


def new_cleaned(fixes: int) -> Cleaned:
    moves, drops = np.zeros(fixes * MOVES_PER_FIX, MOVE), np.zeros(fixes * DROPS_PER_FIX, DROPPED)
    return Cleaned(moves, drops, np.zeros(2, np.int64))
