"""Banded dynamic time warping, against sixteen neighbouring stretches at once.

    cost(i, j) = |a[i] - b[j]|^2 + min(cost(i-1, j-1), cost(i-1, j), cost(i, j-1))   where |i - j| <= band

Lane l compares `a` with the stretch of `b` that starts l points later. Neighbouring lanes then need the same point
distances, one place apart, so each row's distances are worked out once, as a strip, and read at every shift.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from stream_core.compiled.arrays import Array, aligned_zeros
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.lanes import LANES, Lanes, as_lanes, bits, load, local_row, minimum, store, whole_lanes
from stream_core.compiled.vectors import load_points, point_at, squared_distance

_ROWS_BETWEEN_CHECKS = 20
_USUAL_BAND = 4  # of every profile
_USUAL_CELLS = 2 * _USUAL_BAND + 1


class DtwMemory(NamedTuple):
    """The inputs and working memory of `banded_dtw`, in float32 or float64."""

    a: Array  # (3, n)
    b: Array  # (3, n), whose first point is at index `band`
    strips: Array
    table: Array  # [i, (j - i + band) * LANES + lane] is cost(i, j); with one row, it is reused for every i


def new_dtw_memory(length: int, band: int, dtype: DTypeLike, *, keep_table: bool = False) -> DtwMemory:
    strip, padded = whole_lanes(2 * band + LANES), whole_lanes(length)
    return DtwMemory(
        a=aligned_zeros((3, padded + 2 * LANES), dtype),
        b=aligned_zeros((3, padded + strip + LANES), dtype),
        strips=aligned_zeros((_ROWS_BETWEEN_CHECKS, strip), dtype),
        table=aligned_zeros((length if keep_table else 1, (2 * band + 1) * LANES), dtype),
    )


@inline
def _row(table: Array, i: int) -> int:
    return i if len(table) > 1 else 0


@inline
def _fill_strips(warp: DtwMemory, a_first: int, first: int, rows: int, band: int) -> None:
    for strip in range(rows):
        point = point_at(warp.a, a_first + first + strip)
        for at in range(0, 2 * band + LANES, LANES):
            store(warp.strips, (strip, at), squared_distance(load_points(warp.b, first + strip + at), point))


@inline
def _fill_first_row(warp: DtwMemory, band: int) -> None:
    left = as_lanes(0.0, warp.table.dtype)
    for cell in range(band):
        store(warp.table, (0, cell * LANES), np.inf)
    for cell in range(band, 2 * band + 1):
        left += load(warp.strips, (0, cell))
        store(warp.table, (0, cell * LANES), left)


@inline
def _fill_row(warp: DtwMemory, i: int, strip: int, band: int) -> None:
    table = warp.table
    above, row = _row(table, i - 1), _row(table, i)
    left, diagonal = as_lanes(np.inf, table.dtype), load(table, (above, 0))
    for cell in range(2 * band):
        up = load(table, (above, (cell + 1) * LANES))
        left = load(warp.strips, (strip, cell)) + minimum(minimum(diagonal, up), left)
        store(table, (row, cell * LANES), left)
        diagonal = up
    store(table, (row, 2 * band * LANES), load(warp.strips, (strip, 2 * band)) + minimum(diagonal, left))


@inline
def _cheapest(table: Array, i: int, band: int) -> Lanes:
    cheapest = load(table, (_row(table, i), 0))
    for cell in range(1, 2 * band + 1):
        cheapest = minimum(load(table, (_row(table, i), cell * LANES)), cheapest)
    return cheapest


@inline
def _fill(warp: DtwMemory, a_first: int, length: int, band: int, budget: Lanes) -> Lanes:
    _fill_strips(warp, a_first, 0, 1, band)
    _fill_first_row(warp, band)
    for first in range(1, length, _ROWS_BETWEEN_CHECKS):
        if not bits(_cheapest(warp.table, first - 1, band) <= budget):
            return as_lanes(np.inf, warp.table.dtype)
        rows = min(_ROWS_BETWEEN_CHECKS, length - first)
        _fill_strips(warp, a_first, first, rows, band)
        for strip in range(rows):
            _fill_row(warp, first + strip, strip, band)
    return load(warp.table, (_row(warp.table, length - 1), band * LANES))


@stage
def banded_dtw(warp: DtwMemory, a_first: int, length: int, band: int, budget: Lanes) -> Lanes:
    """Each lane's cost over `length` points, from `a_first` in `a`.

    As soon as every lane is sure to exceed its `budget`, all are abandoned and infinite.
    """
    # Given the band as a constant, the compiler unrolls each row and keeps it in registers.
    if band == _USUAL_BAND and len(warp.table) == 1:
        in_registers = DtwMemory(warp.a, warp.b, warp.strips, local_row(_USUAL_CELLS, warp.table.dtype))
        return _fill(in_registers, a_first, length, _USUAL_BAND, budget)
    return _fill(warp, a_first, length, band, budget)
