"""Reaching the brokers, and making clients whose defaults lose nothing."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.admin._metadata import ClusterMetadata

from trackmatch.errors import UserError
from trackmatch.kafka.problems import DENIED, TOO_LARGE, ClientLog, plain
from trackmatch.settings import Settings

Config = Mapping[str, Any]
Client = TypeVar("Client")

REQUEST_TIMEOUT_S = 30.0

_COMMON = {"client.id": "trackmatch", "socket.keepalive.enable": True, "reconnect.backoff.max.ms": 2000}
_PRODUCER = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",  # as Java's clients do, so that both send a key to the same partition
    "compression.type": "lz4",
    # Bootstrapping again after an outage drops the group's coordinator, for which a transaction then waits for ever.
    "metadata.recovery.strategy": "none",
}
_CONSUMER = {
    "isolation.level": "read_committed",
    "auto.offset.reset": "earliest",
    "enable.auto.commit": False,
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 10,  # the default leaves a quick reader idle for a second at a time
    "fetch.error.backoff.ms": 100,
}
_RESERVED = {
    "bootstrap.servers": "use --bootstrap",
    "group.id": "use --group",
    **dict.fromkeys(
        ("transactional.id", "isolation.level", "enable.auto.commit", "enable.partition.eof"),
        "trackmatch sets it so that nothing is lost; leave it out",
    ),
}

_log = logging.getLogger(__name__)


class Cluster:
    """Brokers that have answered and accepted the credentials. Making one raises UserError if they do not.

    It gives up as soon as every broker has refused, unless it has `patience_s` to wait for one that is starting.
    """

    def __init__(self, settings: Settings, patience_s: float = 0.0) -> None:
        for name in _RESERVED.keys() & settings.kafka.keys():
            raise UserError(f"bad Kafka setting {name}: {_RESERVED[name]}")
        self.settings = settings
        self._client_log = ClientLog(settings)
        self.is_embedded = False
        """Whether this is librdkafka's mock cluster, which has no transactions, compaction or admin API."""
        errors: list[KafkaError] = []
        self.admin = self._client(AdminClient, {}, {"error_cb": errors.append, "log_level": 0})
        metadata = self._first_answer(errors, patience_s)
        self.is_embedded = (metadata.cluster_id or "").startswith("mockCluster")
        self.broker_count = len(metadata.brokers)

    def producer(self, defaults: Config | None = None, required: Config | None = None) -> Producer:
        """The user's `kafka` settings override `defaults`, and not `required`."""
        return self._client(Producer, {**_PRODUCER, **(defaults or {})}, required or {})

    def consumer(self, group: str, defaults: Config | None = None, required: Config | None = None) -> Consumer:
        """It reads committed records, starts from the earliest, and commits no offset by itself."""
        embedded = {"group.protocol": "consumer", "fetch.wait.max.ms": 20} if self.is_embedded else {}
        config = {**_CONSUMER, **embedded, **(defaults or {})}
        return self._client(Consumer, config, {"group.id": group, **(required or {})})

    def explain(self, error: KafkaError, doing: str) -> UserError:
        """The error to raise when Kafka would not let us do something, such as "write to trackmatch.points"."""
        fix = (DENIED | TOO_LARGE).get(error.code(), f"check the brokers at {self.settings.bootstrap}")
        return UserError(f"cannot {doing}: {plain(error.str(), self.settings).rstrip('.')}; {fix}")

    def report(self, error: KafkaError, doing: str) -> None:
        """Raise an error that a consumer gave if it will last. The client gets over any other, so that is logged."""
        if error.fatal() or error.code() in (KafkaError._FATAL, *DENIED):
            raise self.explain(error, doing)
        _log.warning("%s", self.explain(error, doing))

    def _client(self, kind: Callable[[dict[str, Any]], Client], defaults: Config, required: Config) -> Client:
        given = {name: value.get_secret_value() for name, value in self.settings.kafka.items()}
        ours = {
            "bootstrap.servers": self.settings.bootstrap,
            "logger": self._client_log,
            "error_cb": lambda _error: None,  # the log has told of it, and a fatal one comes up in the next call
            # A topic that a broker made unasked would have the wrong partitions and no compaction.
            "allow.auto.create.topics": self.is_embedded,
        }
        try:
            return kind({**_COMMON, **ours, **defaults, **given, **required})
        except (KafkaException, TypeError, ValueError) as error:
            reason = error.args[0].str() if isinstance(error, KafkaException) else str(error)
            raise UserError(
                f"bad Kafka setting: {plain(reason, self.settings)}; see librdkafka's CONFIGURATION.md"
            ) from None

    def _first_answer(self, errors: list[KafkaError], patience_s: float) -> ClusterMetadata:
        started, where = time.monotonic(), f"Kafka at {self.settings.bootstrap}"
        wait_s = 0.25
        while True:
            with suppress(KafkaException):
                return self.admin.list_topics(timeout=wait_s)
            self.admin.poll(0)
            reasons = {error.code(): plain(error.str(), self.settings) for error in errors}
            if reason := reasons.get(KafkaError._AUTHENTICATION):
                raise UserError(f"{where} refused the login ({reason}): check the sasl.* settings given with --kafka")
            if reason := reasons.get(KafkaError._SSL):
                raise UserError(f"no TLS with {where} ({reason}): check --kafka security.protocol and ssl.ca.location")
            all_refused = reasons.pop(KafkaError._ALL_BROKERS_DOWN, None)
            if time.monotonic() - started > max(patience_s, 0.5 if all_refused else 15.0):
                raise UserError(
                    f"cannot reach {where} ({next(iter(reasons.values()), 'no answer')}): "
                    "start a broker, or check --bootstrap and --kafka security.protocol"
                )
            wait_s = min(2 * wait_s, 5.0)
