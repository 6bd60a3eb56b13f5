"""Banded dynamic time warping, against eight neighbouring stretches at once.

    cost(i, j) = |a[i] - b[j]|^2 + min(cost(i-1, j-1), cost(i-1, j), cost(i, j-1))   where |i - j| <= band

Lane l compares `a` with the stretch of `b` that starts l points later. Neighbouring lanes then need the same point
distances, one place apart, so each row's distances are worked out once, as a strip, and read at every shift.
With eight lanes, a row at the usual band fits the registers of an AVX2 CPU.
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
    strips: Array
    row: Array  # [0, (j - i + band) * HALF + lane] is cost(i, j), for the latest i


def new_dtw_memory(length: int, band: int, dtype: DTypeLike) -> DtwMemory:
    strip, padded = whole_lanes(2 * band + HALF), whole_lanes(length)
    return DtwMemory(
        a=aligned_zeros((3, padded + 2 * LANES), dtype),
        b=aligned_zeros((3, padded + strip + 2 * LANES), dtype),
        strips=aligned_zeros((_ROWS_BETWEEN_CHECKS, strip), dtype),
        row=aligned_zeros((1, (2 * band + 1) * HALF), dtype),
    )


@inline
def _fill_strips(warp: DtwMemory, a_first: int, first: int, rows: int, band: int) -> None:
    for strip in range(rows):
        point = point_at(warp.a, a_first + first + strip)
        for at in range(0, 2 * band + HALF, LANES):
            store(warp.strips, (strip, at), squared_distance(load_points(warp.b, first + strip + at), point))


@inline
def _fill_first_row(strips: Array, row: Array, band: int) -> None:
    left = as_half(0.0, row.dtype)
    for cell in range(band):
        store(row, (0, cell * HALF), as_half(np.inf, row.dtype))
    for cell in range(band, 2 * band + 1):
        left += load_half(strips, (0, cell))
        store(row, (0, cell * HALF), left)


@inline
def _fill_row(strips: Array, row: Array, strip: int, band: int) -> None:
    left, diagonal = as_half(np.inf, row.dtype), load_half(row, (0, 0))
    for cell in range(2 * band):
        up = load_half(row, (0, (cell + 1) * HALF))
        left = load_half(strips, (strip, cell)) + lesser_cost(lesser_cost(diagonal, up), left)
        store(row, (0, cell * HALF), left)
        diagonal = up
    store(row, (0, 2 * band * HALF), load_half(strips, (strip, 2 * band)) + lesser_cost(diagonal, left))


@inline
def _fill(warp: DtwMemory, row: Array, a_first: int, length: int, band: int, budget: Lanes) -> Lanes:
    _fill_strips(warp, a_first, 0, 1, band)
    _fill_first_row(warp.strips, row, band)
    for first in range(1, length, _ROWS_BETWEEN_CHECKS):
        cheapest = load_half(row, (0, 0))
        for cell in range(1, 2 * band + 1):
            cheapest = minimum(load_half(row, (0, cell * HALF)), cheapest)
        if not bits(cheapest <= budget):
            return as_half(np.inf, row.dtype)
        rows = min(_ROWS_BETWEEN_CHECKS, length - first)
        _fill_strips(warp, a_first, first, rows, band)
        for strip in range(rows):
            _fill_row(warp.strips, row, strip, band)
    return load_half(row, (0, band * HALF))


@stage
def banded_dtw(warp: DtwMemory, a_first: int, length: int, band: int, budget: Lanes) -> Lanes:
    """Each of eight lanes' cost over `length` points, from `a_first` in `a`.

    As soon as every lane is sure to exceed its `budget`, all are abandoned and infinite.
    """
    # Given the band as a constant, the compiler unrolls each row and keeps it in registers.
    if band == _USUAL_BAND:
        return _fill(warp, local_row(_USUAL_VECTORS, warp.row.dtype), a_first, length, _USUAL_BAND, budget)
    return _fill(warp, warp.row, a_first, length, band, budget)
