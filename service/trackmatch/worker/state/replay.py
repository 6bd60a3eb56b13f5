"""From a partition's log back to its tracks. No fix goes through the matcher again."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_core import RECORD_VERSION, SavedTracks, shaping_settings
from stream_core.compiled.arrays import Array, reserve
from stream_core.state.layout import read_layout
from stream_core.state.migrations import from_version_1, version_1_layout
from trackmatch.settings import Settings
from trackmatch.worker.state.delta import apply_delta
from trackmatch.worker.state.frames import DAMAGED, Entry, Original, UnusableStateError, read_entries


class Stored(NamedTuple):
    offset: int
    tracks: SavedTracks
    undecided: list[list[Original]]  # for each track
    waiting: list[Original]


def shape_of(settings: Settings) -> dict[str, Any]:
    """What must be the same in the worker that writes a log and the one that reads it."""
    return {"group": settings.group, "points_topic": settings.points_topic} | shaping_settings(settings)


def replay(frames: Sequence[bytes], shape: dict[str, Any]) -> Stored:
    """What a log of one or more frames comes to. Raises UnusableStateError rather than misread it."""
    entries = read_entries(frames)
    checkpoint = next(entries)
    version = _check_shape(checkpoint.shape, shape)
    try:
        if version == 1:
            tracks = _Tracks(version_1_layout(checkpoint.shape or {}), np.dtype(np.uint8))
        else:
            tracks = _Tracks(read_layout(checkpoint.layouts["trip"]), read_layout(checkpoint.layouts["ended"]))
        for entry in (checkpoint, *entries):
            tracks.apply(entry)
        return tracks.stored(version, shape["step"])
    except KeyError, TypeError, ValueError, MemoryError:
        raise UnusableStateError(DAMAGED) from None


def _check_shape(stored: dict[str, Any] | None, own: dict[str, Any]) -> int:
    """Return the version of the stored records."""
    if stored is None or not isinstance(version := stored.get("record_version"), int) or version < 1:
        raise UnusableStateError(DAMAGED)
    if version > RECORD_VERSION:
        raise UnusableStateError(f"have record_version {version}, from a later release: upgrade trackmatch")
    for name, value in own.items():
        if stored.get(name) != value:
            raise UnusableStateError(
                f"were written with {name} = {stored.get(name)!r:.80}, not {value!r}: change it back"
            )
    return version


class _Tracks:
    """The sum of a log's entries so far. Its methods raise KeyError or ValueError if they do not add up."""

    def __init__(self, trip_type: np.dtype[Any], ended_type: np.dtype[Any]) -> None:
        self._trip_type, self._ended_type = trip_type, ended_type
        self._image: Array = np.zeros((0, trip_type.itemsize), np.uint8)
        self._rows: dict[int, int] = {}  # of the image, by slot
        self._free_rows: list[int] = []
        self._sum = Entry()

    def apply(self, entry: Entry) -> None:
        total = self._sum
        for slot in (*entry.ids, *entry.ended):
            total.ended.pop(slot, None)
            if slot in self._rows:
                self._free_rows.append(self._rows.pop(slot))
        if starting := [slot for slot in entry.slots if slot not in self._rows]:
            for slot in starting:
                self._rows.setdefault(slot, self._free_rows.pop() if self._free_rows else len(self._rows))
            reserve(self._image, len(self._rows) + len(self._free_rows))
            self._image[[self._rows[slot] for slot in starting]] = 0
        rows = np.fromiter(map(self._rows.__getitem__, entry.slots), np.int64, len(entry.slots))
        if not apply_delta(np.frombuffer(entry.delta, np.uint8), self._image, rows):
            raise ValueError("a delta does not fit its records")
        total.offset = entry.offset
        total.ids |= entry.ids
        total.ended |= entry.ended
        total.queries |= entry.queries
        total.undecided |= entry.undecided
        total.waiting |= entry.waiting

    def stored(self, version: int, step: float) -> Stored:
        total, size = self._sum, self._ended_type.itemsize
        ids = {slot: name for slot, name in total.ids.items() if name is not None}
        if len(set(ids.values())) < len(ids) or not self._rows.keys() <= ids.keys():
            raise ValueError("the ids do not fit the records")
        names, has_trip = list(ids.values()), np.array([slot in self._rows for slot in ids], bool)
        trips = self._image[[self._rows[slot] for slot in ids if slot in self._rows]].view(self._trip_type)[:, 0]
        if version == 1:  # which had one kind of record for all objects
            tracks = from_version_1(names, trips, total.queries, step)
        else:
            ended = b"".join(total.ended[slot].ljust(size, b"\0") for slot in ids if slot not in self._rows)
            tracks = SavedTracks(names, has_trip, trips, np.frombuffer(ended, self._ended_type), total.queries, version)
        waiting = [original for original in total.waiting.values() if original is not None]
        return Stored(total.offset, tracks, [total.undecided.get(slot, []) for slot in ids], waiting)
