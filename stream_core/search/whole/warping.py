"""The DTW of two whole trajectories, which is the first lane of the live match's DTW."""

import math
import operator

import numpy as np
from numpy.typing import ArrayLike

from stream_core.compiled.arrays import Array, Floats
from stream_core.compiled.jit import inline, kernel
from stream_core.compiled.lanes import LANES, as_lanes, lane, lane_numbers, where
from stream_core.geometry.dtw import DtwMemory, banded_dtw, new_dtw_memory
from stream_core.search.whole.preparation import checked

MAX_PATH_CELLS = 1 << 22


def checked_band(band: int, length: int) -> int:
    """The band, narrowed to the widest that makes a difference at this length."""
    if band < 0:
        raise ValueError(f"band must be 0 or more points, not {band}")
    return min(operator.index(band), length - 1)


def checked_pair(a: ArrayLike, b: ArrayLike) -> tuple[Floats, Floats]:
    one, other = checked(a), checked(b)
    if one.shape != other.shape:
        raise ValueError(f"trajectories of shapes {one.shape} and {other.shape} cannot be compared: equalise them")
    return one, other


@inline
def cost_within(warp: DtwMemory, length: int, band: int, budget: float) -> float:
    """The cost of `warp.a` against `warp.b`. It may be infinite if it is over the budget."""
    budgets = where(lane_numbers(np.int32) < 1, as_lanes(budget, np.float64), -1.0)
    return float(lane(banded_dtw(warp, 0, length, band, budgets), 0))


@kernel
def _cost(warp: DtwMemory, length: int, band: int) -> float:
    return cost_within(warp, length, band, np.inf)


def _loaded(a: Floats, b: Floats, band: int, *, keep_table: bool) -> DtwMemory:
    length, axes = a.shape
    warp = new_dtw_memory(length, band, np.float64, keep_table=keep_table)
    warp.a[:axes, :length], warp.b[:axes, band : band + length] = a.T, b.T
    return warp


def dtw_distance(a: ArrayLike, b: ArrayLike, band: int) -> float:
    """The root of the least sum of squared distances along a warping path, for two trajectories of one length.

    Point i of one may be paired with point j of the other where |i - j| <= `band`.

    >>> early, late = [[0, 0], [3, 4], [3, 4]], [[0, 0], [0, 0], [3, 4]]
    >>> dtw_distance(early, late, band=0), dtw_distance(early, late, band=1)
    (5.0, 0.0)
    """
    one, other = checked_pair(a, b)
    band = checked_band(band, len(one))
    return math.sqrt(_cost(_loaded(one, other, band, keep_table=False), len(one), band))


def warping_path(a: ArrayLike, b: ArrayLike, band: int) -> Array:
    """The pairs (i, j) that give `dtw_distance`, from the first points to the last. Among equals it goes diagonally.

    >>> warping_path([[0, 0], [3, 4], [3, 4]], [[0, 0], [0, 0], [3, 4]], band=1).tolist()
    [[0, 0], [0, 1], [1, 2], [2, 2]]
    """
    one, other = checked_pair(a, b)
    length = len(one)
    band = checked_band(band, length)
    if length * (2 * band + 1) > MAX_PATH_CELLS:
        raise ValueError(f"a path may be sought among {MAX_PATH_CELLS:,} pairs: use fewer points or a narrower band")
    warp = _loaded(one, other, band, keep_table=True)
    _cost(warp, length, band)

    def cost_to(pair: tuple[int, int]) -> float:
        i, j = pair
        return float(warp.table[i, (j - i + band) * LANES]) if min(i, j) >= 0 and abs(i - j) <= band else math.inf

    path = [(length - 1, length - 1)]
    while path[-1] != (0, 0):
        i, j = path[-1]
        path.append(min((i - 1, j - 1), (i - 1, j), (i, j - 1), key=cost_to))
    return np.array(path[::-1])
