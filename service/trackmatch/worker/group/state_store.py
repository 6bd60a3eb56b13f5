"""Where a worker keeps its tracks: in the state topic, or nowhere if the broker cannot keep them."""

import logging
from collections.abc import Collection, Iterable

from trackmatch.errors import UserError
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.topics import ensure_topic, topic_config
from trackmatch.kafka.writer import Writer
from trackmatch.worker.state.log_writer import Frame

# Kafka never compacts the segment that it is writing, and by default that may hold a gigabyte or a week.
_HOUR_MS = 3_600_000
STATE_TOPIC_CONFIG = {
    "segment.bytes": str(64 << 20),
    "segment.ms": str(_HOUR_MS),
    "max.compaction.lag.ms": str(_HOUR_MS),
}

_log = logging.getLogger(__name__)


class StateStore:
    """The state topic. Each partition of the points topic has its log on the same partition here."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self.topic = cluster, cluster.settings.state_topic

    def prepare(self, partitions: int) -> None:
        """Create the topic, or check the one that exists."""
        logs = ensure_topic(self._cluster, self.topic, compacted=True, partitions=partitions, config=STATE_TOPIC_CONFIG)
        if logs != partitions:
            raise UserError(
                f"topic {self._cluster.settings.points_topic} has {partitions} partitions and {self.topic} has {logs}: "
                "add partitions to the one with fewer until they are equal"
            )
        if int(topic_config(self._cluster, self.topic).get("max.compaction.lag.ms", 0)) > _HOUR_MS:
            advice = f"set its max.compaction.lag.ms to {_HOUR_MS}, or as near as the cluster allows"
            _log.warning("Topic %s may keep the positions of forgotten objects for long: %s.", self.topic, advice)

    def with_logs(self, partitions: Collection[int]) -> Collection[int]:
        """Those of these partitions that have a log."""
        return partitions

    def write(self, writer: Writer, frames: Iterable[Frame]) -> None:
        for partition, key, value in frames:
            writer.send(self.topic, value, key, partition)


class NoStateStore(StateStore):
    def prepare(self, partitions: int) -> None:
        _log.info("The embedded cluster has no transactions, so tracks are not stored and nothing is exactly once.")

    def with_logs(self, partitions: Collection[int]) -> Collection[int]:
        return ()

    def write(self, writer: Writer, frames: Iterable[Frame]) -> None:
        pass


def state_store(cluster: Cluster) -> StateStore:
    return StateStore(cluster) if cluster.backend.stores_state else NoStateStore(cluster)
