"""Newcomers: the queries that the track has just run along and that the verdict is not weighing yet, nearest first."""

from typing import Any, NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Record, record
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.lanes import LANES, bits, first_lane, root
from stream_core.compiled.scalars import float32, float64, int64
from stream_core.compiled.vectors import Point, cosine, distance, dot, minus
from stream_core.index.eligibility import Subject, is_eligible
from stream_core.index.queries import NO_LINK, Queries, prefetch_samples, sample_at, shuffled_before, way_between
from stream_core.index.tree import TreeMemory, begin_walk, leaf_chords, next_leaf, owner, probe_around
from stream_core.stages.completion import SAME_DIRECTION
from stream_core.stages.placement import nearest_on
from stream_core.stages.tolerances import Tolerances

_STRAIGHT_SHARE, _LEAST_BLOCK_COSINE = 0.9, 0.25
_WINDS_STEPS = 8  # by which a query may be longer than the direct way, and still be quick to check
NEWCOMER = record(query="i4", position="f4", offset_m="f4")


class Stretch(NamedTuple):
    """The track from the last verdict to this one, and the least and most steps that a query along it may take."""

    start: Point
    end: Point
    least: float
    most: float


class NewcomerSearch(NamedTuple):
    stretch: Stretch
    subject: Subject
    reach: float  # metres from the stretch's end
    marks: Array  # by query number; those that hold `mark` are passed over
    mark: int
    pending: Array  # the memory of a walk through the index
    found: Array


@inline
def _is_nearer(queries: Queries, number: int, position: float, offset_m: float, other: Record) -> bool:
    if offset_m != other.offset_m:
        return bool(offset_m < other.offset_m)
    return bool(position < other.position) if number == other.query else shuffled_before(queries, number, other.query)


@inline
def _enter(queries: Queries, found: Array, count: int, number: int, position: float, offset_m: float) -> int:
    at = 0
    while at < count and found[at].query != number:
        at += 1
    at = min(at, len(found) - 1)
    if at < count and not _is_nearer(queries, number, position, offset_m, found[at]):
        return count
    count = max(count, at + 1)
    while at and _is_nearer(queries, number, position, offset_m, found[at - 1]):
        found[at] = found[at - 1]
        at -= 1
    found[at].query, found[at].position, found[at].offset_m = number, position, offset_m
    return count


@inline
def _runs_along(queries: Queries, query: Record, stretch: Stretch, position: float, tolerances: Tolerances) -> bool:
    """Whether the query passes the stretch's start before `position`, and runs the same way from there."""
    at = min(int64(position), query.own_count - 1)
    moved = minus(stretch.end, stretch.start)
    # Half of all queries on a street run the other way, which shows without reading further.
    if cosine(way_between(queries, query, at, at + 1), moved) < -SAME_DIRECTION:
        return False
    # Nearly always, the start is among the sixteen segments where a direct way has it.
    latest = at - stretch.least
    direct = at - 2 * stretch.least - _WINDS_STEPS
    for attempt in range(2):
        span = (at - stretch.most, latest) if attempt else (direct, min(direct + LANES - 1, latest))
        within = tolerances.corridor if attempt else tolerances.noise
        offset_m, before = nearest_on(queries, query, stretch.start, span, within, tolerances.step)
        if offset_m < np.inf:
            return bool(cosine(way_between(queries, query, int64(before), at), moved) > SAME_DIRECTION)
    return False


@inline
def _leads_elsewhere(chord: Point, moved: Point, step: float, margin: float) -> Any:
    """Whether a block with this chord is straight, and runs across or against the way that the object moved."""
    length = root(dot(chord, chord))
    is_straight = length >= (_STRAIGHT_SHARE + margin) * LANES * step
    return is_straight & (dot(chord, moved) < length * ((_LEAST_BLOCK_COSINE - margin) * root(dot(moved, moved))))


@inline
def _block_leads(queries: Queries, query: Record, first: int, stretch: Stretch, step: float) -> bool:
    chord = way_between(queries, query, first, min(first + LANES, query.count - 1))
    return not _leads_elsewhere(chord, minus(stretch.end, stretch.start), step, 0.0)


@inline
def _try_block(
    queries: Queries, search: NewcomerSearch, number: int, first: int, count: int, tolerances: Tolerances
) -> int:
    """Enter a query if the stretch ends on the sixteen segments from `first`. Return how many are found now."""
    query, found = queries.table[number], search.found
    within = found[count - 1].offset_m * 1.0001 + 1e-9 if count == len(found) else search.reach
    span = float64(first), float64(first + LANES - 1)
    offset_m, position = nearest_on(queries, query, search.stretch.end, span, within, tolerances.step)
    is_near = offset_m <= search.reach and _block_leads(queries, query, first, search.stretch, tolerances.step)
    if is_near and _runs_along(queries, query, search.stretch, position, tolerances):
        return _enter(queries, found, count, number, float32(position), float32(offset_m))
    return count


@inline
def _search_plans(queries: Queries, search: NewcomerSearch, tolerances: Tolerances) -> int:
    link, count = search.subject.plans, 0
    while link != NO_LINK:
        number, link, first = queries.plan_links[link].query, queries.plan_links[link].next, 0
        if search.marks[number] == search.mark or not is_eligible(queries, number, search.subject):
            continue
        while first < queries.table[number].own_count:
            away = distance(sample_at(queries, queries.table[number], first), search.stretch.end)
            too_far = (away - search.reach) / tolerances.step
            if too_far <= LANES:
                count = _try_block(queries, search, number, first, count, tolerances)
            first += int64(min(max(too_far, LANES), 1e9)) & -LANES
    return count


@stage
def find_newcomers(
    queries: Queries, forest: TreeMemory, tree: Record, search: NewcomerSearch, tolerances: Tolerances
) -> int:
    """Fill `search.found`, and return how many. The result does not depend on the order of the index."""
    count = _search_plans(queries, search, tolerances) if search.subject.has_valid_plan else 0
    probe, frontier, found = probe_around(tree, search.stretch.end), begin_walk(search.pending, tree), search.found
    moved, behind = minus(search.stretch.end, search.stretch.start), int64(2 * search.stretch.least)
    while frontier:
        limit = 1.001 * (found[count - 1].offset_m if count == len(found) else search.reach) ** 2
        leaf, near, _, frontier = next_leaf(forest, search.pending, tree, probe, limit, frontier)
        # The index has the chords too, in float32. With a margin, it rules out only blocks that _try_block would.
        if near:
            near &= ~bits(_leads_elsewhere(leaf_chords(forest, leaf), moved, tolerances.step, 1e-3))
        wanted = 0
        while near:
            place, near = first_lane(near), near & (near - 1)
            number, block = owner(forest, leaf, place)
            if search.marks[number] != search.mark and is_eligible(queries, number, search.subject):
                prefetch_samples(queries, queries.table[number], block * LANES, LANES + 1)
                prefetch_samples(queries, queries.table[number], block * LANES - behind, LANES + 1)
                wanted |= 1 << place
        while wanted:
            (number, block), wanted = owner(forest, leaf, first_lane(wanted)), wanted & (wanted - 1)
            count = _try_block(queries, search, number, block * LANES, count, tolerances)
    return count
