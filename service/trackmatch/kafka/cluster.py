"""Connecting to the brokers, and making clients with settings under which no record is lost."""

import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from contextlib import suppress
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.admin._metadata import ClusterMetadata

from trackmatch.errors import UserError
from trackmatch.kafka.backends import Backend, backend_of
from trackmatch.kafka.background import discard, in_background
from trackmatch.kafka.managed import client_config
from trackmatch.kafka.problems import DENIED, TOO_LARGE, ClientLog, plain
from trackmatch.settings import Settings

Config = Mapping[str, Any]

REQUEST_TIMEOUT_S = 30.0
_CLOSE_S = 5.0

_COMMON = {"client.id": "trackmatch", "socket.keepalive.enable": True, "reconnect.backoff.max.ms": 2000}
_PRODUCER = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",  # as Java's clients do, so that both send a key to the same partition
    "compression.type": "lz4",
    # Bootstrapping again would drop the group's coordinator in mid-transaction. A stuck writer starts anew instead.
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
# The newer group protocol leaves these to the brokers, and refuses a client that sets them.
_CLASSIC_GROUP = {
    "partition.assignment.strategy": "cooperative-sticky",
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 500,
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


class _PromptlyClosingConsumer(Consumer):
    def close(self) -> None:
        """Leaving a group waits for its coordinator without a timeout. If that is away, the session expires instead."""
        for closed in wait([in_background(super().close)], _CLOSE_S).done:
            closed.result()


class Cluster:
    """Brokers that have answered and accepted the credentials. Making one raises UserError if they do not.

    It gives up as soon as every broker has refused, unless it has `patience_s` to wait for one that is starting.
    """

    def __init__(self, settings: Settings, patience_s: float = 0.0) -> None:
        for name in _RESERVED.keys() & settings.kafka.keys():
            raise UserError(f"bad Kafka setting {name}: {_RESERVED[name]}")
        self.settings = settings
        self._given, self._client_log = client_config(settings), ClientLog(settings)
        self.backend = Backend()
        errors: list[KafkaError] = []
        self.admin = self._client(AdminClient, {}, {"error_cb": errors.append, "log_level": 0})
        self.backend = backend_of(self._first_answer(errors, patience_s))
        if self.backend.client_config != Backend.client_config:
            self.renew_admin()

    def renew_admin(self) -> None:
        """Replace the admin client with one that starts again from the bootstrap addresses."""
        discard(self.admin)
        self.admin = self._client(AdminClient, {}, {"log_level": 0})

    def producer(self, defaults: Config | None = None, required: Config | None = None) -> Producer:
        """The user's `kafka` settings override `defaults`, and not `required`."""
        return self._client(Producer, {**_PRODUCER, **(defaults or {})}, required or {})

    def consumer(self, group: str, defaults: Config | None = None, required: Config | None = None) -> Consumer:
        """It reads committed records, starts from the earliest, and commits no offset by itself.

        Either group protocol works. Of the `defaults`, those that only the classic one takes are left out otherwise.
        """
        config = {**_CONSUMER, **_CLASSIC_GROUP, **self.backend.consumer_config, **(defaults or {})}
        if self.client_setting("group.protocol", config["group.protocol"]).lower() != "classic":
            config = {name: value for name, value in config.items() if name not in _CLASSIC_GROUP}
        return self._client(_PromptlyClosingConsumer, config, {"group.id": group, **(required or {})})

    def client_setting(self, name: str, default: object) -> str:
        """What the user gave for a librdkafka setting, or else the default."""
        given = self.settings.kafka.get(name)
        return str(default) if given is None else given.get_secret_value()

    def explain(self, error: KafkaError, doing: str) -> UserError:
        """The error to raise when Kafka would not let us do something, such as "write to trackmatch.points"."""
        fix = (DENIED | TOO_LARGE).get(error.code(), f"check the brokers at {self.settings.bootstrap}")
        return UserError(f"cannot {doing}: {plain(error.str(), self.settings).rstrip('.')}; {fix}")

    def report(self, error: KafkaError, doing: str) -> None:
        """Raise a consumer's error if it is permanent. Any other is only logged, since the client retries."""
        if error.fatal() or error.code() in (KafkaError._FATAL, *DENIED):
            raise self.explain(error, doing)
        _log.warning("%s", self.explain(error, doing))

    def _client[Client](self, kind: Callable[[dict[str, Any]], Client], defaults: Config, required: Config) -> Client:
        ours = {
            "bootstrap.servers": self.settings.bootstrap,
            "logger": self._client_log,
            "error_cb": lambda _error: None,  # errors are logged too, and the next call raises a fatal one
            **self.backend.client_config,
        }
        try:
            return kind({**_COMMON, **ours, **defaults, **self._given, **required})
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
