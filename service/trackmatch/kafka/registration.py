"""Changing the registered queries in one transaction."""

import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from stream_core import MatchSettings, QueryError
from trackmatch.errors import UserError
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.queries import QueryChange, QueryReader
from trackmatch.kafka.topics import existing_partitions, topic_config
from trackmatch.kafka.watermarks import end_offsets
from trackmatch.kafka.writer import Writer
from trackmatch.queries import BadQueryError, Query, decode_query, encode_query
lazy from stream_core import sample_query

_DEFAULT_MESSAGE_BYTES = 1_000_000
_FRAMING_BYTES = 200  # what Kafka puts around a lone record


@dataclass
class QueryChanges:
    """What registering some queries would change. `values` has the encoded form of those added or replaced."""

    added: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    values: dict[str, bytes] = field(default_factory=dict)


def _is_same(query: Query, registered: QueryChange) -> bool:
    try:
        old = registered.query()
    except BadQueryError:
        return False
    return old is not None and old.properties == query.properties and np.array_equal(old.coordinates, query.coordinates)


def _samples_in(query: Query, settings: MatchSettings) -> int:
    return len(sample_query(query.id, query.vertices(settings), settings))


def _samples_held(registered: QueryChange, settings: MatchSettings) -> int:
    try:
        return _samples_in(query, settings) if (query := registered.query()) else 0
    except QueryError:
        return 0


class QueriesTopic:
    """The queries topic as it stood when this was made."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._topic = cluster, cluster.settings.queries_topic
        with QueryReader(cluster) as self._reader:
            self.registered = self._reader.load()
        self.registered.pop("", None)

    def plan(self, queries: Iterable[Query], *, remove_others: bool = False) -> QueryChanges:
        """Raises UserError if a worker with these settings, or the broker, would refuse any of the queries."""
        settings, plan, samples = self._cluster.settings, QueryChanges(), dict[str, int]()
        most_bytes, limit = self._size_limit()
        for given in queries:
            value = encode_query(given)
            if (size := len(value) + len(given.id.encode()) + _FRAMING_BYTES) > most_bytes:
                raise UserError(
                    f"query {given.id!r} takes {size:,} bytes, over the limit of {most_bytes:,}: "
                    f"thin its vertices or raise {limit}; nothing was changed"
                )
            try:
                query = decode_query(given.id, value)
                samples[query.id] = _samples_in(query, settings)
            except BadQueryError as error:
                raise UserError(f"query {given.id!r} is {error}; nothing was changed") from None
            except QueryError as error:
                raise UserError(f"{error}; nothing was changed") from None
            if query.id in self.registered and _is_same(query, self.registered[query.id]):
                plan.unchanged.append(query.id)
            else:
                (plan.replaced if query.id in self.registered else plan.added).append(query.id)
                plan.values[query.id] = value
        if remove_others:
            plan.removed = sorted(self.registered.keys() - {*plan.values, *plan.unchanged})
        if plan.values:
            self._check_totals(plan, samples)
        return plan

    def apply(self, plan: QueryChanges) -> None:
        """Write the changes in one transaction."""
        if changes := dict.fromkeys(plan.removed) | plan.values:
            with closing(_writer(self._cluster, self._topic)) as writer:
                for query, value in changes.items():
                    for partition in self._reader.partitions_of(query) or [-1]:
                        writer.send(self._topic, value, query, partition)
                writer.commit()
        if self._reader.half_removed:
            finish_removals(self._cluster, self._topic)

    def _check_totals(self, plan: QueryChanges, samples: dict[str, int]) -> None:
        """A topic that is over a limit already may still be changed, as long as it does not grow."""
        settings = self._cluster.settings
        before = {name: samples[name] for name in plan.unchanged}
        for name in self.registered.keys() - before.keys():
            before[name] = _samples_held(self.registered[name], settings)
        after = before | samples
        for name in plan.removed:
            del after[name]
        totals = {
            "max_queries": (len(before), len(after)),
            "max_total_samples": (sum(before.values()), sum(after.values())),
        }
        for name, (old, new) in totals.items():
            if new > max(old, most := getattr(settings, name)):
                raise UserError(f"{new:,} would exceed {name} ({most:,}): raise it here and on the workers")

    def _size_limit(self) -> tuple[int, str]:
        client = int(self._cluster.client_setting("message.max.bytes", _DEFAULT_MESSAGE_BYTES))
        topic = int(topic_config(self._cluster, self._topic).get("max.message.bytes", client))
        return min((client, "--kafka message.max.bytes"), (topic, f"max.message.bytes of topic {self._topic}"))


def _writer(cluster: Cluster, id_prefix: str) -> Writer:
    return Writer(cluster, f"{id_prefix}.{uuid.uuid4().hex}", defaults={"transaction.timeout.ms": 60_000})


def finish_removals(cluster: Cluster, id_prefix: str) -> None:
    """Remove the values that removed queries have left on other partitions than their tombstones.

    Compaction works within a partition, so it would drop the tombstone in time and keep the value. Nothing is done if
    anyone else writes to the topic meanwhile, since that may be a new value which a tombstone would delete.
    """
    topic = cluster.settings.queries_topic
    partitions = range(existing_partitions(cluster, topic))
    with closing(_writer(cluster, id_prefix)) as writer:
        expected_ends = Counter(end_offsets(cluster, topic, partitions))
        with QueryReader(cluster) as reader:
            reader.load()
        for name, stamps in reader.half_removed.items():
            for partition, stamp in stamps.items():
                # With the value's own stamp, it cannot outrank a later value on another partition.
                writer.send(topic, None, name, partition, timestamp=max(stamp, 1))
                expected_ends[partition] += 1
        writer.flush()
        if end_offsets(cluster, topic, partitions) == dict(expected_ends):
            writer.commit()


def register(cluster: Cluster, queries: Sequence[Query]) -> QueryChanges:
    """Add these queries, replacing any others of the same ids."""
    registry = QueriesTopic(cluster)
    registry.apply(plan := registry.plan(queries))
    return plan
