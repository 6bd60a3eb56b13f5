"""The verdict: which queries best explain the trip so far.

Evidence is the reporting fixes themselves, not the straight lines between them, which cut corners. A query explains a
fix by passing near it, further along than it passed the fix before. Each fix adds to a query's doubt by how far off it
is, and then all doubts are lowered until the least is zero. Doubt is capped, so old evidence can be overturned.

Only queries below the cap are kept, as hypotheses. All others share the trip's `outsider_doubt`. When there are more
hypotheses than room, that stays as low as the worst one kept, so a query that was crowded out returns at no loss.
"""

import math
import os
from typing import NamedTuple

import numpy as np

from stream_core.arrays import Array, Record, record
from stream_core.index.queries import Queries, named_before, sample_at
from stream_core.index.tree import Forest, begin_walk, next_leaf, probe_around
from stream_core.jit import inline, stage
from stream_core.lanes import LANES, first_lane
from stream_core.settings import MatchSettings
from stream_core.tracking.nearness import nearest_on
from stream_core.vectors import Point, as_point, assign, distance

_P = [float(x) for x in os.environ.get("VP", "20 50 15 25 1.6 2 2").split()]
_MISS = int(_P[0])  # the doubt from a fix outside the corridor
_CAP = int(_P[1])
_LIST_WITHIN, _KEEP_WITHIN = int(_P[2]), int(_P[3])  # the gap between these stops a verdict from flapping
_NOISE_SIGMAS = _P[4]
_MISSES_TO_LEAVE = int(_P[5])
_GONE_CORRIDORS = _P[6]

# A route may wind between two fixes: up to this many times their distance, and this many steps more.
_WINDING, _WINDING_STEPS = 3, 48

_WEIGHED = record(query="i4", cursor="i4", doubt="i4", misses="i4", was_listed="?", squared="f4")
_HELD = -1.0  # as `squared`, marks a query that was a hypothesis already


class Scales(NamedTuple):
    step: float
    corridor: float
    noise: float
    weighed: Array  # working memory


class Leg(NamedTuple):
    """From one reporting fix to the next, with the least and most steps that a route may take for it."""

    start: Point
    end: Point
    least: int
    most: int


def new_scales(settings: MatchSettings) -> Scales:
    noise = min(_NOISE_SIGMAS * settings.sigma, settings.corridor / 2)
    return Scales(settings.step, settings.corridor, noise, np.zeros(settings.max_following, _WEIGHED))


@inline
def steps_for(start: Point, end: Point, step: float) -> tuple[int, int]:
    """The least and most steps that a query may take between two fixes that are on it."""
    steps = distance(start, end) / step
    return int(steps / 2), int(_WINDING * steps) + _WINDING_STEPS


@inline
def misses_after(misses: int, squared: float, corridor: float) -> int:
    """Count the fixes in a row that are off a query. One that is far off counts for two."""
    if squared <= corridor**2:
        return 0
    return min(misses + (_MISSES_TO_LEAVE if squared > (_GONE_CORRIDORS * corridor) ** 2 else 1), 100)


@inline
def has_left(misses: int) -> bool:
    return misses >= _MISSES_TO_LEAVE


@inline
def _doubt_from(squared: float, scales: Scales) -> int:
    excess = (math.sqrt(squared) - scales.noise) / (scales.corridor - scales.noise)
    return int(_MISS * min(max(excess, 0.0), 1.0) + 0.5)


@inline
def _carry_on(queries: Queries, held: Record, leg: Leg, scales: Scales, entry: Record) -> None:
    """Weigh a hypothesis by the way ahead of where it last had the object."""
    query, high = queries.table[held.query], held.cursor + leg.most * min(held.misses + 1, 8)
    squared, offset = nearest_on(queries, query, leg.end, min(held.cursor + leg.least, query.count - 2), high)
    is_loop = distance(sample_at(queries, query, 0), sample_at(queries, query, query.count - 1)) <= scales.corridor
    if high >= query.count and is_loop:
        next_lap = nearest_on(queries, query, leg.end, 0, high - query.count)
        squared, offset = next_lap if next_lap[0] < squared else (squared, offset)
    entry.query, entry.was_listed, entry.squared = held.query, held.is_listed, _HELD
    entry.misses = misses_after(held.misses, squared, scales.corridor)
    entry.cursor = held.cursor if entry.misses else int(offset)
    entry.doubt = held.doubt + _doubt_from(squared, scales)


@inline
def _is_worse(queries: Queries, entry: Record, doubt: int, squared: float, query: int) -> bool:
    if (entry.doubt, entry.squared) != (doubt, squared):
        return bool((entry.doubt, entry.squared) > (doubt, squared))
    return named_before(queries, query, entry.query)


@inline
def _worst(queries: Queries, weighed: Array) -> int:
    worst = 0
    for i in range(1, len(weighed)):
        if _is_worse(queries, weighed[i], weighed[worst].doubt, weighed[worst].squared, weighed[worst].query):
            worst = i
    return worst


@inline
def _consider(queries: Queries, number: int, block: int, leg: Leg, doubt: int, scales: Scales, count: int) -> int:
    """Weigh a query afresh where one of its blocks passes the fix. Return the new number of entries."""
    query, weighed = queries.table[number], scales.weighed
    squared, offset = nearest_on(queries, query, leg.end, block * LANES, block * LANES + LANES)
    if squared > scales.corridor**2:
        return count
    cursor, doubt = int(offset), doubt + _doubt_from(squared, scales)
    if nearest_on(queries, query, leg.start, cursor - leg.most, cursor + 1 - leg.least)[0] > scales.corridor**2:
        return count
    at = 0
    while at < count and weighed[at].query != number:
        at += 1
    if at < count:
        entry = weighed[at]
        if (doubt, squared, cursor) < (entry.doubt, entry.squared, entry.cursor) or entry.misses:
            entry.doubt, entry.cursor, entry.misses = min(doubt, entry.doubt), cursor, 0
            entry.squared = min(entry.squared, squared) if entry.squared == _HELD else squared
        return count
    if count == len(weighed):
        at = _worst(queries, weighed)
        if not _is_worse(queries, weighed[at], doubt, squared, number):
            return count
    entry = weighed[at]
    entry.query, entry.cursor, entry.doubt, entry.squared = number, cursor, doubt, squared
    entry.misses, entry.was_listed = 0, False
    return max(count, at + 1)


@inline
def _admit_outsiders(
    queries: Queries, forest: Forest, tree: Record, leg: Leg, doubt: int, scales: Scales, count: int
) -> int:
    probe, frontier, limit = probe_around(tree, leg.end), begin_walk(forest, tree), scales.corridor
    while True:
        if count == len(scales.weighed):
            worst = scales.weighed[_worst(queries, scales.weighed)]
            if (worst.doubt, worst.squared) < (doubt, 0.0):
                return count
            limit = scales.corridor if worst.squared == _HELD else math.sqrt(worst.squared)
        # A block's last step runs on to the first sample of the next.
        leaf, near, _, frontier = next_leaf(forest, tree, probe, (limit + 1.5 * scales.step) ** 2, frontier)
        if not near:
            return count
        while near:
            place, near = first_lane(near), near & (near - 1)
            number, block = forest.owners[leaf, 0, place], forest.owners[leaf, 1, place]
            count = _consider(queries, number, block, leg, doubt, scales, count)


@inline
def _least_doubt(weighed: Array, outsider: int) -> int:
    least = outsider + _MISS
    for entry in weighed:
        least = min(least, entry.doubt)
    return least


@inline
def _settle(queries: Queries, trip: Record, hypotheses: Array, weighed: Array) -> None:
    """Lower all doubts by the least, keep the queries below the cap, and choose those to list."""
    least, outsider = _least_doubt(weighed, trip.outsider_doubt), trip.outsider_doubt + _MISS
    if len(weighed) == len(hypotheses):
        outsider = min(outsider, weighed[_worst(queries, weighed)].doubt)
    trip.outsider_doubt, trip.hypotheses = min(outsider - least, _CAP), 0
    for entry in weighed:
        doubt = entry.doubt - least
        if doubt < _CAP:
            kept = hypotheses[trip.hypotheses]
            kept.query, kept.cursor, kept.doubt, kept.misses = entry.query, entry.cursor, doubt, entry.misses
            if entry.was_listed:
                kept.is_listed = doubt <= _KEEP_WITHIN and not has_left(entry.misses)
            else:
                kept.is_listed = doubt <= _LIST_WITHIN and not entry.misses
            trip.hypotheses += 1


@stage
def judge(queries: Queries, forest: Forest, tree: Record, trip: Record, hypotheses: Array, scales: Scales) -> None:
    """Update a trip's hypotheses with its latest vertex. `tree` is of the region there."""
    start, end = as_point(trip.judged_at), as_point(trip.vertex)
    leg, count = Leg(start, end, *steps_for(start, end, scales.step)), 0
    for held in hypotheses[: trip.hypotheses]:
        if queries.table[held.query].count:
            _carry_on(queries, held, leg, scales, scales.weighed[count])
            count += 1
    # While a hypothesis fits well, no outsider can get below the cap, and the index need not be asked.
    if trip.outsider_doubt - _least_doubt(scales.weighed[:count], trip.outsider_doubt) < _CAP:
        count = _admit_outsiders(queries, forest, tree, leg, trip.outsider_doubt, scales, count)
    _settle(queries, trip, hypotheses, scales.weighed[:count])
    assign(trip.judged_at, end)


@inline
def is_listed(hypotheses: Array, query: int) -> bool:
    for held in hypotheses:  # noqa: SIM110, since numba has no generator expressions
        if held.query == query and held.is_listed:
            return True
    return False
