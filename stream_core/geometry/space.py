"""Where positions lie: on a sphere, with no projection, or in a plane as they are given."""

import math

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from stream_core.compiled.arrays import Array, Floats
from stream_core.compiled.jit import inline, kernel
from stream_core.compiled.vectors import Point, assign
from stream_core.settings import axis_names

EARTH_RADIUS_M = 6_371_008.8
MAX_ALTITUDE_M = 1e6
MAX_PLANAR = 1e12


@inline
def in_range(first: float, second: float, height: float, curved: bool) -> bool:
    """Whether (latitude, longitude, altitude) or (x, y, z) can be a position. NaN cannot."""
    if curved:
        return abs(first) <= 90.0 and abs(second) <= 180.0 and abs(height) <= MAX_ALTITUDE_M
    return abs(first) <= MAX_PLANAR and abs(second) <= MAX_PLANAR and abs(height) <= MAX_PLANAR


@inline
def can_be_fix(first: float, second: float, height: float, curved: bool) -> bool:
    # Many devices say 0, 0 for "no position".
    return in_range(first, second, height, curved) and not (curved and first == 0 and second == 0)


@inline
def place(first: float, second: float, height: float, curved: bool) -> Point:
    if not curved:
        return first, second, height
    lat, lon, radius = math.radians(first), math.radians(second), EARTH_RADIUS_M + height
    from_axis = radius * math.cos(lat)
    return from_axis * math.cos(lon), from_axis * math.sin(lon), radius * math.sin(lat)


@kernel
def _place_all(first: Floats, second: Floats, height: Floats, curved: bool, points: Floats) -> None:
    for i in range(len(first)):
        valid = in_range(first[i], second[i], height[i], curved)
        assign(points[i], place(first[i], second[i], height[i], curved) if valid else (np.nan, np.nan, np.nan))


@kernel
def _check_all(first: Floats, second: Floats, curved: bool, answers: Array) -> None:
    for i in range(len(first)):
        answers[i] = can_be_fix(first[i], second[i], 0.0, curved)


def column(
    values: ArrayLike | None, length: int, name: str, absent: float = np.nan, dtype: DTypeLike = np.float64
) -> Array:
    """`values` in the one array type that the kernels are compiled for. None in it becomes NaN."""
    array = np.full(length, absent) if values is None else np.array(values, dtype, order="C")
    if array.shape != (length,):
        raise ValueError(f"{name} must be a sequence of {length} numbers, not of shape {array.shape}")
    return array


def to_space(first: ArrayLike, second: ArrayLike, height: ArrayLike | None = None, *, curved: bool = True) -> Floats:
    """An (n, 3) array in metres from latitude, longitude and altitude, or from x, y and z if not `curved`.

    The row of a position that is out of range is NaN.
    """
    length = np.size(first)
    points = np.empty((length, 3))
    names = axis_names(curved)
    a, b, c = (column(values, length, name, 0.0) for values, name in zip((first, second, height), names, strict=True))
    _place_all(a, b, c, curved, points)
    return points


def can_be_fixes(first: ArrayLike, second: ArrayLike, *, curved: bool) -> Array:
    """For each latitude and longitude, or x and y, whether cleaning takes it for a position."""
    length, names = np.size(first), axis_names(curved)
    answers = np.empty(length, bool)
    _check_all(column(first, length, names[0]), column(second, length, names[1]), curved, answers)
    return answers


def to_lat_lon(points: Floats) -> tuple[Floats, Floats]:
    """The latitudes and longitudes of an (n, 3) array from `to_space`."""
    x, y, z = points.T
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))
