"""Creating the topics that are missing, and checking those that exist."""

import logging
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, ConfigSource, ResourceType  # type: ignore[attr-defined]
from confluent_kafka.admin._metadata import ClusterMetadata
from confluent_kafka.cimpl import NewTopic

from trackmatch.errors import UserError
from trackmatch.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from trackmatch.kafka.problems import DENIED
from trackmatch.kafka.topic_policy import accepted_config

PARTITIONS = 12
REPLICAS = 3  # unless the cluster has a policy, or fewer brokers

_DAY_MS = 86_400_000
# Rejects hold positions. Kafka deletes whole segments, so a reject is gone after eight days at most.
_REJECTS_CONFIG = {"retention.ms": str(7 * _DAY_MS), "segment.ms": str(_DAY_MS)}
_CLUSTER_DEFAULT = -1
_REFUSED_SETTINGS = (KafkaError.INVALID_CONFIG, KafkaError.POLICY_VIOLATION, KafkaError.INVALID_REQUEST)
_ATTEMPT_S = 5.0

_log = logging.getLogger(__name__)


def partition_count(cluster: Cluster, topic: str) -> int:
    """0 if there is no such topic."""
    return len(_metadata(cluster, topic).topics[topic].partitions)


def existing_partitions(cluster: Cluster, topic: str) -> int:
    """The partition count of a topic that must exist already."""
    if count := partition_count(cluster, topic):
        return count
    raise UserError(f"there is no topic {topic} at {cluster.settings.bootstrap}: check its name")


def ensure_topic(
    cluster: Cluster,
    topic: str,
    *,
    compacted: bool = False,
    partitions: int = PARTITIONS,
    config: Mapping[str, str] | None = None,
) -> int:
    """Create the topic unless it exists, and return how many partitions it has, which may not be `partitions`.

    One that must be `compacted` is refused if retention could delete its records.
    """
    if partition_count(cluster, topic):
        if compacted:
            _check_compacted(cluster, topic)
    else:
        _create(cluster, topic, partitions, {**({"cleanup.policy": "compact"} if compacted else {}), **(config or {})})
    deadline = time.monotonic() + REQUEST_TIMEOUT_S
    while not (found := (metadata := _metadata(cluster, topic)).topics[topic].partitions):
        if time.monotonic() > deadline:
            raise UserError(f"topic {topic} was created but has not appeared: check the brokers and try again")
        time.sleep(0.05)
    replicas, possible = min(len(one.replicas) for one in found.values()), min(REPLICAS, len(metadata.brokers))
    if replicas < possible:
        _log.warning(
            "Topic %s has a replication factor of %d, though the cluster could give %d.", topic, replicas, possible
        )
    return len(found)


def ensure_rejects_topic(cluster: Cluster) -> None:
    ensure_topic(cluster, cluster.settings.rejects_topic, config=_REJECTS_CONFIG)


def topic_config(cluster: Cluster, topic: str) -> dict[str, str]:
    """The topic's settings, or nothing if this user may not see them."""
    if not cluster.backend.describable([topic]):
        return {}
    return {name: entry.value for name, entry in _describe(cluster, ResourceType.TOPIC, topic).items()}


def _metadata(cluster: Cluster, topic: str) -> ClusterMetadata:
    deadline = time.monotonic() + REQUEST_TIMEOUT_S
    while True:
        try:
            metadata = cluster.admin.list_topics(topic, timeout=_ATTEMPT_S)
            break
        except KafkaException as error:
            _raise_unless_transient(cluster, error.args[0], f"look up topic {topic}", deadline)
    problem = metadata.topics[topic].error
    if problem and problem.code() not in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.LEADER_NOT_AVAILABLE):
        raise cluster.explain(problem, f"use topic {topic}")
    return metadata


def _describe(cluster: Cluster, kind: ResourceType, name: str) -> dict[str, Any]:
    """The config entries of a topic or a broker, or none if this user may not see them."""
    resource, deadline = ConfigResource(kind, name), time.monotonic() + REQUEST_TIMEOUT_S
    while True:
        try:
            return dict(_answer(cluster.admin.describe_configs([resource], request_timeout=_ATTEMPT_S)[resource]))
        except KafkaException as error:
            if error.args[0].code() in (*DENIED, KafkaError.UNKNOWN_TOPIC_OR_PART):
                return {}
            _raise_unless_transient(
                cluster, error.args[0], f"read the settings of {kind.name.lower()} {name}", deadline
            )


def _raise_unless_transient(cluster: Cluster, error: KafkaError, doing: str, deadline: float) -> None:
    """A request that went to a broker as it stopped is worth repeating, until the deadline."""
    if error.code() > 0 or time.monotonic() > deadline:  # the client's own errors are negative
        raise cluster.explain(error, doing) from None
    time.sleep(0.1)
    cluster.renew_admin()  # the old client may go on waiting for the broker that it took for the controller


def _answer(request: Future[Any]) -> Any:
    try:
        return request.result(REQUEST_TIMEOUT_S)
    except TimeoutError:
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT)) from None


def _replication_factors(cluster: Cluster, topic: str) -> list[int]:
    """The factors to ask for, in order, until the cluster accepts one.

    Brokers that are down are missing from the metadata, yet the controller places replicas on them. So the only way
    to learn how many it can give is to ask for the most.
    """
    for broker in _metadata(cluster, topic).brokers:
        with suppress(UserError):  # a broker that has just died is still listed
            policy = _describe(cluster, ResourceType.BROKER, str(broker)).get("default.replication.factor")
            if policy and ConfigSource(policy.source) != ConfigSource.DEFAULT_CONFIG:
                return [_CLUSTER_DEFAULT]
            break
    return [*range(REPLICAS, 1, -1), _CLUSTER_DEFAULT]


def _create(cluster: Cluster, topic: str, partitions: int, config: dict[str, str]) -> None:
    factors, deadline = _replication_factors(cluster, topic), time.monotonic() + REQUEST_TIMEOUT_S
    while True:
        new = NewTopic(topic, partitions, factors[0], config=config)
        try:
            _answer(cluster.admin.create_topics([new], request_timeout=2 * _ATTEMPT_S)[topic])
            return
        except KafkaException as failure:
            error = failure.args[0]
        if error.code() == KafkaError.TOPIC_ALREADY_EXISTS:
            return
        if error.code() < 0:
            _raise_unless_transient(cluster, error, f"create topic {topic}", deadline)
        elif error.code() in _REFUSED_SETTINGS and (milder := _milder(cluster, new, config)) is not None:
            config = milder
        elif error.code() in (KafkaError.INVALID_REPLICATION_FACTOR, *_REFUSED_SETTINGS) and factors[1:]:
            del factors[0]
        else:
            policy = " and cleanup.policy=compact" if "cleanup.policy" in config else ""
            raise UserError(
                f"topic {topic} does not exist and cannot be created ({error.str().rstrip('.')}): "
                f"have it created with {partitions} partitions{policy}"
            )


def _milder(cluster: Cluster, new: NewTopic, wanted: dict[str, str]) -> dict[str, str] | None:
    """Other settings with which the cluster would create this topic, if there are any."""
    topic, partitions, replicas = new.topic, new.num_partitions, new.replication_factor

    def accepts(config: dict[str, str]) -> bool:
        trial = NewTopic(topic, partitions, replicas, config=config)
        try:
            _answer(cluster.admin.create_topics([trial], validate_only=True, request_timeout=2 * _ATTEMPT_S)[topic])
        except KafkaException as failure:
            if failure.args[0].code() < 0:
                raise cluster.explain(failure.args[0], f"create topic {topic}") from None
            return bool(failure.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS)
        return True

    if (config := accepted_config(wanted, accepts)) is None or config == wanted:
        return None
    changes = [
        f"{name}={config.get(name, 'its default')} instead of {value}"
        for name, value in wanted.items()
        if config.get(name) != value
    ]
    _log.warning("The cluster gives topic %s %s, so old positions may stay longer.", topic, ", ".join(changes))
    return config


def _check_compacted(cluster: Cluster, topic: str) -> None:
    config = topic_config(cluster, topic)
    if not config and cluster.backend.describable([topic]):
        _log.warning("Cannot check that topic %s is compacted: this user lacks DescribeConfigs on it.", topic)
    elif (policy := config.get("cleanup.policy", "compact")) != "compact":
        raise UserError(
            f"topic {topic} has cleanup.policy={policy}, so Kafka would delete what it stores: set it to compact"
        )
