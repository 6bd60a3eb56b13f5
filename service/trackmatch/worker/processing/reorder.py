"""The reorder delay: each fix waits a while, and then leaves behind its object's earlier fixes, in time order."""

import heapq
from collections import deque
from typing import Any

import numpy as np
from confluent_kafka import Message

from trackmatch.points import Points
from trackmatch.worker.processing.batch import MAX_PARTITIONS, Batch

# A backlog arrives far faster than it happened. Past this many, the fixes that have waited longest leave early.
MAX_WAITING = 500_000

_Object = tuple[int, str]  # partition and id
_Fix = tuple[float, int, tuple[Any, ...], Message]  # time, tag, row of Points, record


class ReorderBuffer:
    def __init__(self, delay_s: float) -> None:
        self._delay_s = delay_s
        self._heaps: dict[_Object, list[_Fix]] = {}
        self._arrivals: deque[tuple[float, _Object, _Fix]] = deque()
        self._waiting: set[int] = set()

    def add(self, batch: Batch, now: float) -> None:
        ids, *columns = batch.points
        rows = zip(ids, *(np.asarray(column).tolist() for column in columns), strict=True)
        for row, tag, record in zip(rows, batch.tags.tolist(), batch.records, strict=True):
            owner, fix = (tag % MAX_PARTITIONS, row[0]), (row[1], tag, row, record)
            heapq.heappush(self._heaps.setdefault(owner, []), fix)
            self._arrivals.append((now + self._delay_s, owner, fix))
            self._waiting.add(tag)

    def release(self, now: float) -> Batch | None:
        """The fixes that have waited long enough, and all earlier ones of the same objects."""
        leaving: list[_Fix] = []
        while self._arrivals and (self._arrivals[0][0] <= now or len(self._arrivals) > MAX_WAITING):
            _, owner, (_, tag, _, _) = self._arrivals.popleft()
            while tag in self._waiting:
                leaving.append(heapq.heappop(self._heaps[owner]))
                self._waiting.remove(leaving[-1][1])
                if not self._heaps[owner]:
                    del self._heaps[owner]
        if not leaving:
            return None
        _, tags, rows, records = zip(*leaving, strict=True)
        ids, *columns = zip(*rows, strict=True)
        return Batch(Points(list(ids), *map(np.array, columns)), records, np.array(tags))  # type: ignore[arg-type]

    def clear(self, partition: int) -> None:
        self._heaps = {owner: heap for owner, heap in self._heaps.items() if owner[0] != partition}
        self._arrivals = deque(arrival for arrival in self._arrivals if arrival[1][0] != partition)
        self._waiting = {tag for tag in self._waiting if tag % MAX_PARTITIONS != partition}
