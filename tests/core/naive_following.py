"""Progress, verdicts and completions straight from their definitions, for planar tracks. It uses no product code.

It is slow and looks at the whole trip at once: every fix is aligned to every spot of the line, in order.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

SPACING = 5.0  # metres between the spots of a line
CORRIDOR = 150.0
ORDER_COST = 0.1  # for each metre by which the way along the line differs from the way between two fixes


class NaiveRun(NamedTuple):
    started: float
    ended: float
    distance_m: float


def spots_of(line):
    """Points all along a polyline, and how far along it each is."""
    reached = [0.0, *itertools.accumulate(math.dist(a, b) for a, b in itertools.pairwise(line))]
    along = np.linspace(0, reached[-1], round(reached[-1] / SPACING) + 1)
    return np.column_stack([np.interp(along, reached, axis) for axis in np.transpose(line)]), along


def offsets(line, fixes):
    """Each fix's distance from the line."""
    spots, _ = spots_of(line)
    return np.array([np.linalg.norm(spots - fix, axis=1).min() for fix in fixes])


def alignment(line, fixes):
    """The metres along the line of each fix, such that they are in order, in the corridor and as near as can be.

    None if the fixes do not run along the line. A fix may seem to go back a little, since fixes are noisy.
    """
    (spots, along), layers = spots_of(line), []
    for number, fix in enumerate(fixes):
        away = np.linalg.norm(spots - fix, axis=1)
        places = np.flatnonzero(away <= CORRIDOR)
        if not len(places):
            return None
        costs, came_from = away[places], None
        if number:
            earlier, earlier_costs, _ = layers[-1]
            gone, stride = along[places, None] - along[earlier], math.dist(fix, fixes[number - 1])
            is_possible = (gone >= -2 * SPACING) & (gone <= 2 * stride + 100)
            totals = np.where(is_possible, earlier_costs + ORDER_COST * np.abs(gone - stride), np.inf)
            costs, came_from = costs + totals.min(axis=1), totals.argmin(axis=1)
        if not np.isfinite(costs).any():
            return None
        layers.append((places, costs, came_from))
    choice, result = layers[-1][1].argmin(), []
    for places, _, came_from in reversed(layers):
        result.append(along[places[choice]])
        choice = None if came_from is None else came_from[choice]
    return np.array(result[::-1])


def misfit(line, fixes):
    """The greatest distance from a fix to its place in the alignment, or infinity if there is none."""
    aligned, (spots, along) = alignment(line, fixes), spots_of(line)
    if aligned is None:
        return math.inf
    return np.linalg.norm(spots[np.searchsorted(along, aligned)] - fixes, axis=1).max()


def explaining(lines, fixes, within):
    """The names of the lines along which all these fixes run, each within so many metres."""
    return {name for name, line in lines.items() if misfit(line, fixes) <= within}


def _nearest_passes(fixes, point):
    """The fix that is nearest to a point, for each time that the track comes within its corridor."""
    away = np.linalg.norm(fixes - point, axis=1)
    groups = itertools.groupby(range(len(fixes)), lambda number: away[number] <= CORRIDOR)
    return [min(numbers, key=away.__getitem__) for is_near, numbers in groups if is_near]


def runs(line, times, fixes):
    """Each time that the fixes run along the line in order, from the corridor of its start to that of its end."""
    found, length = [], spots_of(line)[1][-1]
    for first, last in itertools.product(_nearest_passes(fixes, line[0]), _nearest_passes(fixes, line[-1])):
        aligned = alignment(line, fixes[first : last + 1]) if first < last else None
        if aligned is not None and aligned[0] <= CORRIDOR and aligned[-1] >= length - CORRIDOR:
            track, _ = spots_of(fixes[first : last + 1])
            found.append(NaiveRun(times[first], times[last], math.sqrt(np.mean(offsets(line, track[::4]) ** 2))))
    return found
