"""What the arrivals stage tells Prometheus. No label holds an object's id or position."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from trackmatch.arrivals.accuracy import AccuracyMeter
from trackmatch.arrivals.messages import ArrivalMessage, Arrived
from trackmatch.arrivals.predictor import ArrivalPredictor

PREFIX = "trackmatch_arrivals_"


class _AccuracyCollector(Collector):
    def __init__(self, meter: AccuracyMeter) -> None:
        self._meter = meter

    def collect(self) -> Iterator[Metric]:
        counts = CounterMetricFamily(
            f"{PREFIX}etas_scored", "A sample of ETAs, by how they turned out.", labels=["horizon", "result"]
        )
        errors = CounterMetricFamily(
            f"{PREFIX}eta_absolute_error_seconds", "The sum of their errors.", labels=["horizon"]
        )
        biases = GaugeMetricFamily(
            f"{PREFIX}eta_signed_error_seconds", "The sum of arrival minus ETA, which can fall.", labels=["horizon"]
        )
        for horizon, score in self._meter.scores.items():
            for result in ("accurate", "vehicle_early", "vehicle_late"):
                counts.add_metric([horizon.name, result], getattr(score, result))
            errors.add_metric([horizon.name], score.absolute_error_s)
            biases.add_metric([horizon.name], score.error_s)
        yield from (counts, errors, biases)


class ArrivalMetrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.accuracy = AccuracyMeter()
        registry.register(_AccuracyCollector(self.accuracy))
        self.fixes = Counter(f"{PREFIX}fixes", "Fixes taken in.", registry=registry)
        self.unusable = Counter(
            f"{PREFIX}unusable_points", "Points that were of no use.", ["reason"], registry=registry
        )
        self.aborts = Counter(f"{PREFIX}aborts", "Transactions that were undone.", registry=registry)
        self.bad_queries = Counter(f"{PREFIX}bad_queries", "Queries that could not be used.", registry=registry)
        self.lag = Gauge(f"{PREFIX}lag_records", "Points that are still to be taken in.", registry=registry)
        self.timetable_end = Gauge(
            f"{PREFIX}timetable_end_timestamp_seconds", "The end of its last day, or 0 with none.", registry=registry
        )
        self._learnt = Gauge(f"{PREFIX}learnt_times", "Streets and stop pairs with a travel time.", registry=registry)
        self._vehicles = Gauge(f"{PREFIX}vehicles", "Vehicles, by what they have.", ["has"], registry=registry)
        messages = Counter(f"{PREFIX}messages", "Messages published.", ["type"], registry=registry)
        self._arrived, self._etas = messages.labels("arrived"), messages.labels("eta")

    def count_published(self, messages: list[ArrivalMessage]) -> None:
        self._arrived.inc(arrived := sum(isinstance(message, Arrived) for message in messages))
        self._etas.inc(len(messages) - arrived)
        self.accuracy.observe(messages)

    def count_state(self, predictor: ArrivalPredictor) -> None:
        with_etas = [vehicle for vehicle in predictor.vehicles.values() if vehicle.eta_query is not None]
        on_trips = sum(vehicle.run is not None for vehicle in with_etas)
        self._vehicles.labels("trip").set(on_trips)
        self._vehicles.labels("eta_only").set(len(with_etas) - on_trips)
        self._vehicles.labels("nothing").set(len(predictor.vehicles) - len(with_etas))
        self._learnt.set(len(predictor.travel_times.paces))
