"""Blocks, the unit of the index: the sixteen stretches of a query that end on consecutive samples.

Every warping path pairs the two last points and the two first points. So a block is described by two capsules, one
around the ends of its stretches and one around their starts.
"""

import numpy as np

from stream_core.compiled.arrays import Array, Record, record
from stream_core.compiled.jit import inline, kernel
from stream_core.compiled.lanes import LANES, greatest, lane_numbers, least, root, where
from stream_core.compiled.vectors import Point, assign, dot, minus, project
from stream_core.index.queries import Queries, load_samples, sample_at

ENDS, STARTS = 0, 1
# A capsule is the points within RADIUS of the chord that begins at FROM.
FROM, CHORD, RADIUS, CAPSULE_SIZE = 0, 3, 6, 7
BLOCK = record(capsules=("f4", (2, CAPSULE_SIZE)), query="i4", number="i4")

_FLOAT32_ERROR = 1e-6


@inline
def block_count(query: Record) -> int:
    return int(query.count + LANES - 1) // LANES


@inline
def end_point_of(query: Record) -> int:
    """The sample by which a run is noticed without the verdict: a watched query's first, and any other's last."""
    return 0 if query.watch else int(query.own_count - 1)


@inline
def block_box(queries: Queries, query: Record, number: int) -> tuple[Point, Point]:
    """The least and greatest coordinates of the ends of a block's stretches."""
    inside = lane_numbers(np.int64) < query.count - number * LANES
    x, y, z = load_samples(queries, query, number * LANES)
    any_x, any_y, any_z = sample_at(queries, query, number * LANES)
    x, y, z = where(inside, x, any_x), where(inside, y, any_y), where(inside, z, any_z)
    return (least(x), least(y), least(z)), (greatest(x), greatest(y), greatest(z))


@inline
def _fit_capsule(capsule: Array, queries: Queries, query: Record, first: int, last: int, origin: Point) -> None:
    start = sample_at(queries, query, first)
    chord = minus(sample_at(queries, query, last), start)
    squared, _ = project(minus(load_samples(queries, query, first), start), chord)
    radius = root(greatest(where(lane_numbers(np.int64) <= last - first, squared, 0.0)))
    start = minus(start, origin)
    assign(capsule[FROM:], start)
    assign(capsule[CHORD:], chord)
    capsule[RADIUS] = radius + _FLOAT32_ERROR * (radius + root(dot(start, start)) + root(dot(chord, chord)))


@inline
def describe(block: Record, queries: Queries, query_number: int, number: int, window: int, origin: Point) -> None:
    """Fill in block `number` of a query, relative to `origin`. Block -1 is `end_point_of` the query alone."""
    query = queries.table[query_number]
    block.query, block.number = query_number, number
    # A capsule runs on to the next block's first sample, so that together they cover the query's whole line.
    first, last = number * LANES, min(number * LANES + LANES, query.count - 1)
    if number < 0:
        first = last = end_point_of(query)
    for side in range(2):
        back = side * (window - 1)
        _fit_capsule(block.capsules[side], queries, query, max(first - back, 0), max(last - back, 0), origin)
    if query.count < window:
        # A short query is compared with less than the window, whose first point then says nothing.
        block.capsules[STARTS, RADIUS] = np.inf


@inline
def _middle(block: Record, axis: int) -> float:
    """One of six coordinates: three for the middle of each capsule."""
    side, along = divmod(axis, 3)
    return float(block.capsules[side, FROM + along] + np.float32(0.5) * block.capsules[side, CHORD + along])


@inline
def _widest_axis(blocks: Array, order: Array) -> int:
    widest, widest_spread = 0, -1.0
    for axis in range(6):
        low, high = np.inf, -np.inf
        for i in range(0, len(order), 1 + len(order) // 64):
            low, high = min(low, _middle(blocks[order[i]], axis)), max(high, _middle(blocks[order[i]], axis))
        if high - low > widest_spread:
            widest, widest_spread = axis, high - low
    return widest


@inline
def _select(blocks: Array, order: Array, axis: int, nth: int) -> None:
    """Quickselect: leave in order[:nth] the blocks that are lowest on this axis."""
    low, high = 0, len(order) - 1
    while low < high:
        pivot, left, right = _middle(blocks[order[nth]], axis), low, high
        while left <= right:
            while _middle(blocks[order[left]], axis) < pivot:
                left += 1
            while _middle(blocks[order[right]], axis) > pivot:
                right -= 1
            if left <= right:
                order[left], order[right] = order[right], order[left]
                left, right = left + 1, right - 1
        low, high = (left if right < nth else low), (right if nth < left else high)


@kernel
def group_alike(blocks: Array, order: Array) -> None:
    """Rearrange `order` as a k-d tree would, so that each aligned run of 16, 256, ... blocks lies close together."""
    span = LANES
    while span < len(order):
        span *= 2
    while span > LANES:
        for first in range(0, len(order) - span // 2, span):
            part = order[first : first + span]
            _select(blocks, part, _widest_axis(blocks, part), span // 2)
        span //= 2
