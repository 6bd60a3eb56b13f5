"""From placed fixes to `arrived` and `eta` messages. It does no I/O and reads no clock."""

import math
from bisect import bisect_right
from statistics import median

from stream_core.settings import MatchSettings
from trackmatch.arrivals.assignment import Reassignment, RunHolders
from trackmatch.arrivals.etas import EtaEstimator
from trackmatch.arrivals.journeys import JourneyRecorder
from trackmatch.arrivals.messages import ArrivalMessage, Eta
from trackmatch.arrivals.network import Network, TripRun
from trackmatch.arrivals.passages import LastLeg, PassageUpdater, PlacedFix
from trackmatch.arrivals.patterns import StopPattern
from trackmatch.arrivals.state import ChangeTrackingDict, Passage, Vehicle
from trackmatch.arrivals.travel_times import TravelTimes
from trackmatch.arrivals.trip_costs import TripCosts, is_under_way

_ETA_EVERY_S = 15.0  # at most, unless a stop is reached or skipped
_ASSIGN_EVERY_S = 100.0
_LEAST_PARKED_S = 900.0
_STANDING_STEPS, _RESUME_STEPS, _SAME_STOP_STEPS = 4, 6, 4
_HISTORY_KEPT_S = 60 * 86_400.0


def _count_skipped(vehicle: Vehicle) -> int:
    return len(vehicle.journey.skipped) if vehicle.journey else 0


class ArrivalPredictor:
    """Messages collect in `messages`, for the caller to take."""

    def __init__(self, settings: MatchSettings, network: Network, *, errs_early: bool = True) -> None:
        self.vehicles = ChangeTrackingDict[str, Vehicle]()
        self.travel_times = TravelTimes()
        self.journeys = JourneyRecorder(settings, self.travel_times)
        self.messages: list[ArrivalMessage] = []
        self._settings, self._network = settings, network
        self._passages, self._costs = PassageUpdater(settings, network), TripCosts(settings, network)
        self._holders = RunHolders(self._options)
        self._estimator = EtaEstimator(settings, network, self.travel_times, errs_early)

    def take(
        self,
        name: str,
        time: float,
        position: tuple[float, float, float],
        trip: str | None,
        placements: list[PlacedFix],
    ) -> None:
        """Take in a fix that the matcher believed."""
        vehicle = self.vehicles.get(name) or Vehicle(name, -math.inf, position, position, time)
        self.vehicles.put(name, vehicle)
        leg = self._move(vehicle, time, position)
        if trip and trip != vehicle.told_trip:
            vehicle.told_trip, vehicle.assigned_at = trip, -math.inf
        before, had_passages = (len(self.messages), _count_skipped(vehicle)), bool(vehicle.passages)
        restarted = self._passages.update(vehicle, placements, leg)
        self._advance(vehicle, time)
        query = vehicle.journey.query if vehicle.journey and not vehicle.journey.is_waiting else None
        if query is not None and (query in restarted or query not in vehicle.passages):
            self._leave(vehicle)
            vehicle.estimated_at = -math.inf
        vehicle.passages |= restarted
        has_news = (len(self.messages), _count_skipped(vehicle)) > before or (vehicle.passages and not had_passages)
        if has_news or abs(time - vehicle.estimated_at) >= _ETA_EVERY_S:
            vehicle.estimated_at = time
            for mover, run in reversed(self._assign(vehicle)):  # each lets go before the next takes over
                self._follow(mover, run, max(time, mover.time), may_go_without=mover is vehicle)

    def end(self, name: str) -> None:
        """The vehicle's trip is over, or it has fallen silent."""
        if vehicle := self.vehicles.get(name):
            self.vehicles.changed.add(name)
            self._leave(vehicle)
            self._withdraw(vehicle, vehicle.time)
            vehicle.passages, vehicle.told_trip, vehicle.travelled_m = {}, None, 0.0

    def forget(self, name: str) -> None:
        """Call `end` first."""
        if name in self.vehicles:
            self.vehicles.remove(name)

    def restore(self, vehicle: Vehicle) -> None:
        self.vehicles[vehicle.id] = vehicle
        self._holders.give(vehicle, vehicle.run)

    def drop_old_history(self) -> None:
        """Forget streets and stops that no vehicle has passed for two months, by the fleet's own clock."""
        if self.vehicles:
            oldest = median(vehicle.time for vehicle in self.vehicles.values()) - _HISTORY_KEPT_S
            self.travel_times.forget_before(oldest)
            visits = self.journeys.visits
            for stop in [key for key, times in visits.items() if times[-1] < oldest]:
                visits.remove(stop)

    def _move(self, vehicle: Vehicle, time: float, position: tuple[float, float, float]) -> LastLeg:
        leg, seconds = LastLeg(vehicle.time, math.dist(vehicle.position, position)), time - vehicle.time
        vehicle.time, vehicle.position = time, position
        if not 0 <= seconds <= self._settings.trip_gap:
            self.end(vehicle.id)
            leg = LastLeg(math.nan, 0.0)
        if seconds < 0 or math.dist(vehicle.standing_at, position) > _STANDING_STEPS * self._settings.step:
            vehicle.travelled_m += math.dist(vehicle.standing_at, position) if leg.distance_m else 0.0
            vehicle.standing_at, vehicle.standing_since = position, time
        if seconds < 0:  # its clock was wrong
            vehicle.last_arrived = -math.inf
        return leg

    def _assign(self, vehicle: Vehicle) -> Reassignment:
        """Weighing trips is most of the work, so it is done less often for a vehicle that is well on its way."""
        run = self._network.run(vehicle.run) if vehicle.run else None
        passage = vehicle.passages.get(run.pattern.query) if run else None
        is_settled = run and passage and passage.departure and not passage.is_off and is_under_way(passage, run)
        if is_settled and abs(vehicle.time - vehicle.assigned_at) < _ASSIGN_EVERY_S:
            return [(vehicle, run)]
        vehicle.assigned_at = vehicle.time
        return self._holders.best_for(vehicle)

    def _is_parked(self, vehicle: Vehicle) -> bool:
        return vehicle.standing_s >= max(self._settings.trip_gap, _LEAST_PARKED_S)

    def _options(self, vehicle: Vehicle) -> list[tuple[float, TripRun]]:
        options = self._costs.options(vehicle) if self._network.timetable else []
        if not self._is_parked(vehicle):
            return options
        # A long layover is not parking, as long as the vehicle is known to be waiting for this very run.
        return [(cost, run) for cost, run in options if self._costs.is_awaited(vehicle, run)]

    def _advance(self, vehicle: Vehicle, now: float) -> None:
        """Report the stops that it has reached on its journey, and end the journey at the last."""
        if not (journey := vehicle.journey) or not (passage := vehicle.passages.get(journey.query)):
            return
        if journey.is_waiting or not (pattern := self._network.pattern(journey.query, journey.pattern)):
            return
        run = self._network.run(vehicle.run) if vehicle.run else None
        arrivals = self.journeys.advance(vehicle, pattern, run, passage, now)
        self.messages += arrivals
        if journey.next_stop == len(pattern.stops):
            if arrivals and arrivals[-1].stop == vehicle.eta_last_stop:
                vehicle.eta_query = None  # this arrival ends its ETAs, so they need not be withdrawn
            self._leave(vehicle)
            # A vehicle at a terminal may lie on longer routes too, but only driving on shows that it is running one.
            for other in vehicle.passages.values():
                if other.departure or other is passage:
                    other.resume_m = other.progress_m + _RESUME_STEPS * self._settings.step

    def _leave(self, vehicle: Vehicle) -> None:
        run = self._network.run(vehicle.run) if vehicle.run else None
        if run and self._costs.is_near_end(vehicle, run):
            vehicle.finished_run = run.key
        self._holders.give(vehicle, None)
        vehicle.journey = None

    def _follow(self, vehicle: Vehicle, run: TripRun | None, now: float, *, may_go_without: bool) -> None:
        """Put the vehicle on a run, or if it `may_go_without`, on a pattern that it follows. Publish its ETAs."""
        self.vehicles.changed.add(vehicle.id)
        patterns = [run.pattern] if run else self._patterns_followed(vehicle) if may_go_without else []
        if not patterns:
            self._leave(vehicle)
            self._withdraw(vehicle, now)
            return
        pattern, journey = patterns[0], vehicle.journey
        passage = vehicle.passages.get(pattern.query)
        passage = passage if not run or is_under_way(passage, run) else None
        if journey and journey.pattern == pattern.key and journey.is_waiting == (passage is None):
            self._holders.give(vehicle, run.key if run else None)
        else:
            if journey and passage and self._is_same_drive(vehicle, journey.query, passage):
                vehicle.journey = None  # only our idea of its trip has changed, so it has finished nothing
            self._leave(vehicle)
            self._holders.give(vehicle, run.key if run else None)
            vehicle.journey = self.journeys.begin(vehicle, pattern, passage)
            self._advance(vehicle, now)
        eta = self._estimator.estimate(vehicle, pattern, run, passage, now)
        if eta and len(patterns) > 1:
            self._keep_common_stops(eta, vehicle, patterns)
        if eta and eta.stops:
            vehicle.eta_query, vehicle.eta_last_stop = eta.query, eta.stops[-1].stop
            self.messages.append(eta)
        else:
            self._withdraw(vehicle, now)

    def _is_same_drive(self, vehicle: Vehicle, query: str, passage: Passage) -> bool:
        """Whether it has come about as far in this passage as in its passage on the query."""
        other = vehicle.passages.get(query)
        return other is not None and passage.progress_m - passage.start_m > (other.progress_m - other.start_m) / 2

    def _withdraw(self, vehicle: Vehicle, now: float) -> None:
        if vehicle.eta_query is not None:
            self.messages.append(Eta(id=vehicle.id, time=now, query=vehicle.eta_query, stops=[]))
            vehicle.eta_query = None

    def _patterns_followed(self, vehicle: Vehicle) -> list[StopPattern]:
        """Those with stops ahead on the queries that it follows, with its present one first.

        Its plans rule out other queries, and those that it is on rule out one that it is on a detour from.
        """
        if self._is_parked(vehicle):
            return []
        present = vehicle.journey.pattern if vehicle.journey else None
        found = [
            ((not placed.is_plan, passage.is_off), pattern.key != present, query, pattern)
            for query, passage in vehicle.passages.items()
            if passage.is_followed and passage.progress_m >= passage.resume_m and query in self._network.queries
            for placed in [self._network.placed(query)]
            for pattern in placed.patterns
            if passage.progress_m < pattern.arrival_m[-1] and (pattern.key == present or not passage.is_off)
        ]
        found.sort(key=lambda entry: entry[:3])
        return [entry[3] for entry in found if entry[0] == found[0][0]]

    def _keep_common_stops(self, eta: Eta, vehicle: Vehicle, patterns: list[StopPattern]) -> None:
        """While it is unclear which of several patterns the vehicle is on, promise only the stops that all share."""
        own, near_m = patterns[0], _SAME_STOP_STEPS * self._settings.step
        common = list(zip(eta.stops, own.positions[-len(eta.stops) :], strict=True))
        for other in patterns[1:]:
            first = bisect_right(other.arrival_m, vehicle.passages[other.query].progress_m)
            places = dict(zip(other.stops[first:], other.positions[first:], strict=True))
            common = [
                (ahead, place)
                for ahead, place in common
                if ahead.stop in places and math.dist(place, places[ahead.stop]) <= near_m
            ]
        eta.stops = [ahead for ahead, _ in common]
