"""What a worker tells Prometheus. No label holds an object's id or position."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, SummaryMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from service.kafka.rejects import Reason
from service.settings import MessageType
from service.worker.outcome import Outcome
from stream_core import Census, Drop

_PREFIX = "trackmatch_"
_BUSIEST_ROUTES = 10
_DISTANCES_M = (2, 5, 10, 15, 25, 50, 75, 100, 150, 250, 600, 1500, 6000)
_SIMILARITIES = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_LATENCIES_S = (0.01, 0.025, 0.05, 0.075, 0.1, 0.125, 0.15, 0.175, 0.2, 0.25, 0.35, 0.5, 1, 2.5, 5, 10)
_RESTORES_S = (0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 300)


class _BulkHistogram(Collector):
    """Takes a whole array at once. The library's own would cost more for each fix than matching it does."""

    def __init__(self, name: str, text: str, bounds: Sequence[float]) -> None:
        self._name, self._text, self._bounds = _PREFIX + name, text, np.array([*bounds, np.inf])
        self._counts, self._sum = np.zeros(len(self._bounds)), 0.0

    def observe(self, values: ArrayLike, times: ArrayLike = 1.0) -> None:
        np.add.at(self._counts, self._bounds.searchsorted(values), times)
        self._sum += float(np.sum(np.multiply(values, times)))

    def collect(self) -> Iterator[Metric]:
        buckets = list(zip(map(floatToGoString, self._bounds), self._counts.cumsum().tolist(), strict=True))
        yield HistogramMetricFamily(self._name, self._text, buckets, self._sum)


class Survey(Collector):
    """Figures that the worker's loop replaces as a whole now and then, since only it may touch the matcher."""

    def __init__(self) -> None:
        self.work: Mapping[str, float] = {}
        self.census = Census(0, 0, 0, 0, 0, 0, {})
        self.lags: Mapping[int, int] = {}

    def collect(self) -> Iterator[Metric]:
        census = self.census
        yield from self._search_work(lambda name: self.work.get(name, 0))
        yield GaugeMetricFamily(f"{_PREFIX}live_tracks", "Trips under way.", census.trips)
        yield GaugeMetricFamily(f"{_PREFIX}queries", "Registered queries.", census.queries)
        verdicts = {"following": census.following, "ambiguous": census.ambiguous, "off_route": census.off_route}
        yield _labelled(GaugeMetricFamily, "objects", "Trips by their verdict.", "verdict", verdicts)
        busiest = dict(heapq.nlargest(_BUSIEST_ROUTES, census.followers.items(), key=lambda item: item[1]))
        yield _labelled(GaugeMetricFamily, "route_followers", "Trips on each of the busiest routes.", "query", busiest)
        yield _labelled(GaugeMetricFamily, "consumer_lag", "Records not yet read.", "partition", self.lags)

    @staticmethod
    def _search_work(count: Callable[[str], float]) -> Iterator[Metric]:
        for name, source, text in (
            ("searches", "searches", "Live reports, published or not."),
            ("candidates", "blocks_proposed", "Candidates considered, of 16 stretches each."),
            ("dtw_runs", "dtw_runs", "Candidates that got a DTW."),
            ("passes_refused", "passes_refused", "Passes along a query that found no room under max_passes."),
        ):
            yield CounterMetricFamily(_PREFIX + name, text, count(source))
        pruned = {
            "end_points": count("pruned_by_end_points"),
            "lb_rotation": count("pruned_by_rotation"),
            "dtw_abandoned": count("dtw_abandoned"),
        }
        yield _labelled(CounterMetricFamily, "candidates_pruned", "Candidates ruled out.", "stage", pruned)
        bounds = {"updated": count("bounds_reused"), "fresh": count("bounds") - count("bounds_reused")}
        yield _labelled(CounterMetricFamily, "bounds", "LB_Rotation sums.", "kind", bounds)
        finished = int(count("dtw_runs") - count("dtw_abandoned"))
        text = "Bound over distance, for each DTW that ran to its end."
        yield SummaryMetricFamily(f"{_PREFIX}bound_tightness", text, finished, count("tightness_sum"))


def _labelled(
    kind: type[GaugeMetricFamily | CounterMetricFamily], name: str, text: str, label: str, values: Mapping[Any, float]
) -> Metric:
    family = kind(_PREFIX + name, text, labels=[label])
    for key, value in values.items():
        family.add_metric([str(key)], value)
    return family


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.survey = Survey()
        self.latency = _BulkHistogram("latency_seconds", "From consuming a fix to committing it.", _LATENCIES_S)
        self._distance = _BulkHistogram("match_distance_meters", "Of each report's best match.", _DISTANCES_M)
        self._similarity = _BulkHistogram("match_similarity", "Of each report's best match.", _SIMILARITIES)
        for collector in (self.survey, self.latency, self._distance, self._similarity):
            registry.register(collector)
        self.restore_seconds = Histogram(
            f"{_PREFIX}restore_seconds", "Time taken to restore partitions.", buckets=_RESTORES_S, registry=registry
        )
        self.ready = Gauge(f"{_PREFIX}ready", "1 while /readyz succeeds.", registry=registry)
        self.healthy = Gauge(f"{_PREFIX}healthy", "1 while /healthz succeeds.", registry=registry)
        self.swapped = Gauge(f"{_PREFIX}swapped_coordinates", "1 while lat and lon seem swapped.", registry=registry)
        self.aborts = self._counter("aborts", "Transactions that were undone.")
        self.rebalances = self._counter("rebalances", "Assignments received from the group.")
        self.offsets_lost = self._counter("offsets_lost", "Records that Kafka deleted before they were read.")
        self.split_objects = self._counter("split_objects", "Objects seen on a second partition.")
        self.bad_queries = self._counter("bad_queries", "Values on the queries topic that could not be used.")
        self._commits = self._counter("commits", "Transactions that were committed.")
        self._fixes = self._counter("fixes", "Fixes taken in.")
        self._matched = self._counter("reports_matched", "Live reports with a match.")
        self._state_bytes = self._counter("state_bytes", "Bytes written to the state topic.")
        self._drops = self._counters("fixes_dropped", "Fixes that added nothing.", "reason", [d.name for d in Drop])
        self._rejects = self._counters("rejects", "Records sent to the rejects topic.", "reason", list(Reason))
        self._messages = self._counters("messages", "Messages published.", "type", get_args(MessageType))

    def count_commit(self, outcome: Outcome) -> None:
        self._commits.inc()
        self._fixes.inc(outcome.fixes)
        self._state_bytes.inc(sum(len(frame.key) + len(frame.value or b"") for frame in outcome.frames))
        for drop in np.flatnonzero(outcome.drops).tolist():
            self._drops[Drop(drop).name.lower()].inc(int(outcome.drops[drop]))
        for reason, count in outcome.reasons.items():
            self._rejects[reason].inc(count)
        for kind, count in outcome.message_types.items():
            self._messages[kind.__name__.lower()].inc(count)
        if outcome.best_distances:
            self._matched.inc(sum(map(len, outcome.best_distances)))
            self._distance.observe(np.concatenate(outcome.best_distances))
            self._similarity.observe(np.concatenate(outcome.best_similarities))

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(_PREFIX + name, text, labels, registry=self.registry)

    def _counters(self, name: str, text: str, label: str, values: Sequence[str]) -> dict[str, Counter]:
        family = self._counter(name, text, label)
        return {value.lower(): family.labels(value.lower()) for value in values}
