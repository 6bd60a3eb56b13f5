"""Which groups are routes.

A group that lies along a longer one is a piece of it, and is dropped. The exception is a longer group that is rare
beside its pieces: that is a route with an occasional extension, such as a run to the depot, and is dropped instead.
"""

import numpy as np

from stream_core import resample
from stream_core.compiled.arrays import Array, Floats
from stream_core.geometry.polylines import polyline_length
from trackmatch.learning.alignment import lies_within, place_fixes
from trackmatch.learning.assignment import is_closed, with_second_lap
from trackmatch.learning.grouping import TripGroup
from trackmatch.learning.scales import Scales
from trackmatch.learning.trips import PastTrips

_RARE = 1 / 3  # of the trips of a piece


def _is_along(piece: Floats, line: Floats, scales: Scales) -> bool:
    """Whether one line is nearly all on another. The lines are compared, since sparse trips can hide a difference."""
    samples, only = resample(piece, scales.step, curved=False).copy(), np.zeros(1, np.int64)
    as_trip = PastTrips(only, np.array([0, len(samples)]), samples, np.zeros(len(samples)))
    placed = place_fixes(with_second_lap(line, scales), as_trip, only, scales.corridor, scales)
    return bool(np.isfinite(placed.gap).mean() >= 0.85)


def select_routes(groups: list[TripGroup], fits: list[Array], trip_count: int, scales: Scales) -> list[int]:
    """The numbers of the groups to keep, given the fits of the trips that are near each."""
    sizes = np.array([len(group.members) for group in groups])
    lengths = np.array([polyline_length(group.line) for group in groups])
    group_of = np.full(trip_count, -1)
    for number, group in enumerate(groups):
        group_of[group.members] = number
    kept, is_dropped = [], np.zeros(len(groups), bool)
    for number in np.argsort(-lengths, kind="stable").tolist():
        if is_dropped[number]:
            continue
        line, owners = groups[number].line, group_of[fits[number]["trip"][lies_within(fits[number], scales)]]
        others, counts = np.unique(owners[owners >= 0], return_counts=True)
        pieces = others[(counts >= sizes[others] / 2) & (others != number) & ~is_dropped[others]]
        pieces = pieces[[_is_along(groups[piece].line, line, scales) for piece in pieces]]
        # A line that ends where it began may be a way out and a way back whose trips were not always cut apart.
        is_commoner = sizes[pieces] * (1 if is_closed(line, scales) else _RARE) > sizes[number]
        if lengths[pieces[is_commoner]].sum() >= 0.6 * lengths[number]:
            is_dropped[number] = True
        else:
            kept.append(number)
            is_dropped[pieces[~is_commoner]] = True
    return [number for number in kept if not is_dropped[number]]
