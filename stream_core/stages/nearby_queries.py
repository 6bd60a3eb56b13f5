"""The queries that a leg runs along and that the verdict is not following yet, nearest first."""

from stream_core.compiled.arrays import Array, Record, record
from stream_core.compiled.jit import inline
from stream_core.compiled.lanes import LANES, first_lane, root
from stream_core.compiled.vectors import Point, dot, minus
from stream_core.index.queries import Queries, prefetch_samples, sample_at, shuffled_before
from stream_core.index.tree import TreeMemory, begin_walk, next_leaf, owner, probe_around
from stream_core.stages.evidence import Leg, Tolerances, nearest_on

NEWCOMER = record(query="i4", cursor="i4", squared="f4")
_LEAST_COSINE = 0.6


@inline
def _is_nearer(queries: Queries, number: int, cursor: int, squared: float, other: Record) -> bool:
    if squared != other.squared:
        return bool(squared < other.squared)
    return bool(cursor < other.cursor) if number == other.query else shuffled_before(queries, number, other.query)


@inline
def _enter(queries: Queries, newcomers: Array, count: int, number: int, cursor: int, squared: float) -> int:
    at = 0
    while at < count and newcomers[at].query != number:
        at += 1
    at = min(at, len(newcomers) - 1)
    if at < count and not _is_nearer(queries, number, cursor, squared, newcomers[at]):
        return count
    count = max(count, at + 1)
    while at and _is_nearer(queries, number, cursor, squared, newcomers[at - 1]):
        newcomers[at] = newcomers[at - 1]
        at -= 1
    newcomers[at].query, newcomers[at].cursor, newcomers[at].squared = number, cursor, squared
    return count


@inline
def _cosine(a: Point, b: Point) -> float:
    return float(dot(a, b) / root(dot(a, a) * dot(b, b)))


@inline
def _runs_along(queries: Queries, query: Record, leg: Leg, cursor: int, tolerances: Tolerances) -> bool:
    """Whether the query passes the leg's start before `cursor`, and gets from there to it in the leg's direction."""
    here, moved = sample_at(queries, query, cursor), minus(leg.end, leg.start)
    # Half of all queries on a street run the other way, which shows without reading further.
    if _cosine(minus(sample_at(queries, query, min(cursor + 1, query.count - 1)), here), moved) < -_LEAST_COSINE:
        return False
    span = cursor - leg.most, cursor + 1 - leg.least
    squared, offset = nearest_on(queries, query, leg.start, span, tolerances.corridor, tolerances)
    way = minus(here, sample_at(queries, query, int(offset)))
    return squared <= tolerances.corridor**2 and _cosine(way, moved) > _LEAST_COSINE


@inline
def find_newcomers(
    queries: Queries,
    forest: TreeMemory,
    tree: Record,
    leg: Leg,
    reach: float,
    tolerances: Tolerances,
    mark: int,
    newcomers: Array,
) -> int:
    """Fill `newcomers` with queries within `reach` of the leg's end, except those that bear `mark`. Return how many.

    The result does not depend on the order in which the index yields them.
    """
    probe, frontier, count, limit = probe_around(tree, leg.end), begin_walk(forest, tree), 0, reach**2
    while frontier:
        leaf, near, _, frontier = next_leaf(forest, tree, probe, limit, frontier)
        unmarked = 0
        while near:
            place, near = first_lane(near), near & (near - 1)
            number, block = owner(forest, leaf, place)
            if queries.table[number].mark != mark:
                prefetch_samples(queries, queries.table[number], block * LANES, LANES + 1)
                prefetch_samples(queries, queries.table[number], max(block * LANES - leg.most, 0), 2 * LANES)
                unmarked |= 1 << place
        while unmarked:
            (number, block), unmarked = owner(forest, leaf, first_lane(unmarked)), unmarked & (unmarked - 1)
            query = queries.table[number]
            squared, offset = nearest_on(
                queries, query, leg.end, (block * LANES, block * LANES + LANES), 0.0, tolerances
            )
            if squared > limit:
                continue
            cursor = int(offset)
            if _runs_along(queries, query, leg, cursor, tolerances):
                count = _enter(queries, newcomers, count, number, cursor, squared)
                limit = newcomers[count - 1].squared if count == len(newcomers) else limit
    return count
