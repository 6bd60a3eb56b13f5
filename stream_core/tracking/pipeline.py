"""The compiled loop from moves to events: resample, follow passes, search, judge, report.

It returns to Python when it needs a region built or more room for events. It does so before the step that needs
them has changed anything, so calling it again with the same move carries on where it stopped.
"""

from enum import IntEnum
from typing import NamedTuple

from stream_core.arrays import Array, Record
from stream_core.index.regions import BLOCKS, GATES, Regions, region_at
from stream_core.jit import inline, kernel, stage
from stream_core.lanes import LANES
from stream_core.resampling import sample_leg, samples_within
from stream_core.search.nearest import Library, Past, search
from stream_core.search.ranking import NO_QUERY
from stream_core.search.window import window_of
from stream_core.search.workspace import Workspace
from stream_core.tracking.cleaning import Move
from stream_core.tracking.events import Kind, Outbox, has_room, post
from stream_core.tracking.evidence import Leg, Scales, leg_between
from stream_core.tracking.gates import find_gates, open_passes
from stream_core.tracking.outline import extend_outline
from stream_core.tracking.passes import (
    Run,
    close_leg,
    complete_arrived,
    drop_changed,
    follow_samples,
    note_verdict,
    prefetch_ahead,
)
from stream_core.tracking.trips import NO_TRIP, Rows, Trips, free_row, take_row
from stream_core.tracking.verdict import Court, is_listed, judge
from stream_core.vectors import as_point, assign, distance, point_at, store_points


class Need(IntEnum):
    NOTHING = 0
    ROOM = 1
    REGION = 2  # at `Course.wanted`


class Course(NamedTuple):
    """The settings and working memory of the loop."""

    report_every: int
    verdicts: bool
    curved: bool
    scales: Scales
    court: Court
    samples: Array  # (3, LANES)
    reached: Array  # queries whose start is near those samples
    wanted: Array


@inline
def _region(regions: Regions, samples: Array, at: int, course: Course) -> int:
    region = region_at(regions, point_at(samples, at))
    if region < 0:
        assign(course.wanted, point_at(samples, at))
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
    library: Library, gates: Record, trips: Trips, row: int, run: Run, move: Record, course: Course, outbox: Outbox
) -> int:
    """Open and advance a trip's passes. Return how many found no room."""
    queries, trip, passes, scales = library.queries, trips.state[row], trips.passes[row], course.scales
    hypotheses, reached = trips.hypotheses[row, : trip.hypotheses], course.reached
    found = find_gates(queries, library.forest, gates, run.samples, run.size, passes[: trip.passes], scales, reached)
    opened = open_passes(queries, trip, passes, hypotheses, reached[:found], scales)
    follow_samples(queries, trip, passes, hypotheses, run, move, scales, outbox)
    return found - opened


@inline
def _next_run(trip: Record, move: Record, leg: Leg, course: Course) -> Run:
    """The move's next samples, if it has any left. The trip is not changed."""
    start, end, step = leg.start, leg.end, course.scales.step
    if not trip.samples:
        store_points(course.samples, 0, start)
        return Run(course.samples, 1, 1, move.time, 0.0, leg)
    length = distance(start, end)
    left = samples_within(trip.along + length, step) - trip.samples
    if left <= 0:
        return Run(course.samples, 0, 0, move.time, 0.0, leg)
    store_points(course.samples, 0, sample_leg(start, end, trip.along, trip.samples, step, course.curved))
    pace = (move.time - move.departed) / length
    time = move.departed + (trip.samples * step - trip.along) * pace
    return Run(course.samples, min(left, LANES), left, time, step * pace, leg)


@inline
def _list(hypotheses: Array, outbox: Outbox) -> tuple[int, int]:
    sizes, first = outbox.sizes[0], outbox.sizes[0].numbers
    for held in hypotheses:
        if held.is_listed:
            outbox.numbers[sizes.numbers] = held.query
            sizes.numbers += 1
    return first, sizes.numbers


@inline
def _update_verdict(
    library: Library, tree: Record, trips: Trips, row: int, move: Record, course: Course, outbox: Outbox
) -> tuple[int, int]:
    """Judge the trip, post any change, and return the range of the outbox's numbers that it now follows."""
    trip, hypotheses = trips.state[row], trips.hypotheses[row]
    previous = _list(hypotheses[: trip.hypotheses], outbox)
    judge(library.queries, library.forest, tree, trip, move.time, hypotheses, course.scales, course.court)
    following = _list(hypotheses[: trip.hypotheses], outbox)
    is_same = following[1] - following[0] == previous[1] - previous[0]
    for number in outbox.numbers[previous[0] : previous[1]]:
        is_same = is_same and is_listed(hypotheses[: trip.hypotheses], number)
    if is_same:
        outbox.sizes[0].numbers = previous[1]
        return previous
    note_verdict(trips.passes[row, : trip.passes], hypotheses[: trip.hypotheses])
    event = post(outbox, Kind.VERDICT, move)
    event.previous[0], event.previous[1] = previous
    event.following[0], event.following[1] = following
    return following


@inline
def _report(
    library: Library,
    regions: Regions,
    trips: Trips,
    row: int,
    move: Record,
    course: Course,
    work: Workspace,
    outbox: Outbox,
) -> bool:
    """Search and judge. Return False, with nothing changed, if a region is missing."""
    trip, ring, sizes = trips.state[row], trips.ring[row], outbox.sizes[0]
    region = _region(regions, ring, (trip.samples - 1) % ring.shape[1], course)
    if region < 0:
        return False
    tree, window = regions.trees[region, BLOCKS], window_of(ring, trip.samples)
    ranking = outbox.rankings[sizes.rankings]
    search(library, tree, window, Past(trips.memory[row], trips.cuts[row], trips.winners[row]), work, ranking)
    following = 0, 0
    if course.verdicts:
        following = _update_verdict(library, tree, trips, row, move, course, outbox)
    has_matched = ranking[0].query != NO_QUERY
    if has_matched or trip.has_matched or following[1] > following[0]:
        event = post(outbox, Kind.LIVE, move)
        event.row, event.window = move.row, window.length
        event.following[0], event.following[1] = following
        sizes.rankings += 1
    trip.reported, trip.has_matched = trip.samples, has_matched
    return True


@inline
def _finish(trips: Trips, rows: Rows, move: Record, course: Course, outbox: Outbox) -> None:
    row, sizes = rows.of_object[move.object], outbox.sizes[0]
    if trips.state[row].samples > course.report_every:
        post(outbox, Kind.TRIP, move).ending = move.ending
        outbox.ended[sizes.ended] = trips.state[row]
        for at in range(trips.outline.shape[1]):
            assign(outbox.outlines[sizes.ended, at], as_point(trips.outline[row, at]))
        sizes.ended += 1
    free_row(trips, rows, move.object)


@inline
def _travel(
    library: Library,
    regions: Regions,
    trips: Trips,
    row: int,
    move: Record,
    course: Course,
    work: Workspace,
    outbox: Outbox,
) -> Need:
    trip, passes = trips.state[row], trips.passes[row]
    prefetch_ahead(library.queries, passes[: trip.passes])
    leg = leg_between(as_point(trip.vertex), as_point(move.position), move.time - move.departed, course.scales)
    while True:
        run = _next_run(trip, move, leg, course)
        if not run.size:
            break
        if course.verdicts:
            region = _region(regions, run.samples, 0, course)
            if region < 0:
                return Need.REGION
            gates = regions.trees[region, GATES]
            work.counts[0].passes_refused += _follow(library, gates, trips, row, run, move, course, outbox)
        _append(trips, row, run.samples, run.size)
        if not has_room(outbox):
            return Need.ROOM
    close_leg(library.queries, trip, passes, leg, move, course.scales, outbox)
    trip.along += distance(leg.start, leg.end)
    assign(trip.vertex, leg.end)
    if trip.samples - trip.reported < course.report_every:
        return Need.NOTHING
    return Need.NOTHING if _report(library, regions, trips, row, move, course, work, outbox) else Need.REGION


@kernel
def advance(
    moves: Array,
    library: Library,
    regions: Regions,
    trips: Trips,
    rows: Rows,
    course: Course,
    work: Workspace,
    outbox: Outbox,
) -> tuple[int, int]:
    """Apply moves in order. Return how many are done, and what is needed to go on."""
    for done, move in enumerate(moves):
        if not has_room(outbox):
            return done, Need.ROOM.value
        row = rows.of_object[move.object]
        if row == NO_TRIP:
            row = _begin(trips, rows, move)
        drop_changed(library.queries, trips.state[row], trips.passes[row])
        if move.kind in (Move.START.value, Move.LEG.value):
            need = _travel(library, regions, trips, row, move, course, work, outbox)
            if need != Need.NOTHING:
                return done, need.value
        else:
            complete_arrived(library.queries, trips.state[row], trips.passes[row], move, course.scales, outbox)
        if move.kind == Move.END.value:
            _finish(trips, rows, move, course, outbox)
    return len(moves), Need.NOTHING.value
