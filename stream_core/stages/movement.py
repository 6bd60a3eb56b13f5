"""What a believed fix does to its trip: whether it lengthens the track, is a waypoint, or shows a halt."""

from typing import NamedTuple

from stream_core.compiled.arrays import Record
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.lanes import rounded
from stream_core.compiled.vectors import as_point, assign, distance, minus, plus, scaled
from stream_core.settings import MatchSettings
from stream_core.stages.moves import Cleaned, Drop, Move, add_move, drop

SURE_STEPS = 4.0  # a fix this far from the one before has moved, whatever the noise
WAYPOINT_STEPS = 0.6
_MOVING_STEPS = 2.0
_SMOOTHING = 1 / 3
_HALTS_PER_GAP = 15.0
_LEAP_INTERVALS = 4.0
_PULLING_AWAY = 1 / 180  # of trip_gap: the most by which the way from a waypoint took longer than the last stride
_FROZEN_STEPS, _THAW_SPEED_SHARE = 0.1, 0.3
CLOCK_SLACK_S = 120.0  # by which a device's clock may differ from ours without meaning anything


class Limits(NamedTuple):
    step: float
    max_speed: float
    trip_gap: float
    max_accuracy: float
    max_tracks: int
    curved: bool
    has_waypoints: bool
    moves_every_fix: bool


def limits_of(settings: MatchSettings, moves_every_fix: bool) -> Limits:
    scale = settings.step, settings.max_speed, settings.trip_gap, settings.max_accuracy
    return Limits(*scale, settings.max_tracks, settings.curved, settings.verdicts, moves_every_fix)


class Owner(NamedTuple):
    """Whose fix is being cleaned, and where it is in its batch."""

    slot: int
    row: int  # of the trip
    batch_row: int


@inline
def are_whole_minutes(one: float, other: float) -> bool:
    """Whether two times may have been cut to the minute, and so be up to a minute further apart than they seem."""
    return bool(60.0 * rounded(one / 60.0) == one and 60.0 * rounded(other / 60.0) == other)


@inline
def _keep_as_last(state: Record, fix: Record) -> None:
    state.last.time, state.last.tag, state.last.is_ahead = fix.time, fix.tag, fix.is_ahead
    state.last.accuracy = fix.accuracy
    assign(state.last.position, as_point(fix.position))


@inline
def _mark_vertex(state: Record) -> None:
    assign(state.vertex, as_point(state.last.position))
    assign(state.smooth_at_vertex, as_point(state.smooth))
    state.vertex_time, state.is_halted = state.last.time, False


@inline
def _move_to(out: Cleaned, kind: int, owner: Owner, fix: Record) -> Record:
    move = add_move(out, kind, owner.slot, owner.row, fix.time)
    move.batch_row, move.accuracy = owner.batch_row, fix.accuracy
    assign(move.position, as_point(fix.position))
    assign(move.coordinates, as_point(fix.coordinates))
    return move


@stage
def start_trip(out: Cleaned, owner: Owner, state: Record, fix: Record, leap_from: float) -> None:
    _keep_as_last(state, fix)
    assign(state.smooth, as_point(fix.position))
    assign(state.waypoint, as_point(fix.position))
    _mark_vertex(state)
    state.fixes, state.started, state.waypoint_time, state.leap_from = 1, fix.time, fix.time, leap_from
    _move_to(out, Move.START.value, owner, fix)


@inline
def _is_vertex(state: Record, fix: Record, limits: Limits) -> bool:
    """Update the moving average. A fix lengthens the track if it is clearly elsewhere, or if that has moved too."""
    position, smooth = as_point(fix.position), as_point(state.smooth)
    is_clear = distance(smooth, position) >= SURE_STEPS * limits.step * (1 - 1e-9)
    smooth = position if is_clear else plus(smooth, scaled(minus(position, smooth), _SMOOTHING))
    assign(state.smooth, smooth)
    noise = _MOVING_STEPS * max(fix.accuracy, limits.step)
    has_moved = is_clear or distance(as_point(state.smooth_at_vertex), smooth) >= noise
    return bool(has_moved and distance(as_point(state.vertex), position) >= limits.step)


@stage
def believe(out: Cleaned, owner: Owner, state: Record, fix: Record, limits: Limits) -> None:
    """Take a fix into its trip."""
    time, position, before = fix.time, as_point(fix.position), state.last.time
    stride, from_waypoint = (
        distance(as_point(state.last.position), position),
        distance(as_point(state.waypoint), position),
    )
    is_vertex = _is_vertex(state, fix, limits)
    is_waypoint = limits.has_waypoints and (is_vertex or from_waypoint >= WAYPOINT_STEPS * limits.step)
    is_halt = not (is_vertex or state.is_halted) and time - state.vertex_time >= limits.trip_gap / _HALTS_PER_GAP
    if is_vertex or is_waypoint or is_halt or limits.moves_every_fix:
        move = _move_to(out, Move.FIX.value, owner, fix)
        move.is_vertex, move.is_waypoint, move.is_halt = is_vertex, is_waypoint, is_halt
        move.has_whole_minutes = are_whole_minutes(before, time)
        # A stride that is far too long for its time shows that the position was frozen, and not that the object stood.
        was_frozen = stride > _THAW_SPEED_SHARE * limits.max_speed * (time - before) + SURE_STEPS * limits.step
        moving_s = time - before + state.frozen_s * was_frozen
        move.unseen_s = moving_s + 60.0 * move.has_whole_minutes
        # After standing, the object is taken to have come from the waypoint at its latest speed.
        travel_s = min(
            moving_s * max(from_waypoint / max(stride, 1e-30), 1.0), moving_s + _PULLING_AWAY * limits.trip_gap
        )
        move.departed = min(max(state.waypoint_time, time - travel_s), before)
    if time - before > max(_LEAP_INTERVALS * state.interval_s, CLOCK_SLACK_S) and state.fixes > 1:
        state.leap_from = before
    state.frozen_s = 0.0 if stride > _FROZEN_STEPS * limits.step else state.frozen_s + time - before
    state.interval_s, state.stride_m, state.fixes, state.late_count = time - before, stride, 2, 0
    state.is_halted |= is_halt
    _keep_as_last(state, fix)
    if is_waypoint:
        assign(state.waypoint, position)
        state.waypoint_time = time
    if is_vertex:
        _mark_vertex(state)
    else:
        drop(out, owner.slot, Drop.PARKED.value, fix.tag, time)
