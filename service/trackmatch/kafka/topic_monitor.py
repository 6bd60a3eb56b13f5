"""Noticing that the brokers are away, or that a topic in use has been deleted.

The client reports neither. A topic that is made again under the same name has other records at the same offsets.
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
_RENEW_CLIENT_AFTER_S = 5.0  # a client can go on waiting for a broker that has left
_MISSES_TO_BELIEVE = 5  # a broker that is starting may not know a topic yet


class TopicMonitor:
    """Asks about some existing topics every few seconds, without waiting for the answer."""

    def __init__(self, cluster: Cluster, topics: Sequence[str]) -> None:
        self._cluster, self._topics = cluster, cluster.backend.describable(topics)
        self.has_contact = True
        self._renew_at = time.monotonic() + _RENEW_CLIENT_AFTER_S
        self._ids: dict[str, str] = {}
        self._misses = Counter[str]()
        self._ask()

    def check(self) -> None:
        """Call this often. Once a topic has been deleted, it raises UserError every time."""
        now, are_done = time.monotonic(), all(answer.done() for answer in self._answers.values())
        if now < self._asked_at + (_PERIOD_S if are_done else 2 * _TIMEOUT_S):
            return
        has_contact = are_done
        for topic, answer in self._answers.items() if are_done else ():
            if self._is_gone(topic, answer):
                raise UserError(f"topic {topic} has been deleted, or the cluster replaced: start this command again")
            if error := answer.exception():
                has_contact &= error.args[0].code() > 0  # the client's own errors are negative
        self.has_contact = has_contact
        if has_contact or now > self._renew_at:
            self._renew_at = now + _RENEW_CLIENT_AFTER_S
            if not has_contact:
                self._cluster.renew_admin()
        self._ask()

    def _is_gone(self, topic: str, answer: Future[Any]) -> bool:
        if (error := answer.exception()) is None:
            self._misses[topic], identity = 0, str(answer.result().topic_id)
            return self._ids.setdefault(topic, identity) != identity
        self._misses[topic] += error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART
        return self._misses[topic] >= _MISSES_TO_BELIEVE

    def _ask(self) -> None:
        self._asked_at, self._answers = time.monotonic(), dict[str, Future[Any]]()
        if self._topics:
            asked = TopicCollection(self._topics)
            self._answers = self._cluster.admin.describe_topics(asked, request_timeout=_TIMEOUT_S)
