"""Changing the registered queries, all or nothing."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from stream_core import MatchSettings, QueryError
from trackmatch.errors import UserError
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.queries import QueryChange, QueryReader
from trackmatch.kafka.topics import topic_config
from trackmatch.kafka.writer import Writer
from trackmatch.queries import BadQueryError, Query, decode_query, encode_query

_DEFAULT_MESSAGE_BYTES = 1_000_000
_FRAMING_BYTES = 200  # what Kafka puts around a lone record


@dataclass
class QueryChanges:
    """What registering some queries would do. `values` has the encoded form of those added or replaced."""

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
    from stream_core import sample_query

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
        """Write it in one transaction."""
        changes: dict[str, bytes | None] = {**dict.fromkeys(plan.removed), **plan.values}
        if not changes:
            return
        name = f"{self._topic}.{uuid.uuid4().hex}"
        writer = Writer(self._cluster, name, defaults={"transaction.timeout.ms": 60_000})
        try:
            for query, value in changes.items():
                for partition in self._reader.partitions_of(query) or [-1]:
                    writer.send(self._topic, value, query, partition)
            writer.commit()
        finally:
            writer.close()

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


def register(cluster: Cluster, queries: Sequence[Query]) -> QueryChanges:
    """Add these queries, replacing any others of the same ids."""
    registry = QueriesTopic(cluster)
    registry.apply(plan := registry.plan(queries))
    return plan
