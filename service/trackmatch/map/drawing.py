"""What the page draws, taken from a view. A position is [east, north]: longitude and latitude, or x and y."""

from typing import Any

from msgspec.structs import asdict

from stream_core.messages import Match, Verdict
from trackmatch.view.answers import object_status, route_status
from trackmatch.view.fleet import FleetView
from trackmatch.view.objects import TrackedObject
from trackmatch.view.routes import RouteLine

Json = dict[str, Any]

# With more plans than this, a live page gets each only when it is selected. Fleets replace plans all the time.
MAX_DRAWN_PLANS = 200
_SHOWN_APART = ("objects", "stops")


def overview(view: FleetView) -> Json:
    """Each object as [id, east, north, state, route, when it left that route], and the latest events."""
    with view.lock:
        objects = list(view.objects.values())
        summary = {"routes_version": _routes_version(view), "route_count": len(view.routes), "problem": view.problem}
        events = view.recent_events()
    return summary | {"objects": [_row(tracked) for tracked in objects if tracked.trail], "events": events}


def drawn_routes(view: FleetView) -> Json:
    with view.lock:
        version, routes = _routes_version(view), [route for name, route in view.routes.items() if _is_drawn(view, name)]
    return {"version": version, "routes": list(map(route_shape, routes))}


def drawn_object(view: FleetView, name: str) -> Json | None:
    """Its status, trail and events. `extra_routes` has those of its routes that `drawn_routes` leaves out."""
    with view.lock:
        if not (tracked := view.objects.get(name)) or not (trail := tracked.trail):
            return None
        status, window_m = object_status(view, tracked), tracked.report.window_m if tracked.report else 0.0
        named = {*tracked.routes, *status.plans, *(entry.query for entry in status.matches)}
        routes = {name: view.routes[name] for name in named if name in view.routes}
        undrawn = [route for name, route in routes.items() if not _is_drawn(view, name)]
        history: Json = {
            "position": (trail.east, trail.north),
            "trail": trail.lines(),
            "events": tracked.events_between(),
        }
        history["turn_offs"] = _turn_offs(view, tracked)
    matches = [_with_stretch(match, window_m, routes.get(match.query)) for match in status.matches]
    return asdict(status) | history | {"matches": matches, "extra_routes": list(map(route_shape, undrawn))}


def drawn_route(view: FleetView, name: str) -> Json | None:
    """Its vehicles, and its shape if `drawn_routes` leaves that out."""
    with view.lock:
        if not (status := route_status(view, name)):
            return None
        undrawn = [] if _is_drawn(view, name) else [view.routes[name]]
    return {"id": name, "vehicles": status.vehicles, "extra_routes": list(map(route_shape, undrawn))}


def route_shape(route: RouteLine) -> Json:
    query = route.query
    stops = [
        {
            "id": stop.id,
            "name": given.get("name"),
            "position": (stop.x, stop.y) if stop.lon is None else (stop.lon, stop.lat),
        }
        for stop, given in zip(query.stops or (), query.properties["stops"] if query.stops else (), strict=True)
    ]
    return {
        "id": query.id,
        "line": route.encoded_line,
        "length_m": route.length_m,
        "plan_of": query.objects,
        "stops": stops,
        "properties": {name: value for name, value in query.properties.items() if name not in _SHOWN_APART},
    }


def _row(tracked: TrackedObject) -> tuple[object, ...]:
    trail, left, following = tracked.trail, tracked.left, tracked.following
    assert trail
    routes, since = (left.previous, left.time) if left and not following else (following, None)
    return tracked.id, trail.east, trail.north, tracked.state, routes[0] if routes else None, since


def _draws_plans(view: FleetView) -> bool:
    return not view.live or len(view.plans) <= MAX_DRAWN_PLANS


def _is_drawn(view: FleetView, name: str) -> bool:
    return name not in view.plans or _draws_plans(view)


def _routes_version(view: FleetView) -> str:
    return f"{view.shared_routes_version}/{view.plans_version if _draws_plans(view) else ''}"


def _turn_offs(view: FleetView, tracked: TrackedObject) -> list[tuple[float, list[float]]]:
    """The time of each verdict that began a detour, and the place on the route where the object turned off before."""
    return [
        (event.time, route.line(event.progress_m, event.progress_m)[0])
        for _, event in tracked.events
        if isinstance(event, Verdict) and event.progress_m is not None and len(event.previous) == 1
        if (route := view.routes.get(event.previous[0]))
    ]


def _with_stretch(match: Match, window_m: float, route: RouteLine | None) -> Json:
    """The stretch of its route that matched: the window's length, up to `progress_m`."""
    start_m = max(match.progress_m - window_m, 0.0)
    return asdict(match) | {"start_m": start_m, "stretch": route.line(start_m, match.progress_m) if route else []}
