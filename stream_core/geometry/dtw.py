"""Banded dynamic time warping, against eight neighbouring stretches at once.

    cost(i, j) = |a[i] - b[j]|^2 + min(cost(i-1, j-1), cost(i-1, j), cost(i, j-1))   where |i - j| <= band

Lane l compares `a` with the stretch of `b` that starts l points later. Neighbouring lanes then need the same point
distances, one place apart, so each row's distances are worked out once, as a strip, and read at every shift.

Cells are filled by anti-diagonal, i + j, since those of one row would each have to wait for the last. The latest two
anti-diagonals make up the front, which at the usual band fits the registers of an AVX2 CPU.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from stream_core.compiled.arrays import Array, aligned_zeros
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.lanes import (
    HALF,
    LANES,
    Lanes,
    as_half,
    bits,
    lesser_cost,
    load_half,
    local_row,
    minimum,
    store,
    whole_lanes,
)
from stream_core.compiled.vectors import load_points, point_at, squared_distance

_ROWS_BETWEEN_CHECKS = 20
_USUAL_BAND = 4  # of every profile
_USUAL_VECTORS = _USUAL_BAND + 1


class DtwMemory(NamedTuple):
    """The inputs and working memory of `banded_dtw`, in float32 or float64."""

    a: Array  # (3, n)
    b: Array  # (3, n), whose first point is at index `band`
    strips: Array  # [i + band, j - i + band + lane]; rows beyond the points are read too, so none may hold a NaN
    front: Array  # [0, (j - i + band) * HALF + lane] is the latest cost(i, j)


def new_dtw_memory(length: int, band: int, dtype: DTypeLike) -> DtwMemory:
    strip, padded = whole_lanes(2 * band + HALF), whole_lanes(length)
    return DtwMemory(
        a=aligned_zeros((3, padded + 2 * LANES), dtype),
        b=aligned_zeros((3, padded + strip + 2 * LANES), dtype),
        strips=aligned_zeros((length + 2 * band, strip), dtype),
        front=aligned_zeros((1, (2 * band + 1) * HALF), dtype),
    )


@inline
def _fill_strips(warp: DtwMemory, a_first: int, first: int, end: int, band: int) -> None:
    for i in range(first, end):
        point = point_at(warp.a, a_first + i)
        for at in range(0, 2 * band + HALF, LANES):
            store(warp.strips, (i + band, at), squared_distance(load_points(warp.b, i + at), point))


@inline
def _fill_anti_diagonal(strips: Array, front: Array, middle: int, parity: int, band: int) -> None:
    """The cells where i + j = 2 * middle - parity. Those before the first points stay infinite."""
    for cell in range((band + parity) % 2, 2 * band + 1, 2):
        before = load_half(front, (0, cell * HALF))
        if cell > 0:
            before = lesser_cost(before, load_half(front, (0, (cell - 1) * HALF)))
        if cell < 2 * band:
            before = lesser_cost(before, load_half(front, (0, (cell + 1) * HALF)))
        i = middle - ((cell - band + 1) >> 1)
        store(front, (0, cell * HALF), load_half(strips, (i + band, cell)) + before)


@inline
def _fill(warp: DtwMemory, front: Array, a_first: int, length: int, band: int, budget: Lanes) -> Lanes:
    filled = min(1 + band // 2, length)
    _fill_strips(warp, a_first, 0, filled, band)
    for cell in range(2 * band + 1):
        store(front, (0, cell * HALF), as_half(np.inf, front.dtype))
    store(front, (0, band * HALF), load_half(warp.strips, (band, band)))
    for first in range(1, length, _ROWS_BETWEEN_CHECKS):
        cheapest = load_half(front, (0, 0))
        for cell in range(1, 2 * band + 1):
            cheapest = minimum(load_half(front, (0, cell * HALF)), cheapest)
        if not bits(cheapest <= budget):
            return as_half(np.inf, front.dtype)
        end = min(first + _ROWS_BETWEEN_CHECKS, length)
        since, filled = filled, min(end + band // 2, length)
        _fill_strips(warp, a_first, since, filled, band)
        for middle in range(first, end):
            _fill_anti_diagonal(warp.strips, front, middle, 1, band)
            _fill_anti_diagonal(warp.strips, front, middle, 0, band)
    return load_half(front, (0, band * HALF))


@stage
def banded_dtw(warp: DtwMemory, a_first: int, length: int, band: int, budget: Lanes) -> Lanes:
    """Each of eight lanes' cost over `length` points, from `a_first` in `a`.

    As soon as every lane is sure to exceed its `budget`, all are abandoned and infinite.
    """
    # Given the band as a constant, the compiler unrolls each anti-diagonal and keeps the front in registers.
    if band == _USUAL_BAND:
        return _fill(warp, local_row(_USUAL_VECTORS, warp.front.dtype), a_first, length, _USUAL_BAND, budget)
    return _fill(warp, warp.front, a_first, length, band, budget)
