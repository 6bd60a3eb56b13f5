"""Points as (x, y, z) tuples, of scalars or of lanes, for compiled code."""

from typing import Any

import numpy as np

from stream_core.compiled.arrays import Array
from stream_core.compiled.jit import inline
from stream_core.compiled.lanes import as_lanes, load, maximum, minimum, root, store

type Point = tuple[Any, Any, Any]


@inline
def plus(a: Point, b: Point) -> Point:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def minus(a: Point, b: Point) -> Point:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def scaled(a: Point, factor: Any) -> Point:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def dot(a: Point, b: Point) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Point, b: Point) -> Point:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def squared_distance(a: Point, b: Point) -> Any:
    offset = minus(a, b)
    return dot(offset, offset)


@inline
def distance(a: Point, b: Point) -> Any:
    return root(squared_distance(a, b))


@inline
def cosine(a: Point, b: Point) -> float:
    """Of the angle between two vectors; NaN if one has no length."""
    return float(dot(a, b) / root(dot(a, a) * dot(b, b)))


@inline
def project(offset: Point, chord: Point) -> tuple[Any, Any]:
    """Squared distance from `offset` to the chord that starts at zero, and the share of the chord before that spot."""
    # A chord of no length gives NaN, which `maximum` turns into 0.
    share = minimum(maximum(dot(offset, chord) * (1 / dot(chord, chord)), 0.0), 1.0)
    return squared_distance(offset, scaled(chord, share)), share


@inline
def narrowed(points: Point) -> Point:
    """Lanes of points in float32, which is precise enough only for offsets from somewhere near."""
    return as_lanes(points[0], np.float32), as_lanes(points[1], np.float32), as_lanes(points[2], np.float32)


@inline
def as_point(values: Array) -> Point:
    return values[0], values[1], values[2]


@inline
def assign(values: Array, point: Point) -> None:
    values[0], values[1], values[2] = point


@inline
def point_at(axes: Array, index: int) -> Point:
    """One point of an array with a row for each axis."""
    at = np.uint64(index)
    return axes[0, at], axes[1, at], axes[2, at]


@inline
def load_points(axes: Array, first: int) -> Point:
    """Sixteen consecutive points of an array with a row for each axis."""
    return load(axes, (0, first)), load(axes, (1, first)), load(axes, (2, first))


@inline
def store_points(axes: Array, first: int, points: Point) -> None:
    store(axes, (0, first), points[0])
    store(axes, (1, first), points[1])
    store(axes, (2, first), points[2])
