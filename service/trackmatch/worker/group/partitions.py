"""The partitions that the group has given this worker: restoring them, reading them and giving them up.

A partition is paused from when it is assigned until its tracks are restored, and only then adopted by the processor.
"""

import logging
import time
from collections.abc import Callable, Generator, Iterable
from itertools import compress
from threading import Event

import numpy as np
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from stream_core.compiled.arrays import Array
from trackmatch.errors import UserError
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.codecs import RETRY_AFTER_S, RegistryUnavailableError
from trackmatch.kafka.stalls import StallMonitor
from trackmatch.kafka.writer import membership
from trackmatch.worker.group.adopting import adopt
from trackmatch.worker.group.restoring import StoredPartition, restore
from trackmatch.worker.metrics.worker import Metrics
from trackmatch.worker.processing.batch import MAX_PARTITIONS, tags_of
from trackmatch.worker.processing.processor import Processor

_RESTORE_PATIENCE_S, _JOIN_PATIENCE_S = 20.0, 60.0
# Fetching a few records at a time would cost more than matching them.
_FETCHING = {"fetch.min.bytes": 262_144, "fetch.wait.max.ms": 25}

_log = logging.getLogger(__name__)

_Callback = Callable[[Consumer, list[TopicPartition]], None]


def _listed(partitions: Iterable[int]) -> str:
    return ", ".join(map(str, sorted(partitions)))


def _group_consumer(cluster: Cluster) -> Consumer:
    settings = cluster.settings
    if "group.instance.id" in settings.kafka:
        # Once its session has timed out, a static member of this client can fence itself for good.
        raise UserError("bad Kafka setting group.instance.id: workers cannot be static members; see --worker-name")
    return cluster.consumer(settings.group, _FETCHING, {"auto.offset.reset": "earliest", "enable.partition.eof": True})


class Partitions:
    """`commit` is called before any partition is handed on. `count` is how many partitions the state topic has."""

    def __init__(
        self,
        cluster: Cluster,
        count: int,
        processor: Processor,
        metrics: Metrics,
        commit: Callable[[], None],
        ready: Event,
    ) -> None:
        self._cluster, self._count, self._processor = cluster, count, processor
        self._metrics, self._commit = metrics, commit
        self._topic = cluster.settings.points_topic
        self.log_starts: dict[int, int] = {}  # offsets in the state topic at or before the latest checkpoints
        self.log_ends: dict[int, int] = {}  # and offsets that it is known to have reached
        self._ready = ready
        self._member: str | None = None  # the id under which it was given its partitions
        self.joins = 0  # how often it has entered the group from outside
        self._unrestored: set[int] = set()
        self._restoring: Generator[StoredPartition | None] | None = None
        self._restoring_since = self._restore_progressed = 0.0
        self._restore_patience_s = _RESTORE_PATIENCE_S
        self._last_found: dict[int, int] = {}  # where each log ended
        self._put_back: dict[int, int] = {}  # how far partitions had been read when they last lacked a schema
        self._join()

    def read(self, most: int, timeout_s: float) -> tuple[list[Message], Array, dict[int, int]]:
        """The next records of adopted partitions, their tags, and the offsets that they bring the partitions to."""
        records, ends = self.consumer.consume(most, timeout_s), {}
        if len(records) < most and self._is_stalled():
            self._join_anew()
            records = []
        if any(map(Message.error, records)):
            ends = self._ends_reached([record for record in records if record.error()])
            records = [record for record in records if not record.error()]
        tags = tags_of(records)
        offsets, partitions = np.divmod(tags, MAX_PARTITIONS)
        counts, lasts = np.bincount(partitions), np.zeros(self._count, np.int64)
        # A rebalance in the midst of the call may have taken some of these partitions away.
        present = [partition for partition in np.flatnonzero(counts).tolist() if partition in self._processor.offsets]
        if counts[present].sum() < len(records):
            is_adopted = np.isin(partitions, present)
            records, tags = list(compress(records, is_adopted)), tags[is_adopted]
            offsets, partitions = offsets[is_adopted], partitions[is_adopted]
        np.maximum.at(lasts, partitions, offsets)
        reached = {partition: int(lasts[partition]) + 1 for partition in present}
        for partition, offset in reached.items():
            skipped = offset - self._processor.offsets[partition] - int(counts[partition])
            if skipped and not self._accept_jump(partition, skipped, offsets[partitions == partition]):
                _log.warning("Partition %d of %s went back to earlier offsets.", partition, self._topic)
                self.rewind()
                return [], tags[:0], {}
        # A transaction's marker that was left uncommitted would count as a lost record once retention deleted it.
        for partition, end in ends.items():
            if end > (offset := reached.get(partition, self._processor.offsets[partition])):
                self._count_deleted(partition, offset, end - offset)
                reached[partition] = end
        return records, tags, reached

    def put_back(self, offsets: dict[int, int]) -> None:
        """The last read, which reached these offsets, needs a schema that cannot be had now. Read it again soon."""
        self._put_back = offsets
        self._ready.clear()
        try:
            for partition in offsets:
                self.consumer.seek(TopicPartition(self._topic, partition, self._processor.offsets[partition]))
        except KafkaException:  # the client is losing a partition, and has yet to say so
            self.rewind()
        time.sleep(RETRY_AFTER_S)

    def restore_until(self, deadline: float) -> None:
        """Go on restoring any partitions that need it."""
        while self._unrestored and time.monotonic() < deadline:
            if self._restoring is None:
                self._restoring = restore(self._cluster, self.consumer, sorted(self._unrestored))
                self._restore_progressed = time.monotonic()
            if found := next(self._restoring):
                self._restore_progressed, self._restore_patience_s = time.monotonic(), _RESTORE_PATIENCE_S
                self._adopt(found)
            elif time.monotonic() - self._restore_progressed > self._restore_patience_s:
                _log.warning(
                    "Still restoring partitions %s. Starting again with a new client; "
                    "if that does not help, check the brokers, and %s for a transaction that is still open.",
                    _listed(self._unrestored),
                    self._cluster.settings.state_topic,
                )
                self._restore_patience_s *= 2  # so that a log that is merely long is read in the end
                self._stop_restoring()
        if all(self._processor.offsets.get(partition, end) >= end for partition, end in self._put_back.items()):
            self._put_back = {}
        if self._member is not None and not self._unrestored and not self._put_back:
            self._ready.set()

    def membership(self) -> bytes:
        """Raises AbortedError if others may have had these partitions meanwhile."""
        return membership(self.consumer, self._member)

    def rewind(self) -> None:
        """Drop all that is not committed, and restore every partition again."""
        adopted = list(self._processor.offsets)
        self._processor.discard()
        self._await_restore(adopted)

    def close(self) -> None:
        self._stop_restoring()
        self._processor.discard()
        self.consumer.close()

    def _join(self) -> None:
        consumer = self.consumer = _group_consumer(self._cluster)
        self._stalls, self._outside_since = StallMonitor(self._cluster, consumer, self._topic), time.monotonic()

        def while_in_use(callback: _Callback) -> _Callback:
            return lambda caller, places: callback(caller, places) if caller is self.consumer else None

        on_assign, on_revoke, on_lost = map(while_in_use, (self._assigned, self._revoked, self._lost))
        consumer.subscribe([self._topic], on_assign=on_assign, on_revoke=on_revoke, on_lost=on_lost)

    def _is_stalled(self) -> bool:
        if self._member is None:
            return time.monotonic() - self._outside_since > _JOIN_PATIENCE_S
        return not self._put_back and self._stalls.is_stalled(self._processor.offsets)

    def _join_anew(self) -> None:
        _log.warning("The Kafka client is not getting the points. Joining the group with a new one.")
        old = self.consumer
        self._drop_all()
        self._join()
        old.close()

    def _drop_all(self) -> None:
        self._processor.discard()
        self._unrestored.clear()
        self._stop_restoring()
        self._member, self._outside_since = None, time.monotonic()
        self._ready.clear()

    def _ends_reached(self, events: list[Message]) -> dict[int, int]:
        """Where adopted partitions were found to end. Any other event is an error."""
        ends = {}
        for event in events:
            if (error := event.error()) and error.code() != KafkaError._PARTITION_EOF:
                self._cluster.report(error, f"read topic {self._topic}")
            elif (partition := event.partition() or 0) in self._processor.offsets:
                ends[partition] = event.offset() or 0
        return ends

    def _assigned(self, consumer: Consumer, places: list[TopicPartition]) -> None:
        self._metrics.rebalances.inc()
        if (member := consumer.memberid() or "") != self._member:
            self.joins += 1
            self.rewind()
        self._member = member
        if any(place.partition >= self._count for place in places):
            raise UserError(
                f"topic {self._topic} has gained partitions: "
                f"give {self._cluster.settings.state_topic} as many, and start the workers again"
            )
        # With no offset, the client would look one up, and refuse to seek until it had.
        starts = [TopicPartition(self._topic, place.partition, 0) for place in places]
        if self._is_eager():
            consumer.assign(starts)
        else:
            consumer.incremental_assign(starts)
        self._await_restore([place.partition for place in places])

    def _is_eager(self) -> bool:
        return "cooperative" not in self._cluster.client_setting("partition.assignment.strategy", "cooperative")

    def _revoked(self, _consumer: Consumer, places: list[TopicPartition]) -> None:
        self._commit()
        self._give_up(places)

    def _lost(self, _consumer: Consumer, _places: list[TopicPartition]) -> None:
        _log.warning("The group has dropped this worker, which was out of touch for too long. It will join again.")
        self._drop_all()

    def _give_up(self, places: list[TopicPartition]) -> None:
        for place in places:
            if place.partition in self._processor.offsets:
                self._processor.release(place.partition)
            self._unrestored.discard(place.partition)
        self._stop_restoring()

    def _await_restore(self, partitions: list[int]) -> None:
        if partitions:
            self.consumer.pause([TopicPartition(self._topic, partition) for partition in partitions])
            if not self._unrestored:
                self._restoring_since = time.monotonic()
            self._unrestored.update(partitions)
            self._ready.clear()
            self._stop_restoring()

    def _stop_restoring(self) -> None:
        if self._restoring:
            self._restoring.close()
        self._restoring = None

    def _adopt(self, found: StoredPartition) -> None:
        partition = found.partition
        is_confirmed, self._last_found[partition] = self._last_found.get(partition) == found.log_end, found.log_end
        try:
            if not adopt(self._cluster, self._processor, found, is_confirmed):
                return self._stop_restoring()
        except RegistryUnavailableError:  # fixes that wait in the stored state need their schemas
            time.sleep(RETRY_AFTER_S)
            return self._stop_restoring()
        self._count_lost(partition, found.points.start - self._processor.offsets[partition])
        self._processor.skip_to({partition: found.points.start})
        self.log_starts[partition], self.log_ends[partition] = found.log_start, found.log_end
        try:
            self.consumer.seek(place := TopicPartition(self._topic, partition, self._processor.offsets[partition]))
        except KafkaException:  # the client is losing the partition, and has yet to say so
            self._processor.release(partition)
            return self._stop_restoring()
        self.consumer.resume([place])
        self._unrestored.remove(partition)
        if not self._unrestored:
            self._stop_restoring()
            self._metrics.restore_seconds.observe(seconds := time.monotonic() - self._restoring_since)
            _log.info("Restored in %.2f s. Partitions: %s.", seconds, _listed(self._processor.offsets))
        return None

    def _accept_jump(self, partition: int, skipped: int, offsets: Array) -> bool:
        """Whether these offsets run forward. Transactions leave gaps among them, and so does retention."""
        expected = self._processor.offsets[partition]
        if (np.diff(offsets, prepend=expected - 1) <= 0).any():
            return False
        self._count_deleted(partition, expected, skipped)
        return True

    def _count_deleted(self, partition: int, offset: int, skipped: int) -> None:
        """Of these offsets that were not delivered, count those that the partition no longer has."""
        first_kept, _ = self.consumer.get_watermark_offsets(TopicPartition(self._topic, partition), cached=True)
        self._count_lost(partition, min(skipped, first_kept - offset))

    def _count_lost(self, partition: int, lost: int) -> None:
        if lost > 0:
            self._metrics.offsets_lost.inc(lost)
            _log.error("Kafka deleted %d records of partition %d before they were read.", lost, partition)
