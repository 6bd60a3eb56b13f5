"""From a trip's candidates to events: verdicts, the progress in live reports, and a placement for every fix."""

import numpy as np

from stream_core.compiled.arrays import Array, Record
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.scalars import float64
from stream_core.compiled.vectors import Point, as_point, distance
from stream_core.index.eligibility import is_eligible
from stream_core.index.queries import Queries, named_before
from stream_core.stages.candidates import TripView
from stream_core.stages.detours import describe_detour, explain_leaving, give_up_detour
from stream_core.stages.events import EventBuffer, Kind, Leaving, Standing, post
from stream_core.stages.placement import nearest_on, offset_from
from stream_core.stages.tolerances import Tolerances, most_steps
from stream_core.stages.verdict import MISS


@inline
def list_following(view: TripView, buffer: EventBuffer) -> tuple[int, int]:
    """Add the listed queries to the buffer's numbers, and return their range."""
    sizes, first = buffer.sizes[0], buffer.sizes[0].numbers
    for candidate in view.candidates[: view.trip.candidates]:
        if candidate.is_listed:
            buffer.numbers[sizes.numbers] = candidate.query
            sizes.numbers += 1
    return first, sizes.numbers


@stage
def post_verdict(
    queries: Queries,
    view: TripView,
    previous: tuple[int, int],
    along: float,
    tolerances: Tolerances,
    buffer: EventBuffer,
) -> tuple[int, int]:
    """Post a verdict if the listed queries are no longer those in the range `previous`. Return their range."""
    kept, is_any_new, returned = 0, False, -1
    for at in range(view.trip.candidates):
        candidate = view.candidates[at]
        kept += candidate.is_listed and candidate.was_listed
        is_any_new |= candidate.is_listed and not candidate.was_listed
        returned = at if candidate.is_listed and candidate.is_detour else returned
    if returned < 0 and along - view.trip.detour_along > tolerances.longest_detour_m:
        give_up_detour(view)
    if not is_any_new and kept == previous[1] - previous[0]:
        return previous
    following, event = list_following(view, buffer), post(buffer, Kind.VERDICT.value, view.move)
    event.previous[0], event.previous[1] = previous
    event.following[0], event.following[1] = following
    event.query, event.reason = -1, Leaving.NOT.value
    if returned >= 0:
        describe_detour(queries, view, view.candidates[returned], event, tolerances)
    if not kept and previous[1] > previous[0]:
        explain_leaving(queries, view, along, event, tolerances)
    return following


@inline
def _standing(queries: Queries, candidate: Record) -> int:
    if candidate.is_listed:
        return Standing.FOLLOWED.value
    if candidate.is_detour:
        return Standing.LEFT_ON_DETOUR.value
    return Standing.OWN_PLAN.value if queries.table[candidate.query].is_plan else Standing.CANDIDATE.value


@stage
def _place(queries: Queries, view: TripView, candidate: Record, placement: Record, step: float) -> None:
    query, offset_m = queries.table[candidate.query], float64(candidate.offset_m)
    if offset_m == np.inf:
        offset_m = offset_from(queries, query, as_point(view.move.position), float64(candidate.position), step)
    placement.query, placement.standing = candidate.query, _standing(queries, candidate)
    placement.progress, placement.remaining = candidate.position * step, (query.length - candidate.position) * step
    placement.offset, placement.batch_row = offset_m, view.move.batch_row


@inline
def _is_better(queries: Queries, one: Record, other: Record) -> bool:
    if one.doubt != other.doubt:
        return bool(one.doubt < other.doubt)
    if one.offset_m != other.offset_m:
        return bool(one.offset_m < other.offset_m)
    return named_before(queries, one.query, other.query)


@stage
def list_progress(queries: Queries, view: TripView, best: Array, step: float, buffer: EventBuffer) -> tuple[int, int]:
    """Add the progress of a live report to the buffer, and return its range. `best` has room for k places."""
    sizes, first, count, candidates = buffer.sizes[0], buffer.sizes[0].progress, 0, view.candidates
    for at in range(view.trip.candidates):
        candidate = candidates[at]
        if not is_eligible(queries, candidate.query, view.subject):
            continue
        if candidate.is_detour or queries.table[candidate.query].is_plan:
            _place(queries, view, candidate, buffer.progress[sizes.progress], step)
            sizes.progress += 1
        elif candidate.is_listed and (count < len(best) or _is_better(queries, candidate, candidates[best[count - 1]])):
            rank = min(count, len(best) - 1)
            count = rank + 1
            while rank and _is_better(queries, candidate, candidates[best[rank - 1]]):
                best[rank], rank = best[rank - 1], rank - 1
            best[rank] = at
    for at in best[:count]:
        _place(queries, view, candidates[at], buffer.progress[sizes.progress], step)
        sizes.progress += 1
    return first, sizes.progress


@stage
def list_placements(
    queries: Queries, view: TripView, before: Point, tolerances: Tolerances, buffer: EventBuffer
) -> None:
    """Add where the move's fix lies on each likely query, and where the waypoint `before` it lay."""
    sizes = buffer.sizes[0]
    most = most_steps(distance(before, as_point(view.move.position)), view.move.unseen_s, tolerances)
    for candidate in view.candidates[: view.trip.candidates]:
        is_likely = candidate.is_weighed and not candidate.misses and candidate.doubt <= 2 * MISS
        is_wanted = is_likely or _standing(queries, candidate) != Standing.CANDIDATE.value
        query = queries.table[candidate.query]
        if is_wanted and query.checksum == candidate.checksum and is_eligible(queries, candidate.query, view.subject):
            placement, span = (
                buffer.placements[sizes.placements],
                (candidate.position - most, float64(candidate.position)),
            )
            _place(queries, view, candidate, placement, tolerances.step)
            if not (view.move.is_waypoint or candidate.misses):  # it has moved too little to advance the candidate
                ahead, here = (span[1], span[1] + 1.0), as_point(view.move.position)
                offset_m, position = nearest_on(queries, query, here, ahead, tolerances.corridor, tolerances.step)
                if offset_m < np.inf:
                    placement.progress, placement.offset = position * tolerances.step, offset_m
            offset_m, position = nearest_on(queries, query, before, span, tolerances.corridor, tolerances.step)
            placement.previous = position * tolerances.step if offset_m < np.inf else np.nan
            sizes.placements += 1
