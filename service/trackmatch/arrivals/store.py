"""The state of the arrivals stage as keyed records of a compacted topic. Nothing here does I/O.

| Key | Value, in MessagePack |
|---|---|
| `meta` | The format, and the offsets in the points topic |
| `owner` | The process that started last, as plain bytes |
| `v` and an id | A vehicle |
| `p` and a number | The pace on a piece of street or between two stops |
| `h` and a stop | The latest arrivals there, for headways |
| `t`, a log, `/` and a frame | The matcher's tracks, in logs like the worker's. Ids are shared out over them by hash. |
"""

import logging
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from stream_core import Slots
from stream_core.compiled.arrays import Array, Floats
from trackmatch.arrivals.journeys import VisitKey
from trackmatch.arrivals.messages import ArrivalMessage
from trackmatch.arrivals.pipeline import ArrivalPipeline, placing_settings
from trackmatch.arrivals.state import ChangeTrackingDict, MeanTravelTime, Vehicle
from trackmatch.errors import UserError
from trackmatch.points import Points
from trackmatch.settings import Settings
from trackmatch.worker.processing.owners import ObjectOwners
from trackmatch.worker.state.frames import DAMAGED, UnusableStateError, key_of
from trackmatch.worker.state.log_writer import LogWriter
from trackmatch.worker.state.replay import replay, shape_of

FORMAT = 1
OWNER_KEY, _META, _TRACKS = b"owner", b"meta", b"t"
_LOGS = list(range(16))  # several, so that no transaction has to hold a checkpoint of every track
_encode = msgspec.msgpack.Encoder().encode

StateRecord = tuple[bytes, bytes | None]

_log = logging.getLogger(__name__)


class StateHeader(Struct):
    format: int = FORMAT
    offsets: dict[int, int] = {}


def _decoded(value: bytes, kind: Any) -> Any:
    try:
        return msgspec.msgpack.decode(value, type=kind)
    except ValueError, RecursionError, OverflowError:
        raise UnusableStateError(DAMAGED) from None


class StoredPipeline:
    """A pipeline, with the records that bring the stored state up to date with it. Give it `restore` first."""

    def __init__(self, pipeline: ArrivalPipeline, settings: Settings, topic: str) -> None:
        self.pipeline, self._settings, self._topic = pipeline, settings, topic
        self._matcher = pipeline.matching.matcher
        self._owners = ObjectOwners(self._matcher.objects)
        self._shape = shape_of(placing_settings(settings))
        self._tracks = LogWriter(self._matcher, self._owners, self._shape)
        self._changed_logs: set[int] = set()
        self._discarded: list[bytes] = []
        predictor = pipeline.predictor
        self._tables: dict[bytes, tuple[ChangeTrackingDict[Any, Any], Any, Any]] = {
            b"v": (predictor.vehicles, str, Vehicle),
            b"p": (predictor.travel_times.paces, int, MeanTravelTime),
            b"h": (predictor.journeys.visits, VisitKey, list[float]),
        }

    def restore(self, records: dict[bytes, bytes]) -> StateHeader | None:
        """Take in the latest value of each key. Raises UserError if any is unusable, unless told to discard those."""
        header, frames = None, defaultdict[bytes, dict[bytes, bytes]](dict)
        try:
            header = _decoded(records[_META], StateHeader) if _META in records else None
        except UnusableStateError as error:
            self._refuse_or_go_on("offsets", error)
        if header and header.format != FORMAT:
            raise UserError(f"topic {self._topic} has format {header.format}, which is newer: upgrade trackmatch")
        for key, value in records.items():
            if key[:1] == _TRACKS:
                log, _, frame = key[1:].partition(b"/")
                frames[log][frame] = value
            elif key[:1] in self._tables:
                self._restore_entry(key, value)
        for number in _LOGS:
            self._restore_tracks(number, frames[key_of(number)])
        vehicles = self.pipeline.predictor.vehicles
        self._slots(list(vehicles))  # so that one without a stored track falls silent too
        self._tracks.make_room()
        for vehicle in vehicles.values():
            self.pipeline.predictor.restore(vehicle)
        return header

    def push(self, points: Points, received: Floats | None = None) -> list[ArrivalMessage]:
        self._touch(slots := self._slots(points.ids))
        return self.pipeline.push(points, received=received, slots=slots)

    def pass_time(self, seconds: float) -> tuple[list[ArrivalMessage], list[str]]:
        """Withdraw the ETAs of objects that have been silent for a trip gap. Also return those forgotten after two."""
        owners, gap_s = self._owners, self._settings.trip_gap
        owners.pass_time(_LOGS, seconds)
        silent, gone = owners.newly_silent(gap_s), owners.silent(2 * gap_s)
        if not len(ended := np.union1d(silent, gone)):
            return [], []
        self._touch(ended)
        forgotten = self._matcher.objects.ids[gone].tolist()
        messages = self.pipeline.end(self._matcher.objects.ids[ended].tolist())
        for name in forgotten:
            self.pipeline.predictor.forget(name)
        self._tracks.remove(gone)
        owners.remove(gone)
        return messages, forgotten

    @property
    def has_changed(self) -> bool:
        return bool(self._changed_logs or any(table.changed for table, _, _ in self._tables.values()))

    def changes(self, header: StateHeader) -> Iterator[StateRecord]:
        """The records for all that has happened since the last call."""
        yield _META, _encode(header)
        while self._discarded:
            yield self._discarded.pop(), None
        for prefix, (table, _, _) in self._tables.items():
            for key in table.changed:
                yield prefix + _encode(key), _encode(table[key]) if key in table else None
            table.changed.clear()
        for log, frame, value in self._tracks.write(dict.fromkeys(sorted(self._changed_logs), 0)):
            yield _TRACKS + key_of(log) + b"/" + frame, value
        self._changed_logs.clear()

    def _slots(self, ids: list[str]) -> Array:
        logs = np.fromiter((zlib.crc32(name.encode()) % len(_LOGS) for name in ids), np.int64, len(ids))
        return self._owners.place(ids, logs)

    def _touch(self, slots: Array) -> None:
        self._tracks.touch(np.unique(slots))
        self._changed_logs.update(np.unique(self._owners.partitions(slots)).tolist())

    def _restore_entry(self, key: bytes, value: bytes) -> None:
        table, key_type, value_type = self._tables[key[:1]]
        try:
            table[_decoded(key[1:], key_type)] = _decoded(value, value_type)
        except UnusableStateError as error:
            self._refuse_or_go_on("records", error)
            self._discarded.append(key)

    def _restore_tracks(self, log: int, frames: dict[bytes, bytes]) -> None:
        self._tracks.open(log, len(frames))
        try:
            if frames:
                in_order = [frames.get(key_of(number), b"") for number in range(len(frames))]
                tracks = replay(in_order, self._shape).tracks
                self._matcher.load(tracks, Slots(self._slots(list(tracks.ids))))
        except (UnusableStateError, ValueError) as error:
            self._refuse_or_go_on("tracks", error if isinstance(error, UnusableStateError) else DAMAGED)
            self._changed_logs.add(log)

    def _refuse_or_go_on(self, what: str, problem: object) -> None:
        if self._settings.unusable_state == "refuse":
            raise UserError(
                f"some {what} in {self._topic} {problem}; or go on without them by --unusable-state discard"
            )
        _log.warning("Going on without some %s in %s, which %s.", what, self._topic, problem)
