"""Named trajectories, and exact searches among them."""

import math
import operator
import threading
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from stream_core.compiled.arrays import Array, Floats, reserve
from stream_core.compiled.lanes import LANES, whole_lanes
from stream_core.search.whole.block_dtw import new_block_memory
from stream_core.search.whole.pairs import fill_matrix, later_within
from stream_core.search.whole.preparation import (
    Trajectory,
    equalise,
    in_3d,
    is_geometry,
    normalise,
    on_sphere,
    require_3d,
    space_evenly,
)
from stream_core.search.whole.presort import GeohashPresort, PointPresort, centroid, last_point
from stream_core.search.whole.search import (
    COUNTS,
    FOUND,
    SearchMemory,
    best_bound_first,
    new_search_memory,
    scan,
    search_each,
)
from stream_core.search.whole.sketches import SketchIndex
from stream_core.search.whole.threads import ReadWriteLock, map_on_threads
from stream_core.search.whole.warping import checked_band

Presort = Literal["none", "centroid", "last_point", "geohash", "best_bound"]
PRESORTS: tuple[Presort, ...] = get_args(Presort)
MAX_POINTS = 4096
MAX_MATRIX_ROWS = 32_768  # 8 GiB
_SEARCHES_PER_JOB = 64
_PRESORT_LOCK = threading.Lock()  # presorts are built on first use, and the R-tree is not safe for threads


class Neighbours(NamedTuple):
    """Nearest first, and equal distances by name. The search worked out `bounds` LB_Rotations and began `dtws` DTWs."""

    names: list[str]
    distances: list[float]
    bounds: int
    dtws: int


class Pairs(NamedTuple):
    """Columns with a row for each pair. `first` and `second` index `Collection.names`, and first < second."""

    first: Array
    second: Array
    distances: Floats


class Collection:
    """Trajectories that are brought to `points` points and compared by DTW within `band`.

    Say `curved` if they are on the Earth: arrays from `to_space`, or Shapely lines of longitude and latitude. If
    `normalised`, only their shapes are compared.

    With `by_distance`, the points are evenly spaced along each trajectory, so that speed, stops and the density of
    vertices do not count. Without it, `equalise` goes by the number of points. By default, curved trajectories and
    Shapely lines go by distance, and planar arrays do not.

    Any number of threads may search at once. A change waits for the searches that are under way.

    >>> streets = Collection(points=4, band=1)
    >>> streets.add("main", [[0, 0], [300, 0]])
    >>> streets.add("high", [[0, 50], [300, 50]])
    >>> found = streets.nearest([[0, 10], [150, 10], [300, 10]], k=2)
    >>> found.names, found.distances
    (['main', 'high'], [20.0, 80.0])
    >>> streets.distance_matrix().tolist()
    [[0.0, 100.0], [100.0, 0.0]]
    """

    def __init__(
        self,
        points: int = 128,
        band: int = 13,
        *,
        normalised: bool = False,
        curved: bool = False,
        by_distance: bool | None = None,
    ) -> None:
        if not 2 <= points <= MAX_POINTS:
            raise ValueError(f"points must be from 2 to {MAX_POINTS}, not {points}")
        self._points, self._band = points, checked_band(band, points)
        self._normalised, self._curved, self._by_distance = normalised, curved, by_distance
        self._stored = np.zeros((0, 3, whole_lanes(points)))
        self._names: list[str] = []  # by slot
        self._slots: dict[str, int] = {}
        self._free_slots: list[int] = []
        self._index = SketchIndex(points)
        self._presorts: dict[Presort, PointPresort | GeohashPresort] = {}
        self._spare_memory: list[SearchMemory] = []
        self._lock = ReadWriteLock()

    def __len__(self) -> int:
        return len(self._slots)

    def __contains__(self, name: str) -> bool:
        return name in self._slots

    @property
    def names(self) -> list[str]:
        """In the order of adding, which is that of the matrix's rows. A replaced trajectory counts as new."""
        return list(self._slots)

    def prepare(self, trajectory: Trajectory) -> Floats:
        """A trajectory as it is compared: brought to `points` points, and normalised if the collection is."""
        is_line = is_geometry(trajectory)
        given = on_sphere(trajectory) if is_line and self._curved else trajectory
        if self._by_distance or (self._by_distance is None and (is_line or self._curved)):
            points = space_evenly(given, self._points, curved=self._curved)
        else:
            points = equalise(given, self._points)
        if self._curved:
            require_3d(points)
        return normalise(points, curved=self._curved) if self._normalised else points

    def add(self, name: str, trajectory: Trajectory) -> None:
        """Add a trajectory, or replace the one of this name. If it raises, nothing has changed."""
        if not isinstance(name, str):
            raise TypeError(f"a name must be a str, not {type(name).__name__}")
        points = in_3d(self.prepare(trajectory))
        with self._lock.entry:
            self._lock.await_readers()
            self._remove(name)
            slot = self._slots[name] = self._free_slots.pop() if self._free_slots else len(self._names)
            self._names[slot : slot + 1] = [name]
            reserve(self._stored, len(self._names))
            self._stored[slot, :, : self._points] = points.T
            self._index.add(slot, points)
            self._presorts.clear()

    def remove(self, name: str) -> bool:
        """Remove a trajectory, and return whether there was one."""
        with self._lock.entry:
            self._lock.await_readers()
            return self._remove(name)

    def nearest(
        self,
        trajectory: Trajectory,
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
        points = in_3d(self.prepare(trajectory))
        with self._lock:
            work, excluded = self._take_memory(), -1 if exclude is None else self._slots.get(exclude, -1)
            query = work.query[:, : self._points]
            query[:] = points.T
            k = min(operator.index(k), len(self))
            if presort == "best_bound":
                best_bound_first(work, self._stored, self._index.pages, excluded, k)
            else:
                scan(work, self._stored, self._order(query, presort, brought_forward, shuffle, excluded), k)
            counts = work.counts.item()
            found = self._neighbours(work.found[: counts[0]], counts, k)
            self._spare_memory.append(work)
        return found

    def nearest_many(
        self, trajectories: Iterable[Trajectory] | None = None, k: int = 1, *, threads: int | None = None
    ) -> list[Neighbours]:
        """What `nearest` gives for each trajectory, worked out on every core or on this many `threads`.

        Without trajectories, it gives the neighbours of each of `names` among the others.
        """
        if k < 1:
            raise ValueError("k must be at least 1")
        given = None if trajectories is None else self._as_stored(list(trajectories))
        with self._lock:
            k = min(operator.index(k), len(self))
            if given is None:
                queries, rows = self._stored, np.column_stack([self._slots_in_use()] * 2)
            else:
                queries, rows = given, np.column_stack([np.arange(len(given)), np.full(len(given), -1)])

            def search(first: int) -> list[Neighbours]:
                return self._search_each(queries, rows[first : first + _SEARCHES_PER_JOB], k)

            jobs = map_on_threads(search, range(0, len(rows), _SEARCHES_PER_JOB), threads)
        return [*job for job in jobs]

    def pairs_within(self, distance: float, *, threads: int | None = None) -> Pairs:
        """Every pair whose `dtw_distance` is at most `distance`, in order of `first` and then `second`.

        Pairs that the index rules out cost nothing, so this suits collections that are too large for a matrix.
        """
        if not distance >= 0:
            raise ValueError(f"distance must be 0 or more, not {distance}")
        with self._lock:
            slots, places = self._slots_in_use(), np.zeros(len(self._names), np.int64)
            places[slots] = np.arange(len(slots))

            def search(first: int) -> list[Array]:
                work, memory, rows = self._take_memory(), new_block_memory(self._points, LANES), []
                for slot in slots[first : first + _SEARCHES_PER_JOB].tolist():
                    count = later_within(work, memory, self._stored, self._index.pages, places, slot, float(distance))
                    rows.append(work.found[np.argsort(places[work.found["slot"][:count]])])
                self._spare_memory.append(work)
                return rows

            jobs = map_on_threads(search, range(0, len(slots), _SEARCHES_PER_JOB), threads)
        rows = [*job for job in jobs]
        found = np.concatenate([np.zeros(0, FOUND), *rows])
        first = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
        return Pairs(first, places[found["slot"]], found["cost"].copy())

    def distance_matrix(self, *, threads: int | None = None) -> Floats:
        """The `dtw_distance` between every two of `names`, worked out on every core or on this many `threads`."""
        with self._lock:
            if len(slots := self._slots_in_use()) > MAX_MATRIX_ROWS:
                raise ValueError(f"a matrix may have {MAX_MATRIX_ROWS:,} rows: use pairs_within or nearest_many")
            matrix = np.empty((len(slots), len(slots)))

            def fill(first: int) -> None:
                fill_matrix(new_block_memory(self._points, LANES), self._stored, slots, first, self._band, matrix)

            map_on_threads(fill, reversed(range(0, len(slots), LANES)), threads)  # the longest jobs first
        return matrix

    def _search_each(self, queries: Floats, rows: Array, k: int) -> list[Neighbours]:
        work, results = self._take_memory(), list[Neighbours]()
        found, counts = np.empty(len(rows) * k + len(self._stored), FOUND), np.empty(len(rows), COUNTS)
        while len(rest := rows[len(results) :]):
            done, start = search_each(work, self._stored, self._index.pages, queries, rest, k, found, counts), 0
            for own in counts[:done].tolist():
                results.append(self._neighbours(found[start : start + own[0]], own, k))
                start += own[0]
        self._spare_memory.append(work)
        return results

    def _remove(self, name: str) -> bool:
        slot = self._slots.pop(name, None)
        if slot is not None:
            self._index.remove(slot)
            self._free_slots.append(slot)
            self._presorts.clear()
        return slot is not None

    def _slots_in_use(self) -> Array:
        return np.fromiter(self._slots.values(), np.int64, len(self))

    def _as_stored(self, trajectories: list[Trajectory]) -> Floats:
        stored = np.zeros((len(trajectories), *self._stored.shape[1:]))
        for axes, trajectory in zip(stored, trajectories, strict=True):
            axes[:, : self._points] = in_3d(self.prepare(trajectory)).T
        return stored

    def _take_memory(self) -> SearchMemory:
        """Scratch memory that no other search is using. Put it in `_spare_memory` when done."""
        try:
            work = self._spare_memory.pop()
        except IndexError:
            work = new_search_memory(self._points, self._band, self._index.pages)
        if len(work.found) < (room := len(self._names) + len(self._index.pages.sizes)):
            work = work._replace(found=np.empty(2 * room, FOUND), queue=np.empty(2 * room, np.int64))
        return work

    def _neighbours(self, found: Array, counts: Any, k: int) -> Neighbours:
        ranked = sorted([(math.sqrt(cost), self._names[slot]) for cost, slot in found.tolist()])[:k]
        return Neighbours([name for _, name in ranked], [distance for distance, _ in ranked], counts[1], counts[2])

    def _order(
        self, query: Floats, presort: Presort, count: int, shuffle: np.random.Generator | None, excluded: int
    ) -> Array:
        slots = self._slots_in_use()
        rest = slots if shuffle is None else shuffle.permutation(slots)
        rest = rest[rest != excluded]
        if presort == "none" or not len(rest):
            return np.asarray(rest)
        with _PRESORT_LOCK:
            if presort not in self._presorts:
                self._presorts[presort] = self._build(presort, slots)
            first = self._presorts[presort].likeliest(query, min(count + 1, len(self)))
        first = first[first != excluded][:count]
        return np.concatenate([first, rest[~np.isin(rest, first)]], dtype=np.int64)

    def _build(self, presort: Presort, slots: Array) -> PointPresort | GeohashPresort:
        stored = self._stored[:, :, : self._points]
        if presort == "geohash":
            return GeohashPresort(stored, slots, self._curved and not self._normalised)
        return PointPresort(stored, slots, centroid if presort == "centroid" else last_point)
