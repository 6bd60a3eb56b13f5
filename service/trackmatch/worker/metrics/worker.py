"""What a worker tells Prometheus. No label holds an object's id or position."""

from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from stream_core import Drop
from stream_core.stages.moves import Symptom
from trackmatch.kafka.rejects import Reason
from trackmatch.settings import MessageType
from trackmatch.worker.metrics.matcher import PREFIX, MatcherMetrics
from trackmatch.worker.processing.outcome import Outcome

_DISTANCES_M = (2, 5, 10, 15, 25, 50, 75, 100, 150, 250, 600, 1500, 6000)
_SIMILARITIES = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_LATENCIES_S = (0.01, 0.025, 0.05, 0.075, 0.1, 0.125, 0.15, 0.175, 0.2, 0.25, 0.35, 0.5, 1, 2.5, 5, 10)
_RESTORES_S = (0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 300)


class _BulkHistogram(Collector):
    """A histogram that takes a whole array at once. The library's costs more for each fix than matching it does."""

    def __init__(self, name: str, text: str, bounds: Sequence[float]) -> None:
        self._name, self._text, self._bounds = PREFIX + name, text, np.array([*bounds, np.inf])
        self._counts, self._sum = np.zeros(len(self._bounds)), 0.0

    def observe(self, values: ArrayLike, times: ArrayLike = 1.0) -> None:
        np.add.at(self._counts, self._bounds.searchsorted(values), times)
        self._sum += float(np.sum(np.multiply(values, times)))

    def collect(self) -> Iterator[Metric]:
        buckets = list(zip(map(floatToGoString, self._bounds), self._counts.cumsum().tolist(), strict=True))
        yield HistogramMetricFamily(self._name, self._text, buckets, self._sum)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.matcher = MatcherMetrics()
        self.latency = _BulkHistogram("latency_seconds", "From consuming a fix to committing it.", _LATENCIES_S)
        self._distance = _BulkHistogram("match_distance_meters", "Of each report's best match.", _DISTANCES_M)
        self._similarity = _BulkHistogram("match_similarity", "Of each report's best match.", _SIMILARITIES)
        for collector in (self.matcher, self.latency, self._distance, self._similarity):
            registry.register(collector)
        self.restore_seconds = Histogram(
            f"{PREFIX}restore_seconds", "Time taken to restore partitions.", buckets=_RESTORES_S, registry=registry
        )
        self.swapped = Gauge(f"{PREFIX}swapped_coordinates", "1 while lat and lon seem swapped.", registry=registry)
        self.waiting = Gauge(f"{PREFIX}waiting_fixes", "Fixes held until they are in order.", registry=registry)
        self.disagreement = Gauge(
            f"{PREFIX}settings_disagree", "1 while another worker publishes under other settings.", registry=registry
        )
        self.broker_contact = Gauge(f"{PREFIX}broker_contact", "1 while the brokers answer.", registry=registry)
        self.broker_contact.set(1)  # a worker does not start without it
        self.aborts = self._counter("aborts", "Transactions that were undone.")
        self.rebalances = self._counter("rebalances", "Assignments received from the group.")
        self.offsets_lost = self._counter("offsets_lost", "Records that Kafka deleted before they were read.")
        self.split_objects = self._counter("split_objects", "Objects seen on a second partition.")
        self.bad_queries = self._counter("bad_queries", "Values on the queries topic that could not be used.")
        self._commits = self._counter("commits", "Transactions that were committed.")
        self._fixes = self._counter("fixes", "Fixes taken in.")
        self._matched = self._counter("reports_matched", "Live reports with a match.")
        self._state_bytes = self._counter("state_bytes", "Bytes written to the state topic.")
        self._detours = self._counter("detours", "Published verdicts that an object has left its route on a detour.")
        symptoms = [symptom.name for symptom in Symptom]
        self._faulty = self._counters("faulty_objects", "Objects with many dropped fixes.", "symptom", symptoms)
        self._drops = self._counters("fixes_dropped", "Fixes that added nothing.", "reason", [d.name for d in Drop])
        self._rejects = self._counters("rejects", "Records sent to the rejects topic.", "reason", list(Reason))
        self._messages = self._counters("messages", "Messages published.", "type", get_args(MessageType))

    def count_commit(self, outcome: Outcome) -> None:
        self._commits.inc()
        self._fixes.inc(outcome.fixes)
        self._state_bytes.inc(sum(len(frame.key) + len(frame.value or b"") for frame in outcome.frames))
        for drop in np.flatnonzero(outcome.drops).tolist():
            self._drops[Drop(drop).name.lower()].inc(int(outcome.drops[drop]))
        self._detours.inc(outcome.detours)
        for symptom, count in outcome.symptoms.items():
            self._faulty[symptom.name.lower()].inc(count)
        for reason, count in outcome.reasons.items():
            self._rejects[reason].inc(count)
        for kind, count in outcome.message_types.items():
            self._messages[kind.__name__.lower()].inc(count)
        if outcome.best_distances:
            self._matched.inc(sum(map(len, outcome.best_distances)))
            self._distance.observe(np.concatenate(outcome.best_distances))
            self._similarity.observe(np.concatenate(outcome.best_similarities))

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(PREFIX + name, text, labels, registry=self.registry)

    def _counters(self, name: str, text: str, label: str, values: Sequence[str]) -> dict[str, Counter]:
        family = self._counter(name, text, label)
        return {value.lower(): family.labels(value.lower()) for value in values}
