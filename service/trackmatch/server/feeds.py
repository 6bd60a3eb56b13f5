"""The two GTFS-realtime feeds."""

import asyncio
import time
from collections.abc import Callable
from email.utils import formatdate
from typing import Any

from fastapi import APIRouter, HTTPException, Response

from trackmatch.arrivals.gtfs_realtime import VehicleFix
from trackmatch.errors import UserError
from trackmatch.server.responses import ResponseSchemas
from trackmatch.view.fleet import FleetView

_PROTOBUF = "application/x-protobuf"
_LEAST_REUSE_S = 1.0
_REUSE_PER_BUILD_TIME = 5  # so that no number of clients can make a feed take more than a sixth of the time


class _CachedFeed:
    def __init__(self, build: Callable[[float], bytes]) -> None:
        self._build, self._lock = build, asyncio.Lock()
        self._content, self._built_at, self._expires = b"", 0.0, 0.0

    async def response(self) -> Response:
        async with self._lock:
            if (started := time.monotonic()) >= self._expires:
                self._built_at = time.time()
                try:
                    self._content = await asyncio.to_thread(self._build, self._built_at)
                except UserError as error:
                    raise HTTPException(501, str(error)) from None
                now = time.monotonic()
                self._expires = now + max(_LEAST_REUSE_S, _REUSE_PER_BUILD_TIME * (now - started))
        modified = {"Last-Modified": formatdate(self._built_at, usegmt=True)}
        return Response(self._content, media_type=_PROTOBUF, headers=modified)


def _vehicle_positions(view: FleetView, now: float) -> bytes:
    if not view.settings.curved:
        raise UserError("GTFS-realtime needs latitudes and longitudes, and this server's space is planar")
    with view.lock:
        feeds, objects = view.feeds.copy(), list(view.objects.values())

    def is_transit(name: str) -> bool:
        """A van on a plan of its own does not belong in a feed that may be public."""
        return not view.plans_by_object[name] or bool((eta := feeds.etas.get(name)) and eta.trip)

    fixes = (VehicleFix(each.id, at.time, at.north, at.east) for each in objects if (at := each.trail))
    return feeds.vehicle_positions((fix for fix in fixes if is_transit(fix.id)), now, view.max_age_s)


def _trip_updates(view: FleetView, now: float) -> bytes:
    with view.lock:
        feeds = view.feeds.copy()
    return feeds.trip_updates(now, view.max_age_s)


def feeds_router(view: FleetView, schemas: ResponseSchemas) -> APIRouter:
    feed: dict[str, Any] = {"description": "A FeedMessage.", "content": {_PROTOBUF: {}}}
    missing = schemas.errors({501: "The gtfs-realtime extra is not installed, or the space is planar."})
    router = APIRouter(prefix="/gtfs-realtime", default_response_class=Response, responses={200: feed, **missing})
    positions = _CachedFeed(lambda now: _vehicle_positions(view, now))
    updates = _CachedFeed(lambda now: _trip_updates(view, now))

    @router.get("/vehicle-positions.pb")
    async def get_vehicle_positions() -> Response:
        """Each vehicle's latest position, with its trip if that is known."""
        return await positions.response()

    @router.get("/trip-updates.pb")
    async def get_trip_updates() -> Response:
        """The ETAs of each vehicle whose scheduled trip is known."""
        return await updates.response()

    return router
