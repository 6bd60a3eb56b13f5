"""Writing the logs: what each transaction changed, and a checkpoint once the changes outweigh one."""

from typing import Any, NamedTuple

import numpy as np

from stream_core import RECORD_VERSION, Matcher, Slots
from stream_core.compiled.arrays import Array, raw, reserve
from stream_core.state.layout import describe_layout
from stream_core.state.parts import parts_in_use
from stream_core.state.trips import NO_TRIP
from trackmatch.worker.processing.owners import ObjectOwners
from trackmatch.worker.state.delta import apply_delta, most_bytes, write_delta
from trackmatch.worker.state.frames import Entry, FrameWriter, Original, key_of
from trackmatch.worker.state.snapshots import Snapshots

# A log is at most this many checkpoints long. More would write less and restore more slowly.
_LOG_PER_CHECKPOINT = 3
_LEAST_LOG_BYTES = 250_000
_COMPARED_AT_ONCE = 512


class Frame(NamedTuple):
    partition: int
    key: bytes
    value: bytes | None


class _Log:
    def __init__(self, stored_frames: int) -> None:
        self.writer = FrameWriter()
        self.stored_frames = stored_frames
        self.full_size = 0  # a new owner numbers slots and queries anew, so it begins with a checkpoint
        self.next = Entry()
        self.queries: dict[int, str] = {}
        self.waiting: dict[int, Original] = {}


class LogWriter:
    """Turns the changes to the open partitions into frames. It must be told of every change."""

    def __init__(self, matcher: Matcher, owners: ObjectOwners, shape: dict[str, Any]) -> None:
        saved = matcher.save([])
        self.undecided: dict[int, list[Original]] = {}  # by slot
        self._matcher, self._owners, self._shape = matcher, owners, {"record_version": RECORD_VERSION} | shape
        self._layouts = {"trip": describe_layout(saved.trips.dtype), "ended": describe_layout(saved.ended.dtype)}
        self._logs: dict[int, _Log] = {}
        record = saved.trips.dtype
        self._places = np.array([offset // 8 for _, offset, *_ in (record.fields or {}).values()])
        self._snapshots = Snapshots(len(self._places))  # of the slots that are touched
        self._is_logged, self._is_touched = np.zeros(0, bool), np.zeros(0, bool)
        self._delta = np.empty(_COMPARED_AT_ONCE * most_bytes(record.itemsize // 8), np.uint8)

    def open(self, partition: int, stored_frames: int) -> None:
        self._logs[partition] = _Log(stored_frames)

    def close(self, partition: int) -> None:
        self.remove(self._owners.slots_on(partition))
        del self._logs[partition]

    def request_checkpoint(self, partition: int) -> None:
        """Make the partition's next entry a checkpoint."""
        self._logs[partition].full_size = 0

    def make_room(self) -> None:
        """Make room for all the objects that the matcher has now."""
        self._snapshots.reserve(slots := len(self._matcher.objects.ids))
        reserve(self._is_logged, slots)
        reserve(self._is_touched, slots)

    def touch(self, slots: Array) -> None:
        """Call this before these objects change. None may be named twice."""
        self.make_room()
        slots = slots[~self._is_touched[slots]]
        self._snapshots.take(slots, parts_in_use(self._matcher.objects, slots))
        self._is_touched[slots] = True

    def remove(self, slots: Array) -> None:
        """Note that these objects are about to be forgotten."""
        for slot, partition in zip(slots.tolist(), self._owners.partitions(slots).tolist(), strict=True):
            if self._is_logged[slot]:
                self._logs[partition].next.ids[slot] = None
            self.hold(slot, partition, [])
        self._is_logged[slots] = self._is_touched[slots] = False

    def hold(self, slot: int, partition: int, originals: list[Original]) -> None:
        """Replace an object's undecided fixes."""
        if originals != self.undecided.pop(slot, []):
            self._logs[partition].next.undecided[slot] = originals
        if originals:
            self.undecided[slot] = originals

    def begin_wait(self, partition: int, original: Original) -> None:
        log = self._logs[partition]
        log.waiting[original.offset] = log.next.waiting[original.offset] = original

    def end_wait(self, partition: int, offset: int) -> None:
        log = self._logs[partition]
        del log.waiting[offset]
        log.next.waiting[offset] = None

    def write(self, offsets: dict[int, int]) -> list[Frame]:
        """Log all changes. `offsets` has the next offset to read of every partition that has any."""
        self._plan_checkpoints(list(offsets))
        slots = np.flatnonzero(self._is_touched)
        slots = slots[np.argsort(self._owners.partitions(slots), kind="stable")]
        self._is_touched[slots] = False
        self._introduce(slots[~self._is_logged[slots]])
        has_trip = self._matcher.objects.rows.of_object[slots] != NO_TRIP
        self._write_ended(slots[~has_trip])
        slots = slots[has_trip]
        partitions, (delta, starts) = self._owners.partitions(slots), self._compare(slots)
        self._snapshots.clear()
        queries, frames = self._matcher.queries_of(Slots(slots)), []
        for partition, offset in offsets.items():
            log, (first, end) = self._logs[partition], partitions.searchsorted((partition, partition + 1))
            entry, log.next = log.next, Entry()
            entry.offset, entry.slots = offset, slots[first:end].tolist()
            entry.delta = delta[starts[first] : starts[end]]
            if not queries.items() <= log.queries.items():
                entry.queries = dict(queries.items() - log.queries.items())
                log.queries |= entry.queries
            frames += [Frame(partition, *frame) for frame in self._append(log, entry)]
        return frames

    def _plan_checkpoints(self, partitions: list[int]) -> None:
        """Of the logs that are too long, only one starts again, to keep the transaction short."""
        logs = {partition: self._logs[partition] for partition in partitions}
        due = [partition for partition, log in logs.items() if not log.full_size or self._has_emptied(partition)]
        too_long = [partition for partition, log in logs.items() if log.writer.size > log.full_size > 0]
        for partition in due or too_long[:1]:
            log, slots = logs[partition], self._owners.slots_on(partition)
            undecided = {slot: self.undecided[slot] for slot in slots.tolist() if slot in self.undecided}
            log.next = Entry(shape=self._shape, layouts=self._layouts, undecided=undecided, waiting=dict(log.waiting))
            log.writer, log.queries = FrameWriter(), {}
            self._is_logged[slots], self._is_touched[slots] = False, True

    def _has_emptied(self, partition: int) -> bool:
        """Such a checkpoint costs nothing, and lets compaction drop the positions of the last objects."""
        return bool(self._logs[partition].next.ids) and not len(self._owners.slots_on(partition))

    def _introduce(self, slots: Array) -> None:
        self._snapshots.drop(slots)
        self._is_logged[slots] = True
        for slot, partition in zip(slots.tolist(), self._owners.partitions(slots).tolist(), strict=True):
            self._logs[partition].next.ids[slot] = self._matcher.objects.ids[slot]

    def _write_ended(self, slots: Array) -> None:
        """The record of an object without a trip is small, so it is written whole."""
        records = raw(self._matcher.objects.records)[slots].tolist()
        for slot, partition, record in zip(
            slots.tolist(), self._owners.partitions(slots).tolist(), records, strict=True
        ):
            self._logs[partition].next.ended[slot] = record.rstrip(b"\0")

    def _compare(self, slots: Array) -> tuple[bytes, Array]:
        """The delta of these slots, and where each one's part of it starts."""
        pieces, sizes = [], np.zeros(len(slots) + 1, np.int64)
        for first in range(0, len(slots), _COMPARED_AT_ONCE):
            some = slots[first : first + _COMPARED_AT_ONCE]
            before, after = self._snapshots.of(some), parts_in_use(self._matcher.objects, some)
            size = write_delta(before, after, self._places, self._delta, sizes[first + 1 :])
            pieces.append(self._delta[:size].tobytes())
        return b"".join(pieces), sizes.cumsum()

    def _append(self, log: _Log, entry: Entry) -> list[tuple[bytes, bytes | None]]:
        frames: list[tuple[bytes, bytes | None]] = list(log.writer.write(entry))
        if entry.shape is not None:
            log.full_size = max(_LOG_PER_CHECKPOINT * log.writer.size, _LEAST_LOG_BYTES)
            frames += [(key_of(number), None) for number in range(log.writer.count, log.stored_frames)]
        log.stored_frames = log.writer.count
        return frames


def compile_logs() -> None:
    """Load the compiled code now rather than in the first transaction."""
    matcher = Matcher()
    owners = ObjectOwners(matcher.objects)
    writer, slots = LogWriter(matcher, owners, {}), owners.place(["object"], np.zeros(1, np.int64))
    writer.open(0, 0)
    writer.touch(slots)
    matcher.push(Slots(slots), [0], lat=[1], lon=[1])
    writer.write({0: 0})
    apply_delta(np.frombuffer(b"", np.uint8), np.zeros((0, 8), np.uint8), np.zeros(0, np.int64))
