"""A track's latest samples, made ready for one search: as small offsets, cut into segments, in envelopes."""

from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Record, record
from stream_core.compiled.jit import inline
from stream_core.compiled.lanes import LANES, greatest, lane_numbers, load, maximum, root, store, where
from stream_core.compiled.vectors import Point, dot, load_points, point_at, scaled, squared_distance
from stream_core.geometry.envelope import fit_envelope
from stream_core.geometry.segmenter import segment_end
from stream_core.index.queries import GridPoint, Queries, on_grid

# What a track remembers between searches. It only saves work, so a restored track starts with none.
MEMORY = record(serial="i8", search="i8", first="i8", segmented="i8", count="i8", segments="i4", winners="i4")


class Window(NamedTuple):
    ring: Array  # (3, W): sample i of the trip is at i % W
    total: int  # samples in the trip so far
    length: int  # samples in the window
    origin: Point  # the last sample
    grid_origin: GridPoint


@inline
def window_of(queries: Queries, ring: Array, total: int) -> Window:
    origin = point_at(ring, (total - 1) % ring.shape[1])
    return Window(ring, total, min(total, ring.shape[1]), origin, on_grid(queries, origin))


@inline
def _copy_offsets(source: Array, origin: float, target: Array) -> None:
    """`target` has room to spare, but `source` has none, so its last sixteen are read a second time."""
    if len(source) < LANES:
        for i in range(len(source)):
            target[i] = source[i] - origin
        return
    for first in range(0, len(source), LANES):
        at = min(first, len(source) - LANES)
        store(target, at, load(source, at) - origin)


@inline
def unroll(window: Window, points: Array) -> None:
    """Write the window's samples, oldest first, as offsets from the newest."""
    oldest = (window.total - window.length) % window.ring.shape[1]
    for axis in range(3):
        _copy_offsets(window.ring[axis, oldest : window.length], window.origin[axis], points[axis])
        _copy_offsets(window.ring[axis, :oldest], window.origin[axis], points[axis, window.length - oldest :])


@inline
def longest_step(points: Array, length: int) -> float:
    longest = lane_numbers(points.dtype) * 0.0
    for first in range(0, length - 1, LANES):
        steps = squared_distance(load_points(points, first), load_points(points, first + 1))
        longest = maximum(longest, where(lane_numbers(np.int32) < length - 1 - first, steps, 0.0))
    return float(root(greatest(longest)))


@inline
def advance_segments(memory: Record, cuts: Array, window: Window, points: Array, tolerance: float) -> None:
    """Drop the segments that left the window, and feed the new samples to the segmenter.

    Segment s is then points cuts[s] to cuts[s + 1], and the last is still open.
    """
    first = window.total - window.length
    moved, kept = first - memory.first, 0
    for segment in range(memory.segments):
        if cuts[segment + 1] > moved:
            cuts[kept] = max(cuts[segment] - moved, 0)
            kept += 1
    segment, anchor = (kept - 1, cuts[kept - 1]) if kept else (0, 0)
    joined = memory.segmented - first
    while anchor < window.length:
        cuts[segment] = anchor
        anchor = segment_end(points, anchor, joined, min(anchor + LANES, window.length), tolerance)
        segment += 1
    cuts[segment] = window.length
    memory.first, memory.segmented, memory.segments = first, window.total, segment


@inline
def fit_envelopes(envelopes: Array, segment_of: Array, cuts: Array, points: Array, up: Point, margin: float) -> None:
    """Give each segment its envelope, and note for each point which segment it is in."""
    for segment in range(len(cuts) - 1):
        fit_envelope(envelopes[segment], points, cuts[segment], cuts[segment + 1] - cuts[segment], up, margin)
        store(segment_of, cuts[segment], segment)


@inline
def upward(point: Point, curved: bool) -> Point:
    return scaled(point, 1.0 / root(dot(point, point))) if curved else (0.0, 0.0, 1.0)
