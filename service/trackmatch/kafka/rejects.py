"""Records of the rejects topic: the original bytes, with the reason and the source in headers."""

from enum import StrEnum
from typing import NamedTuple

from confluent_kafka import Message

from trackmatch.kafka.writer import Headers

# So that a reject fits Kafka's default limit on a message, whatever its source allows.
_KEPT_KEY_BYTES, _KEPT_VALUE_BYTES = 65_536, 900_000


class Reason(StrEnum):
    MALFORMED = "malformed"
    LIMIT = "limit"
    KEYLESS = "keyless"
    LATE = "late"
    WILD = "wild"


class RefusalError(Exception):
    """A record cannot be used. The message says why, and holds no id or position."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Reject(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: Headers


def kept_parts(record: Message) -> tuple[bytes | None, bytes | None]:
    """As much of a record's key and value as a reject holds."""
    key, value = record.key(), record.value()
    return key and key[:_KEPT_KEY_BYTES], value and value[:_KEPT_VALUE_BYTES]


def reject_of(record: Message, reason: Reason, detail: str) -> Reject:
    kept = kept_parts(record)
    source = {"topic": record.topic(), "partition": record.partition(), "offset": record.offset()}
    headers = {"reason": reason, "detail": detail} | {f"source.{name}": part for name, part in source.items()}
    if kept != (record.key(), record.value()):
        headers["truncated"] = "true"
    return Reject(*kept, [(name, str(text)) for name, text in headers.items()])
