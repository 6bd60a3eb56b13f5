"""Moving a vehicle along its stop pattern: the stops that it reaches, and the travel times that are learnt from it."""

from bisect import bisect_right

from stream_core.settings import MatchSettings
from trackmatch.arrivals.messages import Arrived
from trackmatch.arrivals.network import TripRun
from trackmatch.arrivals.patterns import StopPattern
from trackmatch.arrivals.state import ChangeTrackingDict, Passage, StopJourney, Vehicle
from trackmatch.arrivals.travel_times import TravelTimes

# A route (or a query), a direction, a stop, and how often the pattern has called there before.
type VisitKey = tuple[str, int | None, str, int]

_VISITS_KEPT = 3  # since bunched vehicles can report in another order than they arrived
_SAME_CALL_STEPS = 8
_TERMINAL_STEPS = 4
_LONGEST_PIECE_S = 180.0  # any longer is a delivery, a layover or a breakdown, and not the street


class JourneyRecorder:
    def __init__(self, settings: MatchSettings, travel_times: TravelTimes) -> None:
        self.visits = ChangeTrackingDict[VisitKey, list[float]]()
        self._travel_times, self._step = travel_times, settings.step

    def begin(self, vehicle: Vehicle, pattern: StopPattern, passage: Passage | None) -> StopJourney:
        """A journey that goes on from the last stop reported, even if that was on another pattern."""
        if not passage:
            return StopJourney(pattern.query, pattern.key, is_waiting=True)
        first_m = passage.trace[0][1]
        stop = bisect_right(pattern.arrival_m, max(first_m, 0.0))
        while stop < len(pattern.stops):
            reached = passage.time_at(pattern.arrival_m[stop])
            is_repeat = pattern.stops[stop] == vehicle.last_stop and (
                pattern.arrival_m[stop] - first_m < _SAME_CALL_STEPS * self._step
                or (reached is not None and vehicle.last_arrived >= passage.trace[0][0])
            )
            if not is_repeat and (reached is None or reached > vehicle.last_arrived):
                break
            stop += 1
        bound = bisect_right(pattern.piece_bounds_m, passage.progress_m)
        return StopJourney(pattern.query, pattern.key, passage.progress_m, stop, next_bound=bound)

    def advance(
        self, vehicle: Vehicle, pattern: StopPattern, run: TripRun | None, passage: Passage, now: float
    ) -> list[Arrived]:
        journey, progress_m, arrivals = vehicle.journey, passage.progress_m, []
        assert journey
        journey.reached_m = progress_m
        self._learn_streets(journey, pattern, run, passage)
        while (stop := journey.next_stop) < len(pattern.stops) and pattern.arrival_m[stop] <= progress_m:
            reached, entered = passage.time_at(pattern.arrival_m[stop]), journey.link_entered
            journey.next_stop, journey.link_entered = stop + 1, reached
            if reached is None:
                if passage.had_detour:
                    journey.skipped.append(stop)
                continue
            if entered is not None and pattern.link_lengths_m[stop] > 0:
                self._learn_link(pattern, run, stop, reached - entered, reached)
            if run and stop in run.timing.waits:
                waited_until = max(reached, run.start + run.timing.departures_s[stop])
                journey.link_entered = None if stop == 0 or run.by_headway else waited_until
            vehicle.last_stop, vehicle.last_arrived = pattern.stops[stop], reached
            arrivals.append(self._arrival(vehicle.id, now, pattern, run, stop, reached))
        return arrivals

    def _learn_link(self, pattern: StopPattern, run: TripRun | None, link: int, seconds: float, now: float) -> None:
        if seconds > 0:
            expected_s = self._travel_times.of(pattern, now).whole_s(link, run.timing.links_s) if run else None
            metres = float(pattern.link_lengths_m[link])
            self._travel_times.learn(pattern.link_keys[link], seconds, metres, now, expected_s)

    def _learn_streets(self, journey: StopJourney, pattern: StopPattern, run: TripRun | None, passage: Passage) -> None:
        bounds_m = pattern.piece_bounds_m
        while (bound := journey.next_bound) < len(bounds_m) and bounds_m[bound] <= passage.progress_m:
            left, entered = passage.time_at(bounds_m[bound]), journey.piece_entered
            journey.next_bound, journey.piece_entered = bound + 1, left
            if left is None or entered is None or not 0 < left - entered <= _LONGEST_PIECE_S:
                continue
            near_m = _TERMINAL_STEPS * self._step
            waits_m = (pattern.stops_m[stop] for stop in run.timing.waits) if run else ()
            if not any(bounds_m[bound - 1] - near_m < metres < bounds_m[bound] + near_m for metres in waits_m):
                metres = bounds_m[bound] - bounds_m[bound - 1]
                self._travel_times.learn(pattern.piece_keys[bound - 1], left - entered, metres, left)

    def _arrival(
        self, name: str, now: float, pattern: StopPattern, run: TripRun | None, stop: int, reached: float
    ) -> Arrived:
        stop_id, reached = pattern.stops[stop], round(reached, 1)
        key = pattern.route or pattern.query, pattern.direction, stop_id, pattern.stops[:stop].count(stop_id)
        visits = self.visits.get(key, [])
        self.visits.put(key, sorted([*visits, reached])[-_VISITS_KEPT:])
        before = max((visit for visit in visits if visit <= reached), default=None)
        headway_s = None if before is None else round(reached - before, 1)
        message = Arrived(name, now, pattern.query, stop_id, reached, headway_s=headway_s, route=pattern.route)
        if run:
            message.trip, message.sequence = run.trip.id, pattern.sequences[stop]
            message.start_date, message.start_time = run.start_date, run.start_time
            if not run.by_headway:
                message.delay_s = round(reached - run.start - run.timing.arrivals_s[stop], 1)
        return message
