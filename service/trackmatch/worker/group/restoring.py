"""Reading the offsets and logs of some partitions in short steps, so that the worker's others keep going."""

from collections.abc import Collection, Generator
from contextlib import closing, suppress
from dataclasses import dataclass, field

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition

from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.committed import await_committed
from trackmatch.kafka.watermarks import EARLIEST, await_offsets
from trackmatch.worker.group.notes import OffsetNote
from trackmatch.worker.group.state_store import state_store
from trackmatch.worker.state.frames import FIRST_KEY

_PAUSE_S = 0.005
_BATCH = 1000


@dataclass
class StoredPartition:
    partition: int
    committed: int | None  # the group's offset in the points topic
    log_start: int  # an offset in the state topic at or before the latest checkpoint
    log_end: int = 0
    points: range = range(0)  # the offsets that the points topic has
    frames: list[bytes] = field(default_factory=list)


def restore(cluster: Cluster, consumer: Consumer, partitions: Collection[int]) -> Generator[StoredPartition | None]:
    """Yields each partition once, and None after every short wait. `consumer` is the group's."""
    settings = cluster.settings
    # The order matters. The group's offsets come only once the last owner's transaction is settled, and so all of its
    # frames lie before an end that is asked for afterwards.
    commits = yield from await_committed(cluster, consumer, settings.group, partitions)
    found = {commit.partition: _from_commit(commit) for commit in commits}
    firsts = yield from await_offsets(cluster, settings.points_topic, partitions, EARLIEST)
    ends = yield from await_offsets(cluster, settings.points_topic, partitions)
    log_ends = yield from await_offsets(cluster, settings.state_topic, state_store(cluster).with_logs(partitions))
    for partition, one in list(found.items()):
        one.points, one.log_end = range(firsts[partition], ends[partition]), log_ends.get(partition, 0)
        if one.log_start >= one.log_end:  # the state topic has been made anew
            one.log_start = 0
        if not one.log_end:
            yield found.pop(partition)
    if found:
        yield from _logs(cluster, found)


def _from_commit(commit: TopicPartition) -> StoredPartition:
    offset = commit.offset if commit.offset >= 0 else None
    return StoredPartition(commit.partition, offset, OffsetNote.parse(commit.metadata).log_start)


def _logs(cluster: Cluster, unread: dict[int, StoredPartition]) -> Generator[StoredPartition | None]:
    topic, required = cluster.settings.state_topic, {"enable.partition.eof": True, "auto.offset.reset": "earliest"}
    with closing(cluster.consumer(cluster.settings.group, {"fetch.wait.max.ms": 20}, required)) as reader:
        with suppress(KafkaException):  # left to find the leaders by itself, the client often takes half a second
            reader.list_topics(topic, timeout=1)
        reader.incremental_assign(
            [TopicPartition(topic, n, one.log_start or OFFSET_BEGINNING) for n, one in unread.items()]
        )
        while unread:
            for record in reader.consume(_BATCH, _PAUSE_S):
                one = unread.get(record.partition() or 0)
                if (error := record.error()) and error.code() != KafkaError._PARTITION_EOF:
                    cluster.report(error, f"read topic {topic}")
                if one and _is_read_to_end(one, record):
                    yield unread.pop(one.partition)
            yield None


def _is_read_to_end(found: StoredPartition, record: Message) -> bool:
    """Add a record to `found`. The last offset is usually a transaction's marker, which is never delivered."""
    offset, value = record.offset() or 0, record.value()
    if error := record.error():
        return error.code() == KafkaError._PARTITION_EOF and offset >= found.log_end
    if offset < found.log_end and value is not None:
        if record.key() == FIRST_KEY:
            found.frames, found.log_start = [], offset
        found.frames.append(value)
    return offset >= found.log_end
