"""Samples at equal steps along a polyline, so that neither speed nor vertex density affects a match."""

import math

import numpy as np

from stream_core.compiled.arrays import Floats
from stream_core.compiled.jit import inline, kernel
from stream_core.compiled.lanes import LANES, lane_numbers, root
from stream_core.compiled.vectors import Point, as_point, distance, dot, minus, plus, scaled, store_points
from stream_core.geometry.polylines import polyline_length


@inline
def samples_within(along_m: float, step_m: float) -> int:
    """How many samples a polyline of this length has. Rounding must not lose the one on its last vertex."""
    return math.floor(along_m / step_m + 1e-9) + 1


@inline
def sample_leg(
    start: Point, end: Point, along_m: tuple[float, float], first: int, step_m: float, curved: bool
) -> Point:
    """Samples `first` to `first + 15` of a polyline, on the leg that begins and ends `along_m` along it."""
    share = ((lane_numbers(np.float64) + first) * step_m - along_m[0]) * (1.0 / (along_m[1] - along_m[0]))
    points = plus(start, scaled(minus(end, start), share))
    if curved:
        radius = root(dot(start, start))
        points = scaled(points, (radius + share * (root(dot(end, end)) - radius)) / root(dot(points, points)))
    return points


@kernel
def _resample(vertices: Floats, step_m: float, curved: bool, samples: Floats) -> int:
    samples[0, 0], samples[1, 0], samples[2, 0] = as_point(vertices[0])
    along_m, count = 0.0, 1
    for i in range(1, len(vertices)):
        start, end = as_point(vertices[i - 1]), as_point(vertices[i])
        end_m = along_m + distance(start, end)
        reached = samples_within(end_m, step_m)
        for first in range(count, reached, LANES):
            store_points(samples, first, sample_leg(start, end, (along_m, end_m), first, step_m, curved))
        along_m, count = end_m, reached
    return count


def resample(vertices: Floats, step_m: float, *, curved: bool = True) -> Floats:
    """An (n, 3) array of points `step_m` apart along `vertices`, from the first. If `curved`, they are lifted
    from their chords back to the sphere.
    """
    samples = np.empty((3, int(polyline_length(vertices) / step_m) + 2 + LANES))
    count = _resample(np.array(vertices, np.float64, order="C"), float(step_m), curved, samples)
    return samples[:, :count].T
