"""Named trajectories, and the exact search for the nearest of them."""

import math
import operator
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from stream_core.compiled.arrays import Array, Floats, reserve
from stream_core.compiled.lanes import whole_lanes
from stream_core.search.whole.preparation import equalise, in_3d, normalise, require_3d
from stream_core.search.whole.presort import GeohashPresort, PointPresort, centroid, last_point
from stream_core.search.whole.search import best_bound_first, new_workspace, scan
from stream_core.search.whole.sketches import SketchIndex
from stream_core.search.whole.warping import checked_band

Presort: TypeAlias = Literal["none", "centroid", "last_point", "geohash", "best_bound"]
PRESORTS: tuple[Presort, ...] = get_args(Presort)
MAX_POINTS = 4096


class Neighbours(NamedTuple):
    """Nearest first, and equal distances by name. The search worked out `bounds` LB_Rotations and began `dtws` DTWs."""

    names: list[str]
    distances: list[float]
    bounds: int
    dtws: int


class Collection:
    """Trajectories that are brought to `points` points and compared by DTW within `band`.

    If `normalised`, only their shapes are compared. Say `curved` if they come from `to_space`. They can be added and
    removed between searches. A collection serves one thread at a time.

    >>> streets = Collection(points=4, band=1)
    >>> streets.add("main", [[0, 0], [300, 0]])
    >>> streets.add("high", [[0, 50], [300, 50]])
    >>> found = streets.nearest([[0, 10], [150, 10], [300, 10]], k=2)
    >>> found.names, found.distances
    (['main', 'high'], [20.0, 80.0])
    """

    def __init__(self, points: int = 128, band: int = 13, *, normalised: bool = False, curved: bool = False) -> None:
        if not 2 <= points <= MAX_POINTS:
            raise ValueError(f"points must be from 2 to {MAX_POINTS}, not {points}")
        self._points, self._normalised, self._curved = points, normalised, curved
        self._shelf = np.zeros((0, 3, whole_lanes(points)))
        self._names: list[str] = []
        self._slots: dict[str, int] = {}
        self._free_slots: list[int] = []
        self._index = SketchIndex(points)
        self._presorts: dict[Presort, PointPresort | GeohashPresort] = {}
        self._work = new_workspace(points, checked_band(band, points), self._index.pages)

    def __len__(self) -> int:
        return len(self._slots)

    def __contains__(self, name: str) -> bool:
        return name in self._slots

    def prepare(self, trajectory: ArrayLike) -> Floats:
        """A trajectory as it is compared: equalised, and normalised if the collection is."""
        points = equalise(trajectory, self._points)
        if self._curved:
            require_3d(points)
        return normalise(points, curved=self._curved) if self._normalised else points

    def add(self, name: str, trajectory: ArrayLike) -> None:
        """Add a trajectory, or replace the one of this name. If it raises, nothing has changed."""
        if not isinstance(name, str):
            raise TypeError(f"a name must be a str, not {type(name).__name__}")
        points = in_3d(self.prepare(trajectory))
        self.remove(name)
        slot = self._slots[name] = self._free_slots.pop() if self._free_slots else len(self._names)
        self._names[slot : slot + 1] = [name]
        reserve(self._shelf, len(self._names))
        self._shelf[slot, :, : self._points] = points.T
        self._index.add(slot, points)
        reserve(self._work.found, len(self._names))
        reserve(self._work.frontier, len(self._names) + len(self._index.pages.sizes))
        self._presorts.clear()

    def remove(self, name: str) -> bool:
        """Remove a trajectory, and return whether there was one."""
        slot = self._slots.pop(name, None)
        if slot is not None:
            self._index.remove(slot)
            self._free_slots.append(slot)
            self._presorts.clear()
        return slot is not None

    def nearest(
        self,
        trajectory: ArrayLike,
        k: int = 1,
        *,
        exclude: str | None = None,
        presort: Presort = "best_bound",
        brought_forward: int = 10,
        shuffle: np.random.Generator | None = None,
    ) -> Neighbours:
        """The `k` nearest by `dtw_distance`, or all if there are fewer, leaving out the one named `exclude`.

        The other options change only the work. The paper's presorts start with their `brought_forward` likeliest, and
        scan the rest in the order of adding or in one drawn from `shuffle`. Their indexes are built at the first such
        search after a change.
        """
        if k < 1 or brought_forward < 1:
            raise ValueError("k and brought_forward must be at least 1")
        if presort not in PRESORTS:
            raise ValueError(f"presort must be one of {', '.join(PRESORTS)}, not {presort!r}")
        work, excluded = self._work, -1 if exclude is None else self._slots.get(exclude, -1)
        query = work.warp.a[:, : self._points]
        query[:] = in_3d(self.prepare(trajectory)).T
        k = min(operator.index(k), len(self))
        if presort == "best_bound":
            best_bound_first(work, self._shelf, self._index.pages, excluded, k)
        else:
            scan(work, self._shelf, self._order(query, presort, brought_forward, shuffle, excluded), k)
        found, bounds, dtws = work.tally.item()
        ranked = sorted([(math.sqrt(cost), self._names[slot]) for cost, slot in work.found[:found].tolist()])[:k]
        return Neighbours([name for _, name in ranked], [distance for distance, _ in ranked], bounds, dtws)

    def _order(
        self, query: Floats, presort: Presort, count: int, shuffle: np.random.Generator | None, excluded: int
    ) -> Array:
        slots = np.fromiter(self._slots.values(), np.int64, len(self))
        rest = slots if shuffle is None else shuffle.permutation(slots)
        rest = rest[rest != excluded]
        if presort == "none" or not len(rest):
            return np.asarray(rest)
        if presort not in self._presorts:
            self._presorts[presort] = self._build(presort, slots)
        first = self._presorts[presort].likeliest(query, min(count + 1, len(self)))
        first = first[first != excluded][:count]
        return np.concatenate([first, rest[~np.isin(rest, first)]], dtype=np.int64)

    def _build(self, presort: Presort, slots: Array) -> PointPresort | GeohashPresort:
        shelf = self._shelf[:, :, : self._points]
        if presort == "geohash":
            return GeohashPresort(shelf, slots, self._curved and not self._normalised)
        return PointPresort(shelf, slots, centroid if presort == "centroid" else last_point)
