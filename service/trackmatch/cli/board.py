"""The table that `watch` and `demo` show on a terminal: a row for each object, and the latest events."""

import heapq
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Self

from rich import box, live
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Column, Table
from rich.text import Text

from stream_core.messages import Completed, Live, Message, Trip, Verdict
from trackmatch.arrivals.messages import Arrived
from trackmatch.view.fleet import FleetView
from trackmatch.view.objects import Event, TrackedObject, begins_detour
from trackmatch.wording import counted, listed, printable

_MOST_EVENTS = 5
_OTHER_LINES = 6  # the summary, the table's head and the gaps
_NAMES: dict[type[Message], str] = {Live: "live report", Verdict: "verdict", Completed: "completion", Trip: "trip"}


def clock(seconds: float) -> str:
    return time.strftime("%H:%M:%S", time.gmtime(seconds % 86_400))


def _length(metres: float) -> str:
    return f"{metres:.0f} m" if metres < 1000 else f"{metres / 1000:.1f} km"


def _one_line(text: Text) -> Text:
    return Text.assemble(text, no_wrap=True, overflow="ellipsis")


def describe(event: Event) -> Text:
    match event:
        case Verdict():
            words, style = _describe_verdict(event)
        case Completed():
            minutes, seconds = divmod(round(event.elapsed_s), 60)
            words, style = f"completed {printable(event.query)} in {minutes} min {seconds} s", "green"
        case Trip():
            nearest = "".join(f", {_length(m.distance_m)} from {printable(m.query)}" for m in event.matches[:1])
            words, style = f"ended a trip of {_length(event.length_m)}{nearest}", "dim"
        case Arrived():
            words, style = f"arrived at {printable(event.stop)}", "dim"
    return Text.assemble((clock(event.time), "dim"), "  ", (f"{printable(event.id)} {words}", style))


def _describe_verdict(verdict: Verdict) -> tuple[str, str]:
    previous, following = listed(verdict.previous), listed(verdict.following)
    onward = f", now follows {following}" if following else ""
    if detour := verdict.detour:
        size = f"{_length(detour.length_m)}, up to {_length(detour.max_offset_m)} away"
        return f"came back to {printable(detour.query)} after a detour of {size}", "green"
    if begins_detour(verdict):
        along = "" if verdict.progress_m is None else f" on a detour, {_length(verdict.progress_m)} along"
        return f"left {previous}{along}{onward}", "red"
    if verdict.reason == "finished":
        return f"finished {previous}{onward}", ""
    if verdict.reason == "removed":
        return f"lost {previous}, which was removed or is no longer valid{onward}", "yellow"
    if verdict.change == "switched":
        return f"switched from {previous} to {following}", "yellow"
    return f"{'joined' if verdict.change == 'joined' else 'now follows'} {following}", ""


def _state_cell(tracked: TrackedObject) -> Text:
    match tracked.state:
        case "off_route":
            return Text(f"left {listed(tracked.left.previous, 3)}" if tracked.left else "off route", "red")
        case "finished":
            return Text("trip ended" if tracked.trip else "finished", "dim")
        case "no_route":
            return Text("-", "dim")
    return Text(listed(tracked.following, 3), "green" if tracked.state == "following" else "yellow")


def _match_cells(tracked: TrackedObject) -> list[Text]:
    """The nearest route, its distance and similarity, and the progress along the followed route, or else that one."""
    matches = tracked.report.matches if tracked.report else []
    along = [_length(entry.progress_m) for entry in tracked.progress[:1] or matches[:1]] or [""]
    if not matches:
        return [Text("-", "dim"), Text(), Text(), Text(along[0])]
    nearest = printable(matches[0].query), _length(matches[0].distance_m), f"{matches[0].similarity:.2f}"
    return [Text(cell) for cell in (*nearest, *along)]


def _latest_time(tracked: TrackedObject) -> float:
    latest = tracked.trail, tracked.report, *(event for _, event in tracked.events[-1:])
    return max((part.time for part in latest if part), default=0.0)


def _urgency(tracked: TrackedObject) -> tuple[bool, bool, str]:
    """Objects that are off route come first, so that they are seen however many there are, and ended trips last."""
    return tracked.state != "off_route", tracked.trip is not None, tracked.id


class StatusTable:
    """It draws a view to fit the terminal, less `lines_above` that are to stay in sight."""

    def __init__(self, view: FleetView, lines_above: int = 0) -> None:
        self.detoured: deque[str] = deque(maxlen=_MOST_EVENTS)
        """The latest objects to have begun a detour."""
        self._view, self._lines_above = view, lines_above
        self._counts: Counter[type[Message]] = Counter()
        self._detours = 0

    @contextmanager
    def showing(self) -> Iterator[Self]:
        """Keep it drawn on standard output during the block."""
        with live.Live(self, console=Console(), refresh_per_second=5):
            yield self

    def count(self, messages: Iterable[Message]) -> None:
        """Add these to the summary. The rows come from the view."""
        for message in messages:
            self._counts[type(message)] += 1
            if isinstance(message, Verdict) and begins_detour(message):
                self._detours += 1
                if message.id not in self.detoured:
                    self.detoured.append(message.id)

    def summary(self) -> str:
        reports, *events = (counted(self._counts[kind], name) for kind, name in _NAMES.items())
        return ", ".join([reports, counted(self._detours, "detour"), *events])

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        with self._view.lock:  # rich draws from a thread of its own
            return list(self._parts(console.height - self._lines_above))

    def _parts(self, height: int) -> Iterator[Text | Table]:
        objects, events = self._view.objects, self._view.recent_events()[:_MOST_EVENTS]
        if not objects:
            yield Text("Waiting for matches. Ctrl-C stops.", "dim")
            return
        rows = heapq.nsmallest(max(height - _OTHER_LINES - len(events), 1), objects.values(), key=_urgency)
        yield self._table(rows)
        yield Text()
        for event in reversed(events):
            yield _one_line(describe(event))
        shown = f"{len(rows)} of " if len(rows) < len(objects) else ""
        yield Text()
        yield _one_line(Text(f"{shown}{counted(len(objects), 'object')}; {self.summary()}", "bold"))

    def _table(self, rows: list[TrackedObject]) -> Table:
        etas = list(map(self._view.eta_of, rows))
        # Rich narrows only the columns that may wrap, so names are cut short and numbers are not.
        texts = (Column(name, no_wrap=name == "UTC") for name in ("object", "UTC", "following", "nearest"))
        headings = "away", "similar", "along", *(["next stop"] if any(etas) else [])
        numbers = (Column(name, no_wrap=True, justify="right") for name in headings)
        table = Table(*texts, *numbers, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for tracked, eta in zip(rows, etas, strict=True):
            cells = Text(printable(tracked.id)), Text(clock(_latest_time(tracked)), "dim"), _state_cell(tracked)
            due = [Text(clock(eta.stops[0].time))] if eta else []
            table.add_row(*map(_one_line, (*cells, *_match_cells(tracked), *due)))
        return table
