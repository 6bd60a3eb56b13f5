"""Where partitions begin and end."""

import math
import time
from collections.abc import Collection, Generator, Iterable

from confluent_kafka import IsolationLevel, KafkaError, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from trackmatch.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from trackmatch.kafka.problems import DENIED

_TIMEOUT_S = 10.0
_PAUSE_S, _RETRY_S = 0.005, 0.05


class Watermarks:
    """Asks without waiting for the answer.

    An end lies past any open transaction, so a reader that gets there has missed nothing that was committed.
    """

    def __init__(self, cluster: Cluster, topic: str, partitions: Iterable[int], *, earliest: bool = False) -> None:
        self._cluster, self._topic = cluster, topic
        self.problem: KafkaError | None = None
        which = OffsetSpec.earliest() if earliest else OffsetSpec.latest()  # type: ignore[no-untyped-call]
        asked = {TopicPartition(topic, partition): which for partition in partitions}
        options = {"isolation_level": IsolationLevel.READ_UNCOMMITTED, "request_timeout": _TIMEOUT_S}
        self._futures = cluster.admin.list_offsets(asked, **options) if asked else {}

    @property
    def is_done(self) -> bool:
        return all(future.done() for future in self._futures.values())

    def offsets(self) -> dict[int, int]:
        """By partition, once done. One whose leader did not answer is left out, and `problem` says why."""
        found = {}
        for place, future in self._futures.items():
            if (error := future.exception()) is None:
                found[place.partition] = future.result().offset
            elif error.args[0].code() in DENIED:
                raise self._cluster.explain(error.args[0], f"read topic {self._topic}")
            else:
                self.problem = error.args[0]
        return found


def await_offsets(
    cluster: Cluster, topic: str, partitions: Collection[int], *, earliest: bool = False, patience_s: float = math.inf
) -> Generator[None, None, dict[int, int]]:
    """Ask until every leader has answered, and yield after each short wait. A new topic has none for a moment."""
    deadline = time.monotonic() + patience_s
    while True:
        asked = Watermarks(cluster, topic, partitions, earliest=earliest)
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


def end_offsets(cluster: Cluster, topic: str, partitions: Collection[int]) -> dict[int, int]:
    waiting = await_offsets(cluster, topic, partitions, patience_s=REQUEST_TIMEOUT_S)
    try:
        while True:
            next(waiting)
    except StopIteration as done:
        return dict(done.value)
