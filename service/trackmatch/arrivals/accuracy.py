"""Scoring ETAs against the arrivals that follow them, by the horizons and windows of the ETA Accuracy Benchmark."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from trackmatch.arrivals.messages import ArrivalMessage, Arrived, Eta

_SAMPLE_EVERY_S = 60.0
_KEPT_S = 1800.0
_GOLDEN_RATIO = 0.6180339887


class Horizon(NamedTuple):
    """An ETA given up to `until_s` before the arrival is accurate if the vehicle comes within these limits of it."""

    name: str
    until_s: float
    most_before_s: float
    most_after_s: float


HORIZONS = (
    Horizon("0-3m", 180, 30, 90),
    Horizon("3-6m", 360, 60, 150),
    Horizon("6-10m", 600, 60, 210),
    Horizon("10-15m", 900, 90, 270),
)


@dataclass
class HorizonScore:
    """Counts of ETAs by when the vehicle came. `error_s` sums the arrival minus the ETA."""

    accurate: int = 0
    vehicle_early: int = 0
    vehicle_late: int = 0
    error_s: float = 0.0
    absolute_error_s: float = 0.0

    @property
    def count(self) -> int:
        return self.accurate + self.vehicle_early + self.vehicle_late


class _Sample(NamedTuple):
    stop: str
    given_at: float
    eta: float


class AccuracyMeter:
    """Keeps one stop's ETA for each horizon, vehicle and minute, so its memory grows with the fleet alone."""

    def __init__(self) -> None:
        self.scores = {horizon: HorizonScore() for horizon in HORIZONS}
        self._samples: dict[str, list[_Sample]] = {}
        self._share = 0.0

    def observe(self, messages: Iterable[ArrivalMessage]) -> None:
        for message in messages:
            if isinstance(message, Arrived):
                self._score(message)
            elif message.stops:
                self._sample(message)

    def forget(self, ids: Iterable[str]) -> None:
        for name in ids:
            self._samples.pop(name, None)

    def _sample(self, eta: Eta) -> None:
        samples = self._samples.get(eta.id, [])
        if samples and 0 <= eta.time - samples[-1].given_at < _SAMPLE_EVERY_S:
            return
        samples = [sample for sample in samples if 0 <= eta.time - sample.given_at < _KEPT_S]
        self._share, from_s, chosen = (self._share + _GOLDEN_RATIO) % 1, 0.0, set()  # spreads evenly over a horizon
        for horizon in HORIZONS:
            aim = eta.time + from_s + self._share * (horizon.until_s - from_s)
            chosen.add(min(bisect_left(eta.stops, aim, key=attrgetter("time")), len(eta.stops) - 1))
            from_s = horizon.until_s
        names = [ahead.stop for ahead in eta.stops]
        # Of two calls at one stop, the next arrival is at the first.
        stops = [eta.stops[index] for index in sorted(chosen) if names.index(names[index]) == index]
        new = [_Sample(ahead.stop, eta.time, ahead.time) for ahead in stops if not ahead.waiting]
        self._samples[eta.id] = samples + new

    def _score(self, arrival: Arrived) -> None:
        samples = self._samples.get(arrival.id, [])
        for sample in [sample for sample in samples if sample.stop == arrival.stop]:
            samples.remove(sample)
            ahead_s, error_s = arrival.arrived - sample.given_at, arrival.arrived - sample.eta
            if horizon := next((horizon for horizon in HORIZONS if 0 <= ahead_s < horizon.until_s), None):
                score = self.scores[horizon]
                score.vehicle_early += error_s < -horizon.most_before_s
                score.vehicle_late += error_s > horizon.most_after_s
                score.accurate += -horizon.most_before_s <= error_s <= horizon.most_after_s
                score.error_s += error_s
                score.absolute_error_s += abs(error_s)
