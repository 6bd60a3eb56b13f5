"""Noticing that the brokers are away, or that a topic in use has been deleted.

The client waits out both without a word. After a deletion its offsets, and all that was read, belong to another topic.
"""

import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, TopicCollection

from trackmatch.errors import UserError
from trackmatch.kafka.cluster import Cluster

_PERIOD_S, _TIMEOUT_S = 2.0, 5.0
_MISSES_TO_BELIEVE = 5  # a broker that is starting may not know a topic yet


class TopicMonitor:
    """Asks about some existing topics every few seconds, without waiting for the answer."""

    def __init__(self, cluster: Cluster, topics: Sequence[str]) -> None:
        self._cluster, self._topics = cluster, [] if cluster.is_embedded else list(topics)
        self.has_contact = True
        self._ids: dict[str, str] = {}
        self._misses = Counter[str]()
        self._ask()

    def check(self) -> None:
        """Call this often. Once a topic has been deleted, it raises UserError every time."""
        if time.monotonic() < self._next_at or not all(answer.done() for answer in self._answers.values()):
            return
        self.has_contact = True
        for topic, answer in self._answers.items():
            if self._is_gone(topic, answer):
                raise UserError(f"topic {topic} has been deleted, or the cluster replaced: start this command again")
        self._ask()

    def _is_gone(self, topic: str, answer: Future[Any]) -> bool:
        if (error := answer.exception()) is None:
            self._misses[topic], identity = 0, str(answer.result().topic_id)
            return self._ids.setdefault(topic, identity) != identity
        code = error.args[0].code()
        self._misses[topic] += code == KafkaError.UNKNOWN_TOPIC_OR_PART
        self.has_contact &= code > 0  # the client's own errors are negative
        return self._misses[topic] >= _MISSES_TO_BELIEVE

    def _ask(self) -> None:
        self._next_at, self._answers = time.monotonic() + _PERIOD_S, dict[str, Future[Any]]()
        if self._topics:
            asked = TopicCollection(self._topics)
            self._answers = self._cluster.admin.describe_topics(asked, request_timeout=_TIMEOUT_S)
