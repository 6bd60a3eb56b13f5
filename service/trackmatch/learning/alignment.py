"""Placing a trip's fixes along a line, in order, and measuring how well the trip fits it.

A line may pass a fix several times, as on a street that it uses twice. Every pass within reach is a candidate, and
dynamic programming picks the best chain of candidates that never runs backwards. Fixes may be left out of the chain.
"""

from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Floats, record
from stream_core.compiled.jit import inline, kernel, stage
from stream_core.compiled.vectors import as_point, distance, minus, project
from stream_core.geometry.polylines import vertex_distances
from trackmatch.learning.scales import Scales
from trackmatch.learning.trips import PastTrips

FIT = record(
    trip="i8",
    begin="f8",  # metres along the line, of the first and last fix that are on it
    end="f8",
    length="f8",  # of the trip
    off_inside="f8",  # metres travelled off the line, or cut from it, between those two fixes
    off_outside="f8",  # metres travelled before and after them
    spread="f8",  # root mean square distance of the fixes that are on the line
    distance="f8",  # the same for all the fixes, with the others measured to the line's nearest point
)
_CANDIDATE = record(fix="i8", along="f8", gap="f8", score="f8", previous="i8")
_MOST_PASSES = 6  # candidates for one fix
_LOOK_BACK = 24  # candidates that a link of the chain may skip
_TRIPS_AT_ONCE = 1024


class Placed(NamedTuple):
    """Columns with a row for each fix. `gap` is infinite for a fix that is out of reach or out of order."""

    points: Floats
    trip: Array  # counted from 0 among the trips that were placed
    along: Floats  # below 0 or above the line's length for a fix beyond its ends
    gap: Floats


@inline
def _rows(placed: Placed, first: int, end: int) -> Placed:
    return Placed(placed.points[first:end], placed.trip[first:end], placed.along[first:end], placed.gap[first:end])


@inline
def _leg_gap(line: Floats, leg: int, point: Floats) -> tuple[float, float]:
    start = as_point(line[leg])
    squared, share = project(minus(as_point(point), start), minus(as_point(line[leg + 1]), start))
    return np.sqrt(squared), share


@inline
def _next_leg(along: Floats, leg: int, clear: float) -> int:
    """A later leg, skipping only legs that end within `clear` metres of the end of this one."""
    stride = 1
    while leg + 2 * stride < len(along) and along[leg + 2 * stride] < along[leg + 1] + clear:
        stride *= 2
    return leg + stride


@stage
def _add_passes(line: Floats, along: Floats, point: Floats, reach: float, found: Array, count: int) -> int:
    """Add a candidate wherever the line comes nearest to a point, within reach. Return the new count."""
    first, leg, last_leg, is_nearing = count, 0, len(line) - 2, True
    while leg <= last_leg:
        gap, share = _leg_gap(line, leg, point)
        if gap > reach:
            leg, is_nearing = _next_leg(along, leg, gap - reach), True
            continue
        if (share > 0 or is_nearing) and (share < 1 or leg == last_leg):
            at = along[leg] + share * (along[leg + 1] - along[leg])
            at += -gap if leg == 0 and share == 0 else gap if share == 1 else 0.0
            is_new = count == first or (at - found[count - 1].along > gap and count - first < _MOST_PASSES)
            count += is_new
            if is_new or gap < found[count - 1].gap:
                found[count - 1].along, found[count - 1].gap = at, gap
        leg, is_nearing = leg + 1, share == 1
    return count


@stage
def _place(line: Floats, along: Floats, reach: float, slack: float, found: Array, out: Placed) -> None:
    """Place one trip. A fix may fall `slack` behind the one before it.

    A chain scores for each of its fixes, and more for a near one. It loses for each link that advances along the line
    by more or less than the distance between its two fixes.
    """
    points, count, best = out.points, 0, -1
    for fix in range(len(points)):
        first, count = count, _add_passes(line, along, points[fix], reach, found, count)
        for own in range(first, count):
            new = found[own]
            new.fix, new.score, new.previous = fix, 0.0, -1
            for earlier in range(max(first - _LOOK_BACK, 0) - 1, first):
                # The best chain so far is always tried, however long ago it ended.
                number = best if earlier < max(first - _LOOK_BACK, 0) else earlier
                if number < 0 or new.along < found[number].along - slack - min(new.gap, found[number].gap):
                    continue
                old = found[number]
                advance, straight = new.along - old.along, distance(as_point(points[fix]), as_point(points[old.fix]))
                score = old.score - min(abs(advance - straight) / (8 * reach), 1.5)
                if score > new.score:
                    new.score, new.previous = score, number
            new.score += 1.5 - new.gap / reach
        for own in range(first, count):
            best = own if best < 0 or found[own].score > found[best].score else best
        out.along[fix], out.gap[fix] = np.nan, np.inf
    while best >= 0:
        out.along[found[best].fix], out.gap[found[best].fix] = found[best].along, found[best].gap
        best = found[best].previous


@stage
def _least_gap(line: Floats, along: Floats, point: Floats) -> float:
    leg, least = 0, np.inf
    while leg < len(line) - 1:
        gap, _ = _leg_gap(line, leg, point)
        least = min(least, gap)
        leg = _next_leg(along, leg, gap - least)
    return least


@inline
def _beyond(travelled: float, fixes: int, scales: Scales) -> float:
    """What counts of the travel before or after the line. One fix alone may be wild."""
    return travelled if fixes > 1 else min(travelled, scales.shortest / 2)


@stage
def _measure(line: Floats, along: Floats, placed: Placed, scales: Scales, fits: Array) -> None:
    fit, points = fits[0], placed.points
    on, last, travelled, on_squares, off_squares = 0, -1, 0.0, 0.0, 0.0
    for fix in range(len(points)):
        leg = distance(as_point(points[max(fix - 1, 0)]), as_point(points[fix]))
        fit.length, travelled = fit.length + leg, travelled + leg
        if placed.gap[fix] > scales.corridor:
            off_squares += _least_gap(line, along, points[fix]) ** 2
            continue
        if not on:
            fit.begin, fit.off_outside = placed.along[fix], _beyond(travelled, fix, scales)
        elif fix - last > 2:  # one fix alone may be noise, or lie on a corner that the line cuts
            fit.off_inside += travelled * (fix - last - 1) / (fix - last)
        else:
            fit.off_inside += max(placed.along[fix] - fit.end - 2 * travelled - scales.shortest, 0.0)
        fit.end, on_squares = placed.along[fix], on_squares + placed.gap[fix] ** 2
        on, last, travelled = on + 1, fix, 0.0
    fit.off_outside += _beyond(travelled, len(points) - 1 - last, scales)
    fit.spread, fit.distance = np.sqrt(on_squares / max(on, 1)), np.sqrt((on_squares + off_squares) / len(points))


@kernel
def _place_all(
    line: Floats, along: Floats, bounds: Array, reach: float, slack: float, found: Array, out: Placed
) -> None:
    for trip in range(len(bounds) - 1):
        _place(line, along, reach, slack, found, _rows(out, bounds[trip], bounds[trip + 1]))


@kernel
def _measure_all(line: Floats, along: Floats, bounds: Array, placed: Placed, scales: Scales, fits: Array) -> None:
    for trip in range(len(fits)):
        _measure(line, along, _rows(placed, bounds[trip], bounds[trip + 1]), scales, fits[trip : trip + 1])


def place_fixes(line: Floats, trips: PastTrips, chosen: Array, reach: float, scales: Scales) -> Placed:
    """Where the fixes of the chosen trips lie along a line, if they are within `reach` of it."""
    sizes, points = trips.sizes(chosen), trips.points[trips.rows(chosen)]
    placed = Placed(points, np.repeat(np.arange(len(chosen)), sizes), np.empty(len(points)), np.empty(len(points)))
    found = np.empty(sizes.max(initial=0) * _MOST_PASSES, _CANDIDATE)
    _place_all(line, vertex_distances(line), np.append(0, sizes.cumsum()), reach, 2 * scales.step, found, placed)
    return placed


def fit_trips(line: Floats, trips: PastTrips, chosen: Array, scales: Scales) -> Array:
    """The `FIT` of each chosen trip to a line."""
    fits, along = np.zeros(len(chosen), FIT), vertex_distances(line)
    fits["trip"] = chosen
    for first in range(0, len(fits), _TRIPS_AT_ONCE):
        own = fits[first : first + _TRIPS_AT_ONCE]
        placed = place_fixes(line, trips, own["trip"], scales.corridor, scales)
        _measure_all(line, along, np.append(0, trips.sizes(own["trip"]).cumsum()), placed, scales, own)
    return fits


def keeps_to_line(fits: Array, scales: Scales) -> Array:
    """Which trips make no detour or short cut between joining the line and leaving it."""
    allowed = np.clip(0.05 * fits["length"], scales.shortest, 2 * scales.shortest)
    return np.asarray((fits["off_inside"] < allowed) & (fits["end"] > fits["begin"]))


def lies_within(fits: Array, scales: Scales) -> Array:
    """Which trips keep to the line, and hardly go beyond it."""
    return np.asarray(keeps_to_line(fits, scales) & (fits["off_outside"] < 0.12 * fits["length"] + scales.corridor))


def share_covered(fits: Array, line_length: float | Floats) -> Floats:
    return np.asarray(((fits["end"] - fits["begin"]) / line_length).clip(0, 1))


def runs_whole(fits: Array, line_length: float, scales: Scales) -> Array:
    """Which trips are whole runs of the line. Sparse fixes may miss a little of either end."""
    return np.asarray(lies_within(fits, scales) & (share_covered(fits, line_length) >= 0.8))
