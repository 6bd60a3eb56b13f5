"""LB_Rotation sums, kept up to date as segments enter and leave a track's window.

A candidate is a query on sixteen neighbouring diagonals: lane l pairs sample i of the trip with sample
i + diagonal + l of the query. That holds however the window moves, so a candidate lives on from report to report.

Column c is sample c + diagonal of the query. Its term is its least distance to the envelopes of the segments that
the band can pair it with. A candidate stores running totals of its terms, so each lane's sum is the difference of
two totals: a segment that enters lowers or adds the terms of the last few columns, and one that leaves costs nothing.
Totals are integers, rounded down, that wrap around. They cannot drift.

Terms that lie more than the band behind the newest sample are final. If those still in the window rule a candidate
out, it is not updated at all.

Candidates share one cache of fixed size. One that is evicted is summed afresh. Where a track leaves much of its window
behind with each fix, little could be used again, so it has only a few slots, which stay in the CPU's cache.
"""

from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Record, aligned_zeros, record
from stream_core.compiled.hashing import hash_of
from stream_core.compiled.jit import inline
from stream_core.compiled.lanes import LANES, Lanes, as_lanes, lane, load, minimum, prefetch, shifted, store
from stream_core.geometry.envelope import envelope_gap
from stream_core.index.queries import Queries, offsets_from
from stream_core.search.live.window import Window

# `seen` is how many of the trip's samples the totals have taken in, and `visited` how many it had at the last look.
# The low halves of a serial and a diagonal tell a track's candidates apart, and let two keys fill a cache line.
_KEY = record(track="i8", query="i4", diagonal="i4", seen="i8", visited="i8")
_UNITS_PER_STEP = 64
_PASSING_SLOTS = 128


class Sums(NamedTuple):
    keys: Array
    totals: Array  # [slot, column % ring size], with the first LANES repeated at the end so that no load wraps
    unit: float  # of a term, in square metres
    ceiling: float  # of a term, in units, so that a window's sum fits 31 bits


class Segments(NamedTuple):
    envelopes: Array
    segment_of: Array  # for each point of the window
    is_level: bool  # no point has a height, and the envelopes are turned to lie on the ground


def _ring_size(window: int) -> int:
    return ((window + LANES - 3) // LANES + 2) * LANES


def slot_bytes(window: int) -> int:
    return _KEY.itemsize + 4 * (_ring_size(window) + LANES)


def new_sums(slots: int, window: int, step: float) -> Sums:
    totals = aligned_zeros((slots, _ring_size(window) + LANES), np.int32)
    return Sums(aligned_zeros((slots,), _KEY), totals, (step / _UNITS_PER_STEP) ** 2, float(2**30 // window))


@inline
def slot_of(sums: Sums, track: int, query: Record, diagonal: int, is_kept: bool) -> int:
    slots = len(sums.keys) if is_kept else min(len(sums.keys), _PASSING_SLOTS)
    return hash_of(track, query.serial, diagonal) * slots >> 32


@inline
def prefetch_slot(sums: Sums, slot: int) -> None:
    prefetch(sums.keys, slot)
    for column in range(0, min(sums.totals.shape[1], 8 * LANES), LANES):
        prefetch(sums.totals, (slot, column))


@inline
def claim(sums: Sums, slot: int, track: int, query: Record, diagonal: int) -> Record:
    """The candidate's key. If another candidate had the slot, this one takes it over with nothing seen."""
    key = sums.keys[slot]
    if key.track != track or key.query != np.int32(query.serial) or key.diagonal != np.int32(diagonal):
        key.track, key.query, key.diagonal, key.seen, key.visited = track, query.serial, diagonal, 0, 0
    return key


@inline
def _place(sums: Sums, column: int) -> int:
    return int(np.int64(np.uint64(column) % np.uint64(sums.totals.shape[1] - LANES)))


@inline
def _running_totals(terms: Lanes, before: int) -> Lanes:
    terms += shifted(terms, 1, 0)
    terms += shifted(terms, 2, 0)
    terms += shifted(terms, 4, 0)
    return terms + shifted(terms, 8, 0) + before


@inline
def take_in(
    sums: Sums,
    slot: int,
    queries: Queries,
    query: Record,
    diagonal: int,
    window: Window,
    segments: Segments,
    rows: tuple[int, int],
    band: int,
) -> int:
    """Bring a candidate's totals up to date. `rows` is the first sample compared and the first not yet seen.

    Return how many envelopes were measured against.
    """
    (first, seen), last = rows, window.total - 1
    window_first, ring_size = window.total - window.length, sums.totals.shape[1] - LANES
    stored_end = seen + LANES - 2 if seen > first else 0
    start = max(seen - band, first) & -LANES
    place, measured = _place(sums, start), 0
    before = old_before = sums.totals[slot, place - 1 if place else ring_size - 1]
    for column in range(start, last + LANES - 1, LANES):
        is_stored = column < stored_end
        low = max(column - LANES + 1 - band, seen if is_stored else first) - window_first
        high = min(column + LANES - 1 + band, last) - window_first
        points = offsets_from(queries, query, column + diagonal, window.grid_origin)
        gaps = as_lanes(np.inf, np.float32)
        for segment in range(segments.segment_of[low], segments.segment_of[high] + 1):
            gaps = minimum(envelope_gap(segments.envelopes[segment], points, segments.is_level), gaps)
            measured += 1
        terms = as_lanes(minimum(gaps * (1.0 / sums.unit), sums.ceiling), np.int32)
        if is_stored:
            old = load(sums.totals, (slot, place))
            terms = minimum(terms, old - shifted(old, 1, old_before))
            old_before = lane(old, LANES - 1)
        totals = _running_totals(terms, before)
        store(sums.totals, (slot, place), totals)
        store(sums.totals, (slot, place or ring_size), totals)
        before, place = lane(totals, LANES - 1), (place + LANES if place + LANES < ring_size else 0)
    return measured


@inline
def sum_between(sums: Sums, slot: int, after: int, last: int) -> Lanes:
    """For each lane, the sum of the terms of the query samples that lie opposite rows `after + 1` to `last`."""
    difference = load(sums.totals, (slot, _place(sums, last))) - load(sums.totals, (slot, _place(sums, after)))
    return as_lanes(difference, np.float32) * sums.unit
