"""Asking early for the memory that coming moves will read. In a large fleet, little of it is in the CPU's cache.

Each step reads only what the step before has asked for, one move earlier.
"""

from stream_core.compiled.arrays import Array, Record
from stream_core.compiled.jit import inline
from stream_core.compiled.lanes import LANES, prefetch, prefetch_row
from stream_core.compiled.scalars import int64
from stream_core.index.queries import NO_LINK, Queries, prefetch_samples
from stream_core.state.records import WAYPOINT_FIELDS
from stream_core.state.trips import Trips


@inline
def _prefetch_trip(queries: Queries, trips: Trips, row: int, link: int) -> None:
    prefetch_row(trips.state, row)
    prefetch(trips.places, row)
    prefetch(queries.plan_links, link)


@inline
def _prefetch_track(queries: Queries, trips: Trips, pool: Array, move: Record, link: int) -> None:
    row, trip = move.row, trips.state[move.row]
    prefetch_row(pool, trips.places[row].first)
    if link != NO_LINK:
        prefetch_row(queries.table, queries.plan_links[link].query)
    for field in range(WAYPOINT_FIELDS):
        prefetch(trips.waypoints, (row, field, trip.waypoints))
    if move.is_vertex:
        prefetch(trips.vertices, (row, (trip.vertices - 1) % trips.vertices.shape[1], 0))
        prefetch_row(trips.ring, row)
        prefetch(trips.memory, row)
        prefetch(trips.cuts, (row, 0))
        prefetch(trips.winners, (row, 0, 0))


@inline
def _prefetch_query(queries: Queries, trips: Trips, pool: Array, row: int) -> None:
    if trips.state[row].candidates:
        candidate = pool[trips.places[row].first]
        prefetch_samples(queries, queries.table[candidate.query], int64(candidate.position) - LANES, 2 * LANES)


@inline
def prefetch_for(moves: Array, coming: Array, queries: Queries, trips: Trips, pool: Array, plans: Array) -> None:
    """`coming` has the numbers of the present move and the next three."""
    present, first, second, third = moves[coming[0]], moves[coming[1]], moves[coming[2]], moves[coming[3]]
    if third.row != second.row:
        _prefetch_trip(queries, trips, third.row, plans[third.slot])
    if second.row != first.row:
        _prefetch_track(queries, trips, pool, second, plans[second.slot])
    if first.row != present.row:
        _prefetch_query(queries, trips, pool, first.row)
