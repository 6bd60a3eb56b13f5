"""Following every partition of a topic, outside any consumer group."""

import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Self

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message, TopicPartition

from trackmatch.errors import UserError
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.stalls import StallMonitor
from trackmatch.kafka.topic_monitor import TopicMonitor
from trackmatch.kafka.topics import existing_partitions
from trackmatch.kafka.watermarks import end_offsets, offsets_at

_GROUP = "trackmatch.reader"  # librdkafka wants a name even from a consumer that never joins or commits
_BATCH = 10_000
_LOOK_FOR_PARTITIONS_S = 30.0
_GIVE_UP_S = 90.0  # by default, the brokers undo a dead client's open transaction sooner

_log = logging.getLogger(__name__)


class TopicReader:
    """The committed records of an existing topic. Close it when done.

    It gives all of them `from_start`, or else those stamped `since` a time in epoch seconds, or else those to come.
    Partitions that have an offset in `starts` begin there instead.
    """

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        *,
        from_start: bool,
        since: float | None = None,
        starts: Mapping[int, int] | None = None,
    ) -> None:
        self._cluster, self._topic = cluster, topic
        self._partitions = existing_partitions(cluster, topic)
        self.monitor = TopicMonitor(cluster, [topic])
        ends = end_offsets(cluster, topic, range(self._partitions))
        firsts = dict.fromkeys(ends, OFFSET_BEGINNING) if from_start else dict(ends)
        firsts |= offsets_at(cluster, topic, ends, since) if since is not None else {}
        firsts |= {partition: offset for partition, offset in (starts or {}).items() if partition in ends}
        self._read_to = {partition: max(offset, 0) for partition, offset in firsts.items()}
        self._held: set[int] = set()
        self._aim_at(ends)
        self._open(firsts)
        self._looked = self._progressed = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._consumer.close()

    @property
    def caught_up(self) -> bool:
        """Whether `poll` has given all that was in the topic when this was made, or at the last `mark_end`."""
        return not self._unreached

    def mark_end(self) -> None:
        self._aim_at(end_offsets(self._cluster, self._topic, range(self._partitions)))

    def hold(self, partitions: set[int]) -> None:
        """Pause exactly these partitions, and resume any others."""
        if paused := partitions - self._held:
            self._consumer.pause(self._places(paused))
        if resumed := self._held - partitions:
            self._consumer.resume(self._places(resumed))
        self._held = set(partitions)

    def positions(self) -> dict[int, int]:
        """The offset up to which each partition has been read, or else its start, which may be OFFSET_BEGINNING."""
        places = self._consumer.position(self._places(self._starts))
        return self._starts | {place.partition: place.offset for place in places if place.offset >= 0}

    def poll(self, timeout_s: float = 0.0) -> list[Message]:
        """The records that have arrived. It waits only while there is none."""
        self.monitor.check()
        now = time.monotonic()
        if now - self._looked > _LOOK_FOR_PARTITIONS_S:
            self._follow_new_partitions()
        if (first := self._consumer.poll(timeout_s)) is None:
            if self._unreached and now - self._progressed > _GIVE_UP_S:
                raise UserError(f"cannot read topic {self._topic} to its end: check the brokers and open transactions")
            if self._stalls.is_stalled(self._starts.keys() - self._held):
                self._reopen()
            return []
        self._progressed, records = now, []
        for record in (first, *self._consumer.consume(_BATCH, 0)):
            if (error := record.error()) is None:
                records.append(record)
            else:
                self._note(record, error)
        return records

    def _open(self, starts: dict[int, int]) -> None:
        required = {"enable.partition.eof": True, "auto.offset.reset": "earliest"}
        self._starts, self._consumer = starts, self._cluster.consumer(_GROUP, required=required)
        self._consumer.incremental_assign([TopicPartition(self._topic, *start) for start in starts.items()])
        self._stalls = StallMonitor(self._cluster, self._consumer, self._topic)

    def _reopen(self) -> None:
        _log.warning("The Kafka client has stopped fetching topic %s. Going on with a new one.", self._topic)
        positions, held, self._held = self.positions(), self._held, set()
        self.close()
        self._open(positions)
        self.hold(held)

    def _places(self, partitions: Iterable[int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition) for partition in partitions]

    def _aim_at(self, ends: dict[int, int]) -> None:
        self._unreached = {partition: end for partition, end in ends.items() if end > self._read_to.get(partition, 0)}
        self._progressed = time.monotonic()

    def _note(self, record: Message, error: KafkaError) -> None:
        if error.code() == KafkaError._PARTITION_EOF:
            partition = record.partition() or 0
            self._read_to[partition] = record.offset() or 0
            if self._read_to[partition] >= self._unreached.get(partition, 0):
                self._unreached.pop(partition, None)
        elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # the group is never used
            self._cluster.report(error, f"read topic {self._topic}")

    def _follow_new_partitions(self) -> None:
        self._looked = time.monotonic()
        with suppress(KafkaException):  # the brokers are away, and the next look will do
            count = len(self._consumer.list_topics(self._topic, timeout=1).topics[self._topic].partitions)
            if new := [TopicPartition(self._topic, n, OFFSET_BEGINNING) for n in range(self._partitions, count)]:
                self._consumer.incremental_assign(new)
                self._starts |= {place.partition: place.offset for place in new}
                self._partitions = count
