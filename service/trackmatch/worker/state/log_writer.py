"""Writing the logs: what each transaction changed, and a checkpoint once the changes outweigh one."""

from typing import Any, NamedTuple

import numpy as np

from stream_core import RECORD_VERSION, Matcher, Slots
from stream_core.compiled.arrays import Array, raw, reserve
from stream_core.state.layout import describe_layout
from stream_core.state.trips import NO_TRIP
from trackmatch.worker.processing.owners import ObjectOwners
from trackmatch.worker.state.delta import most_bytes, write_delta
from trackmatch.worker.state.frames import Entry, FrameWriter, Original, key_of

# A log is at most this many checkpoints long. More would write less and restore more slowly.
_LOG_PER_CHECKPOINT = 3
_LEAST_LOG_BYTES = 250_000
_SAVED_AT_ONCE = 256  # so that their records are still in the CPU's cache when compared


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
        words = saved.trips.dtype.itemsize // 8
        self._image = np.zeros((0, words), np.uint64)  # each trip's record as the log has it
        self._image_rows = np.zeros(0, np.int32)  # by slot: the row of that image + 1, or 0
        self._free_rows: list[int] = []
        self._is_logged, self._is_touched = np.zeros(0, bool), np.zeros(0, bool)
        self._delta = np.empty(_SAVED_AT_ONCE * most_bytes(words), np.uint8)

    def open(self, partition: int, stored_frames: int) -> None:
        self._logs[partition] = _Log(stored_frames)

    def close(self, partition: int) -> None:
        self.remove(self._owners.slots_on(partition))
        del self._logs[partition]

    def request_checkpoint(self, partition: int) -> None:
        """Make the partition's next entry a checkpoint."""
        self._logs[partition].full_size = 0

    def touch(self, slots: Array, *, has_changed: bool = True) -> None:
        """Make room for these objects, and note whether their records may have changed."""
        for table in (self._image_rows, self._is_logged, self._is_touched):
            reserve(table, len(self._matcher.objects.ids))
        self._is_touched[slots] = has_changed

    def remove(self, slots: Array) -> None:
        """Note that these objects are about to be forgotten."""
        for slot, partition in zip(slots.tolist(), self._owners.partitions(slots).tolist(), strict=True):
            if self._is_logged[slot]:
                self._logs[partition].next.ids[slot] = None
            self.hold(slot, partition, [])
        self._drop_images(slots)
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
        partitions, (delta, starts, queries) = self._owners.partitions(slots), self._compare(slots)
        frames = []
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
        self._drop_images(slots)
        self._is_logged[slots] = True
        for slot, partition in zip(slots.tolist(), self._owners.partitions(slots).tolist(), strict=True):
            self._logs[partition].next.ids[slot] = self._matcher.objects.ids[slot]

    def _write_ended(self, slots: Array) -> None:
        """The record of an object without a trip is small, so it is written whole and needs no image."""
        self._drop_images(slots)
        records = raw(self._matcher.objects.records)[slots].tolist()
        for slot, partition, record in zip(
            slots.tolist(), self._owners.partitions(slots).tolist(), records, strict=True
        ):
            self._logs[partition].next.ended[slot] = record.rstrip(b"\0")

    def _drop_images(self, slots: Array) -> None:
        rows = self._image_rows[slots]
        self._free_rows += (rows[rows > 0] - 1).tolist()
        self._image_rows[slots] = 0

    def _images_of(self, slots: Array) -> Array:
        """The rows of the image for these slots. A slot that has none gets one of zeros."""
        if missing := len(new := slots[self._image_rows[slots] == 0]):
            before = len(self._image)
            reserve(self._image, before + missing - len(self._free_rows))
            self._free_rows += range(len(self._image) - 1, before - 1, -1)
            rows, self._free_rows[-missing:] = np.array(self._free_rows[-missing:]), []
            self._image[rows], self._image_rows[new] = 0, rows + 1
        return self._image_rows[slots].astype(np.int64) - 1

    def _compare(self, slots: Array) -> tuple[bytes, Array, dict[int, str]]:
        """The delta of these slots, where each one's part of it starts, and the queries that they refer to."""
        parts, sizes, queries = [], np.zeros(len(slots) + 1, np.int64), dict[int, str]()
        for first in range(0, len(slots), _SAVED_AT_ONCE):
            some = slots[first : first + _SAVED_AT_ONCE]
            saved = self._matcher.save(Slots(some))
            records = saved.trips.view(np.uint64).reshape(len(some), -1)
            rows = self._images_of(some)
            size = write_delta(records, self._image, rows, self._delta, sizes[first + 1 :])
            parts.append(self._delta[:size].tobytes())
            queries.update(saved.queries)
        return b"".join(parts), sizes.cumsum(), queries

    def _append(self, log: _Log, entry: Entry) -> list[tuple[bytes, bytes | None]]:
        frames: list[tuple[bytes, bytes | None]] = list(log.writer.write(entry))
        if entry.shape is not None:
            log.full_size = max(_LOG_PER_CHECKPOINT * log.writer.size, _LEAST_LOG_BYTES)
            frames += [(key_of(number), None) for number in range(log.writer.count, log.stored_frames)]
        log.stored_frames = log.writer.count
        return frames
