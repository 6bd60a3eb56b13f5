"""What one transaction is to write, and what is to be counted once it has been written."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import cast

import numpy as np
from confluent_kafka import Message as Record

from stream_core import Drop, Message, Reports
from stream_core.compiled.arrays import Array, Floats
from stream_core.messages import Verdict
from stream_core.stages.moves import Symptom
from trackmatch.kafka.rejects import Reason, Reject, reject_of
from trackmatch.worker.processing.rekeying import Rekeyed
from trackmatch.worker.state.log_writer import Frame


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
    symptoms: Counter[Symptom] = field(default_factory=Counter)
    detours: int = 0
    best_distances: list[Floats] = field(default_factory=list)
    best_similarities: list[Floats] = field(default_factory=list)

    def publish(self, messages: Iterable[Message], encode: Callable[[Message], bytes]) -> None:
        types, matches = [], self.matches
        for message in messages:  # each is freed at once, which keeps the work in the CPU's cache
            matches.append((message.id, encode(message)))
            types.append(kind := type(message))
            if kind is Verdict:
                self.detours += cast(Verdict, message).reason == "detour"
        self.message_types.update(types)

    def reject(self, record: Record, reason: Reason, detail: str) -> None:
        self.rejects.append(reject_of(record, reason, detail))
        self.reasons[reason] += 1

    def count(self, reports: Reports) -> None:
        self.drops += np.bincount(reports.dropped.reason, minlength=len(Drop))
        self.symptoms.update(diagnosis.symptom for diagnosis in reports.diagnoses)
        if len(reports):
            has_match = np.isfinite(reports.distance_m[:, 0])
            self.best_distances.append(reports.distance_m[has_match, 0])
            self.best_similarities.append(reports.similarity[has_match, 0])
