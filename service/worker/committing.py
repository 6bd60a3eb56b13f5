"""Writing an outcome in one transaction."""

import math
import uuid
from collections.abc import Mapping

from confluent_kafka import Consumer, TopicPartition

from service.kafka.cluster import Cluster
from service.kafka.writer import FencedError, Writer
from service.worker.outcome import Outcome

# A commit flushes at once, so lingering costs no time and makes fewer, larger requests.
_PRODUCER = {"linger.ms": 50}
_PATIENCE_WHEN_STOPPING_S = 10.0


class Committer:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._settings = cluster, cluster.settings
        self._name = f"{self._settings.group}.{self._settings.worker_name or uuid.uuid4().hex}"
        self._patience_s = math.inf
        self._writer = self._new_writer()

    def hurry(self) -> None:
        """Stop waiting without end for brokers that are away. Any thread may call this."""
        self._patience_s = self._writer.patience_s = _PATIENCE_WHEN_STOPPING_S

    def commit(self, outcome: Outcome, consumer: Consumer, log_starts: Mapping[int, int]) -> None:
        """Raises AbortedError or FencedError if the outcome may not have been committed. Either way it can go on."""
        topic = self._settings.points_topic
        # Beside each offset goes where the next owner may start to read the state topic.
        offsets = [TopicPartition(topic, n, offset, str(log_starts[n])) for n, offset in outcome.offsets.items()]
        try:
            self._send(outcome)
            self._writer.commit(consumer, offsets)
        except FencedError:
            self._writer = self._new_writer()
            raise

    def _send(self, outcome: Outcome) -> None:
        settings, send = self._settings, self._writer.send
        for name, message in outcome.matches:
            send(settings.matches_topic, message, name)
        for key, value, headers in outcome.rejects:
            send(settings.rejects_topic, value, key, headers=headers)
        for name, home, value, stamp in outcome.rekeyed:
            send(settings.points_topic, value, name, -1 if home is None else home, timestamp=stamp)
        if not self._cluster.is_embedded:
            for partition, key, value in outcome.frames:
                send(settings.state_topic, value, key, partition)

    def _new_writer(self) -> Writer:
        writer = Writer(self._cluster, self._name, defaults=_PRODUCER)
        writer.patience_s = self._patience_s
        return writer
