"""Turning records into what a transaction must write. It reads no clock, and its only I/O is fetching a schema.

Between two calls of `flush`, memory is ahead of what is committed. If that outcome cannot be committed, every
partition must be released and adopted again from the state topic.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import msgspec
import numpy as np
from confluent_kafka import Message

from stream_core import Drop, Reports, Slots
from stream_core.compiled.arrays import Array
from stream_core.stages.lookback import MOST_GAPS_PAUSED
from trackmatch.kafka.codecs import RegistryUnavailableError
from trackmatch.kafka.decoding import PointDecoder
from trackmatch.kafka.rejects import Reason
from trackmatch.pipeline import Pipeline
from trackmatch.settings import Settings
from trackmatch.worker.processing.batch import MAX_PARTITIONS, Batch, original_of, receipt_times, record_of, tags_of
from trackmatch.worker.processing.outcome import Outcome
from trackmatch.worker.processing.owners import ObjectOwners
from trackmatch.worker.processing.rekeying import first_stamp, rekeyed
from trackmatch.worker.processing.reorder import ReorderBuffer
from trackmatch.worker.state.frames import DAMAGED, Original, UnusableStateError
from trackmatch.worker.state.log_writer import LogWriter
from trackmatch.worker.state.replay import Stored, replay, shape_of

# A log keeps a forgotten object's positions until its next checkpoint. Kafka then keeps them until it compacts their
# segment, which it closes only when something is written. So even a quiet partition gets a checkpoint this often.
CHECKPOINT_EVERY_S = 600.0

_REJECTED = {
    Drop.LATE: (Reason.LATE, "the object already has a later fix; reorder_delay makes fixes wait for stragglers"),
    Drop.WILD: (Reason.WILD, "the fix is too far from its track in space or time, and later fixes did not confirm it"),
    Drop.TRACK_LIMIT: (Reason.LIMIT, "the worker already has max_tracks ({max_tracks:,}) trips under way"),
}
_IS_REJECTED = np.isin(list(Drop), list(_REJECTED))


class Processor:
    def __init__(self, settings: Settings) -> None:
        self.pipeline = Pipeline(settings)
        self.owners = ObjectOwners(self.pipeline.matcher.objects)
        self.offsets: dict[int, int] = {}  # of the next record, for each adopted partition
        self.encode: Callable[[Any], bytes] = msgspec.json.encode  # the worker replaces it to publish Avro
        self._settings, self._matcher = settings, self.pipeline.matcher
        self._decoder = PointDecoder(settings)
        self._reorder = ReorderBuffer(settings.reorder_delay)
        self._log_writer = LogWriter(self._matcher, self.owners, shape_of(settings))
        self._outcome = Outcome()
        self._changed: set[int] = set()
        self._checkpoints_due: dict[int, float] = {}
        self._may_have_silent = False

    @property
    def waiting(self) -> int:
        """How many fixes are held back until they are in order."""
        return len(self._reorder)

    @property
    def awaits_republishing(self) -> bool:
        return self._reorder.awaits_republishing

    def read_log(self, frames: Sequence[bytes]) -> Stored:
        """Raises UnusableStateError."""
        return replay(frames, shape_of(self._settings))

    def adopt(self, partition: int, offset: int, stored: Stored | None, stored_frames: int, now: float) -> None:
        """Take a partition over. If this raises UnusableStateError or RegistryUnavailableError, it has not been."""
        self.offsets[partition], self._checkpoints_due[partition] = offset, now + CHECKPOINT_EVERY_S
        self._log_writer.open(partition, stored_frames)
        try:
            if stored:
                self._load(partition, stored, now)
        except UnusableStateError, RegistryUnavailableError:
            self.release(partition)
            raise

    def release(self, partition: int) -> None:
        slots = self.owners.slots_on(partition)
        self._log_writer.close(partition)
        self.owners.remove(slots)
        self._reorder.clear(partition)
        self._changed.discard(partition)
        del self.offsets[partition], self._checkpoints_due[partition]

    def discard(self) -> None:
        """Release every partition, and drop the outcome so far."""
        for partition in list(self.offsets):
            self.release(partition)
        self._outcome = Outcome()

    def take(self, records: Sequence[Message], tags: Array, offsets: dict[int, int], now: float) -> int:
        """Take in records of adopted partitions, which bring those partitions to these offsets.

        Returns how many there were. If it raises RegistryUnavailableError, it has taken none.
        """
        batch = self._decode(records, tags)
        self.offsets |= offsets
        self._changed.update(offsets)
        if not all(map(Message.key, batch.records)):
            batch = self._without_keyless(batch)
        if self._settings.reorder_delay or self._reorder or any(map(Message.headers, batch.records)):
            batch = self._without_waiting(batch, now)
        if len(batch.tags):
            self._match(batch)
        return len(records)

    def skip_to(self, offsets: dict[int, int]) -> None:
        """There are no more records before these offsets."""
        ahead = {partition: offset for partition, offset in offsets.items() if offset > self.offsets[partition]}
        self.offsets |= ahead
        self._changed.update(ahead)

    def end_waits(self, now: float, complete_until: float, most: int) -> int:
        """Match some of the fixes whose wait is over, and return how many. See `ReorderBuffer.release`."""
        if leaving := self._reorder.release(now, complete_until, most):
            for partition, original in leaving:
                self._log_writer.end_wait(partition, original.offset)
                self._changed.add(partition)
            topic = self._settings.points_topic
            self._match(self._decode([record_of(original, topic, partition) for partition, original in leaving]))
        return len(leaving)

    def pass_time(self, partitions: list[int], seconds: float, now: float) -> None:
        """These partitions have been caught up for so much longer. Call `end_silent_trips` afterwards."""
        if not self._reorder.is_overdue(now):
            self.owners.pass_time(partitions, seconds)
            self._may_have_silent = True
        if (due := next((partition for partition, at in self._checkpoints_due.items() if at <= now), None)) is not None:
            self._checkpoints_due[due] = now + CHECKPOINT_EVERY_S
            self._log_writer.request_checkpoint(due)
            self._changed.add(due)

    def end_silent_trips(self, most: int) -> int:
        """Return how many objects were found silent. Once there are no more, long-silent ones are forgotten."""
        if not self._may_have_silent:
            return 0
        if len(silent := self.owners.newly_silent(self._settings.trip_gap, most)):
            self._log_writer.touch(silent)
            self._absorb(self._matcher.end(Slots(silent)), silent, silent, None)
            self._changed.update(self.owners.partitions(silent).tolist())
        if len(silent) < most:
            self._may_have_silent = False
            self._forget_silent()
        return len(silent)

    def flush(self) -> Outcome | None:
        """The outcome since the last call, or None if there is nothing to commit."""
        if not self._changed:
            return None
        outcome, self._outcome = self._outcome, Outcome()
        outcome.offsets = {partition: self.offsets[partition] for partition in sorted(self._changed)}
        outcome.frames = self._log_writer.write(outcome.offsets)
        self._changed.clear()
        return outcome

    def _forget_silent(self) -> None:
        owners, gap = self.owners, self._settings.trip_gap
        gone = owners.silent(2 * gap)
        # An object that stopped in mid-route is kept for as long as it may go on with that run.
        is_paused = self._matcher.objects.records["paused_count"][gone] > 0
        gone = np.union1d(gone[~is_paused], owners.silent((MOST_GAPS_PAUSED + 1) * gap))
        self._log_writer.remove(gone)
        self._changed.update(owners.partitions(gone).tolist())
        owners.remove(gone)

    def _load(self, partition: int, stored: Stored, now: float) -> None:
        ids, topic = list(stored.tracks.ids), self._settings.points_topic
        slots = self.owners.place(ids, np.full(len(ids), partition))
        self._log_writer.make_room()
        try:
            self._matcher.load(stored.tracks, Slots(slots))
        except ValueError as error:
            raise UnusableStateError(str(error).removeprefix("the saved tracks ")) from None
        for slot, originals in compress(zip(slots.tolist(), stored.undecided, strict=True), stored.undecided):
            self._log_writer.hold(slot, partition, originals)
        held = [original.offset * MAX_PARTITIONS + partition for kept in stored.undecided for original in kept]
        if sorted(held) != sorted(self._matcher.undecided(Slots(slots)).tolist()):
            raise UnusableStateError(DAMAGED)
        points, waiting, refused = self._decoder.decode([record_of(fix, topic, partition) for fix in stored.waiting])
        if refused:
            raise UnusableStateError("hold fixes that no longer decode: restore point_fields and schema_registry")
        # The log does not say which of them were republished.
        self._make_wait(Batch(points, waiting, tags_of(waiting)), stored.waiting, now, has_republished=True)

    def _decode(self, records: Sequence[Message], tags: Array | None = None) -> Batch:
        """The usable records. The others are rejected."""
        points, usable, refused = self._decoder.decode(records)
        for refusal in refused:
            self._outcome.reject(*refusal)
        return Batch(points, usable, tags_of(usable) if refused or tags is None else tags)

    def _without_keyless(self, batch: Batch) -> Batch:
        """A producer puts keyless records on any partition, so each is written again to that of its track."""
        has_key = np.array([bool(record.key()) for record in batch.records])
        points, records, _ = batch.only(~has_key)
        for name, time, record in zip(points.ids, points.time.tolist(), records, strict=True):
            if self._settings.keyless == "republish":
                self._outcome.rekeyed.append(rekeyed(record, name, time, self.owners.partition_of(name)))
            else:
                self._outcome.reject(record, Reason.KEYLESS, "the record has no key: key it by the object's id")
        return batch.only(has_key)

    def _without_waiting(self, batch: Batch, now: float) -> Batch:
        """Make fixes wait if there is a reorder delay, or else those of objects that have republished fixes."""
        stamps = list(map(first_stamp, batch.records))
        keys = list(zip((batch.tags % MAX_PARTITIONS).tolist(), batch.points.ids, strict=True))
        republished = {key for key, stamp in zip(keys, stamps, strict=True) if stamp is not None}
        waits = np.array([key in republished or key in self._reorder for key in keys], bool)
        waits |= self._settings.reorder_delay > 0
        waiting = batch.only(waits)
        originals = list(map(original_of, waiting.records))
        for original, stamp in zip(originals, compress(stamps, waits), strict=True):
            original.timestamp = stamp or original.timestamp
        self._make_wait(waiting, originals, now, has_republished=bool(republished))
        return batch.only(~waits)

    def _make_wait(self, batch: Batch, originals: list[Original], now: float, *, has_republished: bool) -> None:
        offsets, partitions = (column.tolist() for column in np.divmod(batch.tags, MAX_PARTITIONS))
        fixes = zip(batch.points.time.tolist(), batch.points.end.tolist(), offsets, originals, strict=True)
        keys = zip(partitions, batch.points.ids, strict=True)
        self._reorder.add(zip(keys, fixes, strict=True), now, has_republished)
        for partition, original in zip(partitions, originals, strict=True):
            self._log_writer.begin_wait(partition, original)

    def _match(self, batch: Batch) -> None:
        self._outcome.fixes += len(batch.tags)
        slots = self.owners.place(batch.points.ids, batch.tags % MAX_PARTITIONS)
        self._log_writer.touch(touched := np.unique(slots))
        reports = self.pipeline.push(batch.points, batch.tags, received=receipt_times(batch.records), slots=slots)
        self._absorb(reports, touched, slots, batch)
        if len(refused := reports.dropped.tag[reports.dropped.reason == Drop.TRACK_LIMIT.value]):
            self._log_writer.remove(blank := self._matcher.objects.blank(slots[np.isin(batch.tags, refused)]))
            self.owners.remove(blank)

    def _absorb(self, reports: Reports, touched: Array, slots: Array, batch: Batch | None) -> None:
        """Add the matcher's reports to the outcome. With a batch, `slots` has the slot of each of its rows."""
        self._outcome.publish(self.pipeline.emitted(reports), self.encode)
        self._outcome.count(reports)
        self._settle(reports, touched, slots, batch)

    def _settle(self, reports: Reports, touched: Array, slots: Array, batch: Batch | None) -> None:
        """Reject the late and wild fixes, and keep the bytes of those that may yet prove wild."""
        is_rejected = _IS_REJECTED[reports.dropped.reason]
        undecided, rejected = self._matcher.undecided(Slots(touched)), reports.dropped.tag[is_rejected]
        holders = list(self._log_writer.undecided.keys() & touched.tolist()) if self._log_writer.undecided else []
        homes = dict(zip(holders, self.owners.partitions(np.array(holders, np.int64)).tolist(), strict=True))
        sources: dict[int, tuple[int, Original]] = {
            original.offset * MAX_PARTITIONS + partition: (slot, original)
            for slot, partition in homes.items()
            for original in self._log_writer.undecided[slot]
        }
        if batch and len(undecided) + len(rejected):
            for row in np.flatnonzero(np.isin(batch.tags, np.concatenate([undecided, rejected]))).tolist():
                sources[int(batch.tags[row])] = int(slots[row]), original_of(batch.records[row])
        for tag, drop in zip(rejected.tolist(), reports.dropped.reason[is_rejected].tolist(), strict=True):
            record = record_of(sources[tag][1], self._settings.points_topic, tag % MAX_PARTITIONS)
            reason, detail = _REJECTED[drop]
            self._outcome.reject(record, reason, detail.format(max_tracks=self._settings.max_tracks))
        held = defaultdict[int, list[Original]](list)
        for tag in undecided.tolist():
            slot, original = sources[tag]
            held[slot].append(original)
            homes[slot] = tag % MAX_PARTITIONS
        for slot, partition in homes.items():
            self._log_writer.hold(slot, partition, held[slot])
