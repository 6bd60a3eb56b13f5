"""Turning librdkafka's errors and log into short lines without secrets."""

import logging
import re
import time

from confluent_kafka import KafkaError

from trackmatch.settings import Settings

_SECRET_NAME = re.compile(r"passw|passphrase|secret|token$|jaas|key\.pem|oauthbearer\.config", re.IGNORECASE)
_CLIENT_PREFIX = re.compile(r"\[thrd:[^]]*\]: ")
_STATE_SUFFIX = re.compile(r" \(after \d+ms in state .*")
_QUIET_S = 60.0

# These concern a setting meant for another kind of client, or a retry that is routine.
_NOISE = {"CONFWARN", "GETPID", "MOCK", "TERMINATE", "TXNERR"}

DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "grant this user Read and Write on the topics",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "grant this user Read on the group",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "grant this user Write on transactional ids",
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "grant this user the right on the cluster",
}
TOO_LARGE = dict.fromkeys(
    (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE),
    "raise the topic's max.message.bytes, and the client's with --kafka message.max.bytes=N",
)


def plain(text: str, settings: Settings) -> str:
    """A message of librdkafka's on one line, without thread names, timings or the secrets in these settings."""
    for name, value in settings.kafka.items():
        if _SECRET_NAME.search(name) and value.get_secret_value():
            text = text.replace(value.get_secret_value(), "***")
    return " ".join(_STATE_SUFFIX.sub("", _CLIENT_PREFIX.sub("", text)).split())


class ClientLog(logging.Logger):
    """Passes clients' warnings on to the `trackmatch.kafka` logger, each kind at most once a minute."""

    def __init__(self, settings: Settings) -> None:
        super().__init__("librdkafka")
        self._settings = settings
        self._quiet_until: dict[str, float] = {}

    def handle(self, record: logging.LogRecord) -> None:
        assert isinstance(record.args, tuple)
        kind, _client, text = map(str, record.args)
        if "debug" not in self._settings.kafka:
            if record.levelno < logging.WARNING or kind in _NOISE or time.monotonic() < self._quiet_until.get(kind, 0):
                return
            self._quiet_until[kind] = time.monotonic() + _QUIET_S
        logging.getLogger(__package__).warning("Kafka: %s", plain(text, self._settings))
