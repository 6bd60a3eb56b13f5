"""Where the trips' candidates are kept. Most trips have one or two and a few have dozens, so they share one array.

A trip that outgrows its place takes a new one at the end. Once half of the array is waste, it is packed.
"""

from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Record, raw
from stream_core.compiled.jit import inline
from stream_core.state.records import CANDIDATE
from stream_core.state.trips import Trips

_ROOM_PER_CANDIDATE = 2
_LEAST_SHARE = 1024  # of free elements, that a thread is given at a time


class PoolShare(NamedTuple):
    """The pool as one thread sees it."""

    candidates: Array
    free: Array  # the first and the end of the elements that only this thread may take
    working: Array  # room for as many candidates as a trip may have


@inline
def has_free_place(pool: PoolShare) -> bool:
    return bool(pool.free[1] - pool.free[0] >= len(pool.working))


@inline
def take_out(pool: PoolShare, place: Record, count: int) -> None:
    """Copy a trip's candidates to the working memory."""
    for at in range(count):
        pool.working[at] = pool.candidates[place.first + at]


@inline
def put_back(pool: PoolShare, place: Record, count: int) -> None:
    if count > place.room:
        place.first, place.room = pool.free[0], min(_ROOM_PER_CANDIDATE * count, len(pool.working))
        pool.free[0] += place.room
    for at in range(count):
        pool.candidates[place.first + at] = pool.working[at]


def _ranges(firsts: Array, counts: Array) -> Array:
    ends = counts.cumsum()
    return np.asarray(np.repeat(firsts - (ends - counts), counts) + np.arange(counts.sum()))


class CandidatePool:
    def __init__(self, trips: Trips, most: int) -> None:
        self.candidates = np.zeros(0, CANDIDATE)
        self.most = most  # for one trip
        self._trips, self._used = trips, 0
        self._free_ranges: list[Array] = []

    def new_share(self) -> PoolShare:
        self._free_ranges.append(free := np.zeros(2, np.int64))
        return PoolShare(self.candidates, free, np.zeros(self.most, CANDIDATE))

    def refill_shares(self) -> None:
        """Let every thread take at least one more place. None may be running."""
        if any(free[1] - free[0] < self.most for free in self._free_ranges):
            size = 2 * self.most + max(self._used // (16 * len(self._free_ranges)), _LEAST_SHARE)
            self._reserve(size * len(self._free_ranges))
            for free in self._free_ranges:
                if free[1] - free[0] < self.most:
                    free[:], self._used = (self._used, self._used + size), self._used + size

    def indexes(self, rows: Array) -> Array:
        """Where the candidates of these trips are, one trip's after another's."""
        return _ranges(self._trips.places["first"][rows], self._trips.state["candidates"][rows])

    def add(self, rows: Array, counts: Array, candidates: Array) -> None:
        """Give so many of the candidates to each of these trips, which have none."""
        self._reserve(_ROOM_PER_CANDIDATE * len(candidates))
        self._place(rows, counts, candidates)

    def _place(self, rows: Array, counts: Array, candidates: Array) -> None:
        places, rooms = self._trips.places, self._rooms(counts)
        places["first"][rows], places["room"][rows] = self._used + rooms.cumsum() - rooms, rooms
        raw(self.candidates)[_ranges(places["first"][rows], counts)] = raw(candidates)
        self._used += int(rooms.sum())

    def _reserve(self, count: int) -> None:
        if self._used + count <= len(self.candidates):
            return
        rows, counts = np.arange(len(self._trips.state)), self._trips.state["candidates"]
        if self._used > 2 * self._rooms(counts).sum():
            kept, self._used = raw(self.candidates)[self.indexes(rows)], 0
            self._place(rows, counts, kept)
            for free in self._free_ranges:
                free[:] = 0
        # Getting here visits every row, so the room to spare grows with those too.
        self.candidates.resize(self._used + count + (self._used + len(rows)) // 8, refcheck=False)

    def _rooms(self, counts: Array) -> Array:
        return np.asarray(np.minimum(_ROOM_PER_CANDIDATE * counts, self.most))
