"""The paper's presorting: a cheap guess at the nearest trajectories, whose DTW costs then prune the rest of a scan.

Each index is built from `stored`, which is [slot, axis, point], and the slots that are in use.
"""

import math
from collections.abc import Callable

import numpy as np
from rtree.index import Index, Property

from stream_core.compiled.arrays import Array, Floats
from stream_core.geometry.space import EARTH_RADIUS_M, to_lat_lon

_CELLS_ALONG = 8  # a typical trajectory is about this many Geohash cells long
_BITS_PER_POINT = 8
_HASHES = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], np.uint64)
_SAMPLE = 256


def centroid(axes: Floats) -> Floats:
    return np.asarray(axes.mean(axis=-1))


def last_point(axes: Floats) -> Floats:
    return axes[..., -1]


class PointPresort:
    """An R-tree of one point for each trajectory."""

    def __init__(self, stored: Floats, slots: Array, summary: Callable[[Floats], Floats]) -> None:
        self._summary = summary
        points = summary(stored)[slots]
        self._rtree = Index((slots, points, points), properties=Property(dimension=3))

    def likeliest(self, query: Floats, count: int) -> Array:
        """The slots of the `count` nearest summaries, nearest first."""
        point = self._summary(query)[None].copy()
        return np.asarray(self._rtree.nearest_v(point, point, num_results=count, strict=True)[0])


class GeohashPresort:
    """A Bloom filter of the Geohash cells that each trajectory visits. Off the sphere, the cells are squares."""

    def __init__(self, stored: Floats, slots: Array, curved: bool) -> None:
        self._slots, self._curved = slots, curved
        sample = stored[slots[:: math.ceil(len(slots) / _SAMPLE)]]
        typical = np.median(np.linalg.norm(np.diff(sample), axis=1).sum(axis=1))
        self._cell_size = max(float(typical) / _CELLS_ALONG, 1e-15 * np.abs(sample).max()) or 1.0
        self._hash_bits = max(math.ceil(math.log2(_BITS_PER_POINT * stored.shape[2])), 6)
        self._filters = np.array([self._filter(stored[slot]) for slot in slots])
        self._counts = self._estimate(self._filters)

    def likeliest(self, query: Floats, count: int) -> Array:
        """The slots of the `count` least Jaccard distances, least first."""
        own = self._filter(query)
        union = self._estimate(self._filters | own)
        shared = self._counts + self._estimate(own) - union
        return np.asarray(self._slots[np.argsort(1 - shared / union, kind="stable")[:count]])

    def _cells(self, axes: Floats) -> Array:
        """A number for each point's cell. Distant cells may share one, which can worsen the order but not a result."""
        if self._curved:
            # A Geohash of 2 b bits halves both ranges b times. Interleaving the bits would only rename the cells.
            cells = 2 ** max(round(math.log2(math.pi * EARTH_RADIUS_M / self._cell_size)), 0)
            lat, lon = to_lat_lon(axes.T)
            place = np.array([(lon + 180) / 360, (lat + 90) / 180]) * cells
        else:
            place = axes[:2] / self._cell_size
        column, row = (np.floor(place) % 2**32).astype(np.uint64)
        return np.asarray(column << np.uint64(32) | row)

    def _filter(self, axes: Floats) -> Array:
        is_set = np.zeros(1 << self._hash_bits, bool)
        is_set[self._cells(axes)[:, None] * _HASHES >> np.uint64(64 - self._hash_bits)] = True
        return np.packbits(is_set).view(np.uint64)

    def _estimate(self, filters: Array) -> Floats:
        """How many cells went into each filter, from the share of its bits that they set."""
        size = 1 << self._hash_bits
        return np.asarray(-size / len(_HASHES) * np.log1p(np.bitwise_count(filters).sum(axis=-1) / -size))
