"""The DTW of two series of any lengths, and its warping path.

    cost(i, j) = |a[i] - b[j]|^2 + min(cost(i-1, j-1), cost(i-1, j), cost(i, j-1))

With a band, j may be at most `band` ahead of or behind i. The longer series may also be ahead by the difference of the
lengths, or the last points could not be paired. dtaidistance does the same, with `window = band + 1`.
"""

import math
import operator

import numpy as np

from stream_core.compiled.arrays import Array, Floats
from stream_core.compiled.jit import kernel
from stream_core.search.whole.preparation import Trajectory, checked_series

MAX_PATH_CELLS = 1 << 27  # one byte each
_DIAGONAL, _UP, _LEFT = range(3)


def checked_band(band: int, length: int) -> int:
    """The band, narrowed to the widest that makes a difference at this length."""
    if band < 0:
        raise ValueError(f"band must be 0 or more points, not {band}")
    return min(operator.index(band), length - 1)


@kernel
def _cost(a: Floats, b: Floats, behind: int, ahead: int, costs: Floats, steps: Array) -> float:
    """The least cost where i - behind <= j <= i + ahead. `costs` starts infinite, and holds one row at j + 1.

    If `steps` has rows, each records where the best path to its cells came from, starting at the row's first j.
    """
    for i in range(len(a)):
        first, left = max(i - behind, 0), np.inf
        diagonal = costs[first] if i else 0.0
        for j in range(first, min(i + ahead + 1, len(b))):
            squared, up = 0.0, costs[j + 1]
            for axis in range(a.shape[1]):
                squared += (a[i, axis] - b[j, axis]) ** 2
            best = min(min(diagonal, up), left)
            if len(steps):
                steps[i, j - first] = _DIAGONAL if diagonal == best else _UP if up == best else _LEFT
            costs[j + 1] = left = squared + best
            diagonal = up
    return float(costs[len(b)])


def _prepared(a: Trajectory, b: Trajectory, band: int | None) -> tuple[Floats, Floats, int, int]:
    """The two series, and how far j may be behind and ahead of i."""
    one, other = checked_series(a), checked_series(b)
    if one.shape[1] != other.shape[1]:
        raise ValueError(f"points of {one.shape[1]} and of {other.shape[1]} coordinates cannot be compared")
    longest, extra = max(len(one), len(other)), len(other) - len(one)
    band = checked_band(longest if band is None else band, longest)
    return one, other, band + max(-extra, 0), band + max(extra, 0)


def dtw_distance(a: Trajectory, b: Trajectory, band: int | None = None) -> float:
    """The root of the least sum of squared distances along a warping path.

    A series has a number or a row of coordinates for each point. Without a `band`, any two points may be paired.

    >>> early, late = [[0, 0], [3, 4], [3, 4]], [[0, 0], [0, 0], [3, 4]]
    >>> dtw_distance(early, late, band=0), dtw_distance(early, late, band=1)
    (5.0, 0.0)
    >>> dtw_distance([1, 2, 3], [1, 1, 2, 5])
    2.0
    """
    one, other, behind, ahead = _prepared(a, b, band)
    return math.sqrt(_cost(one, other, behind, ahead, np.full(len(other) + 1, np.inf), np.empty((0, 0), np.int8)))


def warping_path(a: Trajectory, b: Trajectory, band: int | None = None) -> Array:
    """The pairs (i, j) that give `dtw_distance`, from the first points to the last. Among equals it goes diagonally.

    >>> warping_path([[0, 0], [3, 4], [3, 4]], [[0, 0], [0, 0], [3, 4]], band=1).tolist()
    [[0, 0], [0, 1], [1, 2], [2, 2]]
    """
    one, other, behind, ahead = _prepared(a, b, band)
    width = min(behind + ahead + 1, len(other))
    if len(one) * width > MAX_PATH_CELLS:
        raise ValueError(f"a path may be sought among {MAX_PATH_CELLS:,} pairs: use fewer points or a narrower band")
    steps = np.empty((len(one), width), np.int8)
    _cost(one, other, behind, ahead, np.full(len(other) + 1, np.inf), steps)
    path = [(len(one) - 1, len(other) - 1)]
    while path[-1] != (0, 0):
        i, j = path[-1]
        step = steps.item(i, j - max(i - behind, 0))
        path.append((i - (step != _LEFT), j - (step != _UP)))
    return np.array(path[::-1])
