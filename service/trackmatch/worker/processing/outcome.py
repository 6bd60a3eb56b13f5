"""What one transaction is to write, and what is to be counted once it has been written."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from confluent_kafka import Message as Record

from stream_core import Drop, Message, Reports
from stream_core.compiled.arrays import Array, Floats
from stream_core.messages import Live, Verdict
from stream_core.stages.moves import Symptom
from trackmatch.kafka.rejects import Reason, Reject, reject_of
from trackmatch.worker.processing.rekeying import Rekeyed
from trackmatch.worker.state.log_writer import Frame

_ENCODED_AT_ONCE = 64  # few enough to stay in the CPU's cache


@dataclass
class Outcome:
    matches: list[bytes] = field(default_factory=list)
    match_keys: list[str] = field(default_factory=list)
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
        remaining = iter(messages)
        while some := list(islice(remaining, _ENCODED_AT_ONCE)):
            self.matches += map(encode, some)
            self.match_keys += [message.id for message in some]
            self.message_types[Live] += len(some) - len(others := [one for one in some if type(one) is not Live])
            for message in others:
                self.message_types[type(message)] += 1
                self.detours += type(message) is Verdict and message.reason == "detour"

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
