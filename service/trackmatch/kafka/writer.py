"""Writing records, together with the input offsets that they came from, all or not at all."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from trackmatch.errors import UserError
from trackmatch.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, Config
from trackmatch.kafka.problems import DENIED, TOO_LARGE

Headers = list[tuple[str, str | bytes | None]]

_FENCED = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH, KafkaError._STATE)
_ATTEMPT_S = 5.0


class AbortedError(UserError):
    """The transaction was undone and the writer can go on. Neither the consumer nor memory has been rewound."""


class FencedError(UserError):
    """The writer is of no more use: its transaction timed out, or another took its transactional id."""


def membership(consumer: Consumer, member: str | None) -> bytes:
    """What the group checks a commit by. `member` is the id under which the consumer was given its partitions.

    Raises AbortedError if others may have had them meanwhile: the client can lose or change its id before it says so,
    and the group does not fence a commit that has none.
    """
    metadata: bytes = consumer.consumer_group_metadata()
    if consumer.memberid() != member:
        raise AbortedError("the group has dropped this process")
    return metadata


class Writer:
    """A producer that loses nothing silently. `send` opens a transaction if none is open, and `commit` closes it.

    Both raise AbortedError if trying again may help, FencedError if it takes a new writer, and else UserError.
    With no `transactional_id`, and on the embedded cluster, `commit` waits for delivery and then commits the offsets.
    While the brokers are away, a step is repeated for `patience_s`, which may be changed, and then raises UserError.
    """

    def __init__(
        self,
        cluster: Cluster,
        transactional_id: str | None = None,
        *,
        defaults: Config | None = None,
        patience_s: float = 2 * REQUEST_TIMEOUT_S,
    ) -> None:
        self._cluster, self.patience_s = cluster, patience_s
        self.is_transactional = transactional_id is not None and not cluster.is_embedded
        self._is_open = False
        self._undelivered: list[tuple[KafkaError, Message]] = []
        failures = self._undelivered
        required: dict[str, Any] = {
            "delivery.report.only.error": True,
            "on_delivery": lambda error, record: failures.append((error, record)),
        }
        timeout = {"message.timeout.ms": int(2000 * REQUEST_TIMEOUT_S)}
        if self.is_transactional:
            required["transactional.id"], timeout = transactional_id, {"transaction.timeout.ms": 10_000}
        self.producer = cluster.producer({"retry.backoff.ms": 20, **timeout, **(defaults or {})}, required)
        if self.is_transactional:
            self._call(self.producer.init_transactions)

    def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | str | None = None,
        partition: int = -1,
        headers: Headers | None = None,
        timestamp: int = 0,
    ) -> None:
        """Queue a record stamped with the present unless it has a timestamp, waiting for room if need be."""
        if not self._is_open:
            self._begin()
        while True:
            try:
                return self.producer.produce(topic, value, key, partition, timestamp=timestamp, headers=headers)
            except BufferError:
                self.producer.poll(0.05)
                if self._undelivered:
                    raise self._failure(self._undelivered[0][0]) from None
            except KafkaException as error:
                raise self._failure(error.args[0]) from None

    def commit(
        self, consumer: Consumer | None = None, offsets: Sequence[TopicPartition] = (), group: bytes | None = None
    ) -> None:
        """`offsets` are where the consumer's group is to go on. Only with some does the group fence a stale member.

        `group` is the consumer's group metadata, if it has been taken already.
        """
        if not self._is_open and not offsets:
            return
        self._begin()
        if self.is_transactional:
            if consumer is not None and offsets:
                group = group or consumer.consumer_group_metadata()
                self._call(partial(self.producer.send_offsets_to_transaction, list(offsets), group))
            self._call(self.producer.commit_transaction)
        else:
            self._call(lambda _timeout_s: self.producer.flush())
            if self._undelivered:
                raise self._failure(self._undelivered[0][0])
            if consumer is not None and offsets:
                self._call(lambda _timeout_s: consumer.commit(offsets=list(offsets), asynchronous=False))
        self._is_open = False

    def abort(self) -> None:
        """Undo the open transaction, if there is one."""
        was_open, self._is_open = self._is_open, False
        if was_open and self.is_transactional:
            self._call(self.producer.abort_transaction)
        self._undelivered.clear()

    def _begin(self) -> None:
        if not self._is_open:
            self._is_open = True  # even if this fails, since an error between transactions needs an abort too
            if self.is_transactional:
                self._call(lambda _timeout_s: self.producer.begin_transaction())

    def _call(self, step: Callable[[float], object]) -> None:
        # A call that timed out may yet succeed, so the only safe thing is to repeat it.
        started = time.monotonic()
        while True:
            try:
                step(_ATTEMPT_S)
                return
            except KafkaException as error:
                if not error.args[0].retriable() or error.args[0].code() in DENIED:
                    raise self._failure(error.args[0]) from None
                if time.monotonic() - started > self.patience_s:
                    raise self._cluster.explain(error.args[0], "finish a transaction") from None

    def _failure(self, error: KafkaError) -> UserError:
        """Abort if that is still possible, and return what to raise."""
        lasting = DENIED | TOO_LARGE
        if not error.fatal():
            with suppress(KafkaException):
                self.producer.poll(0)
        causes = [(error, "write to Kafka"), *((e, f"write to {record.topic()}") for e, record in self._undelivered)]
        for cause, doing in reversed(causes):
            if cause.code() in lasting:
                with suppress(UserError):  # an abort fails if the broker allowed no part of the transaction
                    self.abort()
                return self._cluster.explain(cause, doing)
        if not error.fatal():
            self.abort()
        kind = FencedError if error.fatal() or error.code() in _FENCED else AbortedError
        return kind(*self._cluster.explain(*causes[0]).args)
