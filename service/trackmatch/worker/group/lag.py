"""How far behind each partition is, and how much time it has spent caught up."""

from typing import NamedTuple

from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.watermarks import Watermarks
from trackmatch.worker.group.state_store import state_store

_PERIOD_S = 0.5
_LONGEST_PERIOD_S = 10.0  # any longer, and the worker or the brokers were away


class LagReading(NamedTuple):
    lags: dict[int, int]
    caught_up: list[int]  # for all the `seconds` since the last reading
    seconds: float
    log_ends: dict[int, int]


class LagMonitor:
    """Asks the brokers where the partitions end. One is caught up if it has since been read to there.

    An empty read would not show that: it also happens in an outage, which must not end trips as silence does.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._were_caught_up: set[int] = set()
        self._ask([], 0.0)

    def read(self, offsets: dict[int, int], now: float) -> LagReading | None:
        """A reading, now and then. `offsets` are those of the next records."""
        if (seconds := now - self._asked_at) < _PERIOD_S or not (self._ends.is_done and self._log_ends.is_done):
            return None
        ends = self._ends.offsets()
        lags = {partition: max(ends[partition] - offsets[partition], 0) for partition in ends.keys() & offsets.keys()}
        are_caught_up = {partition for partition, lag in lags.items() if not lag and seconds < _LONGEST_PERIOD_S}
        reading = LagReading(lags, list(are_caught_up & self._were_caught_up), seconds, self._log_ends.offsets())
        self._were_caught_up = are_caught_up
        self._ask(list(offsets), now)
        return reading

    def _ask(self, partitions: list[int], now: float) -> None:
        cluster, self._asked_at = self._cluster, now
        self._ends = Watermarks(cluster, cluster.settings.points_topic, partitions)
        self._log_ends = Watermarks(cluster, cluster.settings.state_topic, state_store(cluster).with_logs(partitions))
