"""A whole trip in bounded memory: the means of buckets of consecutive samples, as offsets from the first.

A bucket starts as one sample. Whenever the outline is full, neighbours merge and the bucket size doubles.
"""

import numpy as np

from stream_core.compiled.arrays import Array, Floats, Record
from stream_core.compiled.jit import inline
from stream_core.compiled.vectors import as_point, assign, minus, plus, point_at, scaled
from stream_core.search.whole.preparation import equalise_buckets


@inline
def extend_outline(trip: Record, outline: Array, samples: Array, count: int) -> None:
    """Take in the `count` samples that follow those outlined so far."""
    total, origin = as_point(trip.bucket_sum), as_point(trip.origin)
    for i in range(count):
        if trip.outlined + i == len(outline) << trip.bucket_shift:
            for at in range(len(outline) // 2):
                assign(outline[at], scaled(plus(as_point(outline[2 * at]), as_point(outline[2 * at + 1])), 0.5))
            trip.bucket_shift += 1
        total, size = plus(total, minus(point_at(samples, i), origin)), 1 << trip.bucket_shift
        if (trip.outlined + i + 1) & (size - 1) == 0:
            assign(outline[(trip.outlined + i) >> trip.bucket_shift], scaled(total, 1.0 / size))
            total = 0.0, 0.0, 0.0
    assign(trip.bucket_sum, total)
    trip.outlined += count


def outline_points(trip: Record, outline: Array, points: int) -> Floats:
    """The trip's samples, brought to this many points. Until buckets have merged, that is what `equalise` gives."""
    samples, size = int(trip["samples"]), 1 << int(trip["bucket_shift"])
    full, rest = divmod(samples, size)
    means, equalised = np.empty((full + (rest > 0), 3)), np.empty((points, 3))
    means[:full] = outline[:full]
    if rest:
        means[full] = trip["bucket_sum"] / rest
    equalise_buckets(means, size, samples, equalised)
    return np.asarray(equalised + trip["origin"])
