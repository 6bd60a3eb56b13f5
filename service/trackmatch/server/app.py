"""The web application: the API, the feeds, the map and the health checks over one view."""

import threading
import time
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse
from fastapi.security import HTTPBearer

from trackmatch.map.drawing import drawn_object, drawn_route, drawn_routes, overview
from trackmatch.map.page import Tiles, live_page
from trackmatch.monitoring import UNHEALTHY_AFTER_S
from trackmatch.server.access import Access
from trackmatch.server.api import api_router
from trackmatch.server.feeds import feeds_router
from trackmatch.server.responses import ResponseSchemas, encoded_in_parts, json_response
from trackmatch.view.fleet import FleetView

_NOT_READY = "The server is still reading the topics."
_STUCK = "The loop that reads the topics is stuck."


def create_app(view: FleetView, access: Access, tiles: Tiles | None, stopping: threading.Event) -> FastAPI:
    """Streams end when `stopping` is set."""
    schemas, page = ResponseSchemas(), live_page(view.settings, tiles)
    # FastAPI's own documentation pages load their scripts from other sites, so they are turned off.
    app = FastAPI(
        title="trackmatch",
        version=version("trackmatch"),
        summary="Where objects are, which routes they follow, and when they will arrive.",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={RequestValidationError: _bad_parameter},
    )

    async def when_ready() -> None:
        if not view.is_ready:
            raise HTTPException(503, _NOT_READY, {"Retry-After": "2"})

    async def when_allowed(request: Request) -> None:
        access.check(request)
        await when_ready()

    public: dict[str, Any] = {"dependencies": [Depends(when_ready)], "responses": schemas.errors({503: _NOT_READY})}
    refusal = {401: "The token is missing or wrong."} if access.token else {403: "The Host header is not local."}
    # HTTPBearer only puts the token in the description; `when_allowed` checks it.
    described = [Depends(HTTPBearer(auto_error=False))] if access.token else []
    private: dict[str, Any] = {
        "dependencies": [Depends(when_allowed), *described],
        "responses": public["responses"] | schemas.errors(refusal),
    }
    app.include_router(api_router(view, schemas, stopping), **private)
    app.include_router(feeds_router(view, schemas), **(public if access.public_feeds else private))
    app.include_router(_map_router(view, tiles), **private)

    @app.get("/", include_in_schema=False)
    async def get_page() -> Response:
        """The page holds no data, so it needs no token. It asks for one."""
        return HTMLResponse(page)

    @app.get("/healthz", response_class=PlainTextResponse, responses=schemas.errors({503: _STUCK}))
    async def get_health() -> str:
        """Fails only if the process needs a restart, which it does not while Kafka is away."""
        if time.monotonic() - view.read_at > UNHEALTHY_AFTER_S:
            raise HTTPException(503, _STUCK)
        return "ok\n"

    @app.get("/readyz", response_class=PlainTextResponse, **public)
    async def get_readiness() -> str:
        """Answers once the view has been rebuilt from the topics, and goes on doing so while Kafka is away."""
        return "ok\n"

    description = app.openapi()
    description.setdefault("components", {}).setdefault("schemas", {}).update(schemas.components)
    return app


async def _bad_parameter(_: Request, error: RequestValidationError) -> Response:
    problem = error.errors()[0]
    reason = "there is no such parameter" if problem["type"] == "extra_forbidden" else problem["msg"]
    return JSONResponse({"detail": f"{problem['loc'][1]}: {reason}"}, 422)


def _map_router(view: FleetView, tiles: Tiles | None) -> APIRouter:
    """What the page asks for. It changes with the page, so it is not part of the API."""
    router = APIRouter(prefix="/map", include_in_schema=False)

    @router.get("/overview")
    def get_overview() -> Response:
        drawn = overview(view)
        return json_response(drawn | {"objects": encoded_in_parts(drawn["objects"], 500)})

    @router.get("/routes")
    def get_routes() -> Response:
        drawn = drawn_routes(view)
        drawn["routes"] = encoded_in_parts(drawn["routes"], 1)
        # The tiles' address often holds a key, so it is sent here and not with the page.
        return json_response(drawn | {"tiles": tiles and tiles._asdict()})

    @router.get("/object")
    def get_object(id: str) -> Response:
        return json_response(drawn_object(view, id))

    @router.get("/route")
    def get_route(id: str) -> Response:
        return json_response(drawn_route(view, id))

    return router
