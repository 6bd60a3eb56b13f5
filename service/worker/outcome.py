"""What one transaction is to write, and what is to be counted once it has been written."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np
from confluent_kafka import Message as Record

from service.kafka.writer import Headers
from service.points import Floats
from service.worker.batch import original_of
from service.worker.rejects import Reason
from service.worker.state.journal import Frame
from stream_core import Drop, Message, Reports
from stream_core.arrays import Array

_encode = msgspec.json.Encoder().encode


class Reject(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: Headers


class Rekeyed(NamedTuple):
    key: str
    partition: int | None  # where its track is, if this worker knows
    value: bytes | None
    timestamp: int  # 0 for the present


@dataclass
class Outcome:
    matches: list[tuple[str, bytes]] = field(default_factory=list)  # key and value
    rejects: list[Reject] = field(default_factory=list)
    rekeyed: list[Rekeyed] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)
    offsets: dict[int, int] = field(default_factory=dict)

    fixes: int = 0
    drops: Array = field(default_factory=lambda: np.zeros(len(Drop), np.int64))
    message_types: Counter[type] = field(default_factory=Counter)
    reasons: Counter[Reason] = field(default_factory=Counter)
    best_distances: list[Floats] = field(default_factory=list)
    best_similarities: list[Floats] = field(default_factory=list)

    def publish(self, messages: Iterable[Message]) -> None:
        messages = list(messages)
        self.matches += [(message.id, _encode(message)) for message in messages]
        self.message_types.update(map(type, messages))

    def reject(self, record: Record, reason: Reason, detail: str) -> None:
        original = original_of(record)
        source = {"topic": record.topic(), "partition": record.partition(), "offset": record.offset()}
        headers = {"reason": reason, "detail": detail} | {f"source.{name}": part for name, part in source.items()}
        if (original.key, original.value) != (record.key(), record.value()):
            headers["truncated"] = "true"
        self.rejects.append(Reject(original.key, original.value, [(name, str(text)) for name, text in headers.items()]))
        self.reasons[reason] += 1

    def count(self, reports: Reports) -> None:
        self.drops += np.bincount(reports.dropped.reason, minlength=len(Drop))
        if len(reports):
            has_match = np.isfinite(reports.distance_m[:, 0])
            self.best_distances.append(reports.distance_m[has_match, 0])
            self.best_similarities.append(reports.similarity[has_match, 0])
