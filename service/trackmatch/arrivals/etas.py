"""When a vehicle should reach each of the stops ahead."""

from bisect import bisect_right
from itertools import repeat

import numpy as np

from stream_core.compiled.arrays import Floats
from stream_core.settings import MatchSettings
from trackmatch.arrivals.messages import Eta, SkippedStop, StopEta
from trackmatch.arrivals.network import Network, TripRun
from trackmatch.arrivals.patterns import StopPattern
from trackmatch.arrivals.state import Passage, Vehicle
from trackmatch.arrivals.travel_times import TravelTimes

# A rider who comes a little early waits, and one who comes a little late misses the bus. Errors grow about as the
# square root of the time ahead, and so does the margin.
_MARGIN_PER_ROOT_S, _MOST_MARGIN_S, _MOST_MARGIN_SHARE = 3.3, 90.0, 0.5
_AT_STOP_STEPS, _AT_FIRST_STOP_STEPS = 3, 6
_LEAST_TIMED_STEPS = 2


class EtaEstimator:
    def __init__(self, settings: MatchSettings, network: Network, travel_times: TravelTimes, early: bool) -> None:
        self._network, self._travel_times, self._step, self._errs_early = network, travel_times, settings.step, early
        self._corridor = settings.corridor

    def estimate(
        self, vehicle: Vehicle, pattern: StopPattern, run: TripRun | None, passage: Passage | None, now: float
    ) -> Eta | None:
        """With no passage, the vehicle is waiting at the run's first stop. None if there is nothing to go by yet."""
        progress_m = passage.progress_m if passage else pattern.stops_m[0]
        if passage and passage.is_off and passage.had_detour:
            progress_m = self._progress_on_detour(vehicle, pattern, progress_m)
        first = bisect_right(pattern.arrival_m, progress_m)
        if first == len(pattern.stops) or (prior_s := self._prior_s(pattern, run, passage)) is None:
            return None
        ahead_s = self._travel_times.of(pattern, vehicle.time).ahead_s(progress_m, prior_s).cumsum()
        if passage and passage.is_off:  # it must first get back to the line
            ahead_s += passage.off_m * prior_s.sum() / pattern.arrival_m[-1]
        if pattern.route and self._errs_early:
            margins_s = np.minimum(_MARGIN_PER_ROOT_S * np.sqrt(ahead_s), _MOST_MARGIN_S)
            ahead_s -= np.minimum(margins_s, _MOST_MARGIN_SHARE * ahead_s)
        times = vehicle.time + ahead_s
        eta = Eta(id=vehicle.id, time=now, query=pattern.query, route=pattern.route, stops=[])
        departures = self._wait_for_departures(vehicle, run, progress_m, first, times) if run else {}
        sequences = pattern.sequences[first:] if run else repeat(None)
        eta.stops = list(
            map(StopEta, pattern.stops[first:], np.maximum(times, now).round(1).tolist(), sequences, strict=False)
        )
        skipped = vehicle.journey.skipped if vehicle.journey else ()
        eta.skipped = [SkippedStop(pattern.stops[stop], pattern.sequences[stop]) for stop in skipped]
        if run:
            self._add_trip(eta, vehicle, run, progress_m, first, departures)
        return eta

    def _progress_on_detour(self, vehicle: Vehicle, pattern: StopPattern, left_at_m: float) -> float:
        """Where to count from: the last of the stops that it has left behind since it turned off, if there is one.

        A stop is behind once the vehicle is a corridor beyond it, both in the direction from the stop before and in
        that to the stop after. So one at a corner or a turn-round is kept, and so is the last.
        """
        progress_m = left_at_m
        for stop in range(bisect_right(pattern.arrival_m, left_at_m), len(pattern.stops) - 1):
            legs = np.diff(pattern.positions[max(stop - 1, 0) : stop + 2], axis=0)
            from_stop = np.subtract(vehicle.position, pattern.positions[stop])
            if not (legs @ from_stop > self._corridor * np.linalg.norm(legs, axis=1)).all():
                break
            progress_m = pattern.stops_m[stop]
        return progress_m

    def _prior_s(self, pattern: StopPattern, run: TripRun | None, passage: Passage | None) -> Floats | None:
        if run:
            return run.timing.links_s
        if usual := self._network.placed(pattern.query).usual_timings.get(pattern):
            return usual.links_s
        if passage and passage.timed_m >= _LEAST_TIMED_STEPS * self._step and passage.timed_s > 0:
            return pattern.link_lengths_m * (passage.timed_s / passage.timed_m)
        return None

    def _wait_for_departures(
        self, vehicle: Vehicle, run: TripRun, progress_m: float, first: int, times: Floats
    ) -> dict[int, float]:
        """Put off the times after each stop at which it will wait. Return when it leaves those stops."""
        departures = {}
        for stop in run.timing.waits:
            reach_m = (_AT_STOP_STEPS if stop else _AT_FIRST_STOP_STEPS) * self._step
            if progress_m > run.pattern.stops_m[stop] + reach_m:
                continue
            ready = float(times[stop - first]) if stop >= first else vehicle.time
            if run.by_headway:
                wait_s = run.timing.departures_s[stop] - run.timing.arrivals_s[stop] if stop >= first else 0.0
            else:
                wait_s = max(run.start + run.timing.departures_s[stop] - ready, 0.0)
            times[max(stop + 1 - first, 0) :] += wait_s
            departures[stop] = ready + wait_s
        return departures

    def _add_trip(
        self, eta: Eta, vehicle: Vehicle, run: TripRun, progress_m: float, first: int, departures: dict[int, float]
    ) -> None:
        pattern = run.pattern
        eta.trip, eta.direction, eta.by_headway = run.trip.id, pattern.direction, run.by_headway
        eta.start_date, eta.start_time = run.start_date, run.start_time
        delay_s = run.delay_s(vehicle.time, progress_m)
        for stop, departure in departures.items():
            departure = round(max(departure, eta.time), 1)
            if stop >= first:
                eta.stops[stop - first].departure = departure
            elif stop == first - 1 and departure > eta.time + 0.1:  # it is there now, and riders can still board
                eta.stops.insert(0, StopEta(pattern.stops[stop], departure, pattern.sequences[stop], departure, True))
                delay_s, first = 0.0, stop
        eta.delay_s = None if run.by_headway else round(delay_s, 1)
