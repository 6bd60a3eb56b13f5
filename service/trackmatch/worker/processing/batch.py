"""Points together with the records that they came from."""

from collections.abc import Sequence
from itertools import compress
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np
from confluent_kafka import TIMESTAMP_CREATE_TIME, Message

from stream_core.compiled.arrays import Array
from trackmatch.kafka.rejects import kept_parts
from trackmatch.points import Points
from trackmatch.worker.state.frames import Original

# A tag names a record by one integer: offset * MAX_PARTITIONS + partition.
MAX_PARTITIONS = 2**14


def tags_of(records: Sequence[Message]) -> Array:
    offsets = np.fromiter(map(Message.offset, records), np.int64, len(records))
    return offsets * MAX_PARTITIONS + np.fromiter(map(Message.partition, records), np.int64, len(records))


def receipt_times(records: Sequence[Message]) -> Array:
    """The records' timestamps in epoch seconds, and NaN where one has none."""
    stamps = np.fromiter(map(itemgetter(1), map(Message.timestamp, records)), np.float64, len(records))
    return np.where(stamps < 0, np.nan, stamps / 1000)


def original_of(record: Message) -> Original:
    return Original(record.offset() or 0, max(record.timestamp()[1], -1), *kept_parts(record))


def record_of(original: Original, topic: str, partition: int) -> Message:
    stamp = TIMESTAMP_CREATE_TIME, original.timestamp
    return Message(topic, partition, original.offset, original.key, original.value, timestamp=stamp)


class Batch(NamedTuple):
    points: Points
    records: Sequence[Message]
    tags: Array

    def only(self, chosen: Array) -> Self:
        """The rows where `chosen` is true."""
        ids, *columns = self.points
        points = Points(list(compress(ids, chosen)), *(np.asarray(column)[chosen] for column in columns))  # type: ignore[arg-type]
        return type(self)(points, list(compress(self.records, chosen)), self.tags[chosen])
