"""The envelopes of a whole query, against which LB_Keogh and LB_Rotation measure a candidate.

Point i of a candidate can only be paired with the query's points i - band to i + band. Each segment that has some of
those encloses them in a box, in its own rotated frame, and the point costs at least its gap to the nearest such box.
LB_Keogh is the case of one segment that is not rotated. A row has one segment's boxes for sixteen points.

The rotation and the gap to a box are those of the live search, in geometry/envelope.py. Its envelopes would not serve
here: each is one float32 shape for up to sixteen evenly spaced samples, whatever the band.
"""

from typing import NamedTuple, cast

import numpy as np

from stream_core.compiled.arrays import Array, Floats, aligned_zeros
from stream_core.compiled.jit import inline, kernel, stage
from stream_core.compiled.lanes import (
    LANES,
    Lanes,
    as_lanes,
    lane_numbers,
    load,
    magnitude,
    maximum,
    minimum,
    store,
    total,
    where,
    whole_lanes,
)
from stream_core.compiled.vectors import Point, distance, load_points, minus, point_at, store_points
from stream_core.geometry.envelope import box_gap, frame_along, load_frame, rotate, store_frame

ZERO = cast(int, np.int64(0))  # given a literal 0, numba would compile a second copy of the callee
UNROTATED = 0.0, 0.0, 0.0
TOLERANCE_IN_STEPS = 0.1
# Rounding must never lift a bound above the cost: boxes grow by this share of their coordinates, and sums shrink by it.
ROUNDING = 1e-12
_FAR = 1e30  # a box with no point in it runs from here to minus here, and is far from everything


class QueryEnvelope(NamedTuple):
    firsts: Array  # the first of each row's sixteen points
    frames: Floats
    centres: Floats  # [row, axis, point]
    half_sizes: Floats
    terms: Floats  # each point's least gap so far
    length: int
    band: int


def new_query_envelope(length: int, band: int, segments: int) -> QueryEnvelope:
    """Room for up to this many segments."""
    rows = min((length + 2 * band * segments) // LANES + 2 * segments, segments * whole_lanes(length) // LANES)
    centres, half_sizes = (aligned_zeros((rows, 3, LANES), np.float64) for _ in range(2))
    terms = aligned_zeros((whole_lanes(length),), np.float64)
    return QueryEnvelope(np.zeros(rows, np.int64), np.zeros((rows, 3, 3)), centres, half_sizes, terms, length, band)


def as_axes(points: Floats) -> Floats:
    """A row for each axis, with the room to spare that the segmenter and the envelopes read into."""
    axes = np.zeros((3, whole_lanes(len(points)) + LANES))
    axes[: points.shape[1], : len(points)] = points.T
    return axes


@kernel
def usual_tolerance(query: Floats, length: int) -> float:
    """How far a segment may bend, in proportion to the mean distance between the query's points."""
    along = 0.0
    for i in range(1, length):
        along += distance(point_at(query, i - 1), point_at(query, i))
    return TOLERANCE_IN_STEPS * along / max(length - 1, 1)


@inline
def _widen(span: tuple[Lanes, Lanes], reached: Lanes, value: float) -> tuple[Lanes, Lanes]:
    return where(reached, minimum(span[0], value), span[0]), where(reached, maximum(span[1], value), span[1])


@inline
def _middle(span: tuple[Lanes, Lanes]) -> Lanes:
    return (span[0] + span[1]) * 0.5


@inline
def _half(span: tuple[Lanes, Lanes], margin: Lanes) -> Lanes:
    return (span[1] - span[0]) * 0.5 + margin


@stage
def enclose(envelope: QueryEnvelope, row: int, query: Floats, start: int, end: int, direction: Point) -> int:
    """Write the rows of the segment from `start` up to `end`, turned along `direction`. Return the next free row."""
    frame, band = frame_along(direction, (0.0, 0.0, 1.0)), envelope.band
    for first in range(max(start - band, 0) // LANES * LANES, min(end + band, envelope.length), LANES):
        along = beside = above = as_lanes(_FAR, np.float64), as_lanes(-_FAR, np.float64)
        largest = 0.0
        for j in range(max(start, first - band), min(end, first + LANES + band)):
            reached = magnitude(lane_numbers(np.float64) + (first - j)) <= band
            x, y, z = rotate(point_at(query, j), frame)
            along, beside, above = _widen(along, reached, x), _widen(beside, reached, y), _widen(above, reached, z)
            largest = maximum(abs(x) + abs(y) + abs(z), largest)
        margin = ROUNDING * largest
        store_points(envelope.centres[row], 0, (_middle(along), _middle(beside), _middle(above)))
        store_points(envelope.half_sizes[row], 0, (_half(along, margin), _half(beside, margin), _half(above, margin)))
        store_frame(envelope.frames[row], frame)
        envelope.firsts[row] = first
        row += 1
    return row


@inline
def lower_terms(envelope: QueryEnvelope, rows: int, candidate: Floats) -> None:
    """Lower each point's term to its gap to any of the first `rows` rows."""
    for row in range(rows):
        first = envelope.firsts[row]
        turned = rotate(load_points(candidate, first), load_frame(envelope.frames[row]))
        gap = box_gap(minus(turned, load_points(envelope.centres[row], 0)), load_points(envelope.half_sizes[row], 0))
        store(envelope.terms, first, minimum(load(envelope.terms, first), gap))


@inline
def sum_terms(envelope: QueryEnvelope, count: int) -> float:
    """A lower bound on the cost, from the first `count` points."""
    sums = as_lanes(0.0, np.float64)
    for first in range(0, count, LANES):
        sums += where(lane_numbers(np.float64) < count - first, load(envelope.terms, first), 0.0)
    return float(total(sums)) * (1 - ROUNDING)


@stage
def cost_bound(envelope: QueryEnvelope, rows: int, candidate: Floats) -> float:
    """A lower bound on a candidate's cost against the query whose segments fill the first `rows` rows."""
    for first in range(0, envelope.length, LANES):
        store(envelope.terms, first, np.inf)
    lower_terms(envelope, rows, candidate)
    return sum_terms(envelope, envelope.length)
