"""The k nearest of many trajectories. A candidate gets a DTW only if its bound does not exceed the k-th best cost.

`scan` is the paper's search, in an order that the caller gives. `best_bound_first` keeps pages and trajectories in one
heap and always works on the one with the lowest bound, tightening it a stage at a time. It thus runs the fewest DTWs
that its bounds allow. Both keep every tie with the k-th best, for the caller to settle by name.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_core.compiled import heap
from stream_core.compiled.arrays import Array, Floats, record
from stream_core.compiled.jit import kernel, stage
from stream_core.compiled.lanes import LANES, bits, first_lane, lane
from stream_core.compiled.vectors import load_points, minus, point_at, store_points
from stream_core.geometry.dtw import DtwMemory, new_dtw_memory
from stream_core.geometry.segmenter import segment_end
from stream_core.search.whole.sketches import Pages, page_bounds, sketch_bounds, sketch_query
from stream_core.search.whole.tube import (
    UNROTATED,
    ZERO,
    QueryEnvelope,
    cost_bound,
    enclose,
    new_query_envelope,
    usual_tolerance,
)
from stream_core.search.whole.warping import cost_within

_SHORTEST = 2  # points in a segment; a wide band adds to it, so that the envelopes stay small
_SAME_ROOT = 1 + 1e-15  # costs this near each other may round to one distance, and so be a tie
_FOUND = record(cost="f8", slot="i8")
_TALLY = record(found="i8", bounds="i8", dtws="i8")
_PAGE, _SKETCHED, _UNROTATED, _ROTATED = range(4)  # what an item in the heap is, and so where its bound is from


class SearchMemory(NamedTuple):
    warp: DtwMemory  # its `a` is the query
    keogh: QueryEnvelope
    rotation: QueryEnvelope
    probe: Floats
    frontier: Array  # needs room for every page and trajectory
    found: Array  # cheapest first; needs room for every trajectory
    tally: Array


def new_workspace(length: int, band: int, pages: Pages) -> SearchMemory:
    return SearchMemory(
        warp=new_dtw_memory(length, band, np.float64),
        keogh=new_query_envelope(length, band, 1),
        rotation=new_query_envelope(length, band, math.ceil(length / (_SHORTEST + band // LANES))),
        probe=np.zeros((2, len(pages.cuts) - 1, 3)),
        frontier=np.zeros(0, np.int64),
        found=np.zeros(0, _FOUND),
        tally=np.zeros(1, _TALLY),
    )


@stage
def _begin(work: SearchMemory) -> int:
    """Segment the query, and return how many rows its rotated envelopes fill."""
    tally, query, length = work.tally[0], work.warp.a, work.rotation.length
    tally.found = tally.bounds = tally.dtws = 0
    tolerance, start, rows = usual_tolerance(query, length), ZERO, ZERO
    while start < length:
        end = segment_end(query, start, start + _SHORTEST + work.rotation.band // LANES, length, tolerance)
        rows = enclose(work.rotation, rows, query, start, end, minus(point_at(query, end - 1), point_at(query, start)))
        start = end
    return rows


@stage
def _measure(work: SearchMemory, shelf: Floats, slot: int, k: int, limit: float) -> float:
    """Run a candidate's DTW, and return the k-th best cost after it."""
    tally, found, length, band = work.tally[0], work.found, work.rotation.length, work.rotation.band
    for first in range(0, length, LANES):
        store_points(work.warp.b, band + first, load_points(shelf[slot], first))
    tally.dtws += 1
    cost = cost_within(work.warp, length, band, limit)
    if cost > limit:
        return limit
    rank = tally.found
    while rank and found[rank - 1].cost > cost:
        found[rank] = found[rank - 1]
        rank -= 1
    found[rank].cost, found[rank].slot = cost, slot
    tally.found += 1
    return float(found[k - 1].cost) * _SAME_ROOT if tally.found >= k else limit


@kernel
def scan(work: SearchMemory, shelf: Floats, order: Array, k: int) -> None:
    """Search these slots of `shelf`, which is [slot, axis, point], one after another."""
    rows, limit = _begin(work), np.inf
    work.tally[0].bounds = len(order)
    for slot in order:
        if cost_bound(work.rotation, rows, shelf[slot]) <= limit:
            limit = _measure(work, shelf, slot, k, limit)


@stage
def _queue(frontier: Array, size: int, bound: float, item: int, limit: float) -> int:
    # A key is a float32, which must not round upwards.
    key = max(bound * (1 - 1e-6) - 1e-37, 0.0)
    return heap.push(frontier, size, key, item) if key <= limit else size


@kernel
def best_bound_first(work: SearchMemory, shelf: Floats, pages: Pages, excluded: int, k: int) -> None:
    """Search every slot in the pages but the one that is `excluded`."""
    query, frontier, probe = work.warp.a, work.frontier, work.probe
    rows, limit, size = _begin(work), np.inf, ZERO
    keogh_rows = enclose(work.keogh, ZERO, query, ZERO, work.keogh.length, UNROTATED)
    sketch_query(pages.cuts, work.keogh, query, probe)
    for group in range(len(pages.boxes)):
        bounds = page_bounds(pages, group, probe)
        in_use = bits(bounds < np.inf)
        while in_use:
            place, in_use = first_lane(in_use), in_use & (in_use - 1)
            size = _queue(frontier, size, lane(bounds, place), (group * LANES + place) << 2 | _PAGE, limit)
    while size and heap.least_key(frontier) <= limit:
        item, size = heap.pop(frontier, size)
        number, kind = item >> 2, item & 3
        if kind == _PAGE:
            for first in range(0, pages.sizes[number], LANES):
                bounds = sketch_bounds(pages, number, first, probe)
                for place in range(min(pages.sizes[number] - first, LANES)):
                    slot = pages.slots[number, first + place]
                    if slot != excluded:
                        size = _queue(frontier, size, lane(bounds, place), slot << 2 | _SKETCHED, limit)
        elif kind == _SKETCHED:
            size = _queue(frontier, size, cost_bound(work.keogh, keogh_rows, shelf[number]), item + 1, limit)
        elif kind == _UNROTATED:
            work.tally[0].bounds += 1
            size = _queue(frontier, size, cost_bound(work.rotation, rows, shelf[number]), item + 1, limit)
        else:
            limit = _measure(work, shelf, number, k, limit)
