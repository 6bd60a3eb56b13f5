"""A track's geometry: its latest vertices, the window's samples, and the outline of all that came before.

Only the vertices and the outline are stored. The ring of samples is made again from the vertices when a trip is
loaded, and a leg enters the outline only when its first vertex is overwritten, so a short trip stores little.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Record
from stream_core.compiled.jit import inline, kernel, stage
from stream_core.compiled.lanes import LANES, lane
from stream_core.compiled.scalars import float64
from stream_core.compiled.vectors import Point, as_point, assign, distance, point_at, store_points
from stream_core.geometry.resampling import sample_leg, samples_within
from stream_core.stages.outline import extend_outline

_ALONG = 3


class Sampler(NamedTuple):
    step: float
    curved: bool
    samples: Array  # (3, LANES), working memory


@inline
def vertex(vertices: Array, number: int) -> Any:
    """The x, y, z and distance along the track of one of the latest vertices."""
    at = np.uint64(number) % np.uint64(len(vertices))
    return vertices[at, 0], vertices[at, 1], vertices[at, 2], vertices[at, _ALONG]


@inline
def track_length(trip: Record, vertices: Array) -> float:
    return float64(vertex(vertices, trip.vertices - 1)[_ALONG])


@inline
def _sample(vertices: Array, end: int, first: int, sampler: Sampler) -> int:
    """Put the samples from number `first` on the leg to vertex `end` in the sampler. Return how many, up to LANES."""
    a, b = vertex(vertices, end - 1), vertex(vertices, end)
    along = a[_ALONG], b[_ALONG]
    store_points(sampler.samples, 0, sample_leg(as_point(a), as_point(b), along, first, sampler.step, sampler.curved))
    return min(samples_within(b[_ALONG], sampler.step) - first, LANES)


@stage
def _outline_leg(trip: Record, vertices: Array, outline: Array, end: int, sampler: Sampler) -> None:
    while trip.outlined < samples_within(vertex(vertices, end)[_ALONG], sampler.step):
        extend_outline(trip, outline, sampler.samples, _sample(vertices, end, trip.outlined, sampler))


@stage
def _ring_leg(vertices: Array, ring: Array, end: int, sampler: Sampler) -> int:
    """Write the samples of the leg to vertex `end` that are within a window of it. Return the track's samples then."""
    total, size = samples_within(vertex(vertices, end)[_ALONG], sampler.step), ring.shape[1]
    first = max(samples_within(vertex(vertices, end - 1)[_ALONG], sampler.step), total - size)
    at = first % size
    while first < total:
        count = _sample(vertices, end, first, sampler)
        for i in range(count):
            ring[0, at], ring[1, at], ring[2, at] = point_at(sampler.samples, i)
            at = at + 1 if at + 1 < size else 0
        first += count
    return total


@inline
def _along_with(trip: Record, vertices: Array, position: Point) -> tuple[float, float]:
    """How far along the track its last vertex is, and a further one would be."""
    last = vertex(vertices, trip.vertices - 1)
    return last[_ALONG], last[_ALONG] + distance(as_point(last), position)


@inline
def samples_with(trip: Record, vertices: Array, position: Point, sampler: Sampler) -> int:
    """How many samples the track would have with a further vertex."""
    return samples_within(_along_with(trip, vertices, position)[1], sampler.step)


@inline
def last_sample_with(trip: Record, vertices: Array, position: Point, sampler: Sampler) -> Point:
    """Where the track's last sample would be with a further vertex."""
    start, along = as_point(vertex(vertices, trip.vertices - 1)), _along_with(trip, vertices, position)
    number = samples_within(along[1], sampler.step) - 1
    x, y, z = sample_leg(start, position, along, number, sampler.step, sampler.curved)
    return lane(x, 0), lane(y, 0), lane(z, 0)


@inline
def start_track(trip: Record, vertices: Array, ring: Array, position: Point) -> None:
    assign(trip.origin, position)
    assign(vertices[0], position)
    ring[0, 0], ring[1, 0], ring[2, 0] = position
    trip.vertices = trip.samples = trip.reported = trip.outlined = 1


@inline
def extend_track(trip: Record, vertices: Array, outline: Array, ring: Array, position: Point, sampler: Sampler) -> None:
    if trip.vertices >= len(vertices):
        _outline_leg(trip, vertices, outline, trip.vertices - len(vertices) + 1, sampler)
    new = vertices[trip.vertices % len(vertices)]
    new[_ALONG] = _along_with(trip, vertices, position)[1]
    assign(new, position)
    trip.samples, trip.vertices = _ring_leg(vertices, ring, trip.vertices, sampler), trip.vertices + 1


@inline
def finish_outline(trip: Record, vertices: Array, outline: Array, sampler: Sampler) -> None:
    for end in range(max(trip.vertices - len(vertices), 0) + 1, trip.vertices):
        _outline_leg(trip, vertices, outline, end, sampler)


@kernel
def rebuild_rings(states: Array, vertices: Array, rings: Array, rows: Array, sampler: Sampler) -> None:
    for row in rows:
        trip, ring = states[row], rings[row]
        ring[0, 0], ring[1, 0], ring[2, 0] = as_point(trip.origin)
        for end in range(max(trip.vertices - vertices.shape[1], 0) + 1, trip.vertices):
            _ring_leg(vertices[row], ring, end, sampler)
