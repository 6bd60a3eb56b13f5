"""Republishing a feed as keyed points: from a topic exactly once, or from a polled URL."""

import logging
import math
import time
import uuid
from collections import Counter
from collections.abc import Iterable
from contextlib import closing

import msgspec
from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

from trackmatch.feeds.converter import Converted, Converter
from trackmatch.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from trackmatch.kafka.rejects import Reason, reject_of
from trackmatch.kafka.topic_monitor import TopicMonitor
from trackmatch.kafka.topics import ensure_topic
from trackmatch.kafka.writer import AbortedError, FencedError, Writer, membership

Batch = list[tuple[Message, Converted]]

_BATCH_S = 0.1
_REPORT_EVERY_S = 60.0

_log = logging.getLogger(__name__)


class Republisher:
    def __init__(self, cluster: Cluster, converter: Converter, group: str) -> None:
        self._cluster, self._converter, self._group = cluster, converter, group
        topics = cluster.settings.points_topic, cluster.settings.rejects_topic
        for topic in topics:
            ensure_topic(cluster, topic)
        self._monitor = TopicMonitor(cluster, topics)
        self._transactional_id = f"{group}.{uuid.uuid4().hex}"
        self._writer = Writer(cluster, self._transactional_id, patience_s=math.inf)
        self._member: str | None = None  # the id under which it was given its partitions
        self._published = 0
        self._skipped: Counter[str] = Counter()
        self._rejected: Counter[str] = Counter()
        self._report_at = time.monotonic() + _REPORT_EVERY_S

    def from_topic(self, topic: str) -> None:
        """Runs until it is interrupted. Relays in one group share the topic's partitions."""
        batch: Batch = []
        monitor = TopicMonitor(self._cluster, [topic])

        def take_up(consumer: Consumer, _partitions: list[TopicPartition]) -> None:
            self._member = consumer.memberid()

        def give_up(_consumer: Consumer, partitions: list[TopicPartition]) -> None:
            gone = {place.partition for place in partitions}
            batch[:] = [(source, converted) for source, converted in batch if source.partition() not in gone]

        with closing(self._cluster.consumer(self._group)) as consumer:
            consumer.subscribe([topic], on_assign=take_up, on_revoke=give_up, on_lost=give_up)
            while True:
                monitor.check()
                deadline = time.monotonic() + _BATCH_S
                # One record at a time, so that a rebalance falls between the records before it and those after it.
                while (left_s := deadline - time.monotonic()) > 0 and (source := consumer.poll(left_s)) is not None:
                    if (error := source.error()) is None:
                        batch.append((source, self._converter.convert(source)))
                    else:
                        self._cluster.report(error, f"read topic {topic}")
                ends = {source.partition() or 0: (source.offset() or 0) + 1 for source, _ in batch}
                if not self._commit(batch, consumer, [TopicPartition(topic, *end) for end in ends.items()]):
                    self._rewind(consumer, topic, batch)
                batch.clear()

    def from_answers(self, answers: Iterable[Message]) -> None:
        """A fix that the previous answer also had is not published again."""
        previous: set[tuple[object, ...]] = set()
        for source in answers:
            converted = self._converter.convert(source)
            fixes = {tuple(fix.items()): fix for fix in converted.fixes}
            new = [fix for identity, fix in fixes.items() if identity not in previous]
            converted.skipped += ["unchanged"] * (len(converted.fixes) - len(new))
            converted.fixes, previous = new, set(fixes) or previous
            while not self._commit([(source, converted)], None, []):
                time.sleep(1)

    def summary(self) -> str:
        def tally(reasons: Counter[str]) -> str:
            commonest = "; ".join(f"{count:,} {reason}" for reason, count in reasons.most_common(3))
            return f"{reasons.total():,}" + (f" ({commonest})" if reasons else "")

        skipped, rejected = tally(self._skipped), tally(self._rejected)
        return f"Points published: {self._published:,}. Skipped: {skipped}. Rejected: {rejected}."

    def close(self) -> None:
        self._writer.close()

    def _commit(self, batch: Batch, consumer: Consumer | None, offsets: list[TopicPartition]) -> bool:
        settings = self._cluster.settings
        self._monitor.check()
        try:
            group = membership(consumer, self._member) if consumer is not None and offsets else None
            for source, converted in batch:
                for fix in converted.fixes:
                    self._writer.send(settings.points_topic, msgspec.json.encode(fix), fix["id"])
                if converted.malformed:
                    key, value, headers = reject_of(source, Reason.MALFORMED, converted.malformed[0])
                    self._writer.send(settings.rejects_topic, value, key, headers=headers)
            self._writer.commit(consumer, offsets, group)
        except (AbortedError, FencedError) as error:
            _log.warning("Repeating a transaction: %s", error)
            if isinstance(error, FencedError):
                self._writer.restart()
            return False
        for _, converted in batch:
            self._published += len(converted.fixes)
            self._skipped.update(converted.skipped)
            self._rejected.update(reason.partition(":")[0] for reason in converted.malformed)
        if time.monotonic() > self._report_at:
            self._report_at = time.monotonic() + _REPORT_EVERY_S
            _log.info("%s", self.summary())
        return True

    def _rewind(self, consumer: Consumer, topic: str, batch: Batch) -> None:
        """Go back to the group's offsets, and not just to the batch's start: a commit that failed may have counted."""
        starts = {source.partition() or 0: source.offset() or 0 for source, _ in reversed(batch)}
        try:
            places = [TopicPartition(topic, partition) for partition in starts]
            for place in consumer.committed(places, timeout=2 * REQUEST_TIMEOUT_S):
                if place.error:
                    raise KafkaException(place.error)
                consumer.seek(TopicPartition(topic, place.partition, max(place.offset, starts[place.partition])))
        except KafkaException as error:
            raise self._cluster.explain(error.args[0], f"go back in topic {topic}") from None
