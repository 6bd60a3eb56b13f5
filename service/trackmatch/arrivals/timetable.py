"""A timetable as plain data: which trips call at which stops when, and on which days they run."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from stream_core.compiled.arrays import Floats

DAY_S = 86_400


@dataclass(frozen=True, eq=False)
class StopList:
    """The stops that some trips call at, in order, on the query along which they run."""

    query: str
    stops: list[str]
    coordinates: Floats  # a row for each stop, in GeoJSON's order
    sequences: list[int] | None = None
    route: str | None = None
    direction: int | None = None


class Departure(NamedTuple):
    start_s: int  # in the service day
    by_headway: bool = False  # only the interval between departures is promised, and not their times


@dataclass(frozen=True, eq=False)
class ScheduledTrip:
    """Times are seconds after the first departure, and NaN where they are blank. The first and last are not."""

    id: str
    service: str
    block: str | None
    stop_list: StopList
    arrivals_s: Floats
    departures_s: Floats
    starts: list[Departure]  # several if the trip is in frequencies.txt


class WeeklyService(NamedTuple):
    first: date
    last: date
    weekdays: tuple[bool, ...]  # from Monday


@dataclass(frozen=True)
class Calendar:
    zone: ZoneInfo
    weekly: dict[str, WeeklyService] = field(default_factory=dict)
    exceptions: dict[tuple[str, date], bool] = field(default_factory=dict)  # whether the service runs on that day

    def runs(self, service: str, day: date) -> bool:
        weekly = self.weekly.get(service)
        as_a_rule = weekly is not None and weekly.first <= day <= weekly.last and weekly.weekdays[day.weekday()]
        return self.exceptions.get((service, day), as_a_rule)

    def day_start(self, day: date) -> float:
        """GTFS counts from 12 hours before noon, which is not midnight on a day when the clocks change."""
        return datetime.combine(day, time(12), self.zone).timestamp() - DAY_S / 2

    def days_between(self, first: float, last: float) -> list[date]:
        """The local days from one epoch time to another. There are none for times that no calendar could hold."""
        try:
            begin, end = (datetime.fromtimestamp(moment, self.zone).date() for moment in (first, last))
        except OverflowError, ValueError, OSError:
            return []
        return [begin + timedelta(days) for days in range((end - begin).days + 1)]

    @property
    def last_day(self) -> date | None:
        added = [day for (_, day), runs in self.exceptions.items() if runs]
        return max([*added, *(weekly.last for weekly in self.weekly.values() if any(weekly.weekdays))], default=None)


class Timetable:
    def __init__(self, calendar: Calendar, trips: list[ScheduledTrip]) -> None:
        self.calendar = calendar
        self.trips = {trip.id: trip for trip in trips}
        self._by_query = defaultdict[str, list[ScheduledTrip]](list)
        self._by_block = defaultdict[str, list[ScheduledTrip]](list)
        for trip in sorted(trips, key=lambda trip: trip.starts[0]):
            self._by_query[trip.stop_list.query].append(trip)
            if trip.block and len(trip.starts) == 1:  # the departures of a repeated trip take several vehicles
                self._by_block[trip.block].append(trip)

    def trips_on(self, query: str) -> list[ScheduledTrip]:
        return self._by_query.get(query, [])

    def next_in_block(self, trip: ScheduledTrip, day: date) -> ScheduledTrip | None:
        """The trip that the same vehicle runs next on that service day."""
        later = (other for other in self._by_block.get(trip.block or "", ()) if other.starts[0] > trip.starts[0])
        return next((other for other in later if self.calendar.runs(other.service, day)), None)
