"""The two ways to cut a whole query into near-straight segments, and the two ways to find a segment's direction.

Points are laid out by `as_axes`. A segment runs from its start up to, and not including, its end.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from stream_core.compiled.arrays import Floats
from stream_core.compiled.jit import kernel
from stream_core.compiled.vectors import minus, point_at, project
from stream_core.geometry.segmenter import segment_end

Segmenter = Literal["opening_window", "douglas_peucker"]
Fit = Literal["end_points", "least_squares"]


@kernel
def window_end(axes: Floats, anchor: int, joined: int, count: int, tolerance: float) -> int:
    """`segment_end`, for Python to call."""
    return segment_end(axes, anchor, joined, count, tolerance)


@kernel
def _farthest(axes: Floats, first: int, last: int, tolerance: float) -> int:
    """The point between two others that is farthest from their chord, or -1 if all are within the tolerance."""
    origin, farthest, most = point_at(axes, first), -1, tolerance * tolerance
    for i in range(first + 1, last):
        squared, _ = project(minus(point_at(axes, i), origin), minus(point_at(axes, last), origin))
        if squared > most:
            farthest, most = i, squared
    return farthest


def opening_window(axes: Floats, length: int, tolerance: float) -> list[int]:
    """Where each segment starts, and where the last one ends."""
    cuts = [0]
    while cuts[-1] < length:
        cuts.append(window_end(axes, cuts[-1], cuts[-1], length, tolerance))
    return cuts


def douglas_peucker(axes: Floats, length: int, tolerance: float) -> list[int]:
    """Where each segment starts, and where the last one ends."""
    cuts, unchecked = [0, length], [(0, length - 1)]
    while unchecked:
        first, last = unchecked.pop()
        if (cut := _farthest(axes, first, last, tolerance)) >= 0:
            cuts.append(cut)
            unchecked += [(first, cut), (cut, last)]
    return sorted(cuts)


def end_points(segment: Floats) -> Floats:
    return np.asarray(segment[:, -1] - segment[:, 0])


def least_squares(segment: Floats) -> Floats:
    """Along the line with the least sum of squared distances, which unlike a fit of y to x may run in any direction."""
    offsets = segment - segment.mean(axis=1, keepdims=True)
    spreads, directions = np.linalg.eigh(offsets @ offsets.T)
    return np.asarray(directions[:, -1] * (spreads[-1] > 0))


SEGMENTERS: dict[Segmenter, Callable[[Floats, int, float], list[int]]] = {
    "opening_window": opening_window,
    "douglas_peucker": douglas_peucker,
}
FITS: dict[Fit, Callable[[Floats], Floats]] = {"end_points": end_points, "least_squares": least_squares}
