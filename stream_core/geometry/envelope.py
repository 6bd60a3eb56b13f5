"""Rotated envelopes: what LB_Rotation measures a candidate's points against.

A segment is turned so that its chord lies along the first axis, where a thin box holds it. Evenly spaced points
allow more: each lies in a small box of its own, one `pitch` after the last. The distance to the nearest box of that
row also counts the gaps between points, which are most of the cost between two trajectories on the same street.
"""

import numpy as np

from stream_core.compiled.arrays import Array, Record, record
from stream_core.compiled.jit import inline
from stream_core.compiled.lanes import (
    LANES,
    Lanes,
    greater_cost,
    greatest,
    lane_numbers,
    least,
    magnitude,
    maximum,
    minimum,
    root,
    rounded,
    where,
)
from stream_core.compiled.vectors import Point, as_point, assign, cross, dot, load_points, minus, point_at, scaled

Frame = tuple[Point, Point, Point]

ENVELOPE = record(
    frame=("f4", (3, 3)),  # the rotated axes
    centre=("f4", 3),  # of the first box, along those axes
    half_size=("f4", 3),
    pitch="f4",
    inverse_pitch="f4",
    last_box="f4",
)


@inline
def frame_along(chord: Point, up: Point) -> Frame:
    """Axes along, beside and above a chord. In a plane, that is a rotation by -atan2(dy, dx).

    A chord that has no length, or that points along the unit vector `up`, is not rotated.
    """
    beside = cross(up, chord)
    if not dot(beside, beside) > 1e-6 * dot(chord, chord):
        return (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
    along = scaled(chord, 1.0 / root(dot(chord, chord)))
    beside = scaled(beside, 1.0 / root(dot(beside, beside)))
    return along, beside, cross(along, beside)


@inline
def rotate(points: Point, frame: Frame) -> Point:
    return dot(points, frame[0]), dot(points, frame[1]), dot(points, frame[2])


@inline
def box_gap(offset: Point, half_size: Point) -> Lanes:
    """Squared distance to a box from points at `offset` from its centre."""
    outside = minus((magnitude(offset[0]), magnitude(offset[1]), magnitude(offset[2])), half_size)
    outside = maximum(outside[0], 0.0), maximum(outside[1], 0.0), maximum(outside[2], 0.0)
    return dot(outside, outside)


@inline
def load_frame(axes: Array) -> Frame:
    return as_point(axes[0]), as_point(axes[1]), as_point(axes[2])


@inline
def store_frame(axes: Array, frame: Frame) -> None:
    assign(axes[0], frame[0])
    assign(axes[1], frame[1])
    assign(axes[2], frame[2])


@inline
def _fit_axis(envelope: Record, axis: int, values: Lanes, count: int, margin: float) -> None:
    inside = lane_numbers(np.int32) < count
    low, high = least(where(inside, values, np.inf)), greatest(where(inside, values, -np.inf))
    envelope.centre[axis], envelope.half_size[axis] = (low + high) / 2, (high - low) / 2 + margin


@inline
def fit_envelope(envelope: Record, points: Array, first: int, count: int, up: Point, margin: float) -> None:
    """Enclose up to LANES consecutive points, with `margin` to spare for rounding. A zero `up` turns rotation off."""
    assert count <= LANES
    start, end = point_at(points, first), point_at(points, first + count - 1)
    chord = np.float64(end[0] - start[0]), np.float64(end[1] - start[1]), np.float64(end[2] - start[2])
    frame = frame_along(chord, up)
    store_frame(envelope.frame, frame)
    pitch = dot(chord, frame[0]) / max(count - 1, 1)
    spaced = pitch > margin and dot(up, up) > 0
    envelope.pitch, envelope.inverse_pitch = (pitch, 1 / pitch) if spaced else (0.0, 0.0)
    envelope.last_box = count - 1
    along, beside, above = rotate(load_points(points, first), load_frame(envelope.frame))
    _fit_axis(envelope, 0, along - lane_numbers(np.float32) * envelope.pitch, count, margin)
    _fit_axis(envelope, 1, beside, count, margin)
    _fit_axis(envelope, 2, above, count, margin)


@inline
def _gap_along(envelope: Record, axis: int, offset: Lanes) -> Lanes:
    return greater_cost(magnitude(offset) - envelope.half_size[axis], 0.0)


@inline
def _offset_along(envelope: Record, axis: int, points: Point) -> Lanes:
    x, y, z = as_point(envelope.frame[axis])
    return points[0] * x - envelope.centre[axis] + points[1] * y + points[2] * z


@inline
def envelope_gap(envelope: Record, points: Point, is_level: bool) -> Lanes:
    """For each of sixteen points, a lower bound on its squared distance to every point in the envelope.

    If all `is_level` with the ground, the axis above the chord would add nothing, and is left out.
    """
    along = _offset_along(envelope, 0, points)
    box = minimum(greater_cost(rounded(along * envelope.inverse_pitch), 0.0), envelope.last_box)
    along = _gap_along(envelope, 0, along - box * envelope.pitch)
    beside = _gap_along(envelope, 1, _offset_along(envelope, 1, points))
    gap = beside * beside + along * along
    if is_level:
        return gap
    above = _gap_along(envelope, 2, _offset_along(envelope, 2, points))
    return gap + above * above
