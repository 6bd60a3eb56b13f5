"""Where partitions begin and end."""

import math
import time
from collections.abc import Collection, Generator, Iterable

from confluent_kafka import IsolationLevel, KafkaError, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from trackmatch.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from trackmatch.kafka.problems import DENIED
from trackmatch.kafka.waiting import wait_for

EARLIEST, LATEST = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]

_TIMEOUT_S = 5.0
_PAUSE_S, _RETRY_S = 0.005, 0.05


class Watermarks:
    """Asks the brokers where some partitions end, or begin, without waiting for the answer.

    An end lies past any open transaction, so a reader that gets there has missed nothing that was committed.
    A `committed` end lies before the first open transaction instead, so a reader can get there now.
    """

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        partitions: Iterable[int],
        which: OffsetSpec = LATEST,
        *,
        committed: bool = False,
    ) -> None:
        self._cluster, self._topic, self._deadline = cluster, topic, time.monotonic() + 2 * _TIMEOUT_S
        self.problem: KafkaError | None = None
        self._may_find_none = which not in (EARLIEST, LATEST)
        asked = {TopicPartition(topic, partition): which for partition in partitions}
        isolation = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        options = {"isolation_level": isolation, "request_timeout": _TIMEOUT_S}
        self._futures = cluster.admin.list_offsets(asked, **options) if asked else {}

    @property
    def is_done(self) -> bool:
        return all(future.done() for future in self._futures.values()) or time.monotonic() > self._deadline

    def offsets(self) -> dict[int, int]:
        """By partition, once done. One whose leader did not answer is left out, and `problem` says why."""
        found = {}
        for place, future in self._futures.items():
            if not future.done():
                self.problem = KafkaError(KafkaError._TIMED_OUT)
            elif (error := future.exception()) is None:
                if (offset := future.result().offset) >= 0 or self._may_find_none:
                    found[place.partition] = offset
                else:  # the client gives no error for a request that failed as a whole
                    self.problem = KafkaError(KafkaError.LEADER_NOT_AVAILABLE)
            elif error.args[0].code() in DENIED:
                raise self._cluster.explain(error.args[0], f"read topic {self._topic}")
            else:
                self.problem = error.args[0]
        return found


def await_offsets(
    cluster: Cluster,
    topic: str,
    partitions: Collection[int],
    which: OffsetSpec = LATEST,
    *,
    patience_s: float = math.inf,
) -> Generator[None, None, dict[int, int]]:
    """Ask until every leader has answered, and yield after each short wait. A new topic has no leaders at first."""
    deadline = time.monotonic() + patience_s
    while True:
        asked = Watermarks(cluster, topic, partitions, which)
        while not asked.is_done:
            time.sleep(_PAUSE_S)
            yield None
        offsets = asked.offsets()
        if asked.problem is None:
            return offsets
        if time.monotonic() > deadline:
            raise cluster.explain(asked.problem, f"read topic {topic}")
        time.sleep(_RETRY_S)
        yield None


def offsets_at(cluster: Cluster, topic: str, partitions: Collection[int], time_s: float) -> dict[int, int]:
    """The offset of each partition's first record that is stamped at or after this time, if it has one."""
    found = _offsets(cluster, topic, partitions, OffsetSpec.for_timestamp(max(int(1000 * time_s), 0)))
    return {partition: offset for partition, offset in found.items() if offset >= 0}


def start_offsets(cluster: Cluster, topic: str, partitions: Collection[int]) -> dict[int, int]:
    return _offsets(cluster, topic, partitions, EARLIEST)


def end_offsets(cluster: Cluster, topic: str, partitions: Collection[int]) -> dict[int, int]:
    return _offsets(cluster, topic, partitions, LATEST)


def _offsets(cluster: Cluster, topic: str, partitions: Collection[int], which: OffsetSpec) -> dict[int, int]:
    return wait_for(await_offsets(cluster, topic, partitions, which, patience_s=REQUEST_TIMEOUT_S))
