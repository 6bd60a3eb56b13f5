"""Cutting trips where a vehicle goes on from one route to another without stopping.

Such a trip shows no stay and retraces nothing. But if it runs out to where other routes end, and from there heads back
towards where it came from, that terminal is a turn-round too.
"""

import numpy as np

from stream_core.compiled.arrays import Floats
from stream_core.geometry.polylines import polyline_length
from stream_core.search.whole.preparation import space_evenly
from trackmatch.learning.assignment import is_closed
from trackmatch.learning.grouping import TripGroup
from trackmatch.learning.scales import Scales
from trackmatch.learning.trips import PastTrips

_LEAST_TRIPS_IN_A_DAY = 3  # an id with fewer is taken to be one trip, whose ends the file has given


def _turning_terminal(line: Floats, terminals: Floats, scales: Scales) -> Floats | None:
    """A terminal on the line that is further from both of its ends than they are from each other."""
    arms = np.linalg.norm(terminals[:, None] - line[[0, -1]], axis=2).min(axis=1)
    far = np.flatnonzero(arms > max(np.linalg.norm(line[0] - line[-1]), 2 * scales.turn_round))
    if is_closed(line, scales) or not len(far):
        return None
    samples = space_evenly(line, int(polyline_length(line) / scales.step) + 2)
    for terminal in terminals[far[np.argsort(-arms[far], kind="stable")]]:
        if np.linalg.norm(samples - terminal, axis=1).min() <= scales.corridor:
            return np.asarray(terminal)
    return None


def cut_at_terminals(trips: PastTrips, groups: list[TripGroup], scales: Scales) -> PastTrips:
    """The trips, with those of such groups cut in two. If there are none, it is the same object."""
    terminals = np.array([group.line[end] for group in groups for end in (0, -1)])
    is_from_day = np.bincount(trips.objects)[trips.objects] >= _LEAST_TRIPS_IN_A_DAY
    cuts: dict[int, int] = {}
    for line, members in groups:
        if is_from_day[members].mean() > 0.5 and (terminal := _turning_terminal(line, terminals, scales)) is not None:
            cuts |= {trip: int(np.linalg.norm(trips[trip] - terminal, axis=1).argmin()) for trip in members.tolist()}
    if not cuts:
        return trips
    parts = []
    for trip, points in enumerate(trips):
        cut, times = cuts.get(trip, 0), trips.times_of(trip)
        for rows in (slice(0, cut + 1), slice(cut, None)) if 2 <= cut < len(points) - 2 else (slice(None),):
            parts.append((int(trips.objects[trip]), times[rows], points[rows]))
    return PastTrips.from_parts(parts)
