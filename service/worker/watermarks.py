"""Where partitions begin and end, asked without waiting for the answer."""

from collections.abc import Iterable

from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from service.kafka.cluster import Cluster
from service.kafka.problems import DENIED

_TIMEOUT_S = 10.0


class Watermarks:
    """An end lies past any open transaction, so a reader that gets there has missed nothing that was committed."""

    def __init__(self, cluster: Cluster, topic: str, partitions: Iterable[int], *, earliest: bool = False) -> None:
        self._cluster, self._topic = cluster, topic
        which = OffsetSpec.earliest() if earliest else OffsetSpec.latest()  # type: ignore[no-untyped-call]
        asked = {TopicPartition(topic, partition): which for partition in partitions}
        options = {"isolation_level": IsolationLevel.READ_UNCOMMITTED, "request_timeout": _TIMEOUT_S}
        self._futures = cluster.admin.list_offsets(asked, **options) if asked else {}

    @property
    def is_done(self) -> bool:
        return all(future.done() for future in self._futures.values())

    def offsets(self) -> dict[int, int]:
        """By partition, once done. One whose leader did not answer is left out."""
        found = {}
        for place, future in self._futures.items():
            if (error := future.exception()) is None:
                found[place.partition] = future.result().offset
            elif error.args[0].code() in DENIED:
                raise self._cluster.explain(error.args[0], f"read topic {self._topic}")
        return found
