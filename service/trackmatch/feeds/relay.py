"""Republishing a feed as keyed points: from a topic exactly once, or from a polled URL."""

import logging
import math
import time
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import wait
from contextlib import closing
from functools import partial

import msgspec
from confluent_kafka import Consumer, KafkaException, Message, TopicPartition
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from trackmatch.feeds.converter import Converted, Converter
from trackmatch.kafka.background import in_background
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.codecs import RETRY_AFTER_S, RegistryUnavailableError
from trackmatch.kafka.rejects import Reason, reject_of
from trackmatch.kafka.stalls import StallMonitor
from trackmatch.kafka.topic_monitor import TopicMonitor
from trackmatch.kafka.topics import ensure_rejects_topic, ensure_topic
from trackmatch.kafka.writer import AbortedError, FencedError, Writer, membership
from trackmatch.monitoring import LoopHealth, MonitoringServer

ConvertedRecords = list[tuple[Message, Converted]]

_PREFIX = "trackmatch_ingest_"
_BATCH_S = 0.1
_REWIND_S = 5.0
_REPORT_EVERY_S = 60.0

_log = logging.getLogger(__name__)


class RelayCounts(Collector):
    """What has been committed so far, for the log and for Prometheus."""

    def __init__(self) -> None:
        self.published = self.aborts = 0
        self._skipped, self._rejected = Counter[str](), Counter[str]()
        self._skips = self._rejects = 0  # the server's thread cannot add up a Counter while it changes

    def add(self, converted: Converted) -> None:
        self.published += len(converted.fixes)
        self._skips += len(converted.skipped)
        self._rejects += len(converted.malformed)
        self._skipped.update(converted.skipped)
        self._rejected.update(reason.partition(":")[0] for reason in converted.malformed)

    def summary(self) -> str:
        def tally(reasons: Counter[str]) -> str:
            commonest = "; ".join(f"{count:,} {reason}" for reason, count in reasons.most_common(3))
            return f"{reasons.total():,}" + (f" ({commonest})" if reasons else "")

        skipped, rejected = tally(self._skipped), tally(self._rejected)
        return f"Points published: {self.published:,}. Skipped: {skipped}. Rejected: {rejected}."

    def collect(self) -> Iterator[CounterMetricFamily]:
        yield CounterMetricFamily(f"{_PREFIX}points", "Points published.", self.published)
        yield CounterMetricFamily(f"{_PREFIX}skipped", "Records that held no new position.", self._skips)
        yield CounterMetricFamily(f"{_PREFIX}rejects", "Records that could not be read.", self._rejects)
        yield CounterMetricFamily(f"{_PREFIX}aborts", "Transactions that were undone and repeated.", self.aborts)


class Republisher:
    """Call `from_topic` or `from_answers`, which run until they are interrupted, and then `close`."""

    def __init__(self, cluster: Cluster, converter: Converter, group: str) -> None:
        self._cluster, self._converter, self._group = cluster, converter, group
        ensure_topic(cluster, cluster.settings.points_topic)
        ensure_rejects_topic(cluster)
        self._monitor = TopicMonitor(cluster, [cluster.settings.points_topic, cluster.settings.rejects_topic])
        self._transactional_id = f"{group}.{uuid.uuid4().hex}"
        self._writer = Writer(cluster, self._transactional_id, patience_s=math.inf)
        self._member: str | None = None  # the id under which it was given its partitions
        self._lacking_schema: set[int | None] = set()  # the partitions whose next record waits for the registry
        self._counts, self._health = RelayCounts(), LoopHealth(lambda: not self._lacking_schema)
        self._report_at = time.monotonic() + _REPORT_EVERY_S

    def serve_metrics(self, host: str, port: int) -> MonitoringServer:
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(self._counts)
        return MonitoringServer(host, port, registry, self._health.checks(registry, _PREFIX))

    def from_topic(self, topic: str) -> None:
        """Relays in one group share the topic's partitions."""
        monitor = TopicMonitor(self._cluster, [topic])
        while True:
            with closing(self._cluster.consumer(self._group)) as consumer:
                self._relay(consumer, topic, monitor)
            _log.warning("Reading topic %s with a new client, from the group's offsets.", topic)

    def from_answers(self, answers: Iterable[Message]) -> None:
        """A fix that the previous answer also had is not published again."""
        previous: set[tuple[object, ...]] = set()
        for source in iter(partial(self._next_answer, iter(answers)), None):
            converted = self._converter.convert(source)
            fixes = {tuple(fix.items()): fix for fix in converted.fixes}
            new = [fix for identity, fix in fixes.items() if identity not in previous]
            converted.skipped += ["unchanged"] * (len(converted.fixes) - len(new))
            converted.fixes, previous = new, set(fixes) or previous
            while not self._commit([(source, converted)], None, []):
                time.sleep(1)

    def summary(self) -> str:
        return self._counts.summary()

    def close(self) -> None:
        self._writer.close()

    def _relay(self, consumer: Consumer, topic: str, monitor: TopicMonitor) -> None:
        """Returns if the consumer is of no more use."""
        batch: ConvertedRecords = []
        stalls, self._lacking_schema = StallMonitor(self._cluster, consumer, topic), set()

        def take_up(assignee: Consumer, _partitions: list[TopicPartition]) -> None:
            self._writer.should_repeat_abort |= assignee.memberid() != self._member
            self._member = assignee.memberid()

        def give_up(_consumer: Consumer, partitions: list[TopicPartition]) -> None:
            gone = {place.partition for place in partitions}
            batch[:] = [(source, converted) for source, converted in batch if source.partition() not in gone]
            self._lacking_schema -= gone

        def lose(loser: Consumer, partitions: list[TopicPartition]) -> None:
            self._member = None
            give_up(loser, partitions)

        consumer.subscribe([topic], on_assign=take_up, on_revoke=give_up, on_lost=lose)
        while True:
            monitor.check()
            deadline, source = time.monotonic() + _BATCH_S, None
            # One record at a time, so that a rebalance falls between the records before it and those after it.
            while (left_s := deadline - time.monotonic()) > 0 and (source := consumer.poll(left_s)) is not None:
                if (error := source.error()) is not None:
                    self._cluster.report(error, f"read topic {topic}")
                    continue
                try:
                    batch.append((source, self._converter.convert(source)))
                    self._lacking_schema.discard(source.partition())
                except RegistryUnavailableError:
                    self._lacking_schema.add(source.partition())
                    if not _put_back(consumer, topic, source):
                        return
            ends = {record.partition() or 0: (record.offset() or 0) + 1 for record, _ in batch}
            offsets = [TopicPartition(topic, *end) for end in ends.items()]
            if not self._commit(batch, consumer, offsets) and not _rewind(consumer, topic, batch):
                return
            batch.clear()
            if source is None and stalls.is_stalled(place.partition for place in consumer.assignment()):
                return

    def _next_answer(self, answers: Iterator[Message]) -> Message | None:
        """The health checks go on while it waits, since a feed may rest for hours."""
        answer = in_background(lambda: next(answers, None))
        while not wait([answer], _BATCH_S).done:
            self._check_brokers()
        return answer.result()

    def _check_brokers(self) -> None:
        self._monitor.check()
        self._health.note_turn(self._monitor.has_contact)

    def _commit(self, batch: ConvertedRecords, consumer: Consumer | None, offsets: list[TopicPartition]) -> bool:
        settings = self._cluster.settings
        self._check_brokers()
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
            self._counts.aborts += 1
            if isinstance(error, FencedError):
                self._writer.restart()
            return False
        for _, converted in batch:
            self._counts.add(converted)
        if time.monotonic() > self._report_at:
            self._report_at = time.monotonic() + _REPORT_EVERY_S
            _log.info("%s", self.summary())
        return True


def _put_back(consumer: Consumer, topic: str, source: Message) -> bool:
    """Have this record read again after a pause, and return whether that worked."""
    time.sleep(RETRY_AFTER_S)
    try:
        consumer.seek(TopicPartition(topic, source.partition() or 0, source.offset() or 0))
    except KafkaException:
        return False
    return True


def _rewind(consumer: Consumer, topic: str, batch: ConvertedRecords) -> bool:
    """Go back to the group's offsets, and return whether that worked.

    The start of the batch will not do: a commit that seemed to fail may have counted, and an abort can take the commit
    before it along (see `Writer.repeat_abort`).
    """
    starts = {source.partition() or 0: source.offset() or 0 for source, _ in reversed(batch)}
    try:
        read = starts.keys() | {at.partition for at in consumer.position(consumer.assignment()) if at.offset >= 0}
        for place in consumer.committed([TopicPartition(topic, partition) for partition in read], timeout=_REWIND_S):
            if place.error:
                return False
            if (offset := place.offset if place.offset >= 0 else starts.get(place.partition)) is not None:
                consumer.seek(TopicPartition(topic, place.partition, offset))
    except KafkaException:
        return False
    return True
