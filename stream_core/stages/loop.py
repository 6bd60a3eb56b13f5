"""The compiled loop from moves to events: track, progress, completion, search, verdict, report.

It returns to Python when it needs a region built, or room for events or candidates. It does so before the move that
needs them has changed anything, so calling it again with that move carries on where it stopped.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Record
from stream_core.compiled.jit import inline, kernel, stage
from stream_core.compiled.vectors import Point, as_point, assign
from stream_core.index.eligibility import Subject, subject_at
from stream_core.index.queries import Queries
from stream_core.index.regions import BLOCKS, Regions, region_at
from stream_core.search.live.nearest import LastSearch, SearchIndex, search
from stream_core.search.live.ranking import NO_QUERY
from stream_core.search.live.window import window_of
from stream_core.search.live.workspace import Workspace
from stream_core.stages.candidates import (
    TripView,
    add_plans,
    complete_arrived,
    follow_leg,
    look_back_for_new,
    pause_longest_run,
    put_off_lookbacks,
    sweep,
)
from stream_core.stages.events import EventBuffer, Kind, has_room, post
from stream_core.stages.lookback import can_resume, forget_paused, resume_run
from stream_core.stages.moves import Ending, Move
from stream_core.stages.prefetching import prefetch_for
from stream_core.stages.reporting import list_following, list_placements, list_progress, post_verdict
from stream_core.stages.route_ends import add_by_end_points, lookup_point, lookups_on
from stream_core.stages.tolerances import Tolerances
from stream_core.stages.track import (
    Sampler,
    extend_track,
    finish_outline,
    last_sample_with,
    samples_with,
    start_track,
    track_length,
)
from stream_core.stages.verdict import SHORTEST_STRETCH_STEPS, VerdictMemory, judge, longest_unlisted
from stream_core.stages.waypoints import add_waypoint, go_to, leg_to, waypoint_at
from stream_core.state.candidate_pool import PoolShare, has_free_place, put_back, take_out
from stream_core.state.trips import Trips


class Need(IntEnum):
    NOTHING = 0
    ROOM = 1
    POOL = 2  # a free place for candidates
    REGION = 3  # at `LoopContext.wanted`


class LoopContext(NamedTuple):
    """The settings and working memory of the loop."""

    report_every: int
    verdicts: bool
    places_every_fix: bool
    tolerances: Tolerances
    sampler: Sampler
    verdict: VerdictMemory
    spares: Array  # two candidates: a blank one, and one for trials
    reached: Array  # queries whose end point is near a leg
    best: Array  # k places among a trip's candidates
    empty_tree: Array
    serial: Array  # one element, which numbers the trips for the cache of sums
    wanted: Array


class LoopTables(NamedTuple):
    """The matcher's tables, as one thread sees them."""

    searched: SearchIndex
    regions: Regions
    objects: Array  # this and the next are by slot
    plans: Array
    trips: Trips
    pool: PoolShare


@inline
def _is_built(regions: Regions, point: Point, context: LoopContext) -> bool:
    assign(context.wanted, point)
    return region_at(regions, point) >= 0


@inline
def _is_leg_built(regions: Regions, start: Point, end: Point, context: LoopContext) -> bool:
    lookups = lookups_on(start, end, context.tolerances)
    for lookup in range(lookups):  # noqa: SIM110, since numba has no generator expressions
        if not _is_built(regions, lookup_point(start, end, lookup, lookups), context):
            return False
    return True


@inline
def _needs_end_points(regions: Regions, view: TripView) -> bool:
    return bool(regions.has_watched or (view.trip.longest_unlisted and not view.subject.has_valid_plan))


@inline
def _can_search(regions: Regions, point: Point, subject: Subject, context: LoopContext) -> bool:
    """Whether the region that a search from a point needs is built. An object's plans need none."""
    return _is_built(regions, point, context) or (subject.has_valid_plan and not regions.has_watched)


@inline
def _tree_to_search(regions: Regions, subject: Subject, context: LoopContext) -> Record:
    """The tree for the point that `_can_search` was last asked about."""
    if subject.has_valid_plan and not regions.has_watched:
        return context.empty_tree[0]
    return regions.trees[region_at(regions, as_point(context.wanted)), BLOCKS]


@stage
def _begin(
    queries: Queries,
    regions: Regions,
    trips: Trips,
    view: TripView,
    context: LoopContext,
    pending: Array,
    buffer: EventBuffer,
) -> bool:
    """Return False, with nothing changed, if a region is missing."""
    trip, move, position, tolerances = view.trip, view.move, as_point(view.move.position), context.tolerances
    is_resumed, tree = context.verdicts and can_resume(view.known, move, tolerances), context.empty_tree[0]
    if is_resumed:
        if not _can_search(regions, position, view.subject, context):
            return False
        tree = _tree_to_search(regions, view.subject, context)
    trip.started = trip.judged_time = move.time
    trip.slack_m = max(move.accuracy - tolerances.noise, 0.0)
    assign(trip.judged_at, position)
    start_track(trip, trips.vertices[move.row], trips.ring[move.row], position)
    if not context.verdicts:
        return True
    since = move.time
    if is_resumed:
        since = resume_run(trip, view.waypoints, view.known, SHORTEST_STRETCH_STEPS * tolerances.step)
    add_waypoint(trip, view.waypoints, position, move.time)
    last = trip.waypoints - 1
    add_plans(queries, view, leg_to(trip, view.waypoints, last, last), context.spares[0], tolerances)
    # A resumed run may end before the first report, so its query is looked for at once, but not yet announced.
    judge(queries, (regions.forest, tree, pending), view, context.verdict, context.spares[0], tolerances)
    look_back_for_new(queries, view, since, context.spares[1], tolerances, buffer)
    for candidate in view.candidates[: trip.candidates]:
        candidate.is_listed = False
    return True


@inline
def _follow(
    queries: Queries, regions: Regions, view: TripView, context: LoopContext, work: Workspace, buffer: EventBuffer
) -> None:
    """Take a waypoint through progress and completion."""
    tolerances, blank = context.tolerances, context.spares[0]
    leg = go_to(view.trip, view.waypoints, view.move, tolerances)
    needs_end_points = _needs_end_points(regions, view)
    if follow_leg(queries, view, leg, tolerances, buffer) or view.subject.has_valid_plan or needs_end_points:
        add_plans(queries, view, leg, blank, tolerances)
        if needs_end_points:
            memory = work.frontier, context.reached, blank
            work.counts[0].passes_refused += add_by_end_points(queries, regions, view, leg, memory, tolerances)
        look_back_for_new(queries, view, leg.departed, context.spares[1], tolerances, buffer)
        sweep(queries, view)
    view.trip.was_longest_unlisted = view.trip.longest_unlisted


@stage
def _update_verdict(
    queries: Queries,
    index: tuple[object, Record, Array],
    view: TripView,
    along: float,
    context: LoopContext,
    buffer: EventBuffer,
) -> tuple[int, int]:
    """Judge the trip, post any change, and return the range of the buffer's numbers that it now follows."""
    following, since, tolerances = list_following(view, buffer), view.trip.judged_time, context.tolerances
    if view.trip.longest_unlisted == np.inf:  # every run that has ended since was found by its end point
        since = view.move.time
    if judge(queries, index, view, context.verdict, context.spares[0], tolerances):  # type: ignore[arg-type]
        following = post_verdict(queries, view, following, along, tolerances, buffer)
        put_off_lookbacks(queries, view, longest_unlisted(view, tolerances) == np.inf, tolerances)
        look_back_for_new(queries, view, since, context.spares[1], tolerances, buffer)
        sweep(queries, view)
    return following


@inline
def _report(
    index: SearchIndex,
    tree: Record,
    trips: Trips,
    view: TripView,
    context: LoopContext,
    work: Workspace,
    buffer: EventBuffer,
) -> None:
    trip, row, sizes = view.trip, view.move.row, buffer.sizes[0]
    if not trips.memory[row].serial:
        trips.memory[row].serial = context.serial[0] = context.serial[0] + 1
    window, ranking = window_of(index.queries, trips.ring[row], trip.samples), buffer.rankings[sizes.rankings]
    past = LastSearch(trips.memory[row], trips.cuts[row], trips.winners[row])
    search(view.subject, index, tree, window, past, work, ranking)
    following = progress = 0, 0
    if context.verdicts:
        along, walk = track_length(trip, trips.vertices[row]), (index.forest, tree, work.frontier)
        following = _update_verdict(index.queries, walk, view, along, context, buffer)
        progress = list_progress(index.queries, view, context.best, context.tolerances.step, buffer)
    has_matched = ranking[0].query != NO_QUERY
    if has_matched or trip.has_matched or following[1] > following[0] or progress[1] > progress[0]:
        event = post(buffer, Kind.LIVE.value, view.move)
        event.window = window.length
        event.following[0], event.following[1] = following
        event.progress[0], event.progress[1] = progress
        sizes.rankings += 1
    trip.reported, trip.has_matched = trip.samples, has_matched


@inline
def _finish(queries: Queries, trips: Trips, view: TripView, context: LoopContext, buffer: EventBuffer) -> None:
    move = view.move
    complete_arrived(queries, view, buffer)
    if move.ending == Ending.END.value:
        forget_paused(view.known)
    elif context.verdicts:
        put_off_lookbacks(queries, view, False, context.tolerances)
        look_back_for_new(queries, view, move.time, context.spares[1], context.tolerances, buffer)
        pause_longest_run(queries, view, view.trip.samples * context.tolerances.step <= context.tolerances.resume_m)
    if view.trip.samples > context.report_every:
        post(buffer, Kind.TRIP.value, move).reason = move.ending
        finish_outline(view.trip, trips.vertices[move.row], trips.outline[move.row], context.sampler)


@inline
def _take_fix(
    index: SearchIndex,
    regions: Regions,
    trips: Trips,
    view: TripView,
    context: LoopContext,
    work: Workspace,
    buffer: EventBuffer,
) -> bool:
    """Return False, with nothing changed, if a region is missing."""
    trip, move, here, queries = view.trip, view.move, as_point(view.move.position), index.queries
    vertices, tree, before = trips.vertices[move.row], context.empty_tree[0], here
    reports = (
        move.is_vertex and samples_with(trip, vertices, here, context.sampler) - trip.reported >= context.report_every
    )
    if reports:
        if not _can_search(regions, last_sample_with(trip, vertices, here, context.sampler), view.subject, context):
            return False
        tree = _tree_to_search(regions, view.subject, context)
    if move.is_waypoint:
        before = waypoint_at(trip, view.waypoints, trip.waypoints - 1)
        trip.longest_unlisted = longest_unlisted(view, context.tolerances)
        if _needs_end_points(regions, view) and not _is_leg_built(regions, before, here, context):
            return False
        _follow(queries, regions, view, context, work, buffer)
    if move.is_halt:
        complete_arrived(queries, view, buffer)
    if move.is_vertex:
        extend_track(trip, vertices, trips.outline[move.row], trips.ring[move.row], here, context.sampler)
    if reports:
        _report(index, tree, trips, view, context, work, buffer)
    if context.places_every_fix and not move.is_delayed:
        list_placements(queries, view, before, context.tolerances, buffer)
    return True


@inline
def _apply_move(move: Record, tables: LoopTables, context: LoopContext, work: Workspace, buffer: EventBuffer) -> int:
    """Return what is needed first, if anything. The trip's candidates are in the pool's working memory."""
    if not has_room(buffer):
        return Need.ROOM.value
    index, regions, trips, row = tables.searched, tables.regions, tables.trips, move.row
    subject = subject_at(index.queries, tables.plans[move.slot], move.time)
    view = TripView(
        trips.state[row], trips.waypoints[row], tables.pool.working, tables.objects[move.slot], move, subject
    )
    is_done = True
    if move.kind == Move.START.value:
        is_done = _begin(index.queries, regions, trips, view, context, work.frontier, buffer)
    elif move.kind == Move.END.value:
        _finish(index.queries, trips, view, context, buffer)
    else:
        is_done = _take_fix(index, regions, trips, view, context, work, buffer)
    return Need.NOTHING.value if is_done else Need.REGION.value


@stage
def _apply(
    moves: Array, order: Array, tables: LoopTables, context: LoopContext, work: Workspace, buffer: EventBuffer
) -> tuple[int, int]:
    trips, done, need = tables.trips, 0, Need.NOTHING.value
    while done < len(order) and need == Need.NOTHING.value:
        if not has_free_place(tables.pool):
            return done, Need.POOL.value
        row = moves[order[done]].row
        take_out(tables.pool, trips.places[row], trips.state[row].candidates)
        while done < len(order) and need == Need.NOTHING.value and moves[order[done]].row == row:
            if done + 3 < len(order):
                prefetch_for(moves, order[done:], tables.searched.queries, trips, tables.pool.candidates, tables.plans)
            need = _apply_move(moves[order[done]], tables, context, work, buffer)
            done += need == Need.NOTHING.value
        put_back(tables.pool, trips.places[row], trips.state[row].candidates)
    return done, need


@kernel
def advance(
    moves: Array, order: Array, tables: LoopTables, context: LoopContext, work: Workspace, buffer: EventBuffer
) -> tuple[int, int]:
    """Apply the moves whose numbers are in `order`. Return how many are done, and what is needed to go on."""
    # A kernel has its tuples by value, and would copy them for every call that it made in a loop.
    return _apply(moves, order, tables, context, work, buffer)
