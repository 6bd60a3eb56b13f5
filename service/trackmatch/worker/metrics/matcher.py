"""The metrics that describe what the matcher holds and how much work it has done."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, SummaryMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from stream_core import Census

PREFIX = "trackmatch_"
_BUSIEST_ROUTES = 10


class MatcherMetrics(Collector):
    """A copy of the matcher's figures, which the worker's loop refreshes. No other thread may touch the matcher."""

    def __init__(self) -> None:
        self.work: Mapping[str, float] = {}
        self.census = Census(0, 0, 0, 0, 0, 0, {})
        self.lags: Mapping[int, int] = {}

    def collect(self) -> Iterator[Metric]:
        census = self.census
        yield from self._search_work(lambda name: self.work.get(name, 0))
        yield GaugeMetricFamily(f"{PREFIX}live_tracks", "Trips under way.", census.trips)
        yield GaugeMetricFamily(f"{PREFIX}queries", "Registered queries.", census.queries)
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
            yield CounterMetricFamily(PREFIX + name, text, count(source))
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
        yield SummaryMetricFamily(f"{PREFIX}bound_tightness", text, finished, count("tightness_sum"))


def _labelled(
    kind: type[GaugeMetricFamily | CounterMetricFamily], name: str, text: str, label: str, values: Mapping[Any, float]
) -> Metric:
    family = kind(PREFIX + name, text, labels=[label])
    for key, value in values.items():
        family.add_metric([str(key)], value)
    return family
