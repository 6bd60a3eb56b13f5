"""The k nearest of many trajectories. A candidate gets a DTW only if its bound does not exceed the k-th best cost.

`scan` is the paper's search, in an order that the caller gives. `best_bound_first` keeps pages and trajectories in one
heap and always works on the one with the lowest bound, tightening it a stage at a time. It thus runs the fewest DTWs
that its bounds allow; those that it needs whatever the others give are run together.
Both keep every tie with the k-th best, for the caller to settle by name.

A search only reads the trajectories and their index. It writes to its own `SearchMemory`, so threads can share them.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_core.compiled import heap
from stream_core.compiled.arrays import Array, Floats, record
from stream_core.compiled.jit import inline, kernel, stage
from stream_core.compiled.lanes import HALF, LANES, as_half, bits, first_lane, lane, shifted
from stream_core.compiled.vectors import load_points, minus, point_at, store_points
from stream_core.geometry.segmenter import segment_end
from stream_core.search.whole.band_envelope import (
    UNROTATED,
    ZERO,
    QueryEnvelope,
    as_axes,
    cost_bound,
    enclose,
    new_query_envelope,
    usual_tolerance,
)
from stream_core.search.whole.block_dtw import BlockMemory, block_costs, fill_lane, new_block_memory
from stream_core.search.whole.sketches import Pages, page_bounds, sketch_bounds, sketch_query

_SHORTEST = 2  # points in a segment; a wide band adds to it, so that the envelopes stay small
_SAME_ROOT = 1 + 1e-15  # costs this near each other may round to one distance, and so be a tie
FOUND = record(cost="f8", slot="i8")
COUNTS = record(found="i8", bounds="i8", dtws="i8")
_PAGE, _SKETCHED, _UNROTATED, _ROTATED = range(4)  # which bound an item in the heap has so far


class SearchMemory(NamedTuple):
    """The scratch memory of one search at a time."""

    query: Floats  # [axis, point]
    block: BlockMemory
    waiting: Array  # slots that get their DTWs together
    keogh: QueryEnvelope
    rotation: QueryEnvelope
    query_boxes: Floats
    queue: Array  # a heap, which needs room for every page and trajectory
    found: Array  # cheapest first; needs room for every trajectory
    counts: Array


def new_search_memory(length: int, band: int, pages: Pages) -> SearchMemory:
    return SearchMemory(
        query=as_axes(np.zeros((length, 3))),
        block=new_block_memory(length, HALF),
        waiting=np.zeros(HALF, np.int64),
        keogh=new_query_envelope(length, band, 1),
        rotation=new_query_envelope(length, band, math.ceil(length / (_SHORTEST + band // LANES))),
        query_boxes=np.zeros((2, len(pages.cuts) - 1, 3)),
        queue=np.zeros(0, np.int64),
        found=np.zeros(0, FOUND),
        counts=np.zeros(1, COUNTS),
    )


@inline
def load_query(work: SearchMemory, query: Floats) -> None:
    for first in range(0, work.keogh.length, LANES):
        store_points(work.query, first, load_points(query, first))


@stage
def unrotated_envelope(work: SearchMemory, pages: Pages) -> int:
    """Make the query's LB_Keogh envelope and its boxes for the index. Return how many rows the envelope fills."""
    rows = enclose(work.keogh, ZERO, work.query, ZERO, work.keogh.length, UNROTATED)
    sketch_query(pages.cuts, work.keogh, work.query, work.query_boxes)
    return rows


@stage
def _begin(work: SearchMemory) -> int:
    """Segment the query, and return how many rows its rotated envelopes fill."""
    counts, query, length = work.counts[0], work.query, work.rotation.length
    counts.found = counts.bounds = counts.dtws = 0
    tolerance, start, rows = usual_tolerance(query, length), ZERO, ZERO
    while start < length:
        end = segment_end(query, start, start + _SHORTEST + work.rotation.band // LANES, length, tolerance)
        rows = enclose(work.rotation, rows, query, start, end, minus(point_at(query, end - 1), point_at(query, start)))
        start = end
    return rows


@stage
def _measure(work: SearchMemory, stored: Floats, slots: Array, k: int, limit: float) -> float:
    """Run the DTWs of up to eight candidates, and return the k-th best cost after them."""
    counts, found, budgets = work.counts[0], work.found, as_half(-1.0, np.float64)
    for number, slot in enumerate(slots):
        fill_lane(work.block.block, number, stored[slot])
        budgets = shifted(budgets, 1, limit)  # the lanes that stay at -1 do not hold up an early abandon
    counts.dtws += len(slots)
    costs = block_costs(work.block, work.query, work.rotation.band, budgets)
    for number, slot in enumerate(slots):
        cost, rank = lane(costs, number), counts.found
        if cost > limit:
            continue
        while rank and found[rank - 1].cost > cost:
            found[rank] = found[rank - 1]
            rank -= 1
        found[rank].cost, found[rank].slot = cost, slot
        counts.found += 1
        limit = found[k - 1].cost * _SAME_ROOT if counts.found >= k else limit
    return limit


@inline
def _is_needed_anyway(work: SearchMemory, waiting: int, k: int, bound: float) -> bool:
    """Whether a bound will still be within the k-th best cost after so many more DTWs, whatever they give."""
    return waiting < k and (work.counts[0].found < k - waiting or bound <= work.found[k - waiting - 1].cost)


@kernel
def scan(work: SearchMemory, stored: Floats, order: Array, k: int) -> None:
    """Search these slots of `stored`, which is [slot, axis, point], one after another."""
    rows, limit = _begin(work), np.inf
    work.counts[0].bounds = len(order)
    for at in range(len(order)):
        if cost_bound(work.rotation, rows, stored[order[at]]) <= limit:
            limit = _measure(work, stored, order[at : at + 1], k, limit)


@stage
def _enqueue(queue: Array, size: int, bound: float, item: int, limit: float) -> int:
    # A key is a float32, which must not round upwards.
    key = max(bound * (1 - 1e-6) - 1e-37, 0.0)
    return heap.push(queue, size, key, item) if key <= limit else size


@kernel
def best_bound_first(work: SearchMemory, stored: Floats, pages: Pages, excluded: int, k: int) -> None:
    """Search every slot in the pages but the one that is `excluded`."""
    queue, query_boxes = work.queue, work.query_boxes
    rows, limit, size = _begin(work), np.inf, ZERO
    keogh_rows = unrotated_envelope(work, pages)
    for group in range(len(pages.boxes)):
        bounds = page_bounds(pages, group, query_boxes)
        in_use = bits(bounds < np.inf)
        while in_use:
            place, in_use = first_lane(in_use), in_use & (in_use - 1)
            size = _enqueue(queue, size, lane(bounds, place), (group * LANES + place) << 2 | _PAGE, limit)
    waiting = ZERO
    while waiting or (size and heap.least_key(queue) <= limit):
        if waiting and not (size and waiting < HALF and _is_needed_anyway(work, waiting, k, heap.least_key(queue))):
            limit, waiting = _measure(work, stored, work.waiting[:waiting], k, limit), ZERO
            continue
        item, size = heap.pop(queue, size)
        number, kind = item >> 2, item & 3
        if kind == _PAGE:
            for first in range(0, pages.sizes[number], LANES):
                bounds = sketch_bounds(pages, number, first, query_boxes)
                for place in range(min(pages.sizes[number] - first, LANES)):
                    slot = pages.slots[number, first + place]
                    if slot != excluded:
                        size = _enqueue(queue, size, lane(bounds, place), slot << 2 | _SKETCHED, limit)
        elif kind == _SKETCHED:
            size = _enqueue(queue, size, cost_bound(work.keogh, keogh_rows, stored[number]), item + 1, limit)
        elif kind == _UNROTATED:
            work.counts[0].bounds += 1
            size = _enqueue(queue, size, cost_bound(work.rotation, rows, stored[number]), item + 1, limit)
        else:
            work.waiting[waiting], waiting = number, waiting + 1


@kernel
def search_each(
    work: SearchMemory, stored: Floats, pages: Pages, queries: Floats, rows: Array, k: int, found: Array, counts: Array
) -> int:
    """Search for these `rows`, each a query's number and a slot to leave out, for as long as `found` has room.

    Each search adds its k nearest and their ties to `found`, and fills a row of `counts`. Return how many are done.
    """
    size = 0
    for number in range(len(rows)):
        if size + len(stored) > len(found):
            return number
        load_query(work, queries[rows[number, 0]])
        best_bound_first(work, stored, pages, rows[number, 1], k)
        counts[number] = work.counts[0]
        counts[number].found = 0
        for place in range(work.counts[0].found):
            if place < k or work.found[place].cost <= work.found[k - 1].cost * _SAME_ROOT:
                found[size] = work.found[place]
                size, counts[number].found = size + 1, place + 1
    return len(rows)
