"""Keyless points, which are written to the points topic again under their ids."""

from typing import NamedTuple

from confluent_kafka import Message

from trackmatch.kafka.writer import Headers

_HEADER = "trackmatch.rekeyed"  # its value is the keyless record's timestamp
_MOST_DIGITS = 18


class Rekeyed(NamedTuple):
    key: str
    partition: int | None  # where its track is, if this worker knows
    value: bytes | None
    timestamp: int  # 0 for the present
    headers: Headers


def rekeyed(record: Message, name: str, time: float, partition: int | None) -> Rekeyed:
    """An old stamp would have retention delete the copy early, so it is kept only if it may be the fix's time."""
    stamp = max(record.timestamp()[1], 0)
    return Rekeyed(name, partition, record.value(), stamp if stamp / 1000 == time else 0, [(_HEADER, str(stamp))])


def first_stamp(record: Message) -> int | None:
    """The timestamp of the keyless record that this one is a copy of, or None if it is not a copy."""
    stamp = dict(record.headers() or ()).get(_HEADER)
    return int(stamp) if isinstance(stamp, bytes) and stamp.isdigit() and len(stamp) <= _MOST_DIGITS else None
