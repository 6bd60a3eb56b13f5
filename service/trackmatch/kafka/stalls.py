"""Noticing a consumer that has stopped fetching a partition although the brokers have records for it."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from confluent_kafka import Consumer, TopicPartition

from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.watermarks import Watermarks

PERIOD_S = 5.0
_LOOKS_TO_BELIEVE = 4


class _Look(NamedTuple):
    position: int  # negative until the consumer has delivered a record
    first_end: int  # where the partition ended when the consumer was first seen at this position
    times_behind: int


class StallMonitor:
    """The client reports no error in that case, so the cure is a new consumer, with a new monitor."""

    def __init__(self, cluster: Cluster, consumer: Consumer, topic: str) -> None:
        self._cluster, self._consumer, self._topic = cluster, consumer, topic
        self._looks: dict[int, _Look] = {}
        self._ask([])

    def is_stalled(self, partitions: Iterable[int]) -> bool:
        """Call this whenever the consumer has had no more to give, with the partitions that it should be fetching."""
        if time.monotonic() < self._next_at or not self._ends.is_done:
            return False
        partitions, ends, looks = set(partitions), self._ends.offsets(), {}
        for place in self._consumer.position([TopicPartition(self._topic, n) for n in partitions & ends.keys()]):
            end, look = ends[place.partition], self._looks.get(place.partition)
            if look is None or look.position != place.offset:
                look = _Look(place.offset, end, 0)
            is_behind = end > (look.position if look.position >= 0 else look.first_end)
            looks[place.partition] = look._replace(times_behind=look.times_behind + is_behind)
        self._looks = looks
        self._ask(partitions)
        return any(look.times_behind >= _LOOKS_TO_BELIEVE for look in looks.values())

    def _ask(self, partitions: Iterable[int]) -> None:
        self._next_at = time.monotonic() + PERIOD_S
        self._ends = Watermarks(self._cluster, self._topic, partitions, committed=True)
