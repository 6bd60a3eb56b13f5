"""One test's own topics and group on a shared broker. It uses plain clients, so that it can check the service's."""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import closing

from click.testing import CliRunner
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import NewTopic

from trackmatch.cli import main
from trackmatch.settings import Settings

_PASSING = {
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._TIMED_OUT,
    KafkaError._TRANSPORT,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._WAIT_COORD,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NON_EMPTY_GROUP,
    KafkaError.NOT_COORDINATOR,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.UNKNOWN_MEMBER_ID,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.UNSTABLE_OFFSET_COMMIT,
}


def eventually(check, timeout_s=120):
    """The first true value of `check()`. Kafka may refuse it meanwhile, as it does while a leader is moving."""
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            if value := check():
                return value
        except KafkaException as refusal:
            if refusal.args[0].code() not in _PASSING or time.monotonic() > deadline:
                raise
        assert time.monotonic() < deadline, f"still false after {timeout_s} s: {check}"
        time.sleep(0.05)


def answer(request):
    """What a request to Kafka returns, once it is not refused."""
    return eventually(lambda: [request()])[0]


def partitions_of(client, topic):
    """A broker that has just started may not know of the topic yet."""
    return list(eventually(lambda: client.list_topics(topic, timeout=10).topics[topic].partitions))


def committed(consumer, topic, partition=0):
    """The group's offset and its note."""
    places = [TopicPartition(topic, partition)]
    return eventually(lambda: [at for at in consumer.committed(places, 10) if not at.error])[0]


def _as_bytes(value):
    return value if value is None or isinstance(value, bytes | str) else json.dumps(value)


class Sandbox:
    """No topic exists until the test or the service creates it."""

    def __init__(self, broker, prefix=None, **settings):
        self.broker, self.prefix = broker, prefix or f"t{uuid.uuid4().hex[:8]}"
        named = (name for name in Settings.model_fields if name.endswith("_topic") or name == "group")
        self._given = {name: f"{self.prefix}.{name.removesuffix('_topic')}" for name in named}
        self._given |= {"bootstrap": broker.bootstrap, **settings}
        self._client = {"bootstrap.servers": broker.bootstrap, "log_level": 0}
        self.settings = self.settings_with()

    def settings_with(self, **changes):
        return Settings(**self._given | changes)

    def environment(self, **changes):
        """os.environ with the settings as TRACKMATCH_* variables."""
        outside = {name: value for name, value in os.environ.items() if not name.startswith("TRACKMATCH_")}
        return outside | {
            f"TRACKMATCH_{name.upper()}": json.dumps(value) if isinstance(value, dict) else str(value)
            for name, value in (self._given | changes).items()
        }

    def invoke(self, *arguments, settings=None, **options):
        """`trackmatch ARGUMENTS` in this process, as click's Result. Options go to CliRunner.invoke."""
        environment = self.environment(**settings or {})
        return CliRunner().invoke(main, list(map(str, arguments)), env=environment, catch_exceptions=False, **options)

    def start(self, *arguments, settings=None, **options):
        """`trackmatch ARGUMENTS` as a process. Options go to Popen."""
        command = [sys.executable, "-m", "trackmatch", *map(str, arguments)]
        return subprocess.Popen(command, env=self.environment(**settings or {}), text=True, **options)

    def create(self, topic, partitions=2, config=None, only_on=None):
        """With `only_on`, that node has the only replica of each partition."""
        admin = self.broker.admin()
        replicas = {"replica_assignment": [[only_on]] * partitions} if only_on else {}
        new = NewTopic(topic, partitions, -1 if only_on else self.broker.replicas, config=config or {}, **replicas)
        admin.create_topics([new])[topic].result()
        eventually(lambda: topic in admin.list_topics(timeout=30).topics)

    def delete(self, topic):
        admin = self.broker.admin()
        admin.delete_topics([topic])[topic].result()
        eventually(lambda: topic not in admin.list_topics(timeout=30).topics)

    def write(self, topic, records, **options):
        """Records are (key, value); a value that is not text, bytes or None goes as JSON. Options go to produce."""
        failures = []
        producer = Producer(
            self._client
            | {
                "partitioner": "murmur2_random",
                "queue.buffering.max.messages": 0,
                "enable.idempotence": self.broker.replicas > 1,
                "max.in.flight": 1,  # a new topic may refuse the first batch, whose retry would then come after others
            }
        )
        for key, value in records:
            producer.produce(topic, _as_bytes(value), key, on_delivery=lambda e, _: failures.append(e), **options)
        assert producer.flush(60) == 0
        assert not any(failures), next(filter(None, failures))

    def read(self, topic):
        """All the committed records of a topic as it is now, each partition's in order.

        It waits for the transactions that are open now, since a commit returns before its records can be read.
        """
        reading = {"group.id": "sandbox", "enable.auto.commit": False, "enable.partition.eof": True}
        quick = {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10, "fetch.error.backoff.ms": 50}
        earliest = {"isolation.level": "read_committed", "auto.offset.reset": "earliest"}
        records, ends, deadline = [], {}, time.monotonic() + 120
        with closing(Consumer(self._client | reading | quick | earliest)) as consumer:
            unread = set(partitions_of(consumer, topic))
            consumer.assign([TopicPartition(topic, partition, -2) for partition in unread])
            while unread:
                assert time.monotonic() < deadline, f"could not read {topic} to its end"
                for record in consumer.consume(10_000, 0.02):
                    if not record.error():
                        records.append(record)
                    elif record.error().code() == KafkaError._PARTITION_EOF:
                        place = TopicPartition(topic, record.partition())
                        _, end = consumer.get_watermark_offsets(place, cached=True)  # past any open transaction
                        if record.offset() >= ends.setdefault(place.partition, end):
                            unread.discard(place.partition)
        return records

    def read_json(self, topic):
        return [json.loads(record.value()) for record in self.read(topic)]
