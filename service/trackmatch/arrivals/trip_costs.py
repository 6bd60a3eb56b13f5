"""How badly each scheduled trip fits a vehicle. Costs are roughly negative log likelihoods, and add up.

A trip fits if the vehicle is on its line, left about when the trip departs, and is about as far along as it should be
now. It fits better if it follows on from the vehicle's last trip, and best if the vehicle's points name it.
"""

import math

from stream_core.settings import MatchSettings
from trackmatch.arrivals.network import Network, TripRun
from trackmatch.arrivals.passages import is_halted
from trackmatch.arrivals.state import Passage, Vehicle

NO_TRIP_COST = 11.0

_MOST_EARLY_S, _MOST_LATE_S = 480.0, 1200.0  # when a trip is taken up
_MOST_OFF_TIME_S = 5400.0  # once it is held, or if the points name it
_LONGEST_WAIT_S = 1800.0  # before its departure
_USUAL_DELAY_S, _EARLY_SCALE_S, _LATE_SCALE_S = 45.0, 90.0, 280.0
_DEPARTURE_WEIGHT, _PRESENT_WEIGHT = 1.3, 0.7
_WAITING_SCALE_S = 600.0

# The costs of what speaks against a run, and then of what speaks for it.
_NOT_FOLLOWED, _OFF_LINE, _UNPLACED, _JOINED_MIDWAY, _NOT_YET_LEFT = 2.0, 2.0, 3.0, 3.0, 1.0
_HELD, _NEXT_IN_BLOCK, _FOLLOWS_ON, _SAME_ROUTE, _TOLD = -1.0, -3.0, -1.0, -1.0, -30.0
_LONGEST_LAYOVER_S = 2400.0

_TERMINAL_STEPS, _NEAR_END_STEPS, _NEAR_START_STEPS = 16, 60, 60

TripOption = tuple[float, TripRun]


def _delay_cost(delay_s: float, early_scale_s: float = _EARLY_SCALE_S) -> float:
    """Buses are late more often than early, and now and then by a lot, so the cost grows ever more slowly."""
    excess_s = delay_s - _USUAL_DELAY_S
    return math.log1p((excess_s / (_LATE_SCALE_S if excess_s > 0 else early_scale_s)) ** 2)


class TripCosts:
    def __init__(self, settings: MatchSettings, network: Network) -> None:
        self._network, self._step = network, settings.step

    def options(self, vehicle: Vehicle) -> list[TripOption]:
        """The runs that fit better than none at all, best first."""
        network = self._network
        held = network.run(vehicle.run) if vehicle.run else None
        finished = network.run(vehicle.finished_run) if vehicle.finished_run else None
        ending = held if held and self.is_near_end(vehicle, held) else None
        options: list[TripOption] = []
        for query, passage in vehicle.passages.items():
            if passage.progress_m < passage.resume_m or query not in network.queries:
                continue
            previous = ending if ending and query != ending.pattern.query else finished
            for run in self._runs_near(vehicle, query, passage):
                is_held = run.key == vehicle.run
                if run.key != vehicle.finished_run and (cost := self._fit(vehicle, passage, run, is_held)) is not None:
                    options.append((cost + self._prior(vehicle, run, previous), run))
        if waiting := self._waiting_for(vehicle, held, ending or finished):
            cost = _NOT_YET_LEFT + _delay_cost(vehicle.time - waiting.start, _WAITING_SCALE_S)
            options.append((cost + self._prior(vehicle, waiting, ending or finished), waiting))
        return sorted((option for option in options if option[0] < NO_TRIP_COST), key=lambda o: (o[0], o[1].key))

    def is_near_end(self, vehicle: Vehicle, run: TripRun) -> bool:
        return vehicle.journey is not None and self._is_last_part(run, vehicle.journey.reached_m)

    def is_awaited(self, vehicle: Vehicle, run: TripRun) -> bool:
        """Whether the vehicle's points or its block name the run, and the run is not yet overdue."""
        successor = self._network.next_in_block(vehicle.finished_run) if vehicle.finished_run else None
        is_named = run.trip.id == vehicle.told_trip or (successor is not None and successor.key == run.key)
        return is_named and vehicle.time <= run.start + _MOST_EARLY_S

    def _is_last_part(self, run: TripRun, progress_m: float) -> bool:
        first_m, last_m = run.pattern.stops_m[0], run.pattern.stops_m[-1]
        return progress_m >= last_m - min(_NEAR_END_STEPS * self._step, (last_m - first_m) / 3)

    def _runs_near(self, vehicle: Vehicle, query: str, passage: Passage) -> list[TripRun]:
        """The runs on a query that could be under way. One that it holds or is told may be further off in time."""
        placed = self._network.placed(query)
        if not placed.trips:
            return []
        earliest = vehicle.time - placed.longest_s - _MOST_LATE_S
        latest = vehicle.time + (_MOST_EARLY_S if passage.departure else _LONGEST_WAIT_S)
        if vehicle.told_trip not in placed.trips and not (vehicle.run and vehicle.run[0] in placed.trips):
            return self._network.runs_starting(query, earliest, latest)
        return [
            run
            for run in self._network.runs_starting(query, earliest - _MOST_OFF_TIME_S, latest + _LONGEST_WAIT_S)
            if earliest <= run.start <= latest or run.key == vehicle.run or run.trip.id == vehicle.told_trip
        ]

    def _fit(self, vehicle: Vehicle, passage: Passage, run: TripRun, is_held: bool) -> float | None:
        """The cost of the vehicle's place and time, or None if it cannot be on this run."""
        progress_m, pattern = passage.progress_m, run.pattern
        is_believed = is_held or run.trip.id == vehicle.told_trip
        if progress_m >= pattern.arrival_m[-1] or (passage.is_off and not is_believed):
            return None
        if not is_believed and passage.saw_join and self._is_last_part(run, passage.start_m):
            return None  # it is only driving around the terminal
        delay_s = run.delay_s(vehicle.time, progress_m)
        first_delay_s = run.delay_s(*passage.departure) if passage.departure else delay_s
        most_early_s = _LONGEST_WAIT_S if not passage.departure else _MOST_EARLY_S
        if is_believed:
            if abs(delay_s) > _MOST_OFF_TIME_S:
                return None
        elif not (-most_early_s <= delay_s <= _MOST_LATE_S or -most_early_s <= first_delay_s <= _MOST_LATE_S):
            return None
        early_scale_s = _LATE_SCALE_S if run.by_headway else _EARLY_SCALE_S
        if not passage.departure and (vehicle.standing_s > 0 or self.is_awaited(vehicle, run)):
            early_scale_s = _WAITING_SCALE_S
        cost = _DEPARTURE_WEIGHT * _delay_cost(first_delay_s, early_scale_s)
        cost += _PRESENT_WEIGHT * _delay_cost(delay_s, early_scale_s)
        is_from_start = passage.start_m <= pattern.stops_m[0] + _NEAR_START_STEPS * self._step
        cost += _JOINED_MIDWAY * (passage.saw_join and not is_from_start)
        cost += _NOT_FOLLOWED * (not passage.is_followed) + _OFF_LINE * passage.is_off + _UNPLACED * passage.unplaced
        return cost

    def _prior(self, vehicle: Vehicle, run: TripRun, previous: TripRun | None) -> float:
        cost = _HELD * (run.key == vehicle.run) + _TOLD * (run.trip.id == vehicle.told_trip)
        if not previous:
            return cost
        cost += _SAME_ROUTE * (run.pattern.route == previous.pattern.route)
        if successor := self._network.next_in_block(previous.key):
            return cost + _NEXT_IN_BLOCK * (run.key == successor.key)
        return cost + _FOLLOWS_ON * (0 <= run.start - previous.end <= _LONGEST_LAYOVER_S)

    def _waiting_for(self, vehicle: Vehicle, held: TripRun | None, previous: TripRun | None) -> TripRun | None:
        """The run that its points or its block name, if it is at that run's first stop and not yet on its line."""
        network, now = self._network, vehicle.time
        passage = vehicle.passages.get(held.pattern.query) if held else None
        if held and passage and not passage.is_off and not (vehicle.journey and vehicle.journey.is_waiting):
            left_m = held.pattern.stops_m[-1] - passage.progress_m
            if left_m > _TERMINAL_STEPS * self._step or not is_halted(vehicle):
                return None
        run = network.next_in_block(previous.key) if previous else None
        if network.timetable and (trip := network.timetable.trips.get(vehicle.told_trip or "")):
            runs = network.runs_starting(trip.stop_list.query, now - _MOST_LATE_S, now + _LONGEST_WAIT_S)
            told = (run for run in runs if run.trip is trip and not (previous and run.key == previous.key))
            run = min(told, key=lambda run: _delay_cost(now - run.start, _WAITING_SCALE_S), default=run)
        if not run or not -_LONGEST_WAIT_S <= now - run.start <= _MOST_LATE_S:
            return None
        is_at_first_stop = math.dist(vehicle.position, run.pattern.positions[0]) <= _TERMINAL_STEPS * self._step
        return run if is_at_first_stop and not is_under_way(vehicle.passages.get(run.pattern.query), run) else None


def is_under_way(passage: Passage | None, run: TripRun) -> bool:
    """Whether a vehicle with this passage on a run's line is placed before the run's last stop."""
    return (
        passage is not None
        and passage.progress_m < run.pattern.arrival_m[-1]
        and passage.progress_m >= passage.resume_m
    )
