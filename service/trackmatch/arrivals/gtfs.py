"""Reading the timetable and the stops of a GTFS feed. A trip that cannot be used is left out and counted."""

from collections import Counter, defaultdict
from datetime import date
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import polars as pl

from stream_core.compiled.arrays import Floats
from trackmatch.arrivals.timetable import DAY_S, Calendar, Departure, ScheduledTrip, StopList, Timetable, WeeklyService
from trackmatch.formats.common.options import FormatError, Note, Reading, quoted
from trackmatch.formats.readers.gtfs import GtfsFeed, open_gtfs
from trackmatch.formats.routes.gtfs import trip_queries
from trackmatch.formats.routes.stops import clock_seconds, read_stop_times
from trackmatch.wording import counted

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MOST_DEPARTURES = 10_000  # of one row of frequencies.txt


def read_timetable(path: Path, reading: Reading, note: Note) -> Timetable | None:
    """None if the file is not a GTFS feed, or is one without stop times."""
    with open_gtfs(path, reading) as feed:
        if feed is None:
            return None
        calls = read_stop_times(feed, note)
        if calls.is_empty():
            note(f"{path} has no stop times, so each route's only stop is its end")
            return None
        return Timetable(_calendar(feed, note), _trips(feed, calls, note))


def _day(column: str) -> pl.Expr:
    return pl.col(column).str.to_date("%Y%m%d", strict=False)


def _zone(feed: GtfsFeed) -> ZoneInfo:
    names = feed.table("agency", "agency_timezone")["agency_timezone"].drop_nulls()
    if names.is_empty():
        raise FormatError("its timetable has no time zone: give agency.txt an agency_timezone")
    try:
        return ZoneInfo(names[0])
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise FormatError(f"agency_timezone {quoted(names[0])} is no time zone: use one like Europe/Berlin") from None


def _calendar(feed: GtfsFeed, note: Note) -> Calendar:
    weeks = feed.table("calendar", "service_id", "start_date", "end_date", *_WEEKDAYS).with_columns(
        _day("start_date"), _day("end_date"), pl.col(_WEEKDAYS).eq_missing("1")
    )
    days = feed.table("calendar_dates", "service_id", "date", "exception_type").with_columns(
        _day("date"), pl.col("exception_type").replace_strict({"1": True, "2": False}, default=None)
    )
    if unreadable := sum(len(rows) - len(rows.drop_nulls()) for rows in (weeks, days)):
        note(f"left out {counted(unreadable, 'calendar row')} without a service, a YYYYMMDD date or an exception type")
    weekly = {row[0]: WeeklyService(row[1], row[2], row[3:]) for row in weeks.drop_nulls().iter_rows()}
    exceptions: dict[tuple[str, date], bool] = {row[:2]: row[2] for row in days.drop_nulls().iter_rows()}
    if not weekly and not exceptions:
        raise FormatError("its trips run on no day: add calendar.txt or calendar_dates.txt")
    return Calendar(_zone(feed), weekly, exceptions)


def _frequencies(feed: GtfsFeed, note: Note) -> dict[str, list[Departure]]:
    """An empty list for a trip whose rows are all unusable, since its stop times are then only a template."""
    rows = feed.table("frequencies", "trip_id", "start_time", "end_time", "headway_secs", "exact_times").with_columns(
        clock_seconds("start_time"), clock_seconds("end_time"), pl.col("headway_secs").cast(pl.Int32, strict=False)
    )
    starts, unusable = defaultdict[str, dict[int, Departure]](dict), 0
    for trip, first, end, headway, exact in rows.iter_rows():
        times = range(first, end, headway) if None not in (first, end, headway) and headway > 0 else range(0)
        times = times if len(times) <= _MOST_DEPARTURES else range(0)
        starts[trip] |= {start: Departure(start, by_headway=exact != "1") for start in times}
        unusable += not times
    if unusable:
        note(f"left out {counted(unusable, 'row')} of frequencies.txt with no or over {_MOST_DEPARTURES:,} departures")
    return {trip: sorted(departures.values()) for trip, departures in starts.items()}


def _never_going_back(times: Floats) -> Floats:
    """Some feeds write 00:05 for 24:05, and some have a stop's time a little before the last's. Blanks stay blank."""
    known = ~np.isnan(times)
    steps = np.diff(times[known], prepend=times[0])
    if (steps < 0).any():
        times[known] = np.maximum.accumulate(times[known] + DAY_S * np.cumsum(steps < -DAY_S / 2))
    return times


def _trips(feed: GtfsFeed, calls: pl.DataFrame, note: Note) -> list[ScheduledTrip]:
    queries, frequencies = trip_queries(feed), _frequencies(feed, note)
    runs = calls["trip_id"].rle().struct
    ends = runs.field("len").cum_sum().to_list()
    rows_of = dict(zip(runs.field("value").to_list(), map(slice, [0, *ends], ends, strict=False), strict=True))
    stop_ids, coordinates = calls["stop_id"], calls.select("stop_lon", "stop_lat").to_numpy()
    numbers = calls.select(pl.col("stop_id").rank("dense"), "stop_sequence").to_numpy(order="c")
    all_times = calls.select(pl.col("arrival", "departure").cast(pl.Float64)).to_numpy(order="c", writable=True)

    described = feed.table("trips", "trip_id", "service_id", "route_id", "direction_id", "block_id")
    trips, stop_lists, problems = [], dict[tuple[object, ...], StopList](), Counter[str]()
    for name, service, route, direction, block in described.unique("trip_id", keep="first", maintain_order=True).rows():
        rows = rows_of.get(name, slice(0))
        times = all_times[rows].ravel()
        if len(times) < 4 or np.isnan(times[0] + times[-1]):
            problems["without two stops, or without times at the first and last"] += 1
        elif name not in queries or not service or not route:
            problems["without a line, a route or a service"] += 1
        elif starts := frequencies.get(name, [Departure(int(_never_going_back(times)[1]))]):
            key = queries[name], route, direction, numbers[rows].tobytes()
            if key not in stop_lists:
                stops, sequences = stop_ids[rows].to_list(), numbers[rows, 1].tolist()
                way = {"0": 0, "1": 1}.get(direction)
                stop_lists[key] = StopList(queries[name], stops, coordinates[rows].copy(), sequences, route, way)
            times -= times[1]
            trips.append(ScheduledTrip(name, service, block, stop_lists[key], times[::2], times[1::2], starts))
    for problem, count in problems.items():
        note(f"left out {counted(count, 'trip')} {problem}")
    return trips
