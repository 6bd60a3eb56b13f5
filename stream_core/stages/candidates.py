"""A trip's candidates: the queries that it is being followed along, through progress and completion.

A query is a candidate while the verdict weighs it, while a run along it is under way, while it is one of the object's
plans, or while the object is on a detour from it.
"""

from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Record
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.lanes import LANES
from stream_core.compiled.scalars import int64
from stream_core.compiled.vectors import as_point, minus
from stream_core.index.eligibility import Subject, is_eligible, is_valid
from stream_core.index.queries import NO_LINK, Queries, prefetch_samples
from stream_core.stages.completion import (
    DONE,
    NONE,
    RUNNING,
    CompletedRun,
    approach,
    complete,
    has_arrived,
    is_under_way,
    update_run,
)
from stream_core.stages.events import EventBuffer, Kind, post
from stream_core.stages.lookback import begin_at, forget_paused, look_back, pause_run
from stream_core.stages.moves import Move
from stream_core.stages.placement import point_on
from stream_core.stages.progress import TERMINAL_LOOP_STEPS, advance, place_afresh, reset_progress
from stream_core.stages.tolerances import Leg, Tolerances
from stream_core.stages.waypoints import ARRIVED


class TripView(NamedTuple):
    """One trip's rows of the tables, and the move that it is taking."""

    trip: Record
    waypoints: Array
    candidates: Array
    known: Record  # the object's own record
    move: Record
    subject: Subject


@inline
def find_candidate(view: TripView, number: int) -> int:
    for at in range(view.trip.candidates):
        if view.candidates[at].query == number:
            return at
    return -1


@inline
def start_candidate(queries: Queries, view: TripView, at: int, number: int, blank: Record) -> Record:
    """Make a candidate anew, in a place that is free or is to be given up."""
    view.candidates[at], view.trip.candidates = blank, max(view.trip.candidates, at + 1)
    candidate = view.candidates[at]
    candidate.query, candidate.checksum, candidate.needs_lookback = number, queries.table[number].checksum, True
    return candidate


@inline
def is_special(query: Record) -> bool:
    """Whether a query is completed without being in the verdict."""
    return bool(query.watch or query.is_plan)


@inline
def _counts_as_listed(queries: Queries, view: TripView, candidate: Record) -> bool:
    return bool(candidate.is_listed or queries.table[candidate.query].length <= view.trip.longest_unlisted)


@inline
def spare_place(queries: Queries, view: TripView, is_urgent: bool) -> int:
    """A free place, or else one that only an unlikely run holds, or -1. An urgent need takes an idle plan's too."""
    if view.trip.candidates < len(view.candidates):
        return int64(view.trip.candidates)
    for at, candidate in enumerate(view.candidates):
        is_kept = is_special(queries.table[candidate.query]) and (is_under_way(candidate) or not is_urgent)
        is_due = candidate.needs_lookback or (candidate.is_followed and has_arrived(candidate))
        if not (candidate.is_weighed or candidate.is_detour or is_kept or is_due):
            return at
    return -1


@inline
def sweep(queries: Queries, view: TripView) -> None:
    """Drop the candidates that are no longer needed."""
    kept = 0
    for at in range(view.trip.candidates):
        candidate = view.candidates[at]
        is_needed = candidate.is_weighed or candidate.is_detour or is_under_way(candidate)
        # Until the next verdict, looking back could find a run again that has just been completed.
        is_just_done = candidate.run == DONE and candidate.started + candidate.elapsed_s >= view.trip.judged_time
        is_needed = is_needed or is_just_done or queries.table[candidate.query].is_plan
        if candidate.is_listed or (is_needed and is_eligible(queries, candidate.query, view.subject)):
            if kept < at:
                view.candidates[kept] = candidate
            kept += 1
    view.trip.candidates = kept


@inline
def _announce(queries: Queries, view: TripView, candidate: Record, run: CompletedRun, buffer: EventBuffer) -> None:
    if run.is_complete and (candidate.is_followed or is_special(queries.table[candidate.query])):
        event = post(buffer, Kind.COMPLETED.value, view.move)
        event.query, event.started, event.distance = candidate.query, run.started, run.distance_m
        event.extent = min(run.elapsed_s, max(view.move.time - run.started, 0.0))


@inline
def _move_to_new_line(queries: Queries, view: TripView, candidate: Record, leg: Leg, tolerances: Tolerances) -> None:
    """The query has been replaced. A plan's run goes on along the new line, and any other's ends."""
    query = queries.table[candidate.query]
    heading = minus(leg.end, leg.start)
    is_on_it = place_afresh(queries, candidate, leg.start, heading, tolerances)
    is_on_it = is_on_it or place_afresh(queries, candidate, leg.end, heading, tolerances)
    candidate.checksum, candidate.is_replaced = query.checksum, not is_on_it
    if query.is_plan and is_on_it and is_under_way(candidate) and candidate.run >= RUNNING:
        candidate.run, candidate.entered = RUNNING, 0.0
        candidate.is_at_early_end = candidate.stood_at_early_end = False
    else:
        candidate.run, candidate.needs_lookback = NONE, query.is_plan


@inline
def _passes_start(queries: Queries, number: int, leg: Leg, tolerances: Tolerances) -> bool:
    return approach(leg, as_point(queries.table[number].start))[0] <= tolerances.corridor


@inline
def _is_false_start(queries: Queries, candidate: Record, leg: Leg, tolerances: Tolerances) -> bool:
    """Whether the object has come back to the start after a short way, as buses do from a layover down the road."""
    is_early = candidate.position <= min(TERMINAL_LOOP_STEPS, queries.table[candidate.query].length / 4)
    has_come_back = candidate.misses and candidate.is_weighed and candidate.position > 2 * tolerances.end_zone
    return bool(has_come_back and is_early and _passes_start(queries, candidate.query, leg, tolerances))


@stage
def follow_leg(queries: Queries, view: TripView, leg: Leg, tolerances: Tolerances, buffer: EventBuffer) -> bool:
    """Advance every candidate by a leg, and announce the runs that it completes. Return if any needs a look back."""
    candidates, is_back_at_start = view.candidates[: view.trip.candidates], False
    for candidate in candidates:
        prefetch_samples(queries, queries.table[candidate.query], int64(candidate.position), LANES)
    for candidate in candidates:
        if not is_eligible(queries, candidate.query, view.subject):
            candidate.run, candidate.offset_m, candidate.misses = NONE, np.inf, max(candidate.misses, 1)
            continue
        if candidate.checksum != queries.table[candidate.query].checksum:
            _move_to_new_line(queries, view, candidate, leg, tolerances)
        step = advance(queries, candidate, leg, tolerances)
        candidate.is_replaced &= not step.fits
        if _is_false_start(queries, candidate, leg, tolerances):
            reset_progress(candidate, 0.0, np.inf)
            candidate.run, candidate.misses, candidate.doubt = NONE, 1, 0
            candidate.needs_lookback = is_back_at_start = True
        elif is_under_way(candidate) or step.is_new_lap:
            # One that has arrived keeps its mark, since fixes beyond the end count against it in the verdict.
            # So does one that has been resumed, until the new trip's first verdict.
            has_called = has_arrived(candidate) or candidate.is_at_early_end or candidate.stood_at_early_end
            candidate.is_followed &= has_called or view.trip.reported == 1
            candidate.is_followed |= _counts_as_listed(queries, view, candidate)
            _announce(queries, view, candidate, update_run(queries, candidate, leg, step, tolerances), buffer)
        elif candidate.run == DONE or candidate.is_listed or queries.table[candidate.query].is_plan:
            candidate.needs_lookback |= _passes_start(queries, candidate.query, leg, tolerances)
            is_back_at_start |= candidate.needs_lookback
    return is_back_at_start


@stage
def add_plans(queries: Queries, view: TripView, leg: Leg, blank: Record, tolerances: Tolerances) -> None:
    """Make each valid plan a candidate. If there are too many, one that starts near the leg replaces an idle one."""
    link = view.subject.plans
    while link != NO_LINK:
        number, link = queries.plan_links[link].query, queries.plan_links[link].next
        is_missing = is_valid(queries.table[number], view.subject.time) and find_candidate(view, number) < 0
        at = spare_place(queries, view, _passes_start(queries, number, leg, tolerances)) if is_missing else -1
        if at >= 0:
            candidate = start_candidate(queries, view, at, number, blank)
            place_afresh(queries, candidate, leg.end, (0.0, 0.0, 0.0), tolerances)


@inline
def put_off_lookbacks(queries: Queries, view: TripView, is_crowded: bool, tolerances: Tolerances) -> None:
    """Most queries of a crowd fall away before their end, and the others are found there. So none is looked at yet."""
    for candidate in view.candidates[: view.trip.candidates]:
        if candidate.needs_lookback or candidate.awaits_lookback:
            query = queries.table[candidate.query]
            can_wait = query.length - candidate.position > 2 * tolerances.end_zone and not query.lap
            candidate.awaits_lookback = is_crowded and can_wait and not is_special(query)
            candidate.needs_lookback = not candidate.awaits_lookback


@stage
def look_back_for_new(
    queries: Queries, view: TripView, since: float, trial: Record, tolerances: Tolerances, buffer: EventBuffer
) -> None:
    for candidate in view.candidates[: view.trip.candidates]:
        if candidate.needs_lookback:
            candidate.needs_lookback = candidate.awaits_lookback = False
            run = look_back(queries, view.trip, view.waypoints, (candidate, trial), since, view.known, tolerances)
            candidate.is_followed = _counts_as_listed(queries, view, candidate)
            _announce(queries, view, candidate, run, buffer)


@stage
def complete_arrived(queries: Queries, view: TripView, buffer: EventBuffer) -> None:
    """The object has halted or ended its trip, so a run that came near its end will get no nearer."""
    for candidate in view.candidates[: view.trip.candidates]:
        query = queries.table[candidate.query]
        is_early = candidate.run == RUNNING and (candidate.is_at_early_end or candidate.stood_at_early_end)
        candidate.stood_at_early_end |= is_early
        is_over = has_arrived(candidate) or (is_early and view.move.kind == Move.END.value)
        if is_over and query.count and query.checksum == candidate.checksum:
            candidate.is_followed |= candidate.is_listed
            _announce(queries, view, candidate, complete(candidate), buffer)


@stage
def pause_longest_run(queries: Queries, view: TripView, is_short: bool) -> None:
    """The trip has broken off. Keep the way of the run that began first, for the next trip to go on with."""
    chosen = -1
    for at in range(view.trip.candidates):
        candidate, query = view.candidates[at], queries.table[view.candidates[at].query]
        is_current = candidate.run == RUNNING and query.count and query.checksum == candidate.checksum
        is_earlier = chosen < 0 or candidate.started < view.candidates[chosen].started
        if is_current and is_earlier and (candidate.is_listed or is_special(query)):
            chosen = at
    trip, known = view.trip, view.known
    if chosen >= 0 and trip.waypoints > 1:
        run = view.candidates[chosen]
        start = point_on(queries, queries.table[run.query], run.entered)
        pause_run(trip, view.waypoints, begin_at(trip, view.waypoints, start, run.started), known, view.move.time)
        known.paused_squares, known.paused_weight, known.paused_checksum = run.squares, run.weight, run.checksum
    elif not is_short:
        forget_paused(known)
    elif view.waypoints[ARRIVED, 0] < 0:  # it took up a paused run, and was too short to get any further with it
        pause_run(trip, view.waypoints, 0, known, view.move.time)
    elif not known.paused_count:  # it may have been too short for its run to be noticed
        known.paused_weight = 0.0
        pause_run(trip, view.waypoints, 0, known, view.move.time)
