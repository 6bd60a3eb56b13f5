"""The live view of `watch` and `demo`: a row for each object, and the latest events."""

import heapq
import threading
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

from rich import box, live
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Column, Table
from rich.text import Text

from stream_core.messages import Completed, Live, Match, Message, Trip, Verdict
from trackmatch.wording import counted, listed, printable

_MOST_OBJECTS = 100_000
_MOST_EVENTS = 5
_OTHER_LINES = 6  # the summary, the table's head and the gaps


def _clock(seconds: float) -> str:
    return time.strftime("%H:%M:%S", time.gmtime(seconds % 86_400))


def _length(metres: float) -> str:
    return f"{metres:.0f} m" if metres < 1000 else f"{metres / 1000:.1f} km"


def _one_line(text: Text) -> Text:
    return Text.assemble(text, no_wrap=True, overflow="ellipsis")


def describe(event: Verdict | Completed | Trip) -> Text:
    match event:
        case Verdict(change="left"):
            words, style = f"left {listed(event.previous)}", "red"
        case Verdict(change="switched"):
            words, style = f"switched from {listed(event.previous)} to {listed(event.following)}", "yellow"
        case Verdict():
            words, style = f"{'joined' if event.change == 'joined' else 'now follows'} {listed(event.following)}", ""
        case Completed():
            minutes, seconds = divmod(round(event.elapsed_s), 60)
            words, style = f"completed {printable(event.query)} in {minutes} min {seconds} s", "green"
        case Trip():
            nearest = "".join(f", {_length(m.distance_m)} from {printable(m.query)}" for m in event.matches[:1])
            words, style = f"ended a trip of {_length(event.length_m)}{nearest}", "dim"
    return Text.assemble((_clock(event.time), "dim"), "  ", (f"{printable(event.id)} {words}", style))


@dataclass(slots=True)
class _Row:
    time: float = 0.0
    following: list[str] = field(default_factory=list)
    nearest: Match | None = None
    has_left: bool = False
    has_ended: bool = False

    def verdict(self) -> Text:
        if self.has_ended:
            return Text("trip ended", "dim")
        if not self.following:
            return Text("off route", "red") if self.has_left else Text("-", "dim")
        return Text(listed(self.following, 3), "green" if len(self.following) == 1 else "yellow")

    def match(self) -> list[Text]:
        if not (nearest := self.nearest):
            return [Text("-", "dim"), Text(), Text(), Text()]
        numbers = _length(nearest.distance_m), f"{nearest.similarity:.2f}", _length(nearest.progress_m)
        return [Text(cell) for cell in (printable(nearest.query), *numbers)]


class StatusTable:
    """It draws itself to fit the terminal, less `lines_above` that are to stay in view."""

    def __init__(self, lines_above: int = 0) -> None:
        self.counts: Counter[type[Message]] = Counter()
        self.strays: deque[str] = deque(maxlen=_MOST_EVENTS)
        """The latest objects to have left their routes."""
        self._lines_above = lines_above
        self._lock = threading.Lock()  # rich draws from a thread of its own
        self._objects: OrderedDict[str, _Row] = OrderedDict()
        self._events: deque[Verdict | Completed | Trip] = deque(maxlen=_MOST_EVENTS)

    @contextmanager
    def showing(self) -> Iterator[Self]:
        """Keep it drawn on standard output during the block."""
        with live.Live(self, console=Console(), refresh_per_second=5):
            yield self

    def add(self, messages: Iterable[Message]) -> None:
        with self._lock:
            self._add(messages)

    def _add(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.counts[type(message)] += 1
            known = self._objects.pop(message.id, None)
            self._objects[message.id] = row = _Row() if known is None or known.has_ended else known
            row.time = message.time
            if isinstance(message, Live):
                row.following, row.nearest = message.following, next(iter(message.matches), None)
                continue
            self._events.append(message)
            if isinstance(message, Verdict):
                row.following, row.has_left = message.following, message.change == "left"
                if row.has_left and message.id not in self.strays:
                    self.strays.append(message.id)
            elif isinstance(message, Trip):
                row.nearest, row.has_ended = None, True
        while len(self._objects) > _MOST_OBJECTS:
            self._objects.popitem(last=False)

    def summary(self) -> str:
        names: dict[type[Message], str] = {
            Live: "live report",
            Verdict: "verdict",
            Completed: "completion",
            Trip: "trip",
        }
        return ", ".join(counted(self.counts[kind], name) for kind, name in names.items())

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        with self._lock:
            return list(self._parts(console.height - self._lines_above))

    def _parts(self, height: int) -> Iterator[Text | Table]:
        if not self._objects:
            yield Text("Waiting for matches. Ctrl-C stops.", "dim")
            return
        room = max(height - _OTHER_LINES - len(self._events), 1)
        rows = heapq.nsmallest(room, self._objects.items(), key=lambda pair: (pair[1].has_ended, pair[0]))
        # Rich narrows only the columns that may wrap, so names give way and numbers do not.
        texts = (Column(name, no_wrap=name == "UTC") for name in ("object", "UTC", "following", "nearest"))
        numbers = (Column(name, no_wrap=True, justify="right") for name in ("away", "similar", "along"))
        table = Table(*texts, *numbers, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for name, row in rows:
            cells = Text(printable(name)), Text(_clock(row.time), "dim"), row.verdict(), *row.match()
            table.add_row(*map(_one_line, cells))
        yield table
        yield Text()
        for event in self._events:
            yield _one_line(describe(event))
        shown = f"{len(rows)} of " if len(rows) < len(self._objects) else ""
        yield Text(f"\n{shown}{counted(len(self._objects), 'object')}; {self.summary()}", "bold")
