"""The Opening Window segmenter, which cuts a trajectory into near-straight segments as its points arrive.

A segment starts at its anchor. Each new point, the floater, joins it as long as every point between the two lies
within a tolerance of their chord. The first floater that cannot join anchors the next segment.
"""

from stream_core.compiled.arrays import Array
from stream_core.compiled.jit import inline
from stream_core.compiled.lanes import LANES, bits, first_bits
from stream_core.compiled.vectors import load_points, minus, point_at, project


@inline
def is_straight(points: Array, anchor: int, floater: int, tolerance: float) -> bool:
    """Whether the points between two others lie near their chord. `points` is (3, n), with LANES to spare."""
    origin = point_at(points, anchor)
    chord = minus(point_at(points, floater), origin)
    for first in range(anchor + 1, floater, LANES):
        squared, _ = project(minus(load_points(points, first), origin), chord)
        if bits(squared > tolerance * tolerance) & first_bits(floater - first):
            return False
    return True


@inline
def segment_end(points: Array, anchor: int, joined: int, count: int, tolerance: float) -> int:
    """One past the last point of the segment at `anchor`, which the points before `joined` are already in.

    A result of `count` means that the segment is still open.
    """
    for floater in range(max(joined, anchor + 2), count):
        if not is_straight(points, anchor, floater, tolerance):
            return floater
    return count
