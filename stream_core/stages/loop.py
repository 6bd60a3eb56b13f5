"""The compiled loop from moves to events: resample, follow passes, search, judge, report.

It returns to Python when it needs a region built or more room for events. It does so before the step that needs
them has changed anything, so calling it again with the same move carries on where it stopped.
"""

from enum import IntEnum
from typing import NamedTuple

from stream_core.compiled.arrays import Array, Record
from stream_core.compiled.jit import inline, kernel, stage
from stream_core.compiled.lanes import LANES
from stream_core.compiled.vectors import as_point, assign, distance, point_at, store_points
from stream_core.geometry.resampling import sample_leg, samples_within
from stream_core.index.regions import BLOCKS, FIRST_SAMPLES, Regions, region_at
from stream_core.search.live.nearest import LastSearch, SearchIndex, search
from stream_core.search.live.ranking import NO_QUERY
from stream_core.search.live.window import window_of
from stream_core.search.live.workspace import Workspace
from stream_core.stages.cleaning import Move
from stream_core.stages.completion import (
    Run,
    close_leg,
    complete_arrived,
    drop_changed,
    follow_samples,
    note_verdict,
    prefetch_ahead,
)
from stream_core.stages.events import EventBuffer, Kind, has_room, post
from stream_core.stages.evidence import Leg, Tolerances, leg_between
from stream_core.stages.outline import extend_outline
from stream_core.stages.route_starts import find_starts, open_passes
from stream_core.stages.verdict import VerdictScratch, is_listed, judge
from stream_core.state.trips import NO_TRIP, Rows, Trips, free_row, take_row


class Need(IntEnum):
    NOTHING = 0
    ROOM = 1
    REGION = 2  # at `LoopContext.wanted`


class LoopContext(NamedTuple):
    """The settings and working memory of the loop."""

    report_every: int
    verdicts: bool
    curved: bool
    tolerances: Tolerances
    scratch: VerdictScratch
    samples: Array  # (3, LANES)
    reached: Array  # queries whose start is near those samples
    wanted: Array


@inline
def _region(regions: Regions, samples: Array, at: int, context: LoopContext) -> int:
    region = region_at(regions, point_at(samples, at))
    if region < 0:
        assign(context.wanted, point_at(samples, at))
    return region


@inline
def _append(trips: Trips, row: int, samples: Array, count: int) -> None:
    trip, ring = trips.state[row], trips.ring[row]
    extend_outline(trip, trips.outline[row], samples, count)
    at = trip.samples % ring.shape[1]
    for i in range(count):
        ring[0, at], ring[1, at], ring[2, at] = point_at(samples, i)
        at = at + 1 if at + 1 < ring.shape[1] else 0
    trip.samples += count


@inline
def _begin(trips: Trips, rows: Rows, move: Record) -> int:
    row = take_row(trips, rows, move.object)
    trip, position = trips.state[row], as_point(move.position)
    assign(trip.vertex, position)
    assign(trip.origin, position)
    assign(trip.judged_at, position)
    assign(trip.bucket_sum, (0.0, 0.0, 0.0))
    trip.started, trip.along, trip.reported, trip.has_matched = move.time, 0.0, 1, False
    trip.judged_time = move.time
    trip.samples = trip.bucket_shift = trip.outsider_doubt = trip.hypotheses = trip.passes = 0
    return row


@stage
def _follow(
    index: SearchIndex,
    gates: Record,
    trips: Trips,
    row: int,
    run: Run,
    move: Record,
    context: LoopContext,
    buffer: EventBuffer,
) -> int:
    """Open and advance a trip's passes. Return how many found no room."""
    queries, trip, passes, tolerances = index.queries, trips.state[row], trips.passes[row], context.tolerances
    hypotheses, reached = trips.hypotheses[row, : trip.hypotheses], context.reached
    found = find_starts(queries, index.forest, gates, run.samples, run.size, passes[: trip.passes], tolerances, reached)
    opened = open_passes(queries, trip, passes, hypotheses, reached[:found], tolerances)
    follow_samples(queries, trip, passes, hypotheses, run, move, tolerances, buffer)
    return found - opened


@inline
def _next_run(trip: Record, move: Record, leg: Leg, context: LoopContext) -> Run:
    """The move's next samples, if it has any left. The trip is not changed."""
    start, end, step = leg.start, leg.end, context.tolerances.step
    if not trip.samples:
        store_points(context.samples, 0, start)
        return Run(context.samples, 1, 1, move.time, 0.0, leg)
    length = distance(start, end)
    left = samples_within(trip.along + length, step) - trip.samples
    if left <= 0:
        return Run(context.samples, 0, 0, move.time, 0.0, leg)
    store_points(context.samples, 0, sample_leg(start, end, trip.along, trip.samples, step, context.curved))
    pace = (move.time - move.departed) / length
    time = move.departed + (trip.samples * step - trip.along) * pace
    return Run(context.samples, min(left, LANES), left, time, step * pace, leg)


@inline
def _list(hypotheses: Array, buffer: EventBuffer) -> tuple[int, int]:
    sizes, first = buffer.sizes[0], buffer.sizes[0].numbers
    for held in hypotheses:
        if held.is_listed:
            buffer.numbers[sizes.numbers] = held.query
            sizes.numbers += 1
    return first, sizes.numbers


@inline
def _update_verdict(
    index: SearchIndex, tree: Record, trips: Trips, row: int, move: Record, context: LoopContext, buffer: EventBuffer
) -> tuple[int, int]:
    """Judge the trip, post any change, and return the range of the outbox's numbers that it now follows."""
    trip, hypotheses = trips.state[row], trips.hypotheses[row]
    previous = _list(hypotheses[: trip.hypotheses], buffer)
    judge(index.queries, index.forest, tree, trip, move.time, hypotheses, context.tolerances, context.scratch)
    following = _list(hypotheses[: trip.hypotheses], buffer)
    is_same = following[1] - following[0] == previous[1] - previous[0]
    for number in buffer.numbers[previous[0] : previous[1]]:
        is_same = is_same and is_listed(hypotheses[: trip.hypotheses], number)
    if is_same:
        buffer.sizes[0].numbers = previous[1]
        return previous
    note_verdict(trips.passes[row, : trip.passes], hypotheses[: trip.hypotheses])
    event = post(buffer, Kind.VERDICT, move)
    event.previous[0], event.previous[1] = previous
    event.following[0], event.following[1] = following
    return following


@inline
def _report(
    index: SearchIndex,
    regions: Regions,
    trips: Trips,
    row: int,
    move: Record,
    context: LoopContext,
    work: Workspace,
    buffer: EventBuffer,
) -> bool:
    """Search and judge. Return False, with nothing changed, if a region is missing."""
    trip, ring, sizes = trips.state[row], trips.ring[row], buffer.sizes[0]
    region = _region(regions, ring, (trip.samples - 1) % ring.shape[1], context)
    if region < 0:
        return False
    tree, window = regions.trees[region, BLOCKS], window_of(ring, trip.samples)
    ranking = buffer.rankings[sizes.rankings]
    search(index, tree, window, LastSearch(trips.memory[row], trips.cuts[row], trips.winners[row]), work, ranking)
    following = 0, 0
    if context.verdicts:
        following = _update_verdict(index, tree, trips, row, move, context, buffer)
    has_matched = ranking[0].query != NO_QUERY
    if has_matched or trip.has_matched or following[1] > following[0]:
        event = post(buffer, Kind.LIVE, move)
        event.row, event.window = move.row, window.length
        event.following[0], event.following[1] = following
        sizes.rankings += 1
    trip.reported, trip.has_matched = trip.samples, has_matched
    return True


@inline
def _finish(trips: Trips, rows: Rows, move: Record, context: LoopContext, buffer: EventBuffer) -> None:
    row, sizes = rows.of_object[move.object], buffer.sizes[0]
    if trips.state[row].samples > context.report_every:
        post(buffer, Kind.TRIP, move).ending = move.ending
        buffer.ended[sizes.ended] = trips.state[row]
        for at in range(trips.outline.shape[1]):
            assign(buffer.outlines[sizes.ended, at], as_point(trips.outline[row, at]))
        sizes.ended += 1
    free_row(trips, rows, move.object)


@inline
def _travel(
    index: SearchIndex,
    regions: Regions,
    trips: Trips,
    row: int,
    move: Record,
    context: LoopContext,
    work: Workspace,
    buffer: EventBuffer,
) -> Need:
    trip, passes = trips.state[row], trips.passes[row]
    prefetch_ahead(index.queries, passes[: trip.passes])
    leg = leg_between(as_point(trip.vertex), as_point(move.position), move.time - move.departed, context.tolerances)
    while True:
        run = _next_run(trip, move, leg, context)
        if not run.size:
            break
        if context.verdicts:
            region = _region(regions, run.samples, 0, context)
            if region < 0:
                return Need.REGION
            gates = regions.trees[region, FIRST_SAMPLES]
            work.counts[0].passes_refused += _follow(index, gates, trips, row, run, move, context, buffer)
        _append(trips, row, run.samples, run.size)
        if not has_room(buffer):
            return Need.ROOM
    close_leg(index.queries, trip, passes, leg, move, context.tolerances, buffer)
    trip.along += distance(leg.start, leg.end)
    assign(trip.vertex, leg.end)
    if trip.samples - trip.reported < context.report_every:
        return Need.NOTHING
    return Need.NOTHING if _report(index, regions, trips, row, move, context, work, buffer) else Need.REGION


@kernel
def advance(
    moves: Array,
    index: SearchIndex,
    regions: Regions,
    trips: Trips,
    rows: Rows,
    context: LoopContext,
    work: Workspace,
    buffer: EventBuffer,
) -> tuple[int, int]:
    """Apply moves in order. Return how many are done, and what is needed to go on."""
    for done, move in enumerate(moves):
        if not has_room(buffer):
            return done, Need.ROOM.value
        row = rows.of_object[move.object]
        if row == NO_TRIP:
            row = _begin(trips, rows, move)
        drop_changed(index.queries, trips.state[row], trips.passes[row])
        if move.kind in (Move.START.value, Move.LEG.value):
            need = _travel(index, regions, trips, row, move, context, work, buffer)
            if need != Need.NOTHING:
                return done, need.value
        else:
            complete_arrived(index.queries, trips.state[row], trips.passes[row], move, context.tolerances, buffer)
        if move.kind == Move.END.value:
            _finish(trips, rows, move, context, buffer)
    return len(moves), Need.NOTHING.value
