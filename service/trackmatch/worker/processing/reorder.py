"""Holding fixes back until their objects' earlier fixes have arrived, and then giving them out in time order.

A fix waits for the reorder delay. One that had no key and was republished also waits until the whole group has
republished all that came before it.
"""

import heapq
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from trackmatch.worker.state.frames import Original

# A backlog arrives far faster than it happened. Past this many, the fixes that have waited longest leave early.
MAX_WAITING = 1_250_000
_USUAL_EXTRA_WAIT_S = 5.0

ObjectKey = tuple[int, str]  # partition and id
WaitingFix = tuple[float, bool, int, Original]  # time, whether it ends its trip, offset, and record; it sorts by these


class _Arrival(NamedTuple):
    at: float
    has_republished: bool
    latest: dict[ObjectKey, WaitingFix]  # of each object that has yet to be given out


class ReorderBuffer:
    def __init__(self, delay_s: float) -> None:
        self._delay_s, self._count = delay_s, 0
        self._heaps: dict[ObjectKey, list[WaitingFix]] = {}
        self._arrivals = deque[_Arrival]()

    def __len__(self) -> int:
        return self._count

    def __contains__(self, key: ObjectKey) -> bool:
        return key in self._heaps

    @property
    def awaits_republishing(self) -> bool:
        """Whether the next fixes to leave depend on the group's progress."""
        return bool(self._arrivals) and self._arrivals[0].has_republished

    def is_overdue(self, now: float) -> bool:
        """Whether a backlog or an outage holds fixes up, so that their objects only seem silent."""
        return bool(self._arrivals) and now - self._arrivals[0].at > self._delay_s + _USUAL_EXTRA_WAIT_S

    def add(self, fixes: Iterable[tuple[ObjectKey, WaitingFix]], now: float, has_republished: bool) -> None:
        latest: dict[ObjectKey, WaitingFix] = {}
        for key, fix in fixes:
            heapq.heappush(self._heaps.setdefault(key, []), fix)
            latest[key] = max(latest.get(key, fix), fix)
            self._count += 1
        if latest:
            self._arrivals.append(_Arrival(now, has_republished, latest))

    def release(self, now: float, complete_until: float, most: int) -> list[tuple[int, Original]]:
        """The fixes whose wait is over and all earlier ones of the same objects, each with its partition.

        No earlier fix can still come for a republished one that had arrived by `complete_until`.
        """
        leaving: list[tuple[int, Original]] = []
        while self._arrivals and len(leaving) < most:
            at, has_republished, latest = self._arrivals[0]
            is_due = at + self._delay_s <= now and (at <= complete_until or not has_republished)
            if not is_due and self._count <= MAX_WAITING:
                break
            if not latest:
                self._arrivals.popleft()
                continue
            key, last = latest.popitem()
            heap = self._heaps.get(key, [])
            while heap and heap[0] <= last:
                if len(leaving) == most or (not is_due and self._count <= MAX_WAITING):
                    latest[key] = last
                    break
                leaving.append((key[0], heapq.heappop(heap)[-1]))
                self._count -= 1
            if not heap:
                self._heaps.pop(key, None)
        return leaving

    def clear(self, partition: int) -> None:
        for key in [key for key in self._heaps if key[0] == partition]:
            self._count -= len(self._heaps.pop(key))
        for arrival in self._arrivals:
            for key in [key for key in arrival.latest if key[0] == partition]:
                del arrival.latest[key]
        self._arrivals = deque(arrival for arrival in self._arrivals if arrival.latest)
