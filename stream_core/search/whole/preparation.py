"""Bringing trajectories to one length and, if only their shape matters, to one place and size."""

import math
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from stream_core.compiled.arrays import Floats
from stream_core.compiled.jit import inline, kernel
from stream_core.compiled.vectors import Point, as_point, assign, minus, plus, scaled
from stream_core.geometry.polylines import points_at, vertex_distances
from stream_core.geometry.space import to_space

# Costs between coordinates of this size still fit the float32 keys of a heap.
MAX_COORDINATE = 1e15


class ShapelyLine(Protocol):
    """What is used of a Shapely LineString, so that Shapely need not be installed."""

    @property
    def coords(self) -> Any: ...


type Trajectory = ArrayLike | ShapelyLine


@kernel
def _first_bad_row(points: Floats) -> int:
    for row in range(len(points)):
        for axis in range(points.shape[1]):
            if not abs(points[row, axis]) <= MAX_COORDINATE:
                return row
    return -1


def is_geometry(trajectory: object) -> bool:
    return isinstance(getattr(trajectory, "geom_type", None), str)


def _as_array(trajectory: Any) -> Floats:
    if is_geometry(trajectory):
        if trajectory.geom_type not in ("LineString", "LinearRing", "Point"):
            raise ValueError(f"a {trajectory.geom_type} is not one line: merge its parts, or give one of them")
        trajectory = trajectory.coords
    points = np.array(trajectory, np.float64, order="C")
    if not points.size:
        raise ValueError("a trajectory must have at least one point")
    return points


def checked(trajectory: Trajectory) -> Floats:
    """A trajectory as an (n, 2) or (n, 3) array. Raises ValueError if it is empty or has a point that is not finite."""
    points = _as_array(trajectory)
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        raise ValueError(f"a trajectory must have a row of 2 or 3 coordinates for each point, not shape {points.shape}")
    return _finite(points)


def checked_series(series: Trajectory) -> Floats:
    """Like `checked`, but a point may have any number of coordinates, or be a plain number."""
    points = _as_array(series)
    if points.ndim not in (1, 2):
        raise ValueError(f"a series must have a number or a row of numbers for each point, not shape {points.shape}")
    return _finite(points.reshape(len(points), -1))


def on_sphere(line: Trajectory) -> Floats:
    """A line of longitudes and latitudes, as `to_space` places it. Its heights are left out."""
    lon, lat = checked(line).T[:2]
    if np.isnan(points := to_space(lat, lon)).any():
        raise ValueError("a curved line must be in degrees of longitude and latitude: convert it to EPSG:4326")
    return points


def _finite(points: Floats) -> Floats:
    if (row := _first_bad_row(points)) >= 0:
        raise ValueError(f"row {row} of a trajectory is NaN or beyond {MAX_COORDINATE:g}: drop or correct that point")
    return points


def require_3d(points: Floats) -> None:
    if points.shape[1] != 3:
        raise ValueError("curved points have 3 coordinates: make them with to_space(lat, lon)")


def in_3d(points: Floats) -> Floats:
    """The points, with a z of 0 if they have none."""
    if points.shape[1] == 3:
        return points
    padded = np.zeros((len(points), 3))
    padded[:, : points.shape[1]] = points
    return padded


@inline
def _interpolate(points: Floats, equalised: Floats) -> None:
    last = len(points) - 1
    for i in range(len(equalised)):
        at, rest = divmod(i * last, len(equalised) - 1)
        start, end = as_point(points[at]), as_point(points[min(at + 1, last)])
        assign(equalised[i], plus(start, scaled(minus(end, start), rest / (len(equalised) - 1))))


@inline
def _sum_into(means: Floats, size: int, count: int, bucket: int, taken: float) -> Point:
    """The sum of a bucket's first `taken` points, as offsets from the first mean.

    Its points are taken to lie evenly along the direction from the bucket before to the bucket after.
    """
    level = scaled(minus(as_point(means[bucket]), as_point(means[0])), taken)
    if size == 1:
        return level
    before, after = max(bucket - 1, 0), min(bucket + 1, len(means) - 1)
    apart = (after - before) * size - (size - min(size, count - after * size)) / 2
    width, whole = min(size, count - bucket * size), math.floor(taken)
    off_centre = whole * (whole - width) / 2 + (taken - whole) * (whole - (width - 1) / 2)
    return plus(level, scaled(minus(as_point(means[after]), as_point(means[before])), off_centre / apart))


@inline
def _aggregate(means: Floats, size: int, count: int, equalised: Floats) -> None:
    origin, bucket = as_point(means[0]), 0
    total = 0.0, 0.0, 0.0
    for i in range(len(equalised)):
        end = (i + 1) * count / len(equalised)
        while (bucket + 1) * size < end:
            total = plus(total, scaled(minus(as_point(means[bucket]), origin), size))
            bucket += 1
        part = _sum_into(means, size, count, bucket, end - bucket * size)
        assign(equalised[i], plus(origin, scaled(plus(total, part), len(equalised) / count)))
        total = scaled(part, -1.0)


@kernel
def equalise_buckets(means: Floats, size: int, count: int, equalised: Floats) -> None:
    """Fill `equalised` from `count` points that are known by the mean of every `size` of them."""
    if count <= len(equalised):
        _interpolate(means, equalised)
    else:
        _aggregate(means, size, count, equalised)


def equalise(trajectory: Trajectory, points: int = 128) -> Floats:
    """Bring a trajectory to this many points.

    A shorter one is interpolated linearly between its points, and keeps its ends. A longer one is cut into equal
    pieces and each is replaced by its mean; a point on a cut is shared in proportion.

    >>> equalise([[0, 0], [4, 2]], 3).tolist()
    [[0.0, 0.0], [2.0, 1.0], [4.0, 2.0]]
    >>> equalise([[0, 0], [2, 0], [4, 2], [6, 2]], 2).tolist()
    [[1.0, 0.0], [5.0, 2.0]]
    """
    if points < 2:
        raise ValueError(f"points must be at least 2, not {points}")
    given = checked(trajectory)
    if len(given) == points:
        return given
    equalised = np.empty((points, 3))
    equalise_buckets(in_3d(given), 1, len(given), equalised)
    return equalised[:, : given.shape[1]].clip(-MAX_COORDINATE, MAX_COORDINATE)  # rounding can exceed the limit


def space_evenly(trajectory: Trajectory, points: int, *, curved: bool = False) -> Floats:
    """This many points at equal distances along a trajectory, from its first point to its last.

    >>> space_evenly([[0, 0], [1, 0], [1, 0], [8, 0]], 3).tolist()
    [[0.0, 0.0], [4.0, 0.0], [8.0, 0.0]]
    """
    given = checked(trajectory)
    distances = vertex_distances(given)
    along = np.linspace(0, distances[-1], points)
    spaced = points_at(along, distances, given)
    if curved:  # a long leg passes under the surface, so its points are lifted back
        radii = np.linalg.norm(spaced, axis=1)
        spaced *= (np.interp(along, distances, np.linalg.norm(given, axis=1)) / np.where(radii > 0, radii, 1))[:, None]
    return spaced


def centre(trajectory: Trajectory, *, curved: bool = False) -> Floats:
    """Offsets from the centroid. If `curved`, points come from `to_space` and offsets are east, north and up.

    >>> centre([[10, 5], [14, 5]]).tolist()
    [[-2.0, 0.0], [2.0, 0.0]]
    """
    points = checked(trajectory)
    offsets = points - points[0]  # so that a constant trajectory gives exact zeros
    mean = offsets.mean(axis=0)
    if not curved:
        return np.asarray(offsets - mean)
    require_3d(points)
    x, y, z = (points[0] + mean).tolist()
    lat, lon = math.atan2(z, math.hypot(x, y)), math.atan2(y, x)
    east = -math.sin(lon), math.cos(lon), 0.0
    north = -math.sin(lat) * math.cos(lon), -math.sin(lat) * math.sin(lon), math.cos(lat)
    up = math.cos(lat) * math.cos(lon), math.cos(lat) * math.sin(lon), math.sin(lat)
    return np.asarray((offsets - mean) @ np.array([east, north, up]).T)


def deviation(offsets: Floats) -> float:
    """The root mean square length of offsets from `centre`."""
    return math.sqrt(np.square(offsets).sum() / len(offsets))


def normalise(trajectory: Trajectory, *, curved: bool = False) -> Floats:
    """A trajectory's shape: centred, and scaled to a deviation of 1. A constant trajectory becomes zeros.

    All axes are scaled alike, or the noise beside a straight road would count as much as the road. Bearings are kept.

    >>> normalise([[10, 5], [14, 5]]).tolist()
    [[-1.0, 0.0], [1.0, 0.0]]
    """
    offsets = centre(trajectory, curved=curved)
    return offsets / (deviation(offsets) or 1.0)
