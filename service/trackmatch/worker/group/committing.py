"""Writing an outcome in one transaction."""

import math
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import TopicPartition

from trackmatch.errors import UserError
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.writer import STOPPING_PATIENCE_S, FencedError, StuckError, Writer
from trackmatch.worker.group.notes import OffsetNote, publishing_settings
from trackmatch.worker.group.partitions import Partitions
from trackmatch.worker.group.state_store import state_store
from trackmatch.worker.processing.outcome import Outcome

# A commit flushes at once, so lingering costs no time and makes fewer, larger requests.
_PRODUCER = {"linger.ms": 50}
_MOST_FENCINGS, _FENCING_WINDOW_S = 6, 30.0


class Committer:
    def __init__(self, cluster: Cluster) -> None:
        self._settings = cluster.settings
        self._store, self._publishing = state_store(cluster), publishing_settings(cluster.settings)
        self._fenced_at: list[float] = []
        self._joins = 0
        name = f"{self._settings.group}.{self._settings.worker_name or uuid.uuid4().hex}"
        self._writer = Writer(cluster, name, defaults=_PRODUCER, patience_s=math.inf)

    def hurry(self) -> None:
        """Stop waiting without end for brokers that are away. Any thread may call this."""
        self._writer.patience_s = STOPPING_PATIENCE_S

    def commit(self, outcome: Outcome, partitions: Partitions) -> None:
        """Raises AbortedError or FencedError if the outcome may not have been committed. Either way it can go on."""
        topic, log_starts, membership = self._settings.points_topic, partitions.log_starts, partitions.membership()
        offsets = [
            TopicPartition(topic, partition, offset, str(OffsetNote(log_starts[partition], self._publishing)))
            for partition, offset in outcome.offsets.items()
        ]
        with self._restarting_if_fenced():
            self._send(outcome)
            self._writer.commit(partitions.consumer, offsets, membership)

    def repeat_abort(self, partitions: Partitions) -> None:
        """End what the brokers may have left open of its transactions, which would hold a restore up for ever.

        That is possible after a failed transaction, and after an outage, which shows as joining the group again.
        It raises what `commit` does.
        """
        self._writer.should_repeat_abort |= partitions.joins != self._joins
        self._joins = partitions.joins
        with self._restarting_if_fenced():
            self._writer.repeat_abort()

    @contextmanager
    def _restarting_if_fenced(self) -> Iterator[None]:
        try:
            yield
        except FencedError as error:
            if not isinstance(error, StuckError):
                self._check_name_is_unique()
            self._writer.restart()
            raise

    def _send(self, outcome: Outcome) -> None:
        settings, send = self._settings, self._writer.send
        self._writer.send_all(settings.matches_topic, outcome.matches, outcome.match_keys)
        for key, value, headers in outcome.rejects:
            send(settings.rejects_topic, value, key, headers=headers)
        for name, home, value, stamp, headers in outcome.rekeyed:
            send(settings.points_topic, value, name, -1 if home is None else home, headers, stamp)
        self._store.write(self._writer, outcome.frames)

    def _check_name_is_unique(self) -> None:
        """Two workers of one name fence each other again and again. Outages fence a writer too, but less often."""
        now = time.monotonic()
        self._fenced_at = [now, *(at for at in self._fenced_at if now - at < _FENCING_WINDOW_S)]
        if self._settings.worker_name and len(self._fenced_at) >= _MOST_FENCINGS:
            raise UserError("another worker has this one's worker_name: give each its own")
