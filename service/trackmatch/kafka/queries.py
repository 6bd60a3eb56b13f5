"""Reading the queries topic: all that is registered, and then each change."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from confluent_kafka import Message

from stream_core import QueryError
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.tail import TopicReader
from trackmatch.kafka.topics import ensure_topic
from trackmatch.queries import BadQueryError, Query, decode_query


class QueryChange(NamedTuple):
    id: str  # empty if the record's key is missing or not UTF-8
    record: Message

    def query(self) -> Query | None:
        """None for a removal. Raises BadQueryError."""
        if not self.id:
            raise BadQueryError("a query's key must be its id, in UTF-8")
        value = self.record.value()
        return None if value is None else decode_query(self.id, value)


def apply_changes(
    changes: Iterable[QueryChange], register: Callable[[Query], object], remove: Callable[[str], object]
) -> list[tuple[str, str]]:
    """Return the id and the fault of each bad query.

    A bad query still removes the one that it replaces, because compaction will.
    """
    refused = []
    for change in changes:
        try:
            if query := change.query():
                register(query)
                continue
        except QueryError as error:
            refused.append((change.id, str(error)))
        remove(change.id)
    return refused


def _id(record: Message) -> str:
    try:
        return (record.key() or b"").decode()
    except UnicodeDecodeError:
        return ""


class QueryReader(TopicReader):
    """Creates the topic if it is missing. Call `load`, or `changes` until `caught_up`, and then `changes`.

    Clients differ in where they send a key (kcat and Java do), so an id may be in several partitions. The latest
    record among those then counts, so that every reader comes to the same queries whatever order it reads them in.
    """

    def __init__(self, cluster: Cluster) -> None:
        ensure_topic(cluster, cluster.settings.queries_topic, compacted=True)
        super().__init__(cluster, cluster.settings.queries_topic, from_start=True)
        self.half_removed: dict[str, dict[int, int]] = {}
        """The ids that were removed on one partition and still have a value on others, with those values' stamps."""
        self._stamps: dict[str, dict[int, int]] = {}
        self._removed: set[tuple[str, int]] = set()  # each id and partition whose last record is a tombstone

    def changes(self, timeout_s: float = 0.0) -> list[QueryChange]:
        changes = (QueryChange(_id(record), record) for record in self.poll(timeout_s))
        return [change for change in changes if not change.id or self._is_latest(change)]

    def load(self) -> dict[str, QueryChange]:
        """Read to the end, and return the latest change of each id that has not been removed."""
        latest: dict[str, QueryChange] = {}
        while not self.caught_up:
            latest.update((change.id, change) for change in self.changes(0.2))
        return {name: change for name, change in latest.items() if change.record.value() is not None}

    def partitions_of(self, name: str) -> list[int]:
        """Where records of this id have been seen. A change must be written to each."""
        return list(self._stamps.get(name, ()))

    def _is_latest(self, change: QueryChange) -> bool:
        stamps, partition = self._stamps.setdefault(change.id, {}), change.record.partition() or 0
        stamps[partition] = max(change.record.timestamp()[1], stamps.get(partition, -1))
        (self._removed.add if change.record.value() is None else self._removed.discard)((change.id, partition))
        latest = max(stamps, key=lambda other: (stamps[other], other))
        values = {other: stamp for other, stamp in stamps.items() if (change.id, other) not in self._removed}
        if values and latest not in values:
            self.half_removed[change.id] = values
        else:
            self.half_removed.pop(change.id, None)
        return partition == latest
