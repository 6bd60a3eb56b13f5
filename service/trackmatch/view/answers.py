"""The view's objects, routes and stops in the shapes that the HTTP API gives. Each function takes the view's lock."""

from typing import Any

from msgspec import Struct

from stream_core.messages import Match, Progress, Verdict
from trackmatch.arrivals.messages import Eta
from trackmatch.view.fleet import FleetView
from trackmatch.view.objects import ObjectState, TrackedObject


class ObjectStatus(Struct, kw_only=True, omit_defaults=True, gc=False):
    """An object now. `time` and the position are its latest fix's; `progress` and `matches` are as of `reported`.

    `left` is the verdict that began the detour which it is on.
    """

    id: str
    state: ObjectState
    time: float | None = None
    lat: float | None = None
    lon: float | None = None
    x: float | None = None
    y: float | None = None
    following: list[str]
    plans: list[str]
    reported: float | None = None
    progress: list[Progress]
    matches: list[Match]
    left: Verdict | None = None
    eta: Eta | None = None


class RouteVehicle(Struct, omit_defaults=True, gc=False):
    """An object that follows a route or, with `on_detour`, has turned off it."""

    id: str
    state: ObjectState
    on_detour: bool
    progress_m: float | None = None


class RouteStatus(Struct, gc=False):
    """A registered query. Its vehicles are in the order of their progress, the foremost first."""

    id: str
    length_m: float
    properties: dict[str, Any]
    vehicles: list[RouteVehicle]


class ExpectedArrival(Struct, omit_defaults=True, gc=False):
    """The object `id` should reach the stop at `time`, as predicted at its fix of the time `predicted`."""

    id: str
    query: str
    time: float
    predicted: float
    trip: str | None = None
    delay_s: float | None = None


def object_status(view: FleetView, tracked: TrackedObject) -> ObjectStatus:
    with view.lock:
        report, trail = tracked.report, tracked.trail
        status = ObjectStatus(
            id=tracked.id,
            state=tracked.state,
            following=tracked.following,
            plans=view.plans_of(tracked),
            reported=report.time if report else None,
            progress=tracked.progress,
            matches=report.matches if report else [],
            left=tracked.left,
            eta=view.eta_of(tracked),
        )
        if trail and view.settings.curved:
            status.time, status.lat, status.lon = trail.time, trail.north, trail.east
        elif trail:
            status.time, status.x, status.y = trail.time, trail.east, trail.north
        return status


def route_status(view: FleetView, name: str) -> RouteStatus | None:
    with view.lock:
        if not (route := view.routes.get(name)):
            return None
        vehicles = []
        for tracked in map(view.objects.__getitem__, view.objects_by_route[name]):
            along = next((entry.progress_m for entry in tracked.progress if entry.query == name), None)
            vehicles.append(RouteVehicle(tracked.id, tracked.state, name not in tracked.following, along))
    vehicles.sort(key=lambda vehicle: (-(vehicle.progress_m or 0.0), vehicle.id))
    return RouteStatus(name, route.length_m, route.query.properties, vehicles)


def next_arrivals(view: FleetView, stop: str, route: str | None = None) -> list[ExpectedArrival]:
    """Soonest first. An object on a loop may be listed twice."""
    with view.lock:
        etas = [view.eta_of(view.objects[name]) for name in view.objects_by_stop[stop]]
    arrivals = [
        ExpectedArrival(eta.id, eta.query, ahead.time, eta.time, eta.trip, eta.delay_s)
        for eta in etas
        if eta and route in (None, eta.query)
        for ahead in eta.stops
        if ahead.stop == stop
    ]
    return sorted(arrivals, key=lambda arrival: (arrival.time, arrival.id))
