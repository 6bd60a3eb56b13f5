"""A whole trip in bounded memory: the means of buckets of consecutive samples, as offsets from the first.

A bucket starts as one sample. Whenever the outline is full, neighbours merge and the bucket size doubles.
"""

from stream_core.compiled.arrays import Array, Floats, Record
from stream_core.compiled.jit import inline, kernel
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


@kernel
def outline_points(trips: Array, outlines: Array, rows: Array, means: Floats, points: Floats) -> None:
    """Fill `points` with the samples of these rows' trips. Until buckets have merged, that is what `equalise` gives.

    `means` is working memory, with room for an outline and one more bucket.
    """
    for number, row in enumerate(rows):
        trip, equalised = trips[row], points[number]
        full, rest = divmod(trip.samples, 1 << trip.bucket_shift)
        for bucket in range(full):
            assign(means[bucket], as_point(outlines[row, bucket]))
        assign(means[full], scaled(as_point(trip.bucket_sum), 1.0 / max(rest, 1)))
        equalise_buckets(means[: full + (rest > 0)], 1 << trip.bucket_shift, trip.samples, equalised)
        for point in range(len(equalised)):
            assign(equalised[point], plus(as_point(equalised[point]), as_point(trip.origin)))
