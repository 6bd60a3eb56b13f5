"""Reading every partition of the points topic, and merging them in time order.

A client reads a backlog in large pieces of one partition at a time. Taken like that, a bus could reach a stop before
the one that ran an hour ahead of it, and headways and trips would be wrong.
"""

import heapq
import logging
import time
from collections import Counter, deque
from collections.abc import Mapping
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import Message

from stream_core.compiled.arrays import Floats
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.codecs import RegistryUnavailableError
from trackmatch.kafka.decoding import PointDecoder
from trackmatch.kafka.tail import TopicReader
from trackmatch.kafka.topics import existing_partitions
from trackmatch.kafka.watermarks import Watermarks, end_offsets, start_offsets
from trackmatch.points import Points
from trackmatch.worker.processing.batch import receipt_times

_PAUSE_FROM, _RESUME_BELOW = 20_000, 5_000  # fixes queued for one partition
_LOOK_EVERY_S, _LONGEST_LOOK_S = 0.5, 10.0
_LONGEST_WAIT_S = 5.0  # for a partition that has records and gives none
_USUAL_GAP = 16  # between offsets, as transaction markers leave

_log = logging.getLogger(__name__)


class _QueuedFix(NamedTuple):
    order: float
    offset: int
    row: tuple[Any, ...]


class PointIntake:
    """`starts` are the offsets to go on from. A partition that is not among them is read from its beginning."""

    def __init__(self, cluster: Cluster, starts: Mapping[int, int]) -> None:
        self._cluster, self._topic = cluster, cluster.settings.points_topic
        self._decoder = PointDecoder(cluster.settings, trips=True)
        self.unusable = Counter[str]()
        """Records that gave no fix, by reason, for the caller to take."""
        self.awaiting_schemas: dict[int, list[Message]] = {}
        """By partition, the records that cannot be decoded until the Schema Registry is back."""
        self.lag = 0
        partitions = range(existing_partitions(cluster, self._topic))
        self._ends = end_offsets(cluster, self._topic, partitions)
        self._expected = start_offsets(cluster, self._topic, partitions)
        for partition, first in self._expected.items():
            if (start := starts.get(partition, first)) <= self._ends[partition]:  # or the topic has been made anew
                self._count_deleted(partition, first - start)
                self._expected[partition] = max(first, start)
        self.reader = TopicReader(cluster, self._topic, from_start=True, starts=self._expected)
        self._queues: dict[int, deque[_QueuedFix]] = {}
        self._paused: set[int] = set()
        self._waiting_since: dict[int, float] = {}
        self._ask_for_ends()

    def close(self) -> None:
        self.reader.close()

    def offsets(self) -> dict[int, int]:
        """For each partition, the first record that `take` has not given."""
        read = {partition: offset for partition, offset in self.reader.positions().items() if offset >= 0}
        read |= {partition: records[0].offset() or 0 for partition, records in self.awaiting_schemas.items()}
        return read | {partition: queue[0].offset for partition, queue in self._queues.items() if queue}

    def take(self, most: int, timeout_s: float) -> tuple[Points, Floats] | None:
        """The next fixes, and when each reached Kafka. It waits only while there is none."""
        self._read(0.0)
        if not (rows := self._merge(most)):
            self._read(timeout_s)
            rows = self._merge(most)
        if not rows:
            return None
        ids, *columns, trips, received = zip(*rows, strict=True)
        arrays: list[Any] = list(map(np.array, columns))
        return Points(list(ids), *arrays)._replace(trips=list(trips)), np.array(received)

    def seconds_caught_up(self) -> float:
        """Time that has passed with no backlog, each second once. An outage must not look like silent vehicles."""
        seconds = time.monotonic() - self._looked_at
        if seconds < _LOOK_EVERY_S or not self._asked.is_done:
            return 0.0
        ends, offsets = self._asked.offsets(), self.offsets()
        self._ends |= ends
        self.lag = sum(max(end - offsets.get(partition, 0), 0) for partition, end in self._ends.items())
        is_caught_up = not self.lag and self._asked.problem is None and seconds < _LONGEST_LOOK_S
        self._ask_for_ends()
        return seconds if is_caught_up else 0.0

    def _ask_for_ends(self) -> None:
        self._looked_at = time.monotonic()
        self._asked = Watermarks(self._cluster, self._topic, self.reader.positions(), committed=True)

    def _read(self, timeout_s: float) -> None:
        if not self.awaiting_schemas:
            self._paused = {
                partition
                for partition, queue in self._queues.items()
                if len(queue) >= (_RESUME_BELOW if partition in self._paused else _PAUSE_FROM)
            }
            self.reader.hold(self._paused)
            records = sorted(self.reader.poll(timeout_s), key=_partition_of)
            self.awaiting_schemas = {partition: list(group) for partition, group in groupby(records, _partition_of)}
        try:
            for partition in list(self.awaiting_schemas):
                self._queue(partition, self.awaiting_schemas[partition])
                del self.awaiting_schemas[partition]
        except RegistryUnavailableError:
            time.sleep(timeout_s)

    def _queue(self, partition: int, records: list[Message]) -> None:
        points, usable, refused = self._decoder.decode(records)
        offset = records[0].offset() or 0
        if offset - (expected := self._expected.get(partition, offset)) > _USUAL_GAP:
            first_kept = start_offsets(self._cluster, self._topic, [partition])[partition]
            self._count_deleted(partition, min(first_kept, offset) - expected)
        self._expected[partition] = (records[-1].offset() or 0) + 1
        self._waiting_since.pop(partition, None)
        self.unusable.update(str(reason) for _, reason, _ in refused)
        # A fix is ordered by the earliest time from it on, so that one dated tomorrow does not hold up those behind.
        order = np.fmin.accumulate(np.nan_to_num(points.time, nan=np.inf)[::-1])[::-1]
        ids, *columns = points
        trips, received = points.trips or [None] * len(ids), receipt_times(usable).tolist()
        rows = zip(ids, *(column.tolist() for column in columns), trips, received, strict=True)
        offsets = [record.offset() or 0 for record in usable]
        self._queues.setdefault(partition, deque()).extend(map(_QueuedFix, order.tolist(), offsets, rows, strict=True))

    def _count_deleted(self, partition: int, lost: int) -> None:
        if lost > 0:
            self.unusable["deleted"] += lost
            _log.error("Kafka deleted %d records of partition %d before they were read.", lost, partition)

    def _merge(self, most: int) -> list[tuple[Any, ...]]:
        """The earliest fixes, for as long as no partition that is still to be read could have an earlier one."""
        positions, now, rows = self.reader.positions(), time.monotonic(), list[tuple[Any, ...]]()
        behind = {partition for partition, end in self._ends.items() if max(positions.get(partition, 0), 0) < end}
        awaited = [partition for partition in behind if not self._queues.get(partition)]
        waits_s = [now - self._waiting_since.setdefault(partition, now) for partition in awaited]
        if self.awaiting_schemas or min(waits_s, default=_LONGEST_WAIT_S) < _LONGEST_WAIT_S:
            return rows
        heads = sorted((queue[0].order, partition) for partition, queue in self._queues.items() if queue)
        while heads and len(rows) < most:
            queue = self._queues[partition := heads[0][1]]
            rows.append(queue.popleft().row)
            if queue:
                heapq.heapreplace(heads, (queue[0].order, partition))
            elif partition in behind:
                break
            else:
                heapq.heappop(heads)
        return rows


def _partition_of(record: Message) -> int:
    return record.partition() or 0
