"""Runs that the verdict does not lead to, noticed by an end point of their query.

A track that passes the start of a watched query may be about to run it. One that passes the end of a query which need
not be listed (see `longest_unlisted`) may just have run it.
"""

from stream_core.compiled.arrays import Array, Record
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.lanes import LANES, first_lane
from stream_core.compiled.scalars import int64
from stream_core.compiled.vectors import Point, as_point, distance, minus, plus, scaled
from stream_core.index.eligibility import is_eligible
from stream_core.index.queries import Queries, shuffled_before
from stream_core.index.regions import END_POINTS, Regions, region_at
from stream_core.index.tree import begin_walk, next_leaf, owner, probe_around
from stream_core.stages.candidates import TripView, find_candidate, spare_place, start_candidate
from stream_core.stages.completion import approach, is_under_way
from stream_core.stages.lookback import has_passed_start
from stream_core.stages.tolerances import Leg, Tolerances

_LOOK_EVERY_STEPS = 2 * LANES  # every region reaches half this far beyond the corridor


@inline
def lookups_on(start: Point, end: Point, tolerances: Tolerances) -> int:
    """From how many points of a leg the index is asked for end points."""
    return 1 + int64(distance(start, end) / (_LOOK_EVERY_STEPS * tolerances.step))


@inline
def lookup_point(start: Point, end: Point, number: int, count: int) -> Point:
    return plus(start, scaled(minus(end, start), (number + 0.5) / count))


@inline
def _insert(queries: Queries, reached: Array, count: int, number: int) -> int:
    """Keep the first queries in a fixed order, so that the order of the index never shows. Return how many came."""
    for other in reached[:count]:
        if other == number:
            return count
    at = min(count, len(reached))
    while at and shuffled_before(queries, number, reached[at - 1]):
        if at < len(reached):
            reached[at] = reached[at - 1]
        at -= 1
    if at < len(reached):
        reached[at] = number
    return count + 1


@inline
def _may_be_run(queries: Queries, number: int, view: TripView, leg: Leg, tolerances: Tolerances) -> bool:
    query = queries.table[number]
    if not ((query.watch or query.length <= view.trip.longest_unlisted) and is_eligible(queries, number, view.subject)):
        return False
    point = as_point(query.start if query.watch else query.end)
    if approach(leg, point)[0] > tolerances.corridor:
        return False
    if not query.watch:
        # One look is enough, on the first leg that comes near the end while this query need not be listed.
        was_seen = query.length <= view.trip.was_longest_unlisted and distance(leg.start, point) <= tolerances.corridor
        if was_seen or not has_passed_start(query, view.trip, view.waypoints, tolerances):
            return False
    at = find_candidate(view, number)
    return at < 0 or not is_under_way(view.candidates[at])


@stage
def add_by_end_points(
    queries: Queries,
    regions: Regions,
    view: TripView,
    leg: Leg,
    memory: tuple[Array, Array, Record],
    tolerances: Tolerances,
) -> int:
    """Make candidates of the queries whose end point is near a leg. Return how many found no room.

    `memory` is that of a walk through the index, room for the queries found, and a blank candidate.
    """
    (pending, reached, blank), found, lookups = memory, 0, lookups_on(leg.start, leg.end, tolerances)
    for lookup in range(lookups):
        middle = lookup_point(leg.start, leg.end, lookup, lookups)
        tree = regions.trees[region_at(regions, middle), END_POINTS]
        probe, frontier = probe_around(tree, middle), begin_walk(pending, tree)
        limit = (tolerances.corridor + tolerances.step + 0.51 * leg.length / lookups) ** 2
        while frontier:
            leaf, near, _, frontier = next_leaf(regions.forest, pending, tree, probe, limit, frontier)
            while near:
                number, near = owner(regions.forest, leaf, first_lane(near))[0], near & (near - 1)
                if _may_be_run(queries, number, view, leg, tolerances):
                    found = _insert(queries, reached, found, number)
    refused = max(found - len(reached), 0)
    for number in reached[:found]:
        at = find_candidate(view, number)
        if at >= 0:
            view.candidates[at].needs_lookback = True
            continue
        at = spare_place(queries, view, False)
        if at >= 0:
            start_candidate(queries, view, at, number, blank)
        else:
            refused += 1
    return refused
