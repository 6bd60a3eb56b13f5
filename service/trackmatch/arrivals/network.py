"""The queries with their stops, and the timetable's trips as runs on given days. All is worked out at first use."""

import zlib
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Floats
from stream_core.settings import MatchSettings
from trackmatch.arrivals.patterns import END, StopPattern, sample_line
from trackmatch.arrivals.timetable import DAY_S, Departure, ScheduledTrip, StopList, Timetable
from trackmatch.queries import Query

type RunKey = tuple[str, int, int]  # trip id, ordinal of the service day, and seconds in it of the departure

_HOUR_S = 3600
_LEAST_WAIT_S = 60
_start_of = attrgetter("start")


class Timing:
    """A trip's times at its stops, in seconds after its first departure. Blank ones are filled in by distance."""

    def __init__(self, trip: ScheduledTrip, pattern: StopPattern) -> None:
        # The tiny slope parts stops that are at one place.
        metres = np.array(pattern.stops_m) + 1e-6 * np.arange(len(pattern.stops))
        is_timed = ~np.isnan(trip.arrivals_s)
        times = np.column_stack([trip.arrivals_s[is_timed], trip.departures_s[is_timed]]).ravel()
        filled = np.interp(metres, np.repeat(metres[is_timed], 2), times)
        arrivals, departures = (np.where(is_timed, given, filled) for given in (trip.arrivals_s, trip.departures_s))
        self.arrivals_s: list[float] = arrivals.tolist()
        self.departures_s: list[float] = departures.tolist()
        usual_pace = arrivals[-1] / max(metres[-1] - metres[0], 1.0)
        is_wait = np.append(True, (departures - arrivals)[1:-1] >= _LEAST_WAIT_S)
        self.waits: list[int] = np.flatnonzero(is_wait).tolist()
        """The stops at which a vehicle that is early waits for its departure. Shorter halts count as travel."""
        links_s = arrivals[1:] - np.where(is_wait, departures[:-1], arrivals[:-1])
        self.links_s: Floats = np.append(usual_pace * pattern.link_lengths_m[0], links_s)


class TripRun(NamedTuple):
    """One departure of a trip on one service day. `start` is in epoch seconds."""

    key: RunKey
    start: float
    trip: ScheduledTrip
    pattern: StopPattern
    timing: Timing
    by_headway: bool

    @property
    def end(self) -> float:
        return self.start + self.timing.arrivals_s[-1]

    @property
    def start_date(self) -> str:
        return date.fromordinal(self.key[1]).isoformat().replace("-", "")

    @property
    def start_time(self) -> str:
        seconds = self.key[2]
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"

    def delay_s(self, time: float, progress_m: float) -> float:
        """How late a vehicle at this place is. At a stop, it is on time from the arrival to the departure."""
        pattern, timing, elapsed_s = self.pattern, self.timing, time - self.start
        ahead = bisect_right(pattern.arrival_m, progress_m)
        if ahead == 0:
            return elapsed_s
        if ahead == len(pattern.stops):
            return elapsed_s - timing.arrivals_s[-1]
        behind_m, left_s = pattern.arrival_m[ahead - 1], timing.departures_s[ahead - 1]
        if (
            timing.arrivals_s[ahead - 1] <= elapsed_s <= left_s
            and progress_m <= 2 * pattern.stops_m[ahead - 1] - behind_m
        ):
            return 0.0
        share = (progress_m - behind_m) / (pattern.arrival_m[ahead] - behind_m)
        return elapsed_s - left_s - share * (timing.arrivals_s[ahead] - left_s)


@dataclass(eq=False)
class PlacedQuery:
    """`patterns` has the one with most trips first. With no trips there is just one, from the query's own stops."""

    checksum: int  # of its line
    length_m: float
    is_loop: bool
    is_plan: bool
    patterns: list[StopPattern]
    trips: dict[str, tuple[StopPattern, Timing]] = field(default_factory=dict)
    usual_timings: dict[StopPattern, Timing] = field(default_factory=dict)  # for a vehicle whose trip is not known
    longest_s: float = 0.0
    latest_start_s: int = 0


class Network:
    def __init__(self, settings: MatchSettings, timetable: Timetable | None) -> None:
        self.timetable, self._settings = timetable, settings
        self.queries: dict[str, Query] = {}
        self._placed: dict[str, PlacedQuery] = {}
        # These keep what the fleet needs over an hour or so.
        self.run = lru_cache(2**17)(self._run)
        self.next_in_block = lru_cache(2**16)(self._next_in_block)
        self._starting_in = lru_cache(2**16)(self._runs_starting_in)

    def register(self, query: Query) -> None:
        self.remove(query.id)
        self.queries[query.id] = query

    def remove(self, name: str) -> None:
        self.queries.pop(name, None)
        self._placed.pop(name, None)
        if self.timetable and self.timetable.trips_on(name):
            for cache in (self.run, self.next_in_block, self._starting_in):
                cache.cache_clear()

    def placed(self, name: str) -> PlacedQuery:
        if name not in self._placed:
            self._placed[name] = self._place(self.queries[name])
        return self._placed[name]

    def pattern(self, query: str, key: int) -> StopPattern | None:
        patterns = self.placed(query).patterns if query in self.queries else ()
        return next((pattern for pattern in patterns if pattern.key == key), None)

    def runs_starting(self, query: str, first: float, last: float) -> list[TripRun]:
        """The runs on a query that depart between two epoch times, in order."""
        runs: list[TripRun] = []
        if query in self.queries and self.placed(query).trips:
            for hour in range(int(first // _HOUR_S), int(last // _HOUR_S) + 1):
                runs += self._starting_in(query, hour)
        return runs[bisect_left(runs, first, key=_start_of) : bisect_right(runs, last, key=_start_of)]

    def _run(self, key: RunKey) -> TripRun | None:
        """None if the timetable no longer has it."""
        name, ordinal, start_s = key
        if not self.timetable or not (trip := self.timetable.trips.get(name)):
            return None
        departure = next((departure for departure in trip.starts if departure.start_s == start_s), None)
        return self._run_of(trip, date.fromordinal(ordinal), departure) if departure else None

    def _next_in_block(self, key: RunKey) -> TripRun | None:
        run, day = self.run(key), date.fromordinal(key[1])
        trip = self.timetable.next_in_block(run.trip, day) if run and self.timetable else None
        return self._run_of(trip, day, trip.starts[0]) if trip else None

    def _run_of(self, trip: ScheduledTrip, day: date, departure: Departure) -> TripRun | None:
        if not self.timetable or trip.stop_list.query not in self.queries:
            return None
        start = self.timetable.calendar.day_start(day) + departure.start_s
        pattern, timing = self.placed(trip.stop_list.query).trips[trip.id]
        return TripRun(
            (trip.id, day.toordinal(), departure.start_s), start, trip, pattern, timing, departure.by_headway
        )

    def _runs_starting_in(self, query: str, hour: int) -> list[TripRun]:
        assert self.timetable
        calendar, first, runs = self.timetable.calendar, hour * _HOUR_S, []
        for day in calendar.days_between(first - self.placed(query).latest_start_s - DAY_S, first + DAY_S):
            earliest_s = first - calendar.day_start(day)
            runs += [
                self._run_of(trip, day, departure)
                for trip in self.timetable.trips_on(query)
                for departure in trip.starts
                if 0 <= departure.start_s - earliest_s < _HOUR_S and calendar.runs(trip.service, day)
            ]
        return sorted(filter(None, runs), key=_start_of)

    def _place(self, query: Query) -> PlacedQuery:
        settings, line = self._settings, sample_line(query, self._settings)
        is_loop = bool(np.linalg.norm(line.points[0] - line.points[-1]) <= settings.corridor)
        checksum = zlib.crc32(query.coordinates.tobytes())
        placed = PlacedQuery(checksum, float(line.metres[-1]), is_loop, query.objects is not None, [])
        by_stops: dict[StopList, list[ScheduledTrip]] = {}
        for trip in self.timetable.trips_on(query.id) if self.timetable else ():
            by_stops.setdefault(trip.stop_list, []).append(trip)
        for stop_list, trips in sorted(by_stops.items(), key=lambda pair: -len(pair[1])):
            placed.patterns.append(pattern := StopPattern(stop_list, line, settings))
            timings: dict[bytes, Timing] = {}  # most trips share theirs with others
            for trip in trips:
                if (times := trip.arrivals_s.tobytes() + trip.departures_s.tobytes()) not in timings:
                    timings[times] = Timing(trip, pattern)
                placed.trips[trip.id] = pattern, timings[times]
                placed.longest_s = max(placed.longest_s, float(trip.arrivals_s[-1]))
                placed.latest_start_s = max(placed.latest_start_s, trip.starts[-1].start_s)
            placed.usual_timings[pattern] = placed.trips[trips[len(trips) // 2].id][1]
        placed.patterns = placed.patterns or [StopPattern(_own_stops(query, settings.curved), line, settings)]
        return placed


def _own_stops(query: Query, curved: bool) -> StopList:
    if not (stops := query.stops):
        return StopList(query.id, [END], query.coordinates[-1:])
    coordinates = np.array([(stop.lon, stop.lat) if curved else (stop.x, stop.y) for stop in stops], np.float64)
    return StopList(query.id, [stop.id for stop in stops], coordinates)
