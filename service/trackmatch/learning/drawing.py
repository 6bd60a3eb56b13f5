"""Drawing one line from the fixes of many trips.

A single trip with sparse fixes cuts every corner, but other trips have fixes there. Each step places all the fixes
along the line so far, and makes a better line from them.
"""

import numpy as np

from stream_core.compiled.arrays import Array, Floats
from stream_core.geometry.polylines import leg_lengths, polyline_length
from stream_core.search.whole.band_envelope import as_axes
from stream_core.search.whole.segments import douglas_peucker
from trackmatch.learning.alignment import Placed, place_fixes
from trackmatch.learning.corners import Allowance, with_corners, without_tangle
from trackmatch.learning.paths import path_through
from trackmatch.learning.scales import Scales
from trackmatch.learning.trips import PastTrips

_CORNER_ROUNDS = 12
_BORROWED = Allowance(share_of_leg=0.15, metres_per_fix=0.0, longest_run=2.0)  # other routes may turn off this one


def _scatter(placed: Placed) -> float:
    """The deviation of fixes across the route, from fixes of different trips that are side by side.

    Their distance from the line would not do, since the line goes through the fixes where they are few.
    """
    rows = np.argsort(placed.along, kind="stable")[: np.isfinite(placed.gap).sum()]
    is_pair = np.diff(placed.trip[rows]) != 0
    ahead, apart = np.diff(placed.along[rows])[is_pair], leg_lengths(placed.points[rows])[is_pair]
    if not len(ahead):
        return 0.0
    across = np.sqrt(np.maximum(apart**2 - ahead**2, 0))
    # The median difference between two normal values is 0.95 of their deviation.
    return float(np.median(across[ahead <= np.median(ahead)])) / 0.95


def _local_fits(points: Floats, cells: Array, width: float) -> Floats:
    """A point for each cell that has any, from a straight fit to the points within about `width` cells of it.

    A plain mean would pull the ends of the line inwards.
    """
    side, filled, origin = int(3 * width), np.unique(cells), points[0]
    offsets = np.arange(-side, side + 1)
    bell = np.exp(-0.5 * (offsets / width) ** 2)
    sums = [np.bincount(cells, weights) for weights in (None, *(points - origin).T)]
    plain, first = (
        np.array([np.convolve(row, bell * offsets**power)[side + filled] for row in sums]) for power in (0, 1)
    )
    second = np.convolve(sums[0], bell * offsets**2)[side + filled]
    means, offset = plain[1:] / plain[0], first[0] / plain[0]
    slopes = (first[1:] / plain[0] - offset * means) / (second / plain[0] - offset**2 + 0.5)
    return np.ascontiguousarray((means - slopes * offset).T + origin)


def _simplified(line: Floats, tolerance: float) -> Floats:
    return line[sorted({*douglas_peucker(as_axes(line), len(line), tolerance)[:-1], len(line) - 1})]


class LineDrawing:
    """A line that is being drawn from the fixes of some trips. Those marked `is_whole` decide where it ends."""

    def __init__(self, line: Floats, trips: PastTrips, members: Array, is_whole: Array, scales: Scales) -> None:
        self._line, self._trips, self._members, self._is_whole, self._scales = line, trips, members, is_whole, scales
        placed = self._place(scales.corridor)
        self._fix_count, self.scatter = len(placed.gap), max(_scatter(placed), scales.least_scatter)
        self._tolerance = min(max(3 * self.scatter, 1.2 * scales.step), scales.corridor)

    @property
    def line(self) -> Floats:
        return _simplified(self._line, self._scales.step / 8)

    @property
    def fix_spacing(self) -> float:
        """The mean distance along the line between the fixes of all the trips together."""
        return polyline_length(self._line) / self._fix_count

    def follow_fixes(self, reach: float) -> None:
        """Replace the line by the path through the fixes, which are put in order by the line within `reach` of them."""
        path = path_through(self._place(reach), self._is_whole, self._scales.step)
        if polyline_length(path) > self._scales.step:
            self._line = _simplified(path, max(self._scales.step / 4, self.scatter))
            self._average()

    def refine(self) -> None:
        """Bring out the detail of a line that is about right."""
        self._reach_ends()
        self.follow_fixes(2 * self._scales.corridor)
        allowance = Allowance(share_of_leg=0.4, metres_per_fix=2.5 * self.fix_spacing, longest_run=np.inf)
        self._line = self._with_corners(self._line, self._members, allowance)
        self._average()
        # Twice the allowance, so that what was only just worth adding stays.
        self._untangle(allowance._replace(metres_per_fix=2 * allowance.metres_per_fix))
        self._average()

    def borrow_corners(self, others: Array) -> None:
        """Fill gaps between the members' fixes with those of other trips on the same streets, going either way."""
        for _ in range(2):
            self._line = self._with_corners(self._line, others, _BORROWED)[::-1].copy()

    def _place(self, reach: float) -> Placed:
        return place_fixes(self._line, self._trips, self._members, reach, self._scales)

    def _reach_ends(self) -> None:
        """Extend the line to where the trips usually start and end, if that is off it."""
        placed, whole = self._place(self._scales.corridor), np.flatnonzero(self._is_whole)
        firsts, lasts = np.searchsorted(placed.trip, whole), np.searchsorted(placed.trip, whole, "right") - 1
        for rows, at in ((lasts, len(self._line)), (firsts, 0)) if len(whole) else ():
            ends = placed.points[rows]
            usual = np.argmin(np.linalg.norm(ends[:, None] - ends, axis=2).sum(axis=1))
            if placed.gap[rows[usual]] > self._tolerance:
                self._line = np.insert(self._line, at, ends[usual], axis=0)

    def _with_corners(self, line: Floats, chosen: Array, allowance: Allowance) -> Floats:
        for _ in range(_CORNER_ROUNDS):
            placed = place_fixes(line, self._trips, chosen, 2 * self._tolerance, self._scales)
            before, line = line, with_corners(line, placed, self._tolerance, allowance)
            if len(line) == len(before):
                break
        return line

    def _untangle(self, allowance: Allowance) -> None:
        self._line = self.line
        for _ in range(_CORNER_ROUNDS):
            before = len(self._line)
            self._line = without_tangle(self._line, self._place(2 * self._tolerance), self._tolerance, allowance)
            if len(self._line) == before:
                break

    def _average(self) -> None:
        """Move to the middle of the fixes on the line. The wider they scatter, the longer the stretch averaged."""
        placed, step = self._place(self._scales.corridor), self._scales.step
        is_beside = (placed.along > -step) & (placed.along < polyline_length(self._line) + step)
        is_near = is_beside & (placed.gap <= self._tolerance)
        cells = (placed.along[is_near] / step + 1).astype(np.int64)
        if len(cells) and np.ptp(cells):
            self._line = _local_fits(placed.points[is_near], cells, max(2 * self.scatter / step, 0.5))
