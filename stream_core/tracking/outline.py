"""A whole trip in bounded memory: the means of buckets of consecutive samples, as offsets from the first.

A bucket starts as one sample. Whenever the outline is full, neighbours merge and the bucket size doubles.
"""

import numpy as np

from stream_core.arrays import Array, Floats, Record
from stream_core.jit import inline
from stream_core.vectors import Point, as_point, assign, minus, plus, point_at, scaled


@inline
def _row(outline: Array, at: int) -> Point:
    return outline[at, 0], outline[at, 1], outline[at, 2]


@inline
def extend_outline(trip: Record, outline: Array, samples: Array, count: int) -> None:
    """Take in the `count` samples that follow the trip's `samples` so far."""
    total, origin = as_point(trip.bucket_sum), as_point(trip.origin)
    for i in range(count):
        if trip.samples + i == len(outline) << trip.bucket_shift:
            for at in range(len(outline) // 2):
                assign(outline[at], scaled(plus(_row(outline, 2 * at), _row(outline, 2 * at + 1)), 0.5))
            trip.bucket_shift += 1
        total, size = plus(total, minus(point_at(samples, i), origin)), 1 << trip.bucket_shift
        if (trip.samples + i + 1) & (size - 1) == 0:
            assign(outline[(trip.samples + i) >> trip.bucket_shift], scaled(total, 1.0 / size))
            total = 0.0, 0.0, 0.0
    assign(trip.bucket_sum, total)


def bucket_means(trip: Record, outline: Array) -> tuple[Floats, Floats]:
    """The mean of each bucket, and how many samples it stands for."""
    size = 1 << int(trip["bucket_shift"])
    full, rest = divmod(int(trip["samples"]), size)
    means, weights = outline[:full].astype(np.float64), np.full(full, float(size))
    if rest:
        means, weights = np.vstack([means, trip["bucket_sum"] / rest]), np.append(weights, rest)
    return means + trip["origin"], weights
