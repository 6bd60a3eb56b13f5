"""A made-up town in metres east and north of a point in Berlin, with GTFS feeds and vehicles to drive in it."""

import csv
import io
import math
import zipfile
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from trackmatch.arrivals.gtfs import read_timetable
from trackmatch.arrivals.messages import Arrived, Eta
from trackmatch.arrivals.pipeline import ArrivalPipeline
from trackmatch.formats.common.options import Reading
from trackmatch.formats.routes.read import read_routes
from trackmatch.points import Points
from trackmatch.queries import Query
from trackmatch.settings import Settings

METRES_PER_DEGREE = 6_371_008.8 * math.pi / 180
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

# Line 1 runs 6 km east and back, with a stop each kilometre: E0 to E6, and W0 to W6. Its buses do 10 m/s.
EAST, WEST = [(0, 0), (6000, 0)], [(6000, 0), (0, 0)]
SHAPES = {"east": EAST, "west": WEST}
STOPS = {f"E{n}": (1000 * n, -5) for n in range(7)} | {f"W{n}": (6000 - 1000 * n, 5) for n in range(7)}


def at(text):
    """A local time as epoch seconds. Without a date it is on Monday, 3 June 2024."""
    text = text if " " in text else f"2024-06-03 {text}"
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo("Europe/Berlin")).timestamp()


def lat_lon(east, north):
    return 52.5 + north / METRES_PER_DEGREE, 13.4 + east / METRES_PER_DEGREE / math.cos(math.radians(52.5))


def clock(seconds):
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def trip(name, start, shape="east", stops=None, link_s=100, times=None, **columns):
    """`start` is H:MM. `times` replaces those of some stops with a pair of texts."""
    hours, minutes = map(int, start.split(":"))
    stops = stops or [f"{shape[0].upper()}{n}" for n in range(7)]
    usual = [(clock(3600 * hours + 60 * minutes + link_s * n),) * 2 for n in range(len(stops))]
    calls = [
        dict(zip(("arrival_time", "departure_time"), (times or {}).get(stop, pair), strict=True))
        | {"trip_id": name, "stop_id": stop, "stop_sequence": 10 * n + 10}
        for n, (stop, pair) in enumerate(zip(stops, usual, strict=True))
    ]
    row = {"trip_id": name, "route_id": "1", "service_id": "daily", "shape_id": shape, "block_id": ""}
    return row | {"direction_id": int(shape == "west")} | columns, calls


def weekly(service, days="1111111", first="20200101", last="20991231"):
    return {"service_id": service, "start_date": first, "end_date": last} | dict(zip(WEEKDAYS, days, strict=True))


def write_feed(folder, trips, shapes=SHAPES, stops=STOPS, **tables):
    tables = {
        "agency": [{"agency_name": "Town", "agency_url": "https://example.org", "agency_timezone": "Europe/Berlin"}],
        "calendar": [weekly("daily")],
        "routes": [{"route_id": route, "route_type": 3} for route in sorted({row["route_id"] for row, _ in trips})],
        "trips": [row for row, _ in trips],
        "stop_times": [call for _, calls in trips for call in calls],
        "stops": [
            dict(zip(("stop_id", "stop_lat", "stop_lon"), (name, *lat_lon(*place)), strict=True))
            for name, place in stops.items()
        ],
        "shapes": [
            dict(zip(("shape_pt_lat", "shape_pt_lon"), lat_lon(*place), strict=True))
            | {"shape_id": name, "shape_pt_sequence": n}
            for name, line in shapes.items()
            for n, place in enumerate(line)
        ],
    } | tables
    with zipfile.ZipFile(path := folder / "gtfs.zip", "w") as feed:
        for name, rows in tables.items():
            if rows:
                writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
                writer.writeheader()
                writer.writerows(rows)
                feed.writestr(f"{name}.txt", text.getvalue())
    return path


def route(name, line, stops=None, **properties):
    """`stops` maps ids to places."""
    if stops:
        properties["stops"] = [
            dict(zip(("id", "lat", "lon"), (stop, *lat_lon(*place)), strict=True)) for stop, place in stops.items()
        ]
    return Query(name, np.array([lat_lon(*place)[::-1] for place in line]), properties)


def drive(name, line, start, speed=10.0, every=20, pauses=None, **fields):
    """Fixes from the start of a line to its end. `pauses` maps metres along it to seconds of standing there."""
    line = np.array(line, float)
    metres = np.append(0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum())
    moments, waited = [(0.0, 0.0)], 0.0
    for place, seconds in sorted((pauses or {}).items()):
        moments += [(place / speed + waited, place), (place / speed + waited + seconds, place)]
        waited += seconds
    moments.append((metres[-1] / speed + waited, metres[-1]))
    elapsed = np.arange(0, moments[-1][0] + every - 1e-6, every)
    along = np.interp(elapsed, *zip(*moments, strict=True))
    lats, lons = lat_lon(*(np.interp(along, metres, axis) for axis in line.T))
    return [
        {"id": name, "time": start + seconds, "lat": lat, "lon": lon} | fields
        for seconds, lat, lon in zip(elapsed.tolist(), lats.tolist(), lons.tolist(), strict=True)
    ]


def in_time_order(fixes):
    return sorted(fixes, key=lambda fix: fix["time"])


def points_of(fixes):
    time, lat, lon = (np.array([fix[name] for fix in fixes], float) for name in ("time", "lat", "lon"))
    unknown, ends = np.full(len(fixes), np.nan), np.array([fix.get("end", False) for fix in fixes])
    return Points([fix["id"] for fix in fixes], time, lat, lon, unknown, unknown, ends, [f.get("trip") for f in fixes])


def new_pipeline(source, **options):
    """`source` is a list of queries, or the path of a feed."""
    is_feed = not isinstance(source, list)
    pipeline = ArrivalPipeline(Settings(), read_timetable(source, Reading(), print) if is_feed else None, **options)
    for query in read_routes(source, Reading(), True, print) if is_feed else source:
        pipeline.register(query)
    return pipeline


def predict(source, fixes, **options):
    return new_pipeline(source, **options).push(points_of(in_time_order(fixes)))


def arrivals(messages, name=None):
    return [message for message in messages if isinstance(message, Arrived) and name in (None, message.id)]


def etas(messages, name=None):
    """Those that have stops."""
    return [m for m in messages if isinstance(m, Eta) and m.stops and name in (None, m.id)]


def eta_at(messages, name, time):
    """The object's latest `eta` message at that time."""
    return [m for m in messages if isinstance(m, Eta) and m.id == name and m.time <= time][-1]


def trips_of(messages, name):
    """The trips in an object's ETAs, each once for each spell."""
    trips = [eta.trip for eta in etas(messages, name)]
    return [trip for trip, before in zip(trips, ["", *trips], strict=False) if trip != before]
