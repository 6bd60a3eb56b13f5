"""Small views: some have been through the real matcher, and `depot` is made of written-out messages."""

import numpy as np

from stream_core.messages import Live, Match, Progress, Verdict
from trackmatch.arrivals.messages import Arrived, Eta, StopEta
from trackmatch.pipeline import Pipeline
from trackmatch.points import Points
from trackmatch.queries import Query
from trackmatch.settings import Settings
from trackmatch.view.fleet import FleetView

PLANAR = Settings(space="planar")


def fixes(ids, times, first, second):
    times, first, second = (np.array(column, float) for column in np.broadcast_arrays(times, first, second))
    unknown = np.full(len(times), np.nan)
    ids = [ids] * len(times) if isinstance(ids, str) else ids
    return Points(ids, times, first, second, unknown, unknown, np.zeros(len(times), bool))


def matched(settings, routes, *batches, live=False):
    view, pipeline = FleetView(settings, live=live), Pipeline(settings)
    for query in routes:
        pipeline.register(query)
        view.set_route(query)
    for points in batches:
        view.move(points)
        view.apply(pipeline.push(points))
    return view


def fork(**options):
    """Two planar routes that share 2 km, far from the origin as projected coordinates are, and an object per state."""
    x, y = 500_000, 4_000_000
    routes = [
        Query("straight", np.array([[x, y], [x + 4000, y]], float), {"name": "Straight on"}),
        Query("bent", np.array([[x, y], [x + 2000, y], [x + 2000, y + 2000]], float)),
    ]
    along = np.arange(0, 3601, 200)
    return matched(
        PLANAR,
        routes,
        fixes("ahead", along / 10, x + along, y),
        fixes("shared", along[:9] / 10, x + along[:9], y),
        fixes("strayed", along / 10, x + np.minimum(along, 1200), y - np.maximum(along - 1200, 0)),
        fixes("elsewhere", along[:3] / 10, x + along[:3], y + 1500),
        **options,
    )


def date_line():
    lon = (np.linspace(179.97, 180.005, 11) + 180) % 360 - 180
    ferry = Query("ferry", np.array([[179.97, -17.0], [-179.97, -17.0]]))
    return matched(Settings(), [ferry], fixes("boat", np.arange(11) * 40, -17.0, lon))


def report(name, time, lat, lon, following=(), progress=()):
    """`progress` has (query, metres along, metres beside) of a route 4 km long."""
    entries = [Progress(query, along, 4000 - along, offset) for query, along, offset in progress]
    matches = [Match(query, offset, 0.9, along) for query, along, offset in progress if query in following]
    return Live(
        name, time, lat=lat, lon=lon, window_m=1000, matches=matches, following=list(following), progress=entries
    )


def left(name, time, route="north", reason="detour"):
    return Verdict(name, time, [], [route], "left", reason=reason, progress_m=1000 if reason == "detour" else None)


def depot(start=0, live=True):
    """Two buses on a route with stops, one on a detour from it, a van on its plan, and a car with no route."""
    view = FleetView(Settings(), live=live)
    stops = [{"id": "mid", "name": "Middle", "lat": 47.027, "lon": 8}, {"id": "top", "lat": 47.036, "lon": 8}]
    view.set_route(Query("north", np.array([[8, 47], [8, 47.036]]), {"name": "Line 7 uphill", "stops": stops}))
    view.set_route(Query("round", np.array([[8.03, 47], [8.03, 47.036]]), {"objects": ["van/7"]}))
    steps = np.arange(10)
    view.move(fixes("bus-3", start + 10 * steps, 47.005 + 0.001 * steps, 8 - 0.002 * np.maximum(steps - 4, 0)))
    view.move(fixes("car", [start + 90], 47.03, 8.015))
    view.apply(
        [
            Verdict("bus-3", start, ["north"], [], "joined"),
            left("bus-3", start + 50),
            report("bus-3", start + 90, 47.014, 7.99, progress=[("north", 1000, 760)]),
            Verdict("bus-1", start + 20, ["north"], [], "joined"),
            report("bus-1", start + 90, 47.018, 8, ["north"], [("north", 2000, 5)]),
            report("bus-2", start + 90, 47.0045, 8, ["north"], [("north", 500, 5)]),
            report("van/7", start + 90, 47.009, 8.03, ["round"], [("round", 1000, 5)]),
            Arrived("bus-1", start + 30, "north", "low", start + 25),
        ]
    )
    for name, trip, due in ("bus-1", "t1", 190), ("bus-2", "t2", 340):
        ahead = [StopEta("mid", start + due, 2), StopEta("top", start + due + 100, 3)]
        timetable = {"trip": trip, "route": "7", "start_date": "20270102", "start_time": "08:00:00", "delay_s": 180}
        view.apply([Eta(id=name, time=start + 90, query="north", stops=ahead, **timetable)])
    return view
