"""The stream of changes, as server-sent events.

Nothing is queued for a client. Each one has the view's version that it has seen, and is sent the objects that are
newer, so a slow client skips positions in between and holds up nobody else.
"""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Iterator

import msgspec

from trackmatch.server.selection import ObjectFilter
from trackmatch.view.answers import object_status
from trackmatch.view.fleet import FleetView

_PERIOD_S = 0.25
_STATUS_EVERY_S = 10.0  # also keeps proxies from closing an idle stream
_CHUNK_EVENTS = 200


def _event(name: str, content: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), msgspec.json.encode(content))


class ChangeCursor:
    """What one client has been told."""

    def __init__(self, view: FleetView, wanted: ObjectFilter) -> None:
        self._view, self._wanted = view, wanted
        self._version: int | None = None
        self._sent: set[str] = set()
        self._problem: str | None = None
        self._status_at = 0.0

    def advance(self) -> Iterator[bytes]:
        """All the chosen objects the first time, and after that what has changed."""
        view, seen = self._view, self._version
        if seen is None:
            yield _event("reset", {})
        with view.lock:  # so that no change is half made
            version = view.version
        if version != seen:
            yield from self._changes(seen, version)
            self._version = version
        if view.problem != self._problem or time.monotonic() >= self._status_at:
            self._problem, self._status_at = view.problem, time.monotonic() + _STATUS_EVERY_S
            yield _event("status", {"problem": self._problem})

    def _changes(self, seen: int | None, version: int) -> Iterator[bytes]:
        view, chosen = self._view, self._wanted.select(self._view)
        names = {tracked.id for tracked in chosen}
        for tracked in chosen:
            if seen is None or tracked.version > seen or tracked.id not in self._sent:
                yield from self._events(tracked.id, seen, version)
                yield _event("object", object_status(view, tracked))
        for name in self._sent - names:
            if (latest := view.objects.get(name)) and latest.version > version:
                names.add(name)  # it has changed during this round, so its events are in the next
                continue
            yield from self._events(name, seen, version)  # they say why it is no longer chosen
            yield _event("gone", {"id": name})
        self._sent = names

    def _events(self, name: str, seen: int | None, version: int) -> list[bytes]:
        with self._view.lock:
            tracked = self._view.objects.get(name)
            events = tracked.events_between(seen, version) if tracked and seen is not None else []
        return [_event(str(event.__struct_config__.tag), event) for event in events]


async def stream_changes(view: FleetView, wanted: ObjectFilter, stopping: threading.Event) -> AsyncIterator[bytes]:
    cursor = ChangeCursor(view, wanted)
    while not stopping.is_set():
        events = await asyncio.to_thread(list, cursor.advance())
        for first in range(0, len(events), _CHUNK_EVENTS):
            yield b"".join(events[first : first + _CHUNK_EVENTS])
        await asyncio.sleep(_PERIOD_S)
