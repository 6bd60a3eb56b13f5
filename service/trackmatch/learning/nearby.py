"""Which trips may lie along a line, without looking at the others."""

import itertools

import numpy as np

from stream_core.compiled.arrays import Array, Floats
from stream_core.geometry.polylines import points_at, vertex_distances
from trackmatch.learning.scales import Scales
from trackmatch.learning.trips import PastTrips, joined_ranges

_SHARES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
_MIXERS = np.array([0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F, 0x165667B19E3779F9])


class TripGrid:
    """Five fixes of each trip, filed by grid cell."""

    def __init__(self, trips: PastTrips, scales: Scales) -> None:
        self._size = 3 * scales.corridor
        rows = trips.bounds[:-1, None] + (np.diff(trips.bounds)[:, None] * _SHARES).astype(np.int64)
        keys = self._keys(trips.points[rows.ravel()] / self._size)
        order = np.argsort(keys, kind="stable")
        self._sorted_keys, self._trips = keys[order], order // len(_SHARES)

    def near(self, line: Floats, least: int = 3) -> Array:
        """The trips that have at least this many of their five fixes in cells that the line runs in or beside."""
        distances = vertex_distances(line)
        samples = points_at(np.linspace(0, distances[-1], int(3 * distances[-1] / self._size) + 2), distances, line)
        keys = np.unique(self._keys(samples[:, None] / self._size + _CORNERS))
        firsts, ends = (np.searchsorted(self._sorted_keys, keys, side) for side in ("left", "right"))
        trips, counts = np.unique(self._trips[joined_ranges(firsts, ends)], return_counts=True)
        return np.asarray(trips[counts >= least])

    @staticmethod
    def _keys(cells: Floats) -> Array:
        """A hash of each cell. Two cells that share one only add a few trips to check."""
        return np.asarray(np.floor(cells).astype(np.int64) @ _MIXERS)
