"""Reading a group's committed offsets while its coordinator may be moving."""

import math
import time
from collections.abc import Generator, Iterable

from confluent_kafka import Consumer, KafkaException, TopicPartition

from trackmatch.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from trackmatch.kafka.problems import DENIED
from trackmatch.kafka.waiting import wait_for

_PAUSE_S = 0.005
_FIRST_TIMEOUT_S, _LONGEST_TIMEOUT_S = 0.25, 5.0  # for a caller that waits without end, and has other work meanwhile


def await_committed(
    cluster: Cluster, consumer: Consumer, group: str, partitions: Iterable[int], patience_s: float = math.inf
) -> Generator[None, None, list[TopicPartition]]:
    """Yields after every short wait, and returns the offsets in the points topic. `consumer` is the group's.

    The client looks for the new coordinator when the old one refuses it, but does not ask again by itself.
    """
    asked = [TopicPartition(cluster.settings.points_topic, partition) for partition in partitions]
    deadline, timeout_s = time.monotonic() + patience_s, _FIRST_TIMEOUT_S if patience_s == math.inf else patience_s
    while True:
        try:
            answers = consumer.committed(asked, timeout=timeout_s)
            if not (error := next((answer.error for answer in answers if answer.error), None)):
                return answers
        except KafkaException as failure:
            error = failure.args[0]
        if error.code() in DENIED or time.monotonic() > deadline:
            raise cluster.explain(error, f"read the offsets of group {group}")
        timeout_s = max(min(1.25 * timeout_s, _LONGEST_TIMEOUT_S), timeout_s)
        time.sleep(_PAUSE_S)
        yield None


def committed_offsets(cluster: Cluster, consumer: Consumer, group: str, partitions: Iterable[int]) -> dict[int, int]:
    """The group's offset in each partition of the points topic in which it has one."""
    commits = wait_for(await_committed(cluster, consumer, group, partitions, REQUEST_TIMEOUT_S))
    return {commit.partition: commit.offset for commit in commits if commit.offset >= 0}
