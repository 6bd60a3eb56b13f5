"""Writing records in one transaction with the offsets of the input that caused them."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from trackmatch.errors import UserError
from trackmatch.kafka.background import discard, in_background
from trackmatch.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, Config
from trackmatch.kafka.problems import DENIED, TOO_LARGE

Headers = list[tuple[str, str | bytes | None]]
Record = tuple[str, bytes | None, bytes | str | None, int, Headers | None, int]  # the arguments of `Writer.send`

_FENCED = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH, KafkaError._STATE)
_ATTEMPT_S = 5.0
_MOST_ABORTS_IN_A_ROW = 3
STOPPING_PATIENCE_S = 5.0

_PLAIN = {"retry.backoff.ms": 20, "message.timeout.ms": int(2000 * REQUEST_TIMEOUT_S)}
_TRANSACTIONAL = {
    "retry.backoff.ms": 20,
    "transaction.timeout.ms": 10_000,
    # librdkafka keeps a broker that has left the cluster cached as the group's coordinator. Sending offsets then waits,
    # ignoring its timeout, and asks for the new coordinator only when some connection opens or closes.
    # Closing idle connections makes that happen before the transaction times out.
    "connections.max.idle.ms": 4000,
}


class AbortedError(UserError):
    """The transaction was undone and the writer can go on. Neither the consumer nor memory has been rewound."""


class FencedError(UserError):
    """The writer needs a `restart`: its transaction timed out, or another took its transactional id.

    The transaction may have been committed or not. The group's offsets say which.
    """


class StuckError(FencedError):
    """The writer needs a `restart`, because its client hangs or fails every transaction."""


def membership(consumer: Consumer, member: str | None) -> bytes:
    """The group metadata to commit with. `member` is the id under which the consumer was given its partitions.

    Raises AbortedError if others may have had them meanwhile: the client can lose or change its id before it says so,
    and the group does not fence a commit that has none.
    """
    metadata: bytes = consumer.consumer_group_metadata()
    if consumer.memberid() != member:
        raise AbortedError("the group has dropped this process")
    return metadata


@dataclass
class _KeyedRecords:
    """Records as columns, which spares making and keeping a tuple for each."""

    topic: str
    values: Sequence[bytes]
    keys: Sequence[str]

    def __iter__(self) -> Iterator[Record]:
        return zip(repeat(self.topic), self.values, self.keys, repeat(-1), repeat(None), repeat(0))


def _destination(record: Record) -> tuple[str, object]:
    """Records that are equal in this go to one partition."""
    topic, _, key, partition, *_ = record
    return topic, partition if partition >= 0 else key


def _kafka_error(raised: BaseException) -> KafkaError:
    """The client's error in an exception. Any other exception is raised again.

    After a fatal error the client goes on with its callbacks, and Python wraps the error in a SystemError for each.
    """
    while isinstance(raised, SystemError) and raised.__cause__:
        raised = raised.__cause__
    if not isinstance(raised, KafkaException):
        raise raised
    error: KafkaError = raised.args[0]
    return error


class Writer:
    """A producer that reports every failure. `send` opens a transaction if none is open, and `commit` closes it.

    Both raise AbortedError if trying again may help, FencedError if it takes a `restart`, and else UserError.
    With no `transactional_id`, and on the embedded cluster, `commit` waits for delivery and then commits the offsets.
    While the brokers are away, a step is repeated for `patience_s`, which any thread may change, and then raises
    UserError. A step that outlasts its transaction raises StuckError. Signals are handled during every wait.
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
        self._id = cluster.backend.transactional_id(transactional_id)
        self.is_transactional = self._id is not None
        self._config: dict[str, Any] = {**(_TRANSACTIONAL if self._id else _PLAIN), **(defaults or {})}
        self._is_open, self._aborts_in_a_row = False, 0
        self._recent = deque[list[Iterable[Record]]](maxlen=2)  # of the latest transaction and the one before it
        self._last_offsets: tuple[list[TopicPartition], bytes] | None = None  # and their group's metadata
        self.should_repeat_abort = False
        """Set by a failed transaction. Set it too if the brokers may have been away since the last commit."""
        self._new_producer()
        timeout_ms = cluster.client_setting("transaction.timeout.ms", self._config.get("transaction.timeout.ms"))
        self._stuck_after_s = int(timeout_ms, 0) / 1000 + _ATTEMPT_S if self._id else math.inf
        self._claim_id()

    def restart(self) -> None:
        """Go on with a new client. The brokers settle any transaction that the old one left open, and fence it."""
        self.should_repeat_abort = True
        self._replace_producer()
        self._claim_id()

    def repeat_abort(self) -> None:
        """If `should_repeat_abort`, abort a transaction on the partitions of the last two. `send` and `commit` do so.

        Kafka 4.3 and 4.4 never end a transaction on a partition that has no leader at that moment (KAFKA-20734). It
        then holds readers up until this id's next transaction there ends, and is committed if that one is.
        """
        if not (self.should_repeat_abort and self.is_transactional and self._recent):
            self.should_repeat_abort = False
            return
        self._open()
        # Only a record adds its partition to a transaction. A real one cannot upset a reader of aborted records.
        records = chain.from_iterable(chain(*self._recent))
        self._produce({_destination(record): record for record in records}.values())
        self._await_delivery()
        aborts = self._aborts_in_a_row
        if self._last_offsets:
            with suppress(AbortedError):  # the group may refuse them, but its partition has been added by then
                self._call(partial(self.producer.send_offsets_to_transaction, *self._last_offsets))
        self.abort()
        self.should_repeat_abort, self._aborts_in_a_row = False, aborts

    def close(self) -> None:
        """Undo any open transaction, for which readers would wait, if that takes no more than a few seconds."""
        self.patience_s = STOPPING_PATIENCE_S
        with suppress(UserError):
            self.abort()

    def send(
        self,
        topic: str,
        value: bytes | None,
        key: bytes | str | None = None,
        partition: int = -1,
        headers: Headers | None = None,
        timestamp: int = 0,
    ) -> None:
        """Queue a record, waiting if the queue is full. A timestamp of 0 means the present."""
        self._send([(topic, value, key, partition, headers, timestamp)])

    def send_all(self, topic: str, values: Sequence[bytes], keys: Sequence[str]) -> None:
        """Queue many records at less cost for each."""
        if values:
            self._send(_KeyedRecords(topic, values, keys))

    def commit(
        self, consumer: Consumer | None = None, offsets: Sequence[TopicPartition] = (), group: bytes | None = None
    ) -> None:
        """`offsets` are the next ones for the consumer's group to read. Without any, a stale member is not fenced.

        `group` is the consumer's group metadata, if it has been taken already.
        """
        if not self._is_open and not offsets:
            self.repeat_abort()
            return
        self._begin()
        if self.is_transactional:
            if consumer is not None and offsets:
                self._last_offsets = list(offsets), group or consumer.consumer_group_metadata()
                self._call(partial(self.producer.send_offsets_to_transaction, *self._last_offsets))
            self._call(self.producer.commit_transaction)
        else:
            self._await_delivery()
            if consumer is not None and offsets:
                self._call(lambda _timeout_s: consumer.commit(offsets=list(offsets), asynchronous=False))
        self._is_open, self._aborts_in_a_row = False, 0

    def flush(self) -> None:
        """Wait until the brokers have answered for every record so far. It commits nothing."""
        self._call(self._flush)

    def abort(self) -> None:
        """Undo the open transaction, if there is one."""
        was_open, self._is_open = self._is_open, False
        if was_open and self.is_transactional:
            self.should_repeat_abort = True
            self._call(self.producer.abort_transaction)
        self._undelivered.clear()

    def _new_producer(self) -> None:
        failures: list[tuple[KafkaError, Message]] = []
        required: dict[str, Any] = {
            "delivery.report.only.error": True,
            "on_delivery": lambda error, record: failures.append((error, record)),
        }
        self.producer = self._cluster.producer(
            self._config, required | ({"transactional.id": self._id} if self._id else {})
        )
        self._undelivered, self._is_open, self._aborts_in_a_row = failures, False, 0

    def _replace_producer(self) -> None:
        discard(self.producer)
        self._new_producer()

    def _claim_id(self) -> None:
        started = time.monotonic()
        while self.is_transactional:
            try:
                return self._call(self.producer.init_transactions, started)
            except AbortedError, FencedError:
                if time.monotonic() - started > self.patience_s:
                    raise
                time.sleep(0.5)
                self._replace_producer()
        return None

    def _flush(self, timeout_s: float) -> None:
        if self.producer.flush(timeout_s):
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, retriable=True))

    def _await_delivery(self) -> None:
        self.flush()
        if self._undelivered:
            raise self._failure(self._undelivered[0][0])

    def _send(self, records: Iterable[Record]) -> None:
        self._begin()
        if self.is_transactional:
            self._recent[-1].append(records)
        self._produce(records)

    def _begin(self) -> None:
        if not self._is_open:
            self.repeat_abort()
            self._open()
            self._recent.append([])

    def _open(self) -> None:
        self._is_open = True  # even if this fails, since an error between transactions needs an abort too
        if self.is_transactional:
            self._call(lambda _timeout_s: self.producer.begin_transaction())

    def _produce(self, records: Iterable[Record]) -> None:
        produce = self.producer.produce
        for topic, value, key, partition, headers, timestamp in records:
            while True:
                try:
                    if headers or timestamp:
                        produce(topic, value, key, partition, timestamp=timestamp, headers=headers)
                    else:  # the client takes longer over a call with keywords
                        produce(topic, value, key, partition)
                    break
                except BufferError:
                    self._call(lambda _timeout_s: self.producer.poll(0.05))
                    if self._undelivered:
                        raise self._failure(self._undelivered[0][0]) from None
                except KafkaException as error:
                    raise self._failure(error.args[0]) from None

    def _call(self, step: Callable[[float], object], waiting_since: float | None = None) -> None:
        """Run a step of the client's, which takes a timeout and may ignore it."""
        started, problem = time.monotonic(), KafkaError(KafkaError._TIMED_OUT)
        attempt = in_background(partial(step, _ATTEMPT_S))
        while True:
            if has_returned := bool(wait([attempt], 0.1).done):
                if (raised := attempt.exception()) is None:
                    return
                problem = _kafka_error(raised)
                if not problem.retriable() or problem.code() in DENIED:
                    raise self._failure(problem)
            if time.monotonic() - (waiting_since or started) > self.patience_s:
                raise self._cluster.explain(problem, "write to Kafka")
            if time.monotonic() - started > self._stuck_after_s:
                raise StuckError(*self._cluster.explain(problem, "finish a transaction").args)
            if has_returned:
                # A call that timed out may yet succeed, so it is repeated and not aborted.
                attempt = in_background(partial(step, _ATTEMPT_S))

    def _failure(self, error: KafkaError) -> UserError:
        """Abort if that is still possible, and return what to raise."""
        lasting = DENIED | TOO_LARGE
        if not error.fatal():
            with suppress(KafkaException, SystemError):  # see `_kafka_error`
                self.producer.poll(0)
        causes = [(error, "write to Kafka"), *((e, f"write to {record.topic()}") for e, record in self._undelivered)]
        for cause, doing in reversed(causes):
            if cause.code() in lasting:
                with suppress(UserError):  # an abort fails if the broker allowed no part of the transaction
                    self.abort()
                return self._cluster.explain(cause, doing)
        message = self._cluster.explain(*causes[0]).args
        if not error.fatal():
            self.abort()
        if error.fatal() or error.code() in _FENCED:
            return FencedError(*message)
        self._aborts_in_a_row += 1
        # The client takes an expired transactional id for a passing error, and would go on using it.
        if error.code() == KafkaError.INVALID_PRODUCER_ID_MAPPING or self._aborts_in_a_row >= _MOST_ABORTS_IN_A_ROW:
            return StuckError(*message)
        return AbortedError(*message)
