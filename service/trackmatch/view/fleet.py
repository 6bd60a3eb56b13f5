"""All objects and routes as they are now, built from queries, fixes and messages. It does no I/O.

`watch` uses only `apply`, so what needs numpy or the compiler is imported where it is first used.
"""

import heapq
import itertools
import math
import threading
import time
from collections.abc import Iterable, Iterator
from operator import attrgetter, itemgetter

lazy import numpy as np

from stream_core.messages import Live, Message, Trip, Verdict
from stream_core.settings import MAX_ID_LENGTH, MatchSettings
from trackmatch.arrivals.gtfs_realtime import MAX_AGE_S, RealtimeFeeds, allowed_age_s
from trackmatch.arrivals.messages import ArrivalMessage, Arrived, Eta
from trackmatch.view.index import AreaIndex, ReverseIndex
from trackmatch.view.objects import Event, TrackedObject
from trackmatch.view.trail import METRES_PER_DEGREE, Trail
lazy from stream_core.geometry.space import can_be_fixes
lazy from trackmatch.points import Points
lazy from trackmatch.queries import Query
lazy from trackmatch.view.routes import RouteLine

MAX_RECENT_EVENTS = 50
# These three limit a live view only.
MAX_OBJECTS = 100_000
MAX_OBJECT_EVENTS = 20
MAX_TRAIL_POINTS = 200

_STALLED_S = 15.0
_CHANGES_PER_LOCK = 100  # about half a millisecond's work, which is then the longest that a reader waits
_AGE_KEPT = 0.9  # of an object's `usual_age_s`, at each fix


class FleetView:
    """One thread writes to it. Others hold `lock` while they read, and keep it briefly.

    A view of files keeps whole trails, all events, and each object's state as of its last fix. A `live` one keeps the
    latest of them only, and clears an object's state when its trip ends.
    """

    def __init__(self, settings: MatchSettings, *, live: bool = False) -> None:
        self.settings, self.live = settings, live
        self.lock = threading.RLock()
        self.objects: dict[str, TrackedObject] = {}
        self.routes: dict[str, RouteLine] = {}
        self.plans: set[str] = set()  # the routes that belong to particular objects
        self.plans_by_object = ReverseIndex()
        self.objects_by_route = ReverseIndex()
        self.objects_by_stop = ReverseIndex()
        self.objects_by_area = AreaIndex(settings.window / (METRES_PER_DEGREE if settings.curved else 1))
        self.feeds = RealtimeFeeds()
        self.version = 0  # rises with every change to an object
        # They start from the clock, so that a page which is left open notices a restarted server.
        self.shared_routes_version = self.plans_version = time.time_ns() // 1000
        self.is_ready = True  # false while it is being rebuilt from the topics
        self.outage: str | None = None  # why nothing is coming in
        self.read_at = math.inf  # when the topics were last read, on the monotonic clock
        self.lacks_registry = False  # whether messages were skipped for want of a Schema Registry
        self._wrong_space = self._overflowed = False
        self._recent: list[tuple[float, Event]] = []

    @property
    def problem(self) -> str | None:
        """Why the view is out of date or incomplete, if it is."""
        if self.outage:
            return self.outage
        if time.monotonic() - self.read_at > _STALLED_S:
            return "The server has stopped reading the topics, so what is shown is out of date."
        if self.lacks_registry:
            return "Some matches are framed for a Schema Registry: give this command --schema-registry."
        if self._wrong_space:
            return f"The workers' space is not {self.settings.space}: give this command the same --space."
        return f"There are over {MAX_OBJECTS:,} objects, so some are left out." if self._overflowed else None

    def recent_events(self) -> list[Event]:
        """The latest events of all objects, newest first, without arrivals at stops."""
        return [event for _, event in reversed(self._recent)]

    def eta_of(self, tracked: TrackedObject) -> Eta | None:
        """Its ETAs, unless its trip has ended since, or fixes have long come in without new ones."""
        if not (eta := self.feeds.etas.get(tracked.id)) or (tracked.trip and tracked.trip.time >= eta.time):
            return None
        return None if tracked.trail and tracked.trail.time - eta.time > MAX_AGE_S else eta

    def max_age_s(self, name: str) -> float:
        """How old this object's data may be in the GTFS-realtime feeds."""
        return allowed_age_s(tracked.usual_age_s if (tracked := self.objects.get(name)) else 0.0)

    def plans_of(self, tracked: TrackedObject) -> list[str]:
        """Those that are valid at its latest fix."""
        plans = (self.routes[name].query for name in sorted(self.plans_by_object[tracked.id]))
        at = tracked.trail.time if tracked.trail else time.time()
        return [plan.id for plan in plans if (plan.valid_from or -math.inf) <= at <= (plan.valid_until or math.inf)]

    def set_route(self, query: Query) -> None:
        """Add or replace a route. Raises QueryError for one that a matcher would refuse."""
        route = RouteLine(query, self.settings)
        with self.lock:
            self.remove_route(query.id)
            self.routes[query.id] = route
            if query.objects is not None:
                self.plans.add(query.id)
            for name in query.objects or ():
                self.plans_by_object.add(name, query.id)
            self._count_route_change(query)

    def remove_route(self, name: str) -> None:
        with self.lock:
            if route := self.routes.pop(name, None):
                self.plans.discard(name)
                for owner in route.query.objects or ():
                    self.plans_by_object.remove(owner, name)
                self._count_route_change(route.query)

    def move(self, points: Points, heard_at: Iterable[float] | None = None) -> None:
        """Take in fixes. An object that matches nothing gets no reports, so only its fixes show where it is."""
        curved = self.settings.curved
        usable = can_be_fixes(points.first, points.second, curved=curved) & np.isfinite(points.time)
        usable &= ~(points.accuracy > self.settings.max_accuracy)
        east, north = (points.second, points.first) if curved else (points.first, points.second)
        fixes = zip(points.ids, east.tolist(), north.tolist(), points.time.tolist(), _or_now(heard_at), strict=False)
        for part in _in_parts(itertools.compress(fixes, usable.tolist())):
            with self.lock:
                for name, east_of, north_of, at, heard in part:
                    if tracked := self._touch(name, heard):
                        self._place(tracked, east_of, north_of, at)

    def apply(self, messages: Iterable[Message | ArrivalMessage], heard_at: Iterable[float] | None = None) -> None:
        """Take in messages of the matches and arrivals topics. `heard_at` has their wall-clock times, if not now."""
        for part in _in_parts(zip(messages, _or_now(heard_at), strict=False)):
            with self.lock:
                for message, heard in part:
                    if not (tracked := self._touch(message.id, 0.0 if _may_mean_silence(message) else heard)):
                        continue
                    if isinstance(message, Eta | Arrived):
                        self._apply_arrival(tracked, message)
                    else:
                        self._apply_match(tracked, message, heard)
                self._recent.sort(key=itemgetter(0))
                del self._recent[:-MAX_RECENT_EVENTS]

    def forget_silent(self, since: float) -> None:
        """Drop the objects that have not been heard since this time on the wall clock."""
        for part in _in_parts([tracked for tracked in self.objects.values() if tracked.heard_at < since]):
            with self.lock:
                self._forget(part)
        self._overflowed &= len(self.objects) > 0.8 * MAX_OBJECTS

    def _count_route_change(self, query: Query) -> None:
        if query.objects is None:
            self.shared_routes_version += 1
            return
        self.plans_version += 1
        for tracked in filter(None, map(self.objects.get, query.objects)):
            self.version = tracked.version = self.version + 1

    def _touch(self, name: str, heard_at: float) -> TrackedObject | None:
        """The object of this id, marked as changed. None if it is no id that a worker would take."""
        if (tracked := self.objects.get(name)) is None:
            if not 0 < len(name) <= MAX_ID_LENGTH:
                return None
            if self.live and len(self.objects) >= MAX_OBJECTS:
                self._overflowed = True
                self._forget(heapq.nsmallest(MAX_OBJECTS // 10, self.objects.values(), key=attrgetter("heard_at")))
            tracked = self.objects[name] = TrackedObject(name, heard_at)
        elif heard_at > tracked.heard_at:
            tracked.heard_at = heard_at
        self.version = tracked.version = self.version + 1
        return tracked

    def _forget(self, silent: list[TrackedObject]) -> None:
        for tracked in silent:
            del self.objects[tracked.id]
            self.objects_by_route.replace(tracked.id, tracked.routes, ())
            self.objects_by_stop.replace(tracked.id, self._stops_ahead(tracked), ())
            self.objects_by_area.discard(tracked.id)
            self.feeds.forget(tracked.id)
            self.version += 1

    def _place(self, tracked: TrackedObject, east: float, north: float, at: float) -> None:
        age_s = tracked.heard_at - (tracked.trail.time if tracked.trail else at)
        tracked.usual_age_s = min(max(age_s, _AGE_KEPT * tracked.usual_age_s), MAX_AGE_S)
        if tracked.trail:
            tracked.trail.extend(east, north, at)
        else:
            tracked.trail = Trail(east, north, at, self.settings, MAX_TRAIL_POINTS if self.live else math.inf)
        self.objects_by_area.place(tracked.id, tracked.trail.east, tracked.trail.north)

    def _apply_match(self, tracked: TrackedObject, message: Message, heard_at: float) -> None:
        routes = tracked.routes
        if isinstance(message, Live):
            east, north = (message.lon, message.lat) if self.settings.curved else (message.x, message.y)
            self._wrong_space = east is None or north is None
            if east is not None and north is not None and (not tracked.trail or message.time > tracked.trail.time):
                self._place(tracked, east, north, message.time)
            tracked.take_report(message, self.settings.max_distance)
        else:
            if isinstance(message, Verdict):
                tracked.take_verdict(message)
            elif isinstance(message, Trip):
                tracked.end_trip(message, keep_state=not self.live)
            self._keep_event(tracked.events, message)
            # At the end of a file every trip ends in silence, and those events would push out all others.
            if self.live or not _may_mean_silence(message):
                self._recent.append((heard_at if self.live else message.time, message))
        self.objects_by_route.replace(tracked.id, routes, tracked.routes)

    def _apply_arrival(self, tracked: TrackedObject, message: ArrivalMessage) -> None:
        stops = self._stops_ahead(tracked)
        self.feeds.apply(message)
        self.objects_by_stop.replace(tracked.id, stops, self._stops_ahead(tracked))
        if isinstance(message, Arrived):
            self._keep_event(tracked.arrivals, message)

    def _stops_ahead(self, tracked: TrackedObject) -> list[str]:
        eta = self.feeds.etas.get(tracked.id)
        return [ahead.stop for ahead in eta.stops] if eta else []

    def _keep_event(self, events: list[tuple[int, Event]], event: Event) -> None:
        events.append((self.version, event))
        if self.live:
            del events[:-MAX_OBJECT_EVENTS]


def _in_parts[Item](items: Iterable[Item]) -> Iterator[list[Item]]:
    """It yields to other threads between parts. A lock is not fair, so its holder would otherwise take it again."""
    remaining = iter(items)
    while part := list(itertools.islice(remaining, _CHANGES_PER_LOCK)):
        yield part
        if len(part) == _CHANGES_PER_LOCK:
            time.sleep(0)


def _may_mean_silence(message: Message | ArrivalMessage) -> bool:
    """Such a message is no sign that the object is still there."""
    return message.reason == "silence" if isinstance(message, Trip) else isinstance(message, Eta) and not message.stops


def _or_now(heard_at: Iterable[float] | None) -> Iterable[float]:
    return itertools.repeat(time.time()) if heard_at is None else heard_at
