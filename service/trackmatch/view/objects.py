"""What is known about one object, and how each message changes that."""

import math
from dataclasses import dataclass, field
from typing import Literal

from stream_core.messages import Completed, Live, Progress, Trip, Verdict
from trackmatch.arrivals.messages import Arrived
from trackmatch.view.trail import Trail

ObjectState = Literal["following", "ambiguous", "off_route", "finished", "no_route"]
Event = Verdict | Completed | Trip | Arrived


@dataclass(slots=True)
class TrackedObject:
    id: str
    heard_at: float  # on the wall clock, whatever the times of its fixes
    version: int = 0  # the view's version when this last changed
    trail: Trail | None = None  # None until a position is known
    usual_age_s: float = 0.0  # how old its latest fix gets before the next is heard, as a peak that fades
    state: ObjectState = "no_route"
    following: list[str] = field(default_factory=list)
    report: Live | None = None
    left: Verdict | None = None  # the verdict that began the detour which it is on
    trip: Trip | None = None  # from the end of a trip until the next one reports
    # Each event has the view's version with it. Arrivals are kept apart, or they would push out the rarer events.
    events: list[tuple[int, Event]] = field(default_factory=list)
    arrivals: list[tuple[int, Event]] = field(default_factory=list)

    @property
    def progress(self) -> list[Progress]:
        return self.report.progress if self.report else []

    @property
    def routes(self) -> list[str]:
        """Those that it follows, and those that it is on a detour from."""
        return self.following + self.left.previous if self.left else self.following

    def events_between(self, after: int = 0, until: float = math.inf) -> list[Event]:
        """Those that came between two versions of the view, in the order of their times."""
        events = [event for version, event in self.events + self.arrivals if after < version <= until]
        return sorted(events, key=lambda event: event.time)

    def take_report(self, report: Live, max_distance: float) -> None:
        self._leave_ended_trip()
        self.report, self.following = report, report.following
        if self.left and report.following:
            came_back = set(self.left.previous) & set(report.following)
            if came_back or not any(entry.query in self.left.previous for entry in report.progress):
                self.left = None
        # Progress along a route that it does not follow is progress along its plan, or the route of a detour.
        is_astray = bool(report.progress) and all(entry.offset_m > max_distance for entry in report.progress)
        if report.following or self.state != "finished":
            self._set_state("off_route" if self.left or is_astray else "no_route")

    def take_verdict(self, verdict: Verdict) -> None:
        self._leave_ended_trip()
        self.following = verdict.following
        if begins_detour(verdict):
            self.left = verdict
        elif self.left and (verdict.detour or verdict.reason or set(self.left.previous) & set(verdict.following)):
            self.left = None
        self._set_state("off_route" if self.left else "finished" if verdict.reason == "finished" else "no_route")

    def end_trip(self, trip: Trip, keep_state: bool) -> None:
        self._leave_ended_trip()
        self.trip = trip
        if not keep_state:
            self.state, self.following, self.report, self.left = "finished", [], None, None

    def _leave_ended_trip(self) -> None:
        if self.trip:
            self.state, self.following, self.report, self.left, self.trip = "no_route", [], None, None, None

    def _set_state(self, without_route: ObjectState) -> None:
        self.state = without_route if not self.following else "following" if len(self.following) == 1 else "ambiguous"


def begins_detour(verdict: Verdict) -> bool:
    """Workers of release 0.1.0 give no reason for leaving, so theirs are all taken for detours."""
    return verdict.reason == "detour" or (verdict.change == "left" and verdict.reason is None)
