"""What the map shows, built from queries, fixes and messages. Its size is bounded, and any thread may use it."""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal

import msgspec
import numpy as np

from stream_core import Live, MatchSettings, Message, Trip, Verdict
from stream_core.geometry.space import can_be_fixes
from stream_core.settings import MAX_ID_LENGTH
from trackmatch.map.routes import Route
from trackmatch.map.trail import Trail
from trackmatch.points import Points
from trackmatch.queries import Query

MAX_OBJECTS = 20_000
MAX_EVENTS = 50

State = Literal["following", "ambiguous", "off_route", "no_verdict"]
Json = dict[str, Any]


@dataclass(slots=True)
class _Object:
    trail: Trail
    heard_at: float
    following: list[str] | None = None  # None before the first verdict or report
    report: Live | None = None
    trip: Trip | None = None  # once it has ended, until the next one reports

    def take(self, message: Message) -> None:
        if isinstance(message, Live | Verdict):
            self.following, self.trip = message.following, None
        if isinstance(message, Live):
            self.report = message
        if isinstance(message, Trip):
            if self.trip or self.following is None:  # no route was near enough for a single report
                self.following, self.report = [], None
            self.trip = message


class Scene:
    """A `live` scene drops an object's verdict when its trip ends. One of files, where all trips end, keeps it."""

    def __init__(self, settings: MatchSettings, *, live: bool = False) -> None:
        self.settings, self.live = settings, live
        self.outage: str | None = None  # why nothing is coming in
        self._misfit: str | None = None
        self._lock = threading.RLock()
        self._routes: dict[str, Route] = {}
        self._routes_version = time.time_ns() // 1000  # so that a page left open notices a restarted server
        self._objects: dict[str, _Object] = {}
        self._events: list[Message] = []

    def set_route(self, query: Query) -> None:
        """Add or replace a route. Raises QueryError for one that a matcher would refuse."""
        route = Route(query, self.settings)
        with self._lock:
            self._routes[query.id] = route
            self._routes_version += 1

    def remove_route(self, name: str) -> None:
        with self._lock:
            self._routes_version += self._routes.pop(name, None) is not None

    def move(self, points: Points) -> None:
        """Take in fixes. An object that matches nothing gets no reports, so only its fixes can show where it is."""
        curved = self.settings.curved
        usable = can_be_fixes(points.first, points.second, curved=curved) & np.isfinite(points.time)
        usable &= ~(points.accuracy > self.settings.max_accuracy)
        east, north = (points.second, points.first) if curved else (points.first, points.second)
        rows = np.flatnonzero(usable)
        fixes = zip(rows.tolist(), east[rows].tolist(), north[rows].tolist(), points.time[rows].tolist(), strict=True)
        with self._lock:
            for row, *fix in fixes:
                self._place(points.ids[row], *fix)

    def apply(self, messages: Iterable[Message]) -> None:
        with self._lock:
            for message in messages:
                if isinstance(message, Live):
                    self._place_reported(message)
                # The end of a file silences every object, which would crowd all other events out.
                elif self.live or not (isinstance(message, Trip) and message.reason == "silence"):
                    self._events.append(message)
                if seen := self._objects.get(message.id):
                    seen.take(message)
            # A file's objects fall silent in turn, which completes passes from long before its end.
            if not self.live:
                self._events.sort(key=attrgetter("time"))
            del self._events[:-MAX_EVENTS]

    def forget_silent(self, since: float) -> None:
        """Drop the objects that have not been heard since this time on the monotonic clock."""
        with self._lock:
            self._objects = {name: seen for name, seen in self._objects.items() if seen.heard_at >= since}

    def routes(self) -> Json:
        with self._lock:
            version, routes = self._routes_version, list(self._routes.items())
        drawn = [{"id": name, "line": route.line(), "properties": route.properties} for name, route in routes]
        return {"version": version, "routes": drawn}

    def overview(self) -> Json:
        """Each object as [id, east, north, state], and the latest events, newest first."""
        with self._lock:
            objects = [(name, o.trail.east, o.trail.north, self._state(o)) for name, o in self._objects.items()]
            return {
                "routes_version": self._routes_version,
                "objects": objects,
                "is_full": len(objects) >= MAX_OBJECTS,
                "events": self._events[::-1],
                "problem": self.outage or self._misfit,
            }

    def detail(self, name: str) -> Json | None:
        """An object's trail, and its latest report's matches, each with the stretch of its route that matched."""
        with self._lock:
            if not (seen := self._objects.get(name)):
                return None
            return {
                "id": name,
                "position": (seen.trail.east, seen.trail.north),
                "time": seen.trail.time,
                "state": self._state(seen),
                "following": seen.following or [],
                "trail": seen.trail.lines(),
                "reported": seen.report and seen.report.time,
                "matches": self._matches(seen.report) if seen.report else [],
                "trip": seen.trip,
            }

    def _place(self, name: str, east: float, north: float, at: float) -> None:
        if seen := self._objects.get(name):
            seen.trail.extend(east, north, at)
            seen.heard_at = time.monotonic()
        elif len(self._objects) < MAX_OBJECTS and len(name) <= MAX_ID_LENGTH:
            self._objects[name] = _Object(Trail(east, north, at, self.settings), time.monotonic())

    def _place_reported(self, report: Live) -> None:
        east, north = (report.lon, report.lat) if self.settings.curved else (report.x, report.y)
        seen = self._objects.get(report.id)
        if east is None or north is None:
            self._misfit = f"The workers' space is not {self.settings.space}: give the map the same --space."
        elif not seen or report.time > seen.trail.time:
            self._place(report.id, east, north, report.time)

    def _state(self, seen: _Object) -> State:
        if seen.following is None or (seen.trip and self.live) or not self.settings.verdicts:
            return "no_verdict"
        return "off_route" if not seen.following else "following" if len(seen.following) == 1 else "ambiguous"

    def _matches(self, report: Live) -> list[Json]:
        matches = []
        for match in report.matches:
            route, start_m = self._routes.get(match.query), max(match.progress_m - report.window_m, 0.0)
            stretch = route.line(start_m, match.progress_m) if route else []
            matches.append(msgspec.structs.asdict(match) | {"start_m": start_m, "stretch": stretch})
        return matches
