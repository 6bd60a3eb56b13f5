"""Opening passes: a track that comes within the corridor of a query's start may be about to run it."""

import numpy as np

from stream_core.compiled.arrays import Array, Record
from stream_core.compiled.jit import inline
from stream_core.compiled.lanes import bits, first_bits, first_lane
from stream_core.compiled.vectors import distance, load_points, point_at, squared_distance
from stream_core.index.queries import Queries, prefetch_samples, sample_at, shuffled_before
from stream_core.index.tree import TreeMemory, begin_walk, next_leaf, owner, probe_around
from stream_core.stages.evidence import Leg, Tolerances, nearest_on
from stream_core.stages.verdict import is_listed

_ABREAST_STEPS = 16


@inline
def _is_young(state: Record, tolerances: Tolerances) -> bool:
    """Whether a pass is still near enough to its start to stand for a new one."""
    return bool(state.cursor <= tolerances.near_end)


@inline
def _has_pass(passes: Array, query: int, only_young: bool, tolerances: Tolerances) -> bool:
    for state in passes:  # noqa: SIM110, since numba has no generator expressions
        if state.query == query and (not only_young or _is_young(state, tolerances)):
            return True
    return False


@inline
def _goes_before(queries: Queries, one: int, other: int) -> bool:
    watched = queries.table[one].watch, queries.table[other].watch
    return bool(watched[0]) if watched[0] != watched[1] else shuffled_before(queries, one, other)


@inline
def _insert(queries: Queries, reached: Array, count: int, number: int) -> int:
    """Keep the first queries in a fixed order, so that the order of the index never shows. Return how many came."""
    for other in reached[:count]:
        if other == number:
            return count
    at = min(count, len(reached))
    while at and _goes_before(queries, number, reached[at - 1]):
        if at < len(reached):
            reached[at] = reached[at - 1]
        at -= 1
    if at < len(reached):
        reached[at] = number
    return count + 1


@inline
def find_starts(
    queries: Queries,
    forest: TreeMemory,
    tree: Record,
    samples: Array,
    count: int,
    passes: Array,
    tolerances: Tolerances,
    reached: Array,
) -> int:
    """List in `reached` the queries that start near these samples and have no young pass. Return how many there are.

    If there is no room for any, it stops at the first.
    """
    is_full = (
        len(passes) == len(reached) and not queries.watched[0] and _least_needed(queries, passes, False, tolerances) < 0
    )
    middle, found = point_at(samples, count // 2), 0
    reach = tolerances.corridor + max(
        distance(middle, point_at(samples, 0)), distance(middle, point_at(samples, count - 1))
    )
    probe, frontier = probe_around(tree, middle), begin_walk(forest, tree)
    while True:
        leaf, near, _, frontier = next_leaf(forest, tree, probe, reach**2, frontier)
        if not near:
            return found
        # Each start is fetched ahead of its turn, so that the reads overlap.
        ahead = near
        while ahead:
            number, ahead = owner(forest, leaf, first_lane(ahead))[0], ahead & (ahead - 1)
            prefetch_samples(queries, queries.table[number], 0, 1)
        while near:
            number, near = owner(forest, leaf, first_lane(near))[0], near & (near - 1)
            query = queries.table[number]
            squared = squared_distance(load_points(samples, 0), sample_at(queries, query, 0))
            is_near = bits(squared <= tolerances.corridor**2) & first_bits(count)
            if query.count and is_near and not _has_pass(passes, number, True, tolerances):
                found = _insert(queries, reached, found, number)
                if is_full:
                    return found


@inline
def _least_needed(queries: Queries, passes: Array, for_watch: bool, tolerances: Tolerances) -> int:
    """A pass that can give way to a new one, or -1."""
    for at in range(len(passes)):
        state = passes[at]
        if not (state.is_followed or _is_young(state, tolerances) or queries.table[state.query].watch):
            return at
    for at in range(len(passes) if for_watch else 0):
        if not queries.table[passes[at].query].watch:
            return at
    return -1


@inline
def open_passes(
    queries: Queries, trip: Record, passes: Array, hypotheses: Array, numbers: Array, tolerances: Tolerances
) -> int:
    """Open a pass for each of these queries while there is room. Return how many were opened."""
    for opened, number in enumerate(numbers):
        query, at = queries.table[number], trip.passes
        if at < len(passes):
            trip.passes += 1
        else:
            at = _least_needed(queries, passes, query.watch, tolerances)
            if at < 0:
                return opened
        state = passes[at]
        state.query, state.checksum, state.cursor, state.misses = number, query.checksum, 0.0, 0
        state.is_followed = is_listed(hypotheses, number)
        state.entered, state.to_end, state.target, state.count = np.inf, np.inf, np.nan, 0.0
    return len(numbers)


@inline
def hand_over(
    queries: Queries, state: Record, passes: Array, hypotheses: Array, leg: Leg, tolerances: Tolerances
) -> None:
    """Give a pass that strays from its query to a listed one that set out with it, found no room, and fits the leg."""
    own, at = queries.table[state.query], int(state.cursor)
    if not state.count or state.to_end < np.inf or own.watch:
        return
    for held in hypotheses:
        if (
            not held.is_listed
            or abs(held.cursor - at) > _ABREAST_STEPS
            or _has_pass(passes, held.query, False, tolerances)
        ):
            continue
        query = queries.table[held.query]
        if query.count and distance(sample_at(queries, query, 0), sample_at(queries, own, 0)) <= tolerances.noise:
            squared, offset = nearest_on(queries, query, leg.end, (at, at + leg.most), tolerances.noise, tolerances)
            if squared <= tolerances.noise**2:
                state.query, state.checksum, state.target = held.query, query.checksum, offset
                state.misses, state.is_followed = 0, True
                return
