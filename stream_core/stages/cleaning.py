"""Cleaning: from raw fixes to moves, which are the believed fixes of each trip.

Invariants:
- While a trip's fixes are valid, in time order, four steps or more apart and within `max_speed` and `trip_gap` of
  each other, each becomes a vertex of the track at once.
- A fix that would break the trip is a suspect, and so are the fixes that follow on from it. If the trip then goes on
  where it was, they are dropped as wild. If enough of them come, they are believed, as a rule as a new trip.
- Nothing here depends on the queries or on where a batch ends, and only `max_tracks` depends on other objects.
"""

import math
from typing import NamedTuple

from stream_core.compiled.arrays import Array, Record
from stream_core.compiled.jit import inline, kernel, stage
from stream_core.compiled.vectors import as_point, assign, distance
from stream_core.geometry.space import can_be_fix, place
from stream_core.stages.clock import (
    disown_false_trip,
    has_stepped_back,
    is_before_last,
    is_settled,
    is_young,
    leaps_ahead,
    settle,
)
from stream_core.stages.movement import (
    CLOCK_SLACK_S,
    SURE_STEPS,
    Limits,
    Owner,
    are_whole_minutes,
    believe,
    start_trip,
)
from stream_core.stages.moves import Cleaned, Drop, Ending, Fixes, Move, Symptom, add_move, drop, is_full
from stream_core.state.records import MOST_SUSPECTS
from stream_core.state.trips import NO_TRIP, Rows, detach_row, take_row

# A jump is confirmed by this many fixes that span this share of trip_gap, or by MOST_SUSPECTS + 1 that span less.
_LEAST_TO_CONFIRM, _CONFIRMING_SHARE, _CONFIRMING_SHARE_OF_MANY = 4, 1 / 6, 1 / 10
# An object is reported when this many of a run of fixes show one symptom.
_SYMPTOMS_TO_REPORT, _FIXES_COUNTED = 6, 128
_TOO_FAST_UP_TO = 4.0  # times max_speed; anything faster is a jump


class CleaningTables(NamedTuple):
    objects: Array
    rows: Rows
    states: Array  # this and the next are by row
    suspects: Array


@inline
def _note(out: Cleaned, slot: int, known: Record, symptom: int) -> None:
    known.symptoms[symptom] = min(known.symptoms[symptom] + 1, _SYMPTOMS_TO_REPORT)
    if known.symptoms[symptom] == _SYMPTOMS_TO_REPORT and not known.symptoms_reported >> symptom & 1:
        known.symptoms_reported |= 1 << symptom
        out.diagnoses[out.sizes[2]].symptom, out.diagnoses[out.sizes[2]].slot = symptom, slot
        out.sizes[2] += 1


@inline
def _can_follow(earlier: Record, fix: Record, extra_s: float, limits: Limits) -> bool:
    elapsed, metres = fix.time - earlier.time, distance(as_point(earlier.position), as_point(fix.position))
    if not 0 <= elapsed <= limits.trip_gap:
        return False
    # At a high fix rate, noise alone can exceed the speed limit, so it gets an allowance.
    needed_s = (metres - SURE_STEPS * limits.step - fix.accuracy - earlier.accuracy) / limits.max_speed
    if needed_s <= min(elapsed + extra_s, limits.trip_gap):
        return True
    return bool(needed_s <= elapsed + 60.0 and are_whole_minutes(earlier.time, fix.time))


@inline
def _goes_on(state: Record, suspect: Record, limits: Limits) -> bool:
    """Whether the trip can have led to a suspect if its last fix was a stray, was frozen, or had its time wrong."""
    return _can_follow(
        state.last, suspect, state.frozen_s + state.interval_s + state.stride_m / limits.max_speed, limits
    )


@inline
def _is_repeat(earlier: Record, fix: Record, limits: Limits) -> bool:
    if fix.time != earlier.time:
        return False
    return bool(distance(as_point(earlier.position), as_point(fix.position)) < SURE_STEPS * limits.step)


@inline
def _dismiss_suspects(out: Cleaned, slot: int, state: Record, suspects: Array) -> None:
    for suspect in suspects[: state.suspects]:
        drop(out, slot, Drop.WILD.value, suspect.tag, suspect.time)
    if state.suspects:
        suspects[0], state.had_suspect, state.suspects = suspects[state.suspects - 1], True, 0


@inline
def _end_trip(out: Cleaned, tables: CleaningTables, slot: int, ending: int, settles: bool, limits: Limits) -> None:
    row = tables.rows.of_object[slot]
    state = tables.states[row]
    add_move(out, Move.END.value, slot, row, state.last.time).ending = ending
    # A lone fix may have a false date, which would make every later one late.
    if settles and state.fixes > 1:
        settle(tables.objects[slot], state, limits)
    detach_row(tables.rows, slot)


@stage
def _believe_suspects(out: Cleaned, tables: CleaningTables, owner: Owner, limits: Limits) -> int:
    """Carry the trip on through its suspects if that is possible after all, or else start a new one. Return its row."""
    slot, row = owner.slot, owner.row
    state, suspects = tables.states[row], tables.suspects[row, : tables.states[row].suspects]
    first_move, state.suspects, state.had_suspect = out.sizes[0], 0, False
    if not _goes_on(state, suspects[0], limits):
        elapsed = suspects[0].time - state.last.time
        if state.fixes == 1:
            drop(out, slot, Drop.WILD.value, state.last.tag, state.last.time)
        ending = Ending.GAP.value if abs(elapsed) > limits.trip_gap else Ending.JUMP.value
        _end_trip(out, tables, slot, ending, elapsed > 0, limits)
        row = take_row(tables.rows, slot)
        leap_from = state.last.time if elapsed > 0 else -math.inf
        start_trip(out, Owner(slot, row, owner.batch_row), tables.states[row], suspects[0], leap_from)
        suspects = suspects[1:]
    for suspect in suspects:
        believe(out, Owner(slot, row, owner.batch_row), tables.states[row], suspect, limits)
    for move in out.moves[first_move : out.sizes[0]]:
        move.is_delayed = True
    return row


@inline
def _confirms(state: Record, suspects: Array, fix: Record, lead_s: float, limits: Limits) -> bool:
    """Whether a fix that follows on from the suspects is the last one needed to believe them."""
    # The times of receipt bear a gap out, since a false date would have changed the lead by the whole gap.
    gap_s = suspects[0].time - state.last.time
    is_outnumbered = state.fixes == 1 and state.suspects + 1 >= _LEAST_TO_CONFIRM
    is_lone_fix_odd = is_outnumbered and (state.last.is_ahead or not suspects[0].is_ahead)
    if is_lone_fix_odd or (gap_s > limits.trip_gap and abs(lead_s - state.lead_s) < gap_s / 2):
        return True
    lasted = (fix.time - suspects[0].time) / limits.trip_gap
    if _goes_on(state, suspects[0], limits) or (gap_s > limits.trip_gap and (state.last.is_ahead or not fix.is_ahead)):
        return bool(
            state.suspects == MOST_SUSPECTS or (state.suspects + 1 >= _LEAST_TO_CONFIRM and lasted >= _CONFIRMING_SHARE)
        )
    if gap_s < 0 and is_young(state, limits) and state.suspects == MOST_SUSPECTS:
        return True
    if not 0 <= gap_s <= limits.trip_gap:  # a date that is all but sure to be false
        return bool(state.suspects + 1 >= _LEAST_TO_CONFIRM and lasted >= (1.0 if gap_s > 0 else 2 * _CONFIRMING_SHARE))
    needed = _CONFIRMING_SHARE_OF_MANY if state.suspects == MOST_SUSPECTS else _CONFIRMING_SHARE
    return bool(state.suspects + 1 >= _LEAST_TO_CONFIRM and lasted >= needed)


@inline
def _symptom_of(state: Record, suspects: Array, fix: Record, limits: Limits) -> int:
    """What a fix that follows on from nothing suggests, or -1."""
    if state.had_suspect and not state.suspects and _can_follow(suspects[0], fix, 0.0, limits):
        return Symptom.TWO_DEVICES.value
    time, position = state.last.time, as_point(state.last.position)
    if state.suspects:
        time, position = suspects[state.suspects - 1].time, as_point(suspects[state.suspects - 1].position)
    if fix.time - time > limits.trip_gap:
        return Symptom.TOO_SPARSE.value
    is_fast = distance(position, as_point(fix.position)) <= _TOO_FAST_UP_TO * limits.max_speed * (fix.time - time)
    return Symptom.TOO_FAST.value if is_fast and not fix.is_ahead else -1


@stage
def _judge(out: Cleaned, tables: CleaningTables, owner: Owner, fix: Record, lead_s: float, limits: Limits) -> int:
    """Place a fix that does not plainly carry its trip on. Return the row of the trip that is to believe it, or -1."""
    slot, state, suspects = owner.slot, tables.states[owner.row], tables.suspects[owner.row]
    latest = suspects[max(state.suspects - 1, 0)]
    if _is_repeat(state.last, fix, limits) or (state.suspects and _is_repeat(latest, fix, limits)):
        drop(out, slot, Drop.DUPLICATE.value, fix.tag, fix.time)
        return -1
    fits_trip = _can_follow(state.last, fix, 0.0, limits) and not leaps_ahead(state, fix, lead_s)
    fits_suspects = state.suspects > 0 and _can_follow(latest, fix, 0.0, limits)
    # As time passes, far places come within the trip's reach. The fix then belongs with whichever is nearer.
    here = as_point(fix.position)
    is_nearer = distance(as_point(state.last.position), here) <= distance(as_point(latest.position), here)
    if fits_trip and (is_nearer or not fits_suspects):
        _dismiss_suspects(out, slot, state, suspects)
        return owner.row
    if not fits_suspects:
        symptom = _symptom_of(state, suspects, fix, limits)
        if symptom >= 0:
            _note(out, slot, tables.objects[slot], symptom)
        _dismiss_suspects(out, slot, state, suspects)
    elif _confirms(state, suspects, fix, lead_s, limits):
        return _believe_suspects(out, tables, owner, limits)
    if state.suspects == MOST_SUSPECTS:
        drop(out, slot, Drop.WILD.value, latest.tag, latest.time)
        state.suspects -= 1
    suspects[state.suspects] = fix
    state.suspects += 1
    return -1


@inline
def _are_enough_alone(state: Record, suspects: Array, limits: Limits) -> bool:
    """Whether to believe suspects that no further fix will confirm. Two are then enough for a new place."""
    first, elapsed = suspects[0], suspects[0].time - state.last.time
    is_sound = (state.last.is_ahead or not first.is_ahead) and elapsed >= 0
    is_brief = elapsed <= limits.trip_gap and state.suspects < _LEAST_TO_CONFIRM and state.fixes > 1
    is_enough = state.suspects > 1 or (state.suspects == 1 and state.frozen_s > 0)
    return bool(is_enough and is_sound and (_goes_on(state, first, limits) or (state.suspects > 1 and not is_brief)))


@stage
def _finish(out: Cleaned, tables: CleaningTables, owner: Owner, ending: int, limits: Limits) -> None:
    slot, state, suspects = owner.slot, tables.states[owner.row], tables.suspects[owner.row]
    if _are_enough_alone(state, suspects, limits):
        _believe_suspects(out, tables, owner, limits)
    _dismiss_suspects(out, slot, state, suspects)
    if ending == Ending.SILENCE.value and state.fixes == 1:
        _note(out, slot, tables.objects[slot], Symptom.TOO_SPARSE.value)
    _end_trip(out, tables, slot, ending, True, limits)


@inline
def _read(fixes: Fixes, at: int, known: Record, fix: Record, limits: Limits) -> int:
    """Fill in a fix from its row of the batch. Return the reason for which it is unusable, or -1."""
    first, second = fixes.first[at], fixes.second[at]
    height = known.height if math.isnan(fixes.height[at]) else fixes.height[at]
    fix.time, fix.tag, fix.is_ahead = fixes.time[at], fixes.tag[at], fixes.time[at] - fixes.received[at] > CLOCK_SLACK_S
    if not can_be_fix(first, second, height, limits.curved):
        return Drop.INVALID.value
    if fixes.accuracy[at] > limits.max_accuracy:
        return Drop.INACCURATE.value
    fix.accuracy, known.height = fixes.accuracy[at] if fixes.accuracy[at] > 0 else 0.0, height
    assign(fix.position, place(first, second, height, limits.curved))
    assign(fix.coordinates, (first, second, fixes.height[at]))
    return -1


@inline
def _take(out: Cleaned, tables: CleaningTables, fixes: Fixes, at: int, limits: Limits) -> bool:
    """Clean one fix that has a time. Return whether its `end` counts."""
    slot, time, tag, lead_s = fixes.slot[at], fixes.time[at], fixes.tag[at], fixes.time[at] - fixes.received[at]
    known, row, fix = tables.objects[slot], tables.rows.of_object[slot], out.fix[0]
    if is_settled(known, time):
        drop(out, slot, Drop.DUPLICATE.value if time == known.settled else Drop.LATE.value, tag, time)
        return False
    unusable = _read(fixes, at, known, fix, limits)
    if row != NO_TRIP and is_before_last(tables.states[row], time, limits):
        state = tables.states[row]
        if unusable >= 0 or not has_stepped_back(state, fix, lead_s, limits):
            _note(out, slot, known, Symptom.CLOCK_STEPS_BACK.value)
            drop(out, slot, Drop.LATE.value, tag, time)
            return False
        state.last.time = state.vertex_time = state.waypoint_time = time - max(state.interval_s, CLOCK_SLACK_S)
        state.started = min(state.started, state.last.time)
    if unusable < 0 and row == NO_TRIP and tables.rows.tally[0].live >= limits.max_tracks:
        unusable = Drop.TRACK_LIMIT.value
    if unusable >= 0:
        drop(out, slot, unusable, tag, time)
        return True
    if row == NO_TRIP:
        row = take_row(tables.rows, slot)
        start_trip(out, Owner(slot, row, at), tables.states[row], fix, -math.inf)
    else:
        state, suspects = tables.states[row], tables.suspects[row]
        is_after_silence = state.suspects > 1 and time - suspects[state.suspects - 1].time > limits.trip_gap
        if is_after_silence and suspects[0].time > state.last.time and _are_enough_alone(state, suspects, limits):
            row = _believe_suspects(out, tables, Owner(slot, row, at), limits)
            state = tables.states[row]
        if state.suspects or fix.is_ahead or time == state.last.time or not _can_follow(state.last, fix, 0.0, limits):
            row = _judge(out, tables, Owner(slot, row, at), fix, lead_s, limits)
        if row < 0:
            return True
        believe(out, Owner(slot, row, at), tables.states[row], fix, limits)
        disown_false_trip(known, time)
    tables.states[row].lead_s = lead_s
    known.fixes_counted += 1
    if known.fixes_counted == _FIXES_COUNTED:
        known.symptoms[0] = known.symptoms[1] = known.symptoms[2] = known.symptoms[3] = known.fixes_counted = 0
    return True


@inline
def _has_room(out: Cleaned, tables: CleaningTables) -> bool:
    return bool(tables.rows.tally[0].vacant >= 2 and not is_full(out))


@kernel
def clean(tables: CleaningTables, fixes: Fixes, first: int, limits: Limits, out: Cleaned) -> int:
    """Clean the batch from row `first` on, until `out` is full or no row is vacant. Return the row to go on from."""
    out.sizes[0] = out.sizes[1] = out.sizes[2] = 0
    for at in range(first, len(fixes.slot)):
        if not _has_room(out, tables):
            return at
        slot = fixes.slot[at]
        if not math.isfinite(fixes.time[at]):
            drop(out, slot, Drop.INVALID.value, fixes.tag[at], fixes.time[at])
        elif _take(out, tables, fixes, at, limits) and fixes.end[at] and tables.rows.of_object[slot] != NO_TRIP:
            _finish(out, tables, Owner(slot, tables.rows.of_object[slot], at), Ending.END.value, limits)
    return len(fixes.slot)


@kernel
def end_silent(tables: CleaningTables, slots: Array, first: int, limits: Limits, out: Cleaned) -> int:
    """End these objects' trips, from the one at `first` on. It stops and returns as `clean` does."""
    out.sizes[0] = out.sizes[1] = out.sizes[2] = 0
    for at in range(first, len(slots)):
        if not _has_room(out, tables):
            return at
        row = tables.rows.of_object[slots[at]]
        if row != NO_TRIP:
            _finish(out, tables, Owner(slots[at], row, -1), Ending.SILENCE.value, limits)
    return len(slots)
