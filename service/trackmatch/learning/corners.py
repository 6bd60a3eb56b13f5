"""Adding the corners, spurs and loops that a line has cut off, and taking out those that its fixes do not need.

A fix that is off the line belongs somewhere between the fixes before and after it in its trip that are on the line.
It becomes a vertex where it adds the least length, if that is little for the number of fixes that it accounts for.
"""

from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Floats, record
from stream_core.compiled.jit import inline, kernel
from stream_core.compiled.vectors import Point, as_point, distance, minus, project
from stream_core.geometry.polylines import vertex_distances
from trackmatch.learning.alignment import Placed

# Legs `first` to `last` of the line are where the fix may belong.
_OFF_FIX = record(point=("f8", 3), first="i8", last="i8", leg="i8", worth="f8")
_MOST_OFF_FIXES = 1500  # weighing them takes quadratic time
_LONGEST_TANGLE = 24  # vertices


class Allowance(NamedTuple):
    """How much length a new vertex may add."""

    share_of_leg: float  # for itself alone; a right angle adds up to 0.41
    metres_per_fix: float  # for each other fix that it brings the line much nearer to
    longest_run: float  # the most consecutive fixes of a trip that may be off the line


@inline
def _squared_gap(point: Point, start: Point, end: Point) -> float:
    return float(project(minus(point, start), minus(end, start))[0])


@kernel
def _find_cheapest_legs(line: Floats, off: Array, allowance: Allowance) -> None:
    """Find each fix's cheapest leg, and by how many metres it is within the allowance there."""
    for number in range(len(off)):
        fix, point, least = off[number], as_point(off[number].point), np.inf
        for leg in range(fix.first, fix.last + 1):
            start, end = as_point(line[leg]), as_point(line[leg + 1])
            added = distance(start, point) + distance(point, end) - distance(start, end)
            if added < least:
                fix.leg, least = leg, added
        start, end, support = as_point(line[fix.leg]), as_point(line[fix.leg + 1]), 0
        for other in range(len(off)):
            if other != number and off[other].first <= fix.leg <= off[other].last:
                at = as_point(off[other].point)
                gap = min(_squared_gap(at, start, point), _squared_gap(at, point, end))
                support += gap <= _squared_gap(at, start, end) / 4
        fix.worth = allowance.share_of_leg * distance(start, end) + allowance.metres_per_fix * support - least


def with_corners(line: Floats, placed: Placed, tolerance: float, allowance: Allowance) -> Floats:
    """The line through some of the fixes that are further than `tolerance` from it. A loop takes several calls."""
    is_on, trip, rows = placed.gap <= tolerance, placed.trip, np.arange(len(placed.gap))
    before = np.maximum.accumulate(np.where(is_on, rows, 0))
    after = np.minimum.accumulate(np.where(is_on, rows, len(rows) - 1)[::-1])[::-1]
    is_between = is_on[before] & is_on[after] & (trip[before] == trip[after])
    chosen = np.flatnonzero(~is_on & is_between & (after - before - 1 <= allowance.longest_run))[:_MOST_OFF_FIXES]
    off = np.zeros(len(chosen), _OFF_FIX)
    sides = np.sort([placed.along[before[chosen]], placed.along[after[chosen]]], axis=0)
    off["point"] = placed.points[chosen]
    off["first"], off["last"] = (np.searchsorted(vertex_distances(line), sides) - 1).clip(0, len(line) - 2)
    _find_cheapest_legs(line, off, allowance)
    is_changed, inserted = np.zeros(len(line), bool), []
    for number in np.argsort(-off["worth"], kind="stable")[: (off["worth"] > 0).sum()].tolist():
        # Once the line has changed near a fix, what was worked out for that fix no longer holds.
        if not is_changed[off["first"][number] : off["last"][number] + 1].any():
            is_changed[off["leg"][number]] = True
            inserted.append(number)
    return np.insert(line, off["leg"][inserted] + 1, off["point"][inserted], axis=0)


@inline
def _is_near(point: Point, line: Floats, tolerance: float) -> bool:
    for leg in range(len(line) - 1):
        if _squared_gap(point, as_point(line[leg]), as_point(line[leg + 1])) <= tolerance**2:
            return True
    return False


@kernel
def _worst_tangle(
    line: Floats, along: Floats, points: Floats, firsts: Array, tolerance: float, allowance: Allowance
) -> tuple[int, int]:
    """The two vertices between which the line most exceeds its allowance, or (0, 0) if it nowhere does.

    `points` are the fixes on the line in order, and those from `firsts[i]` on are at or past vertex i.
    """
    worst, most = (0, 0), tolerance
    for first in range(len(line) - 2):
        for last in range(first + 2, min(first + _LONGEST_TANGLE, len(line))):
            start, end = as_point(line[first]), as_point(line[last])
            excess = along[last] - along[first] - (1 + allowance.share_of_leg) * distance(start, end)
            before, after = line[max(first - _LONGEST_TANGLE, 0) : first + 1], line[last : last + _LONGEST_TANGLE]
            for fix in range(firsts[first], firsts[last]):
                if excess <= most:
                    break
                point = as_point(points[fix])
                is_kept = _squared_gap(point, start, end) <= tolerance**2
                if not (is_kept or _is_near(point, before, tolerance) or _is_near(point, after, tolerance)):
                    excess -= allowance.metres_per_fix
            if excess > most:
                worst, most = (first, last), excess
    return worst


def without_tangle(line: Floats, placed: Placed, tolerance: float, allowance: Allowance) -> Floats:
    """The line less the stretch that adds most length for the fixes that need it, if that is over the allowance."""
    rows, distances = np.flatnonzero(placed.gap <= tolerance), vertex_distances(line)
    rows = rows[np.argsort(placed.along[rows], kind="stable")]
    firsts = np.searchsorted(placed.along[rows], distances)
    first, last = _worst_tangle(line, distances, placed.points[rows], firsts, tolerance, allowance)
    return np.delete(line, slice(first + 1, last), axis=0)
