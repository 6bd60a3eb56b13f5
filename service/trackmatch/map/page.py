"""The page as one document. Its policy lets it reach nothing but its own server and the user's tile server."""

import math
import re
import secrets
from collections import defaultdict
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import NamedTuple

import msgspec

from stream_core.messages import Completed, Verdict
from stream_core.settings import MatchSettings
from trackmatch.errors import UserError
from trackmatch.map.drawing import Json, drawn_object, drawn_routes, overview
from trackmatch.view.fleet import FleetView
from trackmatch.view.objects import Event

MAX_STORED_POINTS = 1_000_000  # of all trails together, which is about 35 MB of page

_SCRIPTS = ("text.js", "lists.js", "cards.js", "camera.js", "painting.js", "canvas.js", "source.js", "main.js")
_TILE_URL = re.compile(r"(https?://[A-Za-z0-9.-]+(?::\d+)?)/(?=.*\{z\})(?=.*\{x\})(?=.*\{-?y\}).*")


class Tiles(NamedTuple):
    """A background of raster tiles, and the credit that their provider asks for."""

    url: str
    credit: str = ""

    @property
    def origin(self) -> str:
        if not (found := _TILE_URL.fullmatch(self.url)):
            raise UserError("--tiles needs an address like https://tiles.example.org/{z}/{x}/{y}.png")
        return found[1]


def live_page(settings: MatchSettings, tiles: Tiles | None = None) -> bytes:
    """A page that asks its server for the data."""
    if tiles and not settings.curved:
        raise UserError("tiles need latitudes and longitudes: leave --tiles out in planar space")
    return _render({"curved": settings.curved}, tiles.origin if tiles else "")


def write_page(view: FleetView, path: Path) -> None:
    """A page that holds all of the view. A route's vehicles are all that have followed it at some time."""
    objects = [drawn for name in view.objects if (drawn := drawn_object(view, name))]
    vehicles: dict[str, list[Json]] = defaultdict(list)
    for drawn in objects:
        for route in {*drawn["following"], *(name for event in drawn["events"] for name in _routes_driven(event))}:
            vehicles[route].append({"id": drawn["id"], "state": drawn["state"]})
    stored = {"routes": drawn_routes(view), "overview": overview(view), "objects": objects, "vehicles": vehicles}
    write_stored_page(path, view.settings, stored)


def _routes_driven(event: Event) -> list[str]:
    """Not those of an ambiguous verdict, since every route on a shared street is in one for a while."""
    if isinstance(event, Verdict) and len(event.following) == 1:
        return event.following
    return [event.query] if isinstance(event, Completed) else []


def write_stored_page(path: Path, settings: MatchSettings, stored: Json, *, of_trips: bool = False) -> None:
    """Thins the trails of `stored["objects"]` evenly if they have too many points in all."""
    total = sum(len(line) for drawn in stored["objects"] for line in drawn["trail"])
    if (stride := math.ceil(total / MAX_STORED_POINTS)) > 1:
        for drawn in stored["objects"]:
            drawn["trail"] = [[*line[:-1:stride], line[-1]] for line in drawn["trail"]]

    path.write_bytes(_render({"curved": settings.curved, "of_trips": of_trips, "stored": stored}))


def _render(given: Json, tile_origin: str = "") -> bytes:
    static = files(__package__) / "static"
    page = Template((static / "page.html").read_text("utf-8")).substitute(
        nonce=secrets.token_urlsafe(),
        tile_origin=tile_origin,
        style=(static / "page.css").read_text("utf-8"),
        # With "<" escaped, no id or property can close the element that holds it.
        given=msgspec.json.encode(given).decode().replace("<", "\\u003c"),
        script="\n".join((static / name).read_text("utf-8") for name in _SCRIPTS),
    )
    return page.encode()
