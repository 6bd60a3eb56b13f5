"""From records to all that a transaction must hold. It does no I/O and reads no clock.

Between two calls of `flush`, memory is ahead of what is committed. If that outcome cannot be committed, every
partition must be released and adopted again from the state topic.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np
from confluent_kafka import Message

from stream_core import Drop, Reports, Slots
from stream_core.compiled.arrays import Array
from stream_core.stages.lookback import MOST_GAPS_PAUSED
from trackmatch.kafka.decoding import PointDecoder
from trackmatch.kafka.rejects import Reason
from trackmatch.pipeline import Pipeline
from trackmatch.settings import Settings
from trackmatch.worker.processing.batch import MAX_PARTITIONS, Batch, original_of, receipt_times, record_of, tags_of
from trackmatch.worker.processing.outcome import Outcome, Rekeyed
from trackmatch.worker.processing.owners import ObjectOwners
from trackmatch.worker.processing.reorder import ReorderBuffer
from trackmatch.worker.state.frames import DAMAGED, Original, UnusableStateError
from trackmatch.worker.state.log_writer import LogWriter
from trackmatch.worker.state.replay import Stored, replay, shape_of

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
        self._settings, self._matcher = settings, self.pipeline.matcher
        self._decoder = PointDecoder(settings)
        self._reorder = ReorderBuffer(settings.reorder_delay)
        self._log_writer = LogWriter(self._matcher, self.owners, shape_of(settings))
        self._outcome = Outcome()
        self._changed: set[int] = set()

    def read_log(self, frames: Sequence[bytes]) -> Stored:
        """Raises UnusableStateError."""
        return replay(frames, shape_of(self._settings))

    def adopt(self, partition: int, offset: int, stored: Stored | None, stored_frames: int, now: float) -> None:
        """Take a partition over. If this raises UnusableStateError, it has not been."""
        self.offsets[partition] = offset
        self._log_writer.open(partition, stored_frames)
        try:
            if stored:
                self._load(partition, stored, now)
        except UnusableStateError:
            self.release(partition)
            raise

    def release(self, partition: int) -> None:
        slots = self.owners.slots_on(partition)
        self._log_writer.close(partition)
        self.owners.remove(slots)
        self._reorder.clear(partition)
        self._changed.discard(partition)
        del self.offsets[partition]

    def discard(self) -> None:
        """Release every partition, and drop the outcome so far."""
        for partition in list(self.offsets):
            self.release(partition)
        self._outcome = Outcome()

    def take(self, records: Sequence[Message], tags: Array, offsets: dict[int, int], now: float) -> None:
        """Take in records of adopted partitions, which bring those partitions to these offsets."""
        self.offsets |= offsets
        self._changed.update(offsets)
        points, usable, refused = self._decoder.decode(records)
        for refusal in refused:
            self._outcome.reject(*refusal)
        batch = Batch(points, usable, tags_of(usable) if refused else tags)
        if not all(map(Message.key, usable)):
            batch = self._without_keyless(batch)
        if self._settings.reorder_delay:
            self._make_wait(batch, now)
        else:
            self._match(batch)

    def skip_to(self, offsets: dict[int, int]) -> None:
        """There are no more records before these offsets."""
        ahead = {partition: offset for partition, offset in offsets.items() if offset > self.offsets[partition]}
        self.offsets |= ahead
        self._changed.update(ahead)

    def end_waits(self, now: float) -> None:
        """Match the fixes whose reorder delay is over."""
        if batch := self._reorder.release(now):
            for tag in batch.tags.tolist():
                offset, partition = divmod(tag, MAX_PARTITIONS)
                self._log_writer.end_wait(partition, offset)
                self._changed.add(partition)
            self._match(batch)

    def pass_time(self, partitions: list[int], seconds: float) -> None:
        """These partitions have been caught up for so much longer. End silent trips, and forget long-silent objects."""
        owners, gap = self.owners, self._settings.trip_gap
        owners.pass_time(partitions, seconds)
        if len(silent := owners.newly_silent(gap)):
            self._absorb(self._matcher.end(Slots(silent)), silent, None)
        gone = owners.silent(2 * gap)
        # An object that stopped in mid-route is kept for as long as it may go on with that run.
        is_paused = self._matcher.objects.records["paused_count"][gone] > 0
        gone = np.union1d(gone[~is_paused], owners.silent((MOST_GAPS_PAUSED + 1) * gap))
        self._log_writer.remove(gone)
        self._changed.update(owners.partitions(np.concatenate([silent, gone])).tolist())
        owners.remove(gone)

    def flush(self) -> Outcome | None:
        """All that has happened since the last call, if anything has."""
        if not self._changed:
            return None
        outcome, self._outcome = self._outcome, Outcome()
        outcome.offsets = {partition: self.offsets[partition] for partition in sorted(self._changed)}
        outcome.frames = self._log_writer.write(outcome.offsets)
        self._changed.clear()
        return outcome

    def _load(self, partition: int, stored: Stored, now: float) -> None:
        ids, topic = list(stored.tracks.ids), self._settings.points_topic
        slots = self.owners.place(ids, np.full(len(ids), partition))
        self._log_writer.touch(slots, has_changed=False)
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
            raise UnusableStateError("hold waiting fixes that no longer decode: change point_fields back")
        self._make_wait(Batch(points, waiting, tags_of(waiting)), now)

    def _without_keyless(self, batch: Batch) -> Batch:
        """A producer puts keyless records on any partition, so each must go round again to find its track."""
        has_key = np.array([bool(record.key()) for record in batch.records])
        points, records, _ = batch.only(~has_key)
        for name, time, record in zip(points.ids, points.time.tolist(), records, strict=True):
            if self._settings.keyless == "republish":
                # An old stamp invites deletion, so it is kept only where the fix may have its time from it.
                stamp = stamp if (stamp := record.timestamp()[1]) / 1000 == time else 0
                self._outcome.rekeyed.append(Rekeyed(name, self.owners.partition_of(name), record.value(), stamp))
            else:
                self._outcome.reject(record, Reason.KEYLESS, "the record has no key: key it by the object's id")
        return batch.only(has_key)

    def _make_wait(self, batch: Batch, now: float) -> None:
        self._reorder.add(batch, now)
        for record in batch.records:
            self._log_writer.begin_wait(record.partition() or 0, original_of(record))

    def _match(self, batch: Batch) -> None:
        self._outcome.fixes += len(batch.tags)
        slots = self.owners.place(batch.points.ids, batch.tags % MAX_PARTITIONS)
        reports = self.pipeline.push(batch.points, batch.tags, received=receipt_times(batch.records), slots=slots)
        self._absorb(reports, slots, batch)
        if len(refused := reports.dropped.tag[reports.dropped.reason == Drop.TRACK_LIMIT.value]):
            self._log_writer.remove(blank := self._matcher.objects.blank(slots[np.isin(batch.tags, refused)]))
            self.owners.remove(blank)

    def _absorb(self, reports: Reports, slots: Array, batch: Batch | None) -> None:
        """Add what the matcher said about these slots, which are those of the batch's rows if there is one."""
        self._outcome.publish(self.pipeline.emitted(reports))
        self._outcome.count(reports)
        self._log_writer.touch(slots)
        self._settle(reports, slots, batch)

    def _settle(self, reports: Reports, slots: Array, batch: Batch | None) -> None:
        """Reject the late and wild fixes, and keep the bytes of those that may yet prove wild."""
        touched, is_rejected = np.unique(slots), _IS_REJECTED[reports.dropped.reason]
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
