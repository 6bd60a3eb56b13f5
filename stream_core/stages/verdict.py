"""The verdict: which queries best explain the trip so far. It reads the candidates' progress at each report.

Evidence is the reporting fixes themselves, not the straight lines between them, which cut corners. Each adds to a
query's doubt by how far off it is, and then all doubts are lowered until the least is zero. Doubt is capped and slowly
fades, so old evidence can be overturned.

Only queries below the cap are weighed one by one. All others share the trip's `outsider_doubt`. That grows only when
the index has shown that no outsider fits, so a query that found no room comes in later at no loss.
"""

from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Record
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.scalars import int64
from stream_core.compiled.vectors import as_point, assign, distance
from stream_core.index.eligibility import is_eligible
from stream_core.index.queries import Queries
from stream_core.index.tree import TreeMemory
from stream_core.stages.candidates import TripView, find_candidate, spare_place, start_candidate
from stream_core.stages.completion import DONE, NONE, RUNNING, is_under_way
from stream_core.stages.nearby_queries import NEWCOMER, NewcomerSearch, Stretch, find_newcomers
from stream_core.stages.progress import has_left, reset_progress
from stream_core.stages.tolerances import Tolerances, most_steps

MISS = 20  # the doubt from a fix outside the corridor
CAP = 70
LIST_WITHIN = 10
KEEP_WITHIN = 19  # the gap between these two stops a verdict from flapping
FADE = 1  # forgiven for each fix that fits, so one odd stretch does not part near-identical routes for good
SHORTEST_STRETCH_STEPS = 4  # over less, noise can reverse a stretch
REPORTS_TO_LEAVE = 2
_CHALLENGERS = 12  # the most newcomers at a time that are too doubted to be listed


class VerdictMemory(NamedTuple):
    """The working memory of `judge`."""

    newcomers: Array
    marks: Array  # by query number; it grows with the queries
    calls: Array  # one element, which gives each call a mark of its own


def new_verdict_memory(max_following: int) -> VerdictMemory:
    return VerdictMemory(np.zeros(max_following, NEWCOMER), np.zeros(0, np.int64), np.zeros(1, np.int64))


@inline
def longest_unlisted(view: TripView, tolerances: Tolerances) -> float:
    """The length in steps up to which a query may be completed although the verdict does not list it.

    That is any, while queries that found no room tie with the listed ones. While the verdict has the object in the
    middle of no query, it is those that can be over before the verdict notices them.
    """
    for candidate in view.candidates[: view.trip.candidates]:
        if candidate.is_listed and (candidate.run == NONE or candidate.run == RUNNING):
            return np.inf if view.trip.outsider_doubt <= LIST_WITHIN else 0.0
    return tolerances.short_query_steps


@inline
def _doubt_from(offset_m: float, tolerances: Tolerances) -> int:
    excess = (offset_m - tolerances.noise) / (tolerances.corridor - tolerances.noise)
    return int64(MISS * min(max(excess, 0.0), 1.0) + 0.5)


@inline
def _is_past_end(queries: Queries, candidate: Record, slack: float, tolerances: Tolerances) -> bool:
    """Whether the object has come to the end of an open query and gone on, or back."""
    query = queries.table[candidate.query]
    is_at_end = query.length - candidate.position <= 2 * tolerances.end_zone and not query.lap
    has_gone_on = candidate.run == DONE and candidate.offset_m - slack > 2 * tolerances.noise
    is_off_it = candidate.misses or candidate.has_leapt or has_gone_on
    return bool(is_at_end and is_off_it and not is_under_way(candidate))


@inline
def _forget_history_after_end(queries: Queries, view: TripView, slack: float, tolerances: Tolerances) -> None:
    """Once the object has finished all that it followed, its way so far says nothing about what it follows next."""
    candidates, has_finished = view.candidates[: view.trip.candidates], False
    for candidate in candidates:
        if candidate.is_listed and not _is_past_end(queries, candidate, slack, tolerances):
            return
        has_finished |= candidate.is_listed
    if has_finished:
        view.trip.outsider_doubt = 0
        for candidate in candidates:
            candidate.is_weighed, candidate.doubt = candidate.is_weighed and not candidate.is_listed, 0


@inline
def _weigh(
    queries: Queries, view: TripView, slack: float, memory: VerdictMemory, tolerances: Tolerances
) -> tuple[int, int]:
    """Add the fix's doubt to each weighed candidate. Return how many no outsider could beat, and the least doubt."""
    unbeatable, least = 0, CAP + MISS
    for candidate in view.candidates[: view.trip.candidates]:
        candidate.was_listed, has_leapt, candidate.has_leapt = candidate.is_listed, candidate.has_leapt, False
        candidate.missed_reports = min(candidate.missed_reports + 1, 100) if candidate.misses else 0
        candidate.is_weighed = candidate.is_weighed and is_eligible(queries, candidate.query, view.subject)
        if not candidate.is_weighed:
            continue
        offset_m = np.inf if has_leapt else candidate.offset_m - slack
        candidate.doubt = max(
            candidate.doubt + _doubt_from(offset_m, tolerances) - FADE * (offset_m <= tolerances.noise), 0
        )
        least = min(least, candidate.doubt)
        if not candidate.misses:
            unbeatable += candidate.doubt <= view.trip.outsider_doubt
            memory.marks[candidate.query] = memory.calls[0]
    return unbeatable, least


@inline
def _best_previous(view: TripView) -> int:
    """The least doubted of the candidates that the last verdict listed, or -1."""
    best = -1
    for at in range(view.trip.candidates):
        candidate = view.candidates[at]
        if candidate.was_listed and (best < 0 or _rank(candidate) < _rank(view.candidates[best])):
            best = at
    return best


@inline
def _rank(candidate: Record) -> int:
    return int64(candidate.doubt + 1000 * candidate.missed_reports + 1_000_000 * (not candidate.is_weighed))


@inline
def _make_room(view: TripView, doubt: int, kept: int, tolerances: Tolerances) -> bool:
    """Make room for a query of this doubt, if need be by giving up one that is more doubted. Return if it has."""
    worst, count = -1, 0
    for at in range(view.trip.candidates):
        candidate = view.candidates[at]
        count += candidate.is_weighed
        if candidate.is_weighed and at != kept and (worst < 0 or candidate.doubt >= view.candidates[worst].doubt):
            worst = at
    if count < tolerances.max_following:
        return True
    if worst < 0 or view.candidates[worst].doubt <= doubt:
        return False
    view.candidates[worst].is_weighed = False
    return True


@inline
def _admit(
    queries: Queries, view: TripView, newcomers: Array, slack: float, blank: Record, tolerances: Tolerances
) -> bool:
    """Weigh these queries from now on. Return whether there was room for all."""
    kept = _best_previous(view)
    for newcomer in newcomers:
        doubt = view.trip.outsider_doubt + _doubt_from(newcomer.offset_m - slack, tolerances)
        at = find_candidate(view, newcomer.query)
        if at >= 0 and view.candidates[at].is_weighed:
            doubt = min(doubt, view.candidates[at].doubt)
        elif not _make_room(view, doubt, kept, tolerances):
            return False
        if at < 0:
            at = spare_place(queries, view, True)
            if at < 0:
                return False
            start_candidate(queries, view, at, newcomer.query, blank).misses = 1
        candidate = view.candidates[at]
        if has_left(candidate, tolerances) and newcomer.offset_m > 0.75 * tolerances.corridor:
            continue
        if candidate.misses or not is_under_way(candidate):
            reset_progress(candidate, newcomer.position, newcomer.offset_m)
            candidate.run, candidate.needs_lookback = DONE if candidate.run == DONE else NONE, True
        candidate.is_weighed, candidate.doubt, candidate.missed_reports, candidate.is_replaced = True, doubt, 0, False
        candidate.last_fit = view.move.time - view.trip.started
    return True


@inline
def _choose_listed(view: TripView, outsider: int, tolerances: Tolerances) -> None:
    """Lower all doubts by the least, go on weighing the queries below the cap, and choose those to list."""
    candidates, least, best = view.candidates[: view.trip.candidates], outsider, _best_previous(view)
    for candidate in candidates:
        if candidate.is_weighed and candidate.is_detour and not candidate.misses:
            candidate.doubt = 0
        least = min(least, candidate.doubt) if candidate.is_weighed else least
    is_any_kept = False
    for candidate in candidates:
        candidate.doubt = max(candidate.doubt - least, 0)
        if candidate.was_listed:
            candidate.is_listed = candidate.doubt <= KEEP_WITHIN and candidate.missed_reports < REPORTS_TO_LEAVE
        else:
            candidate.is_listed = candidate.doubt <= LIST_WITHIN and not candidate.misses
        candidate.is_listed &= candidate.is_weighed
        is_any_kept |= candidate.was_listed and candidate.is_listed
    # A query that the object has not left is not given up all at once, since that would tell of a detour.
    if best >= 0 and not is_any_kept and candidates[best].is_weighed:
        candidates[best].is_listed = candidates[best].missed_reports < REPORTS_TO_LEAVE
    for candidate in candidates:
        is_like_outsider = candidate.doubt >= (min(outsider - least, CAP) if candidate.missed_reports else CAP)
        candidate.is_weighed &= candidate.is_listed or not is_like_outsider
    view.trip.outsider_doubt = min(outsider - least, CAP - MISS * tolerances.is_placing)


@stage
def judge(
    queries: Queries,
    index: tuple[TreeMemory, Record, Array],
    view: TripView,
    memory: VerdictMemory,
    blank: Record,
    tolerances: Tolerances,
) -> bool:
    """Update the verdict with the move's fix, and return True, unless that is too near the last one judged.

    `index` is the trees' memory, the tree of the region there, and the memory for a walk through it.
    """
    trip, start, end = view.trip, as_point(view.trip.judged_at), as_point(view.move.position)
    metres, slack = distance(start, end), max(view.move.accuracy - tolerances.noise, 0.0)
    if metres < SHORTEST_STRETCH_STEPS * tolerances.step:
        return False
    seconds = view.move.time - trip.judged_time + 60.0 * trip.has_whole_minutes
    stretch = Stretch(
        start, end, np.floor(metres / tolerances.step / 2), np.floor(most_steps(metres, seconds, tolerances))
    )
    assign(trip.judged_at, end)
    trip.judged_time, memory.calls[0] = view.move.time, memory.calls[0] + 1
    _forget_history_after_end(queries, view, slack, tolerances)
    (unbeatable, least), outsider = _weigh(queries, view, slack, memory, tolerances), int64(trip.outsider_doubt)
    headroom = CAP + min(least, outsider + MISS) - outsider
    # Any part of a crowd of ties is as good an answer as another, so a small one is followed.
    few = tolerances.max_following if tolerances.is_placing else (tolerances.max_following + 3) // 4
    places = few if trip.is_crowded else tolerances.max_following
    # The index is asked only if a query from it could get below the cap, and only once the queries that none could
    # beat take up less than a quarter of the places.
    if headroom > 0 and 4 * unbeatable < places:
        reach = tolerances.noise + (tolerances.corridor - tolerances.noise) * min(headroom / MISS, 1.0)
        can_tie = headroom >= CAP - KEEP_WITHIN
        newcomers = memory.newcomers[: places - unbeatable if can_tie else min(places - unbeatable, _CHALLENGERS)]
        search = NewcomerSearch(stretch, view.subject, reach, memory.marks, memory.calls[0], index[2], newcomers)
        found = find_newcomers(queries, index[0], index[1], search, tolerances)
        is_full = found == len(newcomers)
        if can_tie:
            trip.is_crowded = is_full and _doubt_from(newcomers[found - 1].offset_m - slack, tolerances) <= LIST_WITHIN
            found = few - unbeatable if trip.is_crowded else found
        had_room = _admit(queries, view, newcomers[:found], slack, blank, tolerances) and not is_full
        outsider += _doubt_from(np.inf if had_room else newcomers[found - 1].offset_m - slack, tolerances)
    _choose_listed(view, outsider, tolerances)
    return True
