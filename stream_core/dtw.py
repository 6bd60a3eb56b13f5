"""Banded dynamic time warping, against sixteen neighbouring stretches at once.

    cost(i, j) = |a[i] - b[j]|^2 + min(cost(i-1, j-1), cost(i-1, j), cost(i, j-1))   where |i - j| <= band

Lane l compares `a` with the stretch of `b` that starts l points later. Neighbouring lanes then need the same point
distances, one place apart, so each row's distances are worked out once, as a strip, and read at every shift.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from stream_core.arrays import Array, aligned_zeros
from stream_core.jit import inline, stage
from stream_core.lanes import LANES, Lanes, as_lanes, bits, load, minimum, store
from stream_core.vectors import load_points, point_at, squared_distance

_ROWS_BETWEEN_CHECKS = 8


class Warp(NamedTuple):
    """The inputs and working memory of `banded_dtw`, in float32 or float64."""

    a: Array  # (3, n)
    b: Array  # (3, n), whose first point is at index `band`
    rest: Array  # [i, lane]: at most the cost that remains after row i
    strips: Array
    table: Array  # [i + 1, (j - i + band) * LANES + lane] is cost(i, j); with one row, it is reused for every i


def new_warp(length: int, band: int, dtype: DTypeLike, *, keep_table: bool = False) -> Warp:
    strip = -(-(2 * band + LANES) // LANES) * LANES
    padded = -(-length // LANES) * LANES
    return Warp(
        a=aligned_zeros((3, padded + 2 * LANES), dtype),
        b=aligned_zeros((3, padded + strip + LANES), dtype),
        rest=aligned_zeros((length, LANES), dtype),
        strips=aligned_zeros((_ROWS_BETWEEN_CHECKS, strip), dtype),
        table=aligned_zeros((length + 1 if keep_table else 1, (2 * band + 2) * LANES), dtype),
    )


@inline
def _fill_row(warp: Warp, i: int, strip: int, band: int) -> Lanes:
    """Fill row i and return its least cost."""
    table = warp.table
    above, row = (i, i + 1) if len(table) > 1 else (0, 0)
    first = max(band - i, 0)
    left = cheapest = as_lanes(np.inf, table.dtype)
    diagonal = load(table, (above, first * LANES))
    for cell in range(first, 2 * band + 1):
        up = load(table, (above, (cell + 1) * LANES))
        left = load(warp.strips, (strip, cell)) + minimum(minimum(diagonal, up), left)
        store(table, (row, cell * LANES), left)
        diagonal, cheapest = up, minimum(cheapest, left)
    return cheapest


@stage
def banded_dtw(warp: Warp, a_first: int, length: int, band: int, budget: Lanes) -> Lanes:
    """Each lane's cost over `length` points, from `a_first` in `a`.

    As soon as every lane is sure to exceed its `budget`, all are abandoned and infinite.
    """
    table = warp.table
    for row in range(len(table)):
        for cell in range(2 * band + 2):
            store(table, (row, cell * LANES), 0.0 if row == 0 and cell == band else np.inf)
    for first in range(0, length, _ROWS_BETWEEN_CHECKS):
        rows = min(_ROWS_BETWEEN_CHECKS, length - first)
        for at in range(0, warp.strips.shape[1], LANES):
            for strip in range(rows):
                b_points = load_points(warp.b, first + strip + at)
                store(warp.strips, (strip, at), squared_distance(b_points, point_at(warp.a, a_first + first + strip)))
        cheapest = budget
        for strip in range(rows):
            cheapest = _fill_row(warp, first + strip, strip, band)
        if not bits(cheapest + load(warp.rest, (first + rows - 1, 0)) <= budget):
            return as_lanes(np.inf, table.dtype)
    return load(table, (length if len(table) > 1 else 0, band * LANES))
