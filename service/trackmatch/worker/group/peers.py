"""What a worker learns of the others in its group, from the offsets that they commit."""

import logging
import math
import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from contextlib import suppress
from threading import Event, Lock

from confluent_kafka import KafkaException, TopicPartition

from trackmatch.errors import UserError
from trackmatch.kafka.background import in_background
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.watermarks import end_offsets, start_offsets
from trackmatch.worker.group.notes import OffsetNote, publishing_settings

_TIMEOUT_S = 2.0
_REPUBLISHING_PERIOD_S, _SETTINGS_PERIOD_S = 0.1, 2.0

_log = logging.getLogger(__name__)


class GroupOffsets:
    """Reads the group's offsets in the points topic, from any thread, without waiting for open transactions."""

    def __init__(self, cluster: Cluster, partitions: int) -> None:
        self.partitions, self.closed = range(partitions), Event()
        self._topic, self._lock = cluster.settings.points_topic, Lock()
        self._consumer = cluster.consumer(cluster.settings.group, required={"isolation.level": "read_uncommitted"})

    def read(self) -> list[TopicPartition]:
        """Each partition's offset and note, or nothing if the group's coordinator does not answer."""
        with self._lock, suppress(KafkaException):
            if not self.closed.is_set():
                self._consumer.poll(0)  # the client's log would pile up otherwise
                places = [TopicPartition(self._topic, partition) for partition in self.partitions]
                return [place for place in self._consumer.committed(places, _TIMEOUT_S) if not place.error]
        return []

    def close(self) -> None:
        self.closed.set()
        with self._lock:
            self._consumer.close()


class RepublishingMonitor:
    """Finds out when no earlier fix can still come for the republished fixes that this worker holds.

    An object's keyless fixes lie on many partitions, which are read at different paces and by different workers, so
    their keyed copies arrive in any order. But when a copy arrives, all earlier fixes are in the topic already. Their
    copies are therefore written once the group has committed past the partitions' ends of that moment, and are here
    once this worker has read to the ends that its partitions have after that.
    """

    def __init__(self, cluster: Cluster, offsets: GroupOffsets) -> None:
        self._cluster, self._offsets = cluster, offsets
        self._complete_until = self._asked_at = -math.inf
        self._ends: Future[dict[int, int] | None] | None = None

    def complete_until(self, read_to: Mapping[int, int], now: float) -> float:
        """The latest moment of arrival for which that is known. Call this often for as long as such fixes wait."""
        if self._ends and self._ends.done():
            if (ends := self._ends.result()) is None:
                self._ends = None
            elif all(offset >= ends[partition] for partition, offset in read_to.items()):
                self._complete_until, self._ends = self._asked_at, None
        if self._ends is None:
            self._asked_at, self._ends = now, in_background(self._ends_after_republishing)
        return self._complete_until

    def _ends_after_republishing(self) -> dict[int, int] | None:
        """None if the brokers are away."""
        where = self._cluster, self._cluster.settings.points_topic, self._offsets.partitions
        with suppress(UserError):
            unread = end_offsets(*where)
            while not self._offsets.closed.wait(_REPUBLISHING_PERIOD_S):
                starts = start_offsets(*where)  # nothing is ever committed for a partition that is empty
                for place in self._offsets.read():
                    if max(place.offset, starts[place.partition]) >= unread.get(place.partition, math.inf):
                        del unread[place.partition]
                if not unread:
                    return end_offsets(*where)
        return None


class SettingsMonitor:
    """Notices workers that publish under other settings than this one.

    It stops nobody, so that settings can be changed one worker at a time. A note counts only once its offset has been
    seen to move, because an older one may be from a worker that has gone.
    """

    def __init__(self, cluster: Cluster, offsets: GroupOffsets) -> None:
        self._own, self._offsets = publishing_settings(cluster.settings), offsets
        self._last_seen: dict[int, int] = {}
        self._differing: dict[int, str] = {}
        self._ask()

    def disagree(self, own_partitions: Collection[int]) -> bool:
        """Whether some partition's latest commit came from another worker with other settings. Call this often."""
        if time.monotonic() > self._next_at and self._answer.done():
            known = set(self._differing.values())
            for place in self._answer.result():
                self._note(place, place.partition in own_partitions)
            for other in set(self._differing.values()) - known:
                _log.warning("Workers of this group disagree: this one has %s, and another %r.", self._own, other)
            if known and not self._differing:
                _log.info("The workers of this group agree on their settings again.")
            self._ask()
        return bool(self._differing)

    def _note(self, place: TopicPartition, is_own: bool) -> None:
        settings = OffsetNote.parse(place.metadata).settings
        if is_own or settings in ("", self._own):
            self._differing.pop(place.partition, None)
        elif place.offset != self._last_seen.get(place.partition, place.offset):
            self._differing[place.partition] = settings
        self._last_seen[place.partition] = place.offset

    def _ask(self) -> None:
        self._next_at, self._answer = time.monotonic() + _SETTINGS_PERIOD_S, in_background(self._offsets.read)
