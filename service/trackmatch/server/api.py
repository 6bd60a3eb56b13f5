"""The JSON endpoints under /v1.

One that looks up an id is a coroutine, which is quickest. One that walks all objects is a plain function, which
FastAPI runs in a thread, so that it does not hold up the others.
"""

import threading
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, get_args

from fastapi import APIRouter, HTTPException, Path, Query, Response
from fastapi.responses import StreamingResponse
from msgspec import Struct
from msgspec.structs import asdict
from starlette.convertors import PathConvertor, register_url_convertor

from trackmatch.server.changes import stream_changes
from trackmatch.server.responses import ResponseSchemas, json_response
from trackmatch.server.selection import DEFAULT_PAGE, ObjectFilter, PagedObjectFilter, PageLimit, Paging
from trackmatch.view.answers import (
    ExpectedArrival,
    ObjectStatus,
    RouteStatus,
    next_arrivals,
    object_status,
    route_status,
)
from trackmatch.view.fleet import FleetView
from trackmatch.view.objects import Event, ObjectState, TrackedObject

Endpoint = Callable[..., Any]
Id = Annotated[str, Path(min_length=1, description="Percent-encoded. It may hold slashes.")]


class _AnyText(PathConvertor):
    regex = r"[\s\S]+"  # Starlette's own stops at a line break, and an id may hold any character


register_url_convertor("text", _AnyText())


class ObjectPage(Struct):
    """In the order of their ids. `total` counts all pages, and `next` is null on the last."""

    objects: list[ObjectStatus]
    total: int
    next: str | None


class RoutePage(Struct):
    """In the order of their ids. `total` counts all pages, and `next` is null on the last."""

    routes: list[RouteStatus]
    total: int
    next: str | None


class RouteWithLine(RouteStatus):
    """A route with its line, as [lon, lat] or [x, y]."""

    coordinates: list[list[float]]


class ObjectEvents(Struct):
    """Oldest first."""

    events: list[Event]


class StopArrivals(Struct):
    """Soonest first."""

    arrivals: list[ExpectedArrival]


class FleetSummary(Struct):
    """`problem` says why the answers are out of date or incomplete, and is null when all is well."""

    objects: int
    routes: int
    states: dict[ObjectState, int]
    problem: str | None


def _found[Found](value: Found | None, what: str) -> Found:
    if value is None:
        raise HTTPException(404, f"No {what} has that id.")
    return value


def api_router(view: FleetView, schemas: ResponseSchemas, stopping: threading.Event) -> APIRouter:
    router = APIRouter(prefix="/v1", responses=schemas.errors({422: "A parameter is unknown or has a bad value."}))

    def get(path: str, kind: type) -> Callable[[Endpoint], Endpoint]:
        missing = schemas.errors({404: "There is none with that id."} if "{" in path else {})
        return router.get(path, responses={200: schemas.describe(kind), **missing})

    def tracked_object(name: str) -> TrackedObject:
        return _found(view.objects.get(name), "object")

    @get("/status", FleetSummary)
    def get_status() -> Response:
        """How many objects are in each state, and whether the answers are current."""
        states = Counter(tracked.state for tracked in ObjectFilter().select(view))
        by_state = {state: states[state] for state in get_args(ObjectState)}
        return json_response(FleetSummary(states.total(), len(view.routes), by_state, view.problem))

    @get("/objects", ObjectPage)
    def list_objects(wanted: Annotated[PagedObjectFilter, Query()]) -> Response:
        """The objects that pass all the given filters."""
        chosen = {tracked.id: tracked for tracked in wanted.select(view)}
        names, after = wanted.page_of(chosen)
        return json_response(ObjectPage([object_status(view, chosen[name]) for name in names], len(chosen), after))

    @get("/objects/{id:text}", ObjectStatus)
    async def get_object(id: Id) -> Response:
        """Where an object is, what it follows, how far along it is, and its ETAs."""
        return json_response(object_status(view, tracked_object(id)))

    @get("/events/{id:text}", ObjectEvents)
    async def get_events(id: Id) -> Response:
        """An object's latest verdicts, completions, ends of trips and arrivals at stops."""
        with view.lock:
            return json_response(ObjectEvents(tracked_object(id).events_between()))

    @get("/routes", RoutePage)
    def list_routes(paging: Annotated[Paging, Query()]) -> Response:
        """The registered queries, plans included, each with its vehicles."""
        with view.lock:
            known = list(view.routes)
        names, after = paging.page_of(known)
        routes = [route for name in names if (route := route_status(view, name))]
        return json_response(RoutePage(routes, len(known), after))

    @get("/routes/{id:text}", RouteWithLine)
    def get_route(id: Id) -> Response:
        """A route with its vehicles and its line."""
        with view.lock:
            status, route = _found(route_status(view, id), "route"), view.routes[id]
        return json_response(asdict(status) | {"coordinates": route.encoded_line})

    @router.get("/stops/{id:text}", responses={200: schemas.describe(StopArrivals)})
    def get_stop(
        id: Id,
        route: Annotated[str | None, Query(description="Only objects on this route.")] = None,
        limit: Annotated[PageLimit, Query()] = DEFAULT_PAGE,
    ) -> Response:
        """The next arrivals at a stop. Stops are known from ETAs only, so an unknown id gives an empty list."""
        return json_response(StopArrivals(next_arrivals(view, id, route)[:limit]))

    stream: dict[str, Any] = {"description": "An endless stream.", "content": {"text/event-stream": {}}}

    @router.get("/changes", response_class=StreamingResponse, responses={200: stream})
    async def get_changes(wanted: Annotated[ObjectFilter, Query()]) -> Response:
        """Server-sent events: `reset`, an `object` for each that passes the filters, `status`, and then the changes.

        An object that changes is sent whole again, after its new `verdict`, `completed`, `trip` and `arrived` events.
        `gone` names one that has fallen silent or no longer passes the filters.
        """
        changes = stream_changes(view, wanted, stopping)
        return StreamingResponse(changes, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})

    return router
