"""From a partition's log back to its tracks. No fix goes through the matcher again."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_core import RECORD_VERSION, SavedTracks, shaping_settings
from stream_core.compiled.arrays import Array, reserve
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
    owner = {"record_version": RECORD_VERSION, "group": settings.group, "points_topic": settings.points_topic}
    return owner | shaping_settings(settings)


def replay(frames: Sequence[bytes], shape: dict[str, Any], record_type: np.dtype[Any]) -> Stored:
    """What a log of one or more frames comes to. Raises UnusableStateError rather than misread it."""
    entries = read_entries(frames)
    checkpoint = next(entries)
    _check_shape(checkpoint.shape, shape)
    tracks = _Tracks(record_type)
    tracks.apply(checkpoint)
    for entry in entries:
        tracks.apply(entry)
    return tracks.stored()


def _check_shape(stored: dict[str, Any] | None, own: dict[str, Any]) -> None:
    if stored is None:
        raise UnusableStateError(DAMAGED)
    for name, value in own.items():
        if stored.get(name) != value:
            was = f"were written with {name} = {stored.get(name)!r:.80}, not {value!r}"
            raise UnusableStateError(f"{was}: {'upgrade trackmatch' if name == 'record_version' else 'change it back'}")


class _Tracks:
    def __init__(self, record_type: np.dtype[Any]) -> None:
        self._record_type = record_type
        self._image: Array = np.zeros((0, record_type.itemsize), np.uint8)
        self._rows: dict[int, int] = {}
        self._sum = Entry()

    def apply(self, entry: Entry) -> None:
        renewed = [self._rows.setdefault(slot, len(self._rows)) for slot in entry.ids]
        if renewed:
            reserve(self._image, len(self._rows))
            self._image[renewed] = 0
        try:
            rows = np.fromiter(map(self._rows.__getitem__, entry.slots), np.int64, len(entry.slots))
        except KeyError:
            raise UnusableStateError(DAMAGED) from None
        if not apply_delta(np.frombuffer(entry.delta, np.uint8), self._image, rows):
            raise UnusableStateError(DAMAGED)
        self._sum.offset = entry.offset
        self._sum.ids |= entry.ids
        self._sum.queries |= entry.queries
        self._sum.undecided |= entry.undecided
        self._sum.waiting |= entry.waiting

    def stored(self) -> Stored:
        total = self._sum
        ids = {slot: name for slot, name in total.ids.items() if name is not None}
        if len(set(ids.values())) < len(ids):
            raise UnusableStateError(DAMAGED)
        records = self._image[[self._rows[slot] for slot in ids]].view(self._record_type)[:, 0]
        return Stored(
            total.offset,
            SavedTracks(list(ids.values()), records, total.queries),
            [total.undecided.get(slot, []) for slot in ids],
            [original for original in total.waiting.values() if original is not None],
        )
