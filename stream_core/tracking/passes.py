"""Completions: following a track along a query, sample by sample, from near its start to near its end.

As with the verdict, only fixes can show that a track has left. Samples between them give the times and the distance.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_core.arrays import Array, Record
from stream_core.index.queries import Queries, sample_at
from stream_core.jit import inline
from stream_core.lanes import as_lanes, lane, lane_numbers, where
from stream_core.tracking.events import Kind, Outbox, post
from stream_core.tracking.nearness import nearest_on
from stream_core.tracking.verdict import Scales, has_left, is_listed, misses_after, steps_for
from stream_core.vectors import Point, as_point, load_points, minus, narrowed, point_at, project, squared_distance

# Where a query doubles back, the nearer branch is chance. This pulls each sample to one step after the one before.
_PULL_STEPS = 0.25
_BEHIND_STEPS, _AHEAD_STEPS = 4, 8
_DROPPED = -1


class Run(NamedTuple):
    """Up to LANES new samples of one leg."""

    samples: Array
    size: int
    time: float  # of the first
    interval: float


@inline
def _locate(queries: Queries, query: Record, cursor: float, run: Run, step: float) -> tuple[Array, Array]:
    """For each sample, its squared distance to the query around the cursor, and the offset of that spot from it."""
    origin, expected = point_at(run.samples, 0), lane_numbers(np.float32) + 1.0
    points = narrowed(minus(load_points(run.samples, 0), origin))
    best = squares = offsets = as_lanes(np.inf, np.float32)
    low = max(min(int(cursor), query.count - 2) - _BEHIND_STEPS, 0)
    start = minus(sample_at(queries, query, low), origin)
    for at in range(low, min(int(cursor) + run.size + run.size // 2 + _AHEAD_STEPS, query.count - 1)):
        end = minus(sample_at(queries, query, at + 1), origin)
        squared, share = project(minus(points, start), minus(end, start))
        offset = share + (at - cursor)
        score = squared + (offset - expected) * (offset - expected) * (_PULL_STEPS * step) ** 2
        is_better = score < best
        best, start = where(is_better, score, best), end
        squares, offsets = where(is_better, squared, squares), where(is_better, offset, offsets)
    return squares, offsets


@inline
def _step(
    queries: Queries, state: Record, point: Point, spot: tuple[float, float], time: float, run: Run, scales: Scales
) -> bool:
    """Take one sample, at a squared distance and an offset on the query. Return whether the pass is complete."""
    query, (squared, offset), before = queries.table[state.query], spot, state.cursor
    corridor, last = scales.corridor, query.count - 1
    state.cursor = offset
    if offset <= state.entered:
        if squared_distance(point, sample_at(queries, query, 0)) <= corridor**2:
            state.started, state.entered, state.squares, state.count = time, offset, 0.0, 0.0
        return False
    if not state.count and state.entered == 0:
        state.started = max(state.started, time - offset * run.interval)
    to_end = squared_distance(point, sample_at(queries, query, last))
    is_through = (last - offset) * scales.step <= 2 * corridor and offset - state.entered >= last / 2
    is_arriving = is_through and to_end <= corridor**2
    if is_arriving and offset >= last - 1e-3:
        state.elapsed = time + min(query.last - before - 1, 1.0) * run.interval - state.started
        state.to_end = 0.0
        return True
    if is_arriving and to_end < state.to_end:
        state.to_end, state.elapsed = to_end, time - state.started
    elif state.to_end < np.inf:
        return not is_arriving
    state.squares, state.count = state.squares + squared, state.count + 1
    return False


@inline
def _complete(queries: Queries, passes: Array, state: Record, move: Record, outbox: Outbox) -> None:
    number, query = state.query, queries.table[state.query]
    if state.is_followed or query.watch:
        event = post(outbox, Kind.COMPLETED, move)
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
def drop_changed(queries: Queries, trip: Record, passes: Array) -> None:
    """Give up the passes of queries that were removed or replaced."""
    for state in passes[: trip.passes]:
        query = queries.table[state.query]
        if not query.count or query.checksum != state.checksum:
            state.query = _DROPPED
    _sweep(trip, passes)


@inline
def follow_samples(
    queries: Queries,
    trip: Record,
    passes: Array,
    hypotheses: Array,
    run: Run,
    move: Record,
    scales: Scales,
    outbox: Outbox,
) -> None:
    for state in passes[: trip.passes]:
        if state.query == _DROPPED:
            continue
        query, cursor = queries.table[state.query], state.cursor
        if state.to_end == np.inf:
            state.is_followed = is_listed(hypotheses, state.query)
        squares, offsets = _locate(queries, query, cursor, run, scales.step)
        for i in range(run.size):
            spot = lane(squares, i), max(cursor + lane(offsets, i), 0.0)
            if _step(queries, state, point_at(run.samples, i), spot, run.time + i * run.interval, run, scales):
                _complete(queries, passes[: trip.passes], state, move, outbox)
                break
    _sweep(trip, passes)


@inline
def check_fix(queries: Queries, trip: Record, passes: Array, move: Record, scales: Scales) -> None:
    """Drop the passes that a leg's fix shows to have left, and let the rest catch up if the leg cut a corner."""
    fix = as_point(move.position)
    _, most = steps_for(as_point(trip.vertex), fix, scales.step)
    for state in passes[: trip.passes]:
        query, at = queries.table[state.query], int(state.cursor)
        squared, _ = nearest_on(queries, query, fix, at - _BEHIND_STEPS, at + _AHEAD_STEPS)
        if squared > scales.noise**2 and state.count:
            further, offset = nearest_on(queries, query, fix, at, at + most)
            if further < min(squared, scales.corridor**2):
                squared, state.cursor = further, offset
        state.misses = misses_after(state.misses, squared, scales.corridor)
        if has_left(state.misses) and state.to_end == np.inf:
            state.query = _DROPPED
    _sweep(trip, passes)


@inline
def complete_arrived(queries: Queries, trip: Record, passes: Array, move: Record, outbox: Outbox) -> None:
    """The object has stopped, so a pass that came near its end will get no nearer."""
    for state in passes[: trip.passes]:
        if state.query != _DROPPED and state.to_end < np.inf:
            _complete(queries, passes[: trip.passes], state, move, outbox)
    _sweep(trip, passes)
