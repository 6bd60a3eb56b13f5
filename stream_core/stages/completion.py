"""Completions: following a track along a query, sample by sample, from near its start to near its end.

As with the verdict, only fixes can show that a track has left. Samples between them give the times and the distance.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Record
from stream_core.compiled.jit import inline
from stream_core.compiled.lanes import LANES, Lanes, as_lanes, lane, lane_numbers, maximum, total, where
from stream_core.compiled.vectors import (
    Point,
    as_point,
    distance,
    load_points,
    minus,
    narrowed,
    point_at,
    project,
    squared_distance,
)
from stream_core.index.queries import Queries, last_sample, prefetch_samples, sample_at
from stream_core.stages.events import EventBuffer, Kind, post
from stream_core.stages.evidence import WINDING, Leg, Tolerances, has_left, misses_after, nearest_on
from stream_core.stages.route_starts import hand_over
from stream_core.stages.verdict import is_listed

# Where a query doubles back, the nearer branch is chance. So a sample is pulled towards where it is expected.
_PULL_STEPS, _FREE_STEPS = 0.25, 2.0
_SLACK_STEPS, _LONG_LEG_SLACK_STEPS = 2, 4  # of the query, looked at on either side of where samples are expected
_TERMINAL_LOOP_STEPS = 64  # routes often pass their terminus and loop back to it, which sparse fixes never show
_LAST_STEPS_SHARE = 0.2  # of cruising speed
_DROPPED = -1


class Run(NamedTuple):
    """Up to LANES new samples of one leg."""

    samples: Array
    size: int
    left: int  # samples from the first of these to the end of the leg
    time: float  # of the first
    interval: float
    leg: Leg


@inline
def _aim(queries: Queries, state: Record, run: Run, tolerances: Tolerances) -> float:
    """Find the leg's fix on the query first, since samples may cut far across it. Return its squared distance."""
    query, at, leg = queries.table[state.query], int(state.cursor), run.leg
    low = min(at + leg.least, query.count - 2) if state.count else 0
    high = at + leg.most * (state.misses + 1)
    to_fix, state.target = nearest_on(queries, query, leg.end, (low, high), tolerances.corridor, tolerances)
    state.misses = misses_after(state.misses, to_fix, tolerances)
    if state.misses:
        # The fix may lie beyond the query's end, which the leg then passes on the way.
        here = point_at(run.samples, 0)
        to_end, share = project(minus(last_sample(queries, query), here), minus(leg.end, here))
        passes_end = to_end <= tolerances.corridor**2 and share > 0 and query.count - at <= WINDING * run.left * share
        state.target = at + ((query.count - at) / share if passes_end else run.left)
    return to_fix


@inline
def _locate(queries: Queries, query: Record, state: Record, run: Run, step: float) -> tuple[Lanes, Lanes]:
    """For each sample, its squared distance to the query ahead of the cursor, and the offset of that spot from it."""
    cursor, origin, pace = state.cursor, point_at(run.samples, 0), max(state.target - state.cursor, 0.0) / run.left
    points, expected = narrowed(minus(load_points(run.samples, 0), origin)), (lane_numbers(np.float32) + 1.0) * pace
    best = squares = offsets = as_lanes(np.inf, np.float32)
    # Until a pass has begun, its samples may be far behind where they are expected.
    lag_weight = -1.0 if state.count else 0.0
    slack = _LONG_LEG_SLACK_STEPS if run.leg.most > _TERMINAL_LOOP_STEPS else _SLACK_STEPS
    low = max(min(int(cursor), query.count - 2) - slack + 1, 0)
    start = minus(sample_at(queries, query, low), origin)
    for at in range(low, min(int(cursor + max(pace, 1.0) * run.size) + slack, query.count - 1)):
        end = minus(sample_at(queries, query, at + 1), origin)
        squared, share = project(minus(points, start), minus(end, start))
        offset = share + (at - cursor)
        astray = maximum(maximum(offset - expected, (offset - expected) * lag_weight) - _FREE_STEPS, 0.0)
        score = squared + astray * astray * (_PULL_STEPS * step) ** 2
        is_better = score < best
        best, start = where(is_better, score, best), end
        squares, offsets = where(is_better, squared, squares), where(is_better, offset, offsets)
    return squares, offsets


@inline
def _approach(queries: Queries, state: Record, point: Point, time: float, unseen: int, tolerances: Tolerances) -> float:
    """Note how near the end a point is, where the track may have gone `unseen` steps between fixes.

    Return its squared distance from there.
    """
    query, corridor = queries.table[state.query], tolerances.corridor**2
    to_end, remaining = squared_distance(point, last_sample(queries, query)), query.count - 1 - state.cursor
    is_through = state.cursor - state.entered >= (query.count - 1) / 2
    is_last_part = remaining <= max(tolerances.near_end, min(unseen, _TERMINAL_LOOP_STEPS, query.count / 4))
    if to_end < min(state.to_end, corridor) and is_through and is_last_part:
        state.to_end, state.elapsed = to_end, time - state.started
    return float(to_end)


@inline
def _departs(state: Record, query: Record, to_end: float, tolerances: Tolerances) -> bool:
    """Note that a pass leaves its query's end behind, and return whether that is for good."""
    corridor = tolerances.corridor**2
    if not (to_end > corridor and state.to_end < np.float32(corridor)):
        return False
    state.to_end = corridor  # it counts as arrived, unless it goes round a terminal loop and arrives again
    return bool(query.count - 1 - state.cursor <= tolerances.near_end)


@inline
def _step(
    queries: Queries,
    state: Record,
    point: Point,
    spot: tuple[float, float],
    time: float,
    run: Run,
    tolerances: Tolerances,
) -> bool:
    """Take one sample, at a squared distance and an offset on the query. Return whether the pass is complete."""
    query, (squared, offset), before = queries.table[state.query], spot, state.cursor
    state.cursor = offset
    if state.cursor <= state.entered:
        if squared_distance(point, sample_at(queries, query, 0)) <= tolerances.corridor**2:
            state.started, state.entered, state.squares, state.count = time, offset, 0.0, 0.0
        return False
    if not state.count:
        state.started = max(state.started, time - (offset - state.entered) * run.interval)
    to_end = _approach(queries, state, point, time, run.leg.most, tolerances)
    if _departs(state, query, to_end, tolerances):
        return True
    if state.to_end < np.inf and to_end <= tolerances.corridor**2 and offset >= query.count - 1.001:
        state.elapsed = time + min(max(query.last - before - 1, -1.0), 1.0) * run.interval - state.started
        return True
    if state.to_end == np.inf or squared <= tolerances.noise**2:
        state.squares, state.count = state.squares + squared, state.count + 1
    return False


@inline
def _is_midway(query: Record, state: Record, advance: float, tolerances: Tolerances) -> bool:
    """Whether a run is so far from both ends that only its distances matter."""
    clear = max(tolerances.near_end, _TERMINAL_LOOP_STEPS) + LANES
    is_under_way = state.count and state.cursor > state.entered + _LONG_LEG_SLACK_STEPS and state.to_end == np.inf
    return bool(is_under_way and state.cursor + advance + clear < query.count)


@inline
def _complete(queries: Queries, passes: Array, state: Record, move: Record, buffer: EventBuffer) -> None:
    number, query = state.query, queries.table[state.query]
    if state.is_followed or query.watch:
        event = post(buffer, Kind.COMPLETED, move)
        event.query, event.started = number, state.started
        event.elapsed = min(state.elapsed, move.time - state.started)
        event.distance = math.sqrt(state.squares / max(state.count, 1))
    state.query = _DROPPED
    # A query that passes its own start again opens a second pass, which must not count as a lap.
    for other in passes:
        if other.query == number and other.cursor - other.entered >= query.count / 2:
            other.query = _DROPPED


@inline
def _sweep(trip: Record, passes: Array) -> None:
    kept = 0
    for at in range(trip.passes):
        if passes[at].query != _DROPPED:
            passes[kept] = passes[at]
            kept += 1
    trip.passes = kept


@inline
def note_verdict(passes: Array, hypotheses: Array) -> None:
    """Mark the passes of listed queries. One that has arrived keeps its mark, since fixes past the end miss it."""
    for state in passes:
        state.is_followed = (state.is_followed and state.to_end < np.inf) or is_listed(hypotheses, state.query)


@inline
def drop_changed(queries: Queries, trip: Record, passes: Array) -> None:
    """Give up the passes of queries that were removed or replaced."""
    for state in passes[: trip.passes]:
        query = queries.table[state.query]
        if not query.count or query.checksum != state.checksum:
            state.query = _DROPPED
    _sweep(trip, passes)


@inline
def prefetch_ahead(queries: Queries, passes: Array) -> None:
    for state in passes:
        prefetch_samples(queries, queries.table[state.query], int(state.cursor), 2 * LANES)


@inline
def follow_samples(
    queries: Queries,
    trip: Record,
    passes: Array,
    hypotheses: Array,
    run: Run,
    move: Record,
    tolerances: Tolerances,
    buffer: EventBuffer,
) -> None:
    for state in passes[: trip.passes]:
        if state.query == _DROPPED:
            continue
        is_astray = math.isnan(state.target) and _aim(queries, state, run, tolerances) > tolerances.noise**2
        if is_astray and trip.passes == len(passes):
            hand_over(queries, state, passes, hypotheses, run.leg, tolerances)
        query, cursor = queries.table[state.query], state.cursor
        squares, offsets = _locate(queries, query, state, run, tolerances.step)
        if _is_midway(query, state, lane(offsets, run.size - 1), tolerances):
            state.squares += total(where(lane_numbers(np.int32) < run.size, squares, 0.0))
            state.cursor, state.count = cursor + lane(offsets, run.size - 1), state.count + run.size
            continue
        for i in range(run.size):
            spot = lane(squares, i), max(cursor + lane(offsets, i), 0.0)
            if _step(queries, state, point_at(run.samples, i), spot, run.time + i * run.interval, run, tolerances):
                _complete(queries, passes[: trip.passes], state, move, buffer)
                break
    _sweep(trip, passes)


@inline
def _complete_if_arrived(queries: Queries, passes: Array, state: Record, move: Record, buffer: EventBuffer) -> None:
    if state.query != _DROPPED and state.to_end < np.inf:
        _complete(queries, passes, state, move, buffer)


@inline
def close_leg(
    queries: Queries, trip: Record, passes: Array, leg: Leg, move: Record, tolerances: Tolerances, buffer: EventBuffer
) -> None:
    """Bring each pass up to the leg's fix, or end it if the fixes show that the track has left."""
    for state in passes[: trip.passes]:
        if has_left(state.misses):
            _complete_if_arrived(queries, passes[: trip.passes], state, move, buffer)
            state.query = _DROPPED
        elif state.query != _DROPPED and not state.misses and state.count and state.target - 1.0 > state.cursor:
            state.cursor = state.target - 1.0
            _approach(queries, state, leg.end, move.time, leg.most, tolerances)
        state.target = np.nan
    _sweep(trip, passes)


@inline
def complete_arrived(
    queries: Queries, trip: Record, passes: Array, move: Record, tolerances: Tolerances, buffer: EventBuffer
) -> None:
    """The object has stopped, so a pass that came near its end will get no nearer."""
    fix = as_point(move.position)
    # The last fix may be a few steps on from the last leg, too few for cleaning to have made another.
    last_steps = distance(as_point(trip.vertex), fix) / tolerances.step
    time = min(move.time, move.departed + last_steps / _LAST_STEPS_SHARE / tolerances.cruise)
    for state in passes[: trip.passes]:
        if state.query != _DROPPED and state.count and state.to_end == np.inf:
            _approach(queries, state, fix, time, 0, tolerances)
        _complete_if_arrived(queries, passes[: trip.passes], state, move, buffer)
    _sweep(trip, passes)
