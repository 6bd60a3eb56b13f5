"""The verdict: which queries best explain the trip so far.

Evidence is the reporting fixes themselves, not the straight lines between them, which cut corners. A query explains a
fix by passing near it, further along than it passed the fix before. Each fix adds to a query's doubt by how far off it
is, and then all doubts are lowered until the least is zero. Doubt is capped and slowly fades, so old evidence can
be overturned.

Only queries below the cap are kept, as hypotheses. All others share the trip's `outsider_doubt`. That grows only when
the index has shown that no outsider fits, so a query that found no room among the hypotheses comes in later at no loss.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Record
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.lanes import LANES
from stream_core.compiled.vectors import as_point, assign, distance
from stream_core.index.queries import Queries, last_sample, prefetch_samples, sample_at
from stream_core.index.tree import TreeMemory
from stream_core.stages.evidence import Leg, Tolerances, has_left, leg_between, misses_after, nearest_on
from stream_core.stages.nearby_queries import NEWCOMER, find_newcomers

_MISS = 20  # the doubt from a fix outside the corridor
_CAP = 70
_LIST_WITHIN = 10
_KEEP_WITHIN = 19  # the gap between these two stops a verdict from flapping
_FADE = 1  # forgiven for each fix that fits, so one odd stretch does not part near-identical routes for good
_SHORTEST_LEG_STEPS = 4  # over less, noise can reverse a leg
_CHALLENGERS = 12  # the most newcomers at a time that are too doubted to be listed
_MISSES_SPANNED = 8  # the most fixes off a query after which it is looked for further along


class VerdictScratch(NamedTuple):
    """The working memory of `judge`."""

    newcomers: Array
    sitting: Array  # one element, which counts the calls


def new_verdict_scratch(max_following: int) -> VerdictScratch:
    return VerdictScratch(np.zeros(max_following, NEWCOMER), np.zeros(1, np.int64))


@inline
def _doubt_from(squared: float, tolerances: Tolerances) -> int:
    excess = (math.sqrt(squared) - tolerances.noise) / (tolerances.corridor - tolerances.noise)
    return int(_MISS * min(max(excess, 0.0), 1.0) + 0.5)


@inline
def _is_loop(queries: Queries, query: Record, tolerances: Tolerances) -> bool:
    return bool(distance(sample_at(queries, query, 0), last_sample(queries, query)) <= tolerances.corridor)


@inline
def _carry_on(queries: Queries, held: Record, leg: Leg, tolerances: Tolerances) -> None:
    """Weigh a hypothesis by the way ahead of where it last had the object."""
    query, high = queries.table[held.query], held.cursor + leg.most * min(held.misses + 1, _MISSES_SPANNED)
    squared, offset = nearest_on(
        queries, query, leg.end, (min(held.cursor + leg.least, query.count - 2), high), tolerances.noise, tolerances
    )
    if squared > tolerances.noise**2 and high >= query.count and _is_loop(queries, query, tolerances):
        next_lap = nearest_on(queries, query, leg.end, (0, high - query.count), tolerances.noise, tolerances)
        squared, offset = next_lap if next_lap[0] < squared else (squared, offset)
    held.misses = misses_after(held.misses, squared, tolerances)
    held.cursor = held.cursor if held.misses else int(offset)
    held.doubt = max(held.doubt + _doubt_from(squared, tolerances) - _FADE * (squared <= tolerances.noise**2), 0)


@inline
def _place_for(hypotheses: Array, count: int, query: int, doubt: int) -> int:
    """Where a newcomer goes: in its own place, a free one, or that of the most doubted. It is -1 if it is worse."""
    worst = 0
    for at in range(count):
        if hypotheses[at].query == query:
            return at
        worst = at if hypotheses[at].doubt >= hypotheses[worst].doubt else worst
    if count < len(hypotheses):
        return count
    return worst if hypotheses[worst].doubt > doubt else -1


@inline
def _admit(trip: Record, hypotheses: Array, newcomers: Array, tolerances: Tolerances) -> None:
    for newcomer in newcomers:
        doubt = trip.outsider_doubt + _doubt_from(newcomer.squared, tolerances)
        at = _place_for(hypotheses, trip.hypotheses, newcomer.query, doubt)
        if at < 0:
            return
        held = hypotheses[at]
        if at < trip.hypotheses and held.query == newcomer.query:
            held.doubt, held.misses = min(held.doubt, doubt), misses_after(held.misses, newcomer.squared, tolerances)
        else:
            held.query, held.doubt, held.misses, held.is_listed = newcomer.query, doubt, 0, False
        held.cursor, trip.hypotheses = newcomer.cursor, max(trip.hypotheses, at + 1)


@inline
def _least_doubt(hypotheses: Array, outsider: int) -> int:
    least = outsider
    for held in hypotheses:
        least = min(least, held.doubt)
    return least


@inline
def _settle(queries: Queries, trip: Record, hypotheses: Array, outsider: int) -> None:
    """Lower all doubts by the least, keep the queries below the cap, and choose those to list."""
    least, kept = _least_doubt(hypotheses, outsider), 0
    for held in hypotheses:
        held.doubt -= least
        if held.is_listed:
            held.is_listed = held.doubt <= _KEEP_WITHIN and not has_left(held.misses)
        else:
            held.is_listed = held.doubt <= _LIST_WITHIN and not held.misses
        if held.doubt < _CAP and queries.table[held.query].count:
            hypotheses[kept] = held
            kept += 1
    trip.outsider_doubt, trip.hypotheses = min(outsider - least, _CAP), kept


@inline
def _weigh(queries: Queries, hypotheses: Array, leg: Leg, outsider: int, mark: int, tolerances: Tolerances) -> int:
    """Weigh each hypothesis, and mark the queries that the fix is on. Return how many no outsider could beat."""
    for held in hypotheses:
        prefetch_samples(queries, queries.table[held.query], held.cursor + leg.least, LANES + 1)
    unbeatable = 0
    for held in hypotheses:
        if queries.table[held.query].count:
            _carry_on(queries, held, leg, tolerances)
        else:
            held.doubt, held.misses = _CAP + _MISS, 1
        if not held.misses:
            unbeatable += held.doubt <= outsider
            queries.table[held.query].mark = mark
    return unbeatable


@stage
def judge(
    queries: Queries,
    forest: TreeMemory,
    tree: Record,
    trip: Record,
    time: float,
    hypotheses: Array,
    tolerances: Tolerances,
    scratch: VerdictScratch,
) -> None:
    """Update a trip's hypotheses with its latest vertex. `tree` is of the region there."""
    leg = leg_between(as_point(trip.judged_at), as_point(trip.vertex), time - trip.judged_time, tolerances)
    if distance(leg.start, leg.end) < _SHORTEST_LEG_STEPS * tolerances.step:
        return
    scratch.sitting[0] += 1
    trip.judged_time, outsider, mark = time, trip.outsider_doubt, scratch.sitting[0]
    assign(trip.judged_at, leg.end)
    unbeatable = _weigh(queries, hypotheses[: trip.hypotheses], leg, outsider, mark, tolerances)
    headroom = _CAP + _least_doubt(hypotheses[: trip.hypotheses], outsider + _MISS) - outsider
    # The index is asked only if an outsider could get below the cap, and three quarters of the places are to be had.
    if headroom > 0 and 4 * unbeatable < len(hypotheses):
        reach = tolerances.noise + (tolerances.corridor - tolerances.noise) * min(headroom / _MISS, 1.0)
        room = len(hypotheses) - unbeatable
        room = room if headroom >= _CAP - _KEEP_WITHIN else min(room, _CHALLENGERS)
        found = find_newcomers(queries, forest, tree, leg, reach, tolerances, mark, scratch.newcomers[:room])
        _admit(trip, hypotheses, scratch.newcomers[:found], tolerances)
        is_crowded = found == room or trip.hypotheses == len(hypotheses)
        outsider += _doubt_from(scratch.newcomers[found - 1].squared, tolerances) if found and is_crowded else _MISS
    _settle(queries, trip, hypotheses[: trip.hypotheses], outsider)


@inline
def is_listed(hypotheses: Array, query: int) -> bool:
    for held in hypotheses:  # noqa: SIM110, since numba has no generator expressions
        if held.query == query and held.is_listed:
            return True
    return False
