"""Creating the topics that are missing, and checking those that exist."""

import logging
import time
from collections.abc import Mapping

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, ResourceType  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from trackmatch.errors import UserError
from trackmatch.kafka.cluster import REQUEST_TIMEOUT_S, Cluster

PARTITIONS = 12
MOST_REPLICAS = 3


_log = logging.getLogger(__name__)


def partition_count(cluster: Cluster, topic: str) -> int:
    """0 if there is no such topic."""
    # The embedded cluster creates a topic when a client that allows it asks.
    client = cluster.producer() if cluster.is_embedded else cluster.admin
    try:
        found = client.list_topics(topic, timeout=REQUEST_TIMEOUT_S).topics[topic]
    except KafkaException as error:
        raise cluster.explain(error.args[0], f"look up topic {topic}") from None
    if found.error and found.error.code() not in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.LEADER_NOT_AVAILABLE):
        raise cluster.explain(found.error, f"use topic {topic}")
    return len(found.partitions)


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
    if count := partition_count(cluster, topic):
        if compacted:
            _check_compacted(cluster, topic)
        return count
    policy = {"cleanup.policy": "compact"} if compacted else {}
    new = NewTopic(topic, partitions, min(cluster.broker_count, MOST_REPLICAS), config={**policy, **(config or {})})
    try:
        cluster.admin.create_topics([new], request_timeout=REQUEST_TIMEOUT_S)[topic].result()
    except KafkaException as error:
        if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise UserError(
                f"topic {topic} does not exist and cannot be created ({error.args[0].str().rstrip('.')}): "
                f"have it created with {partitions} partitions{' and cleanup.policy=compact' * compacted}"
            ) from None
    deadline = time.monotonic() + REQUEST_TIMEOUT_S
    while not (count := partition_count(cluster, topic)):
        if time.monotonic() > deadline:
            raise UserError(f"topic {topic} was created but has not appeared: check the brokers and try again")
        time.sleep(0.05)
    return count


def topic_config(cluster: Cluster, topic: str) -> dict[str, str]:
    """The topic's settings, or nothing if this user may not see them."""
    if cluster.is_embedded:
        return {}
    resource = ConfigResource(ResourceType.TOPIC, topic)
    try:
        entries = cluster.admin.describe_configs([resource], request_timeout=REQUEST_TIMEOUT_S)[resource].result()
    except KafkaException as error:
        if error.args[0].code() in (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.UNKNOWN_TOPIC_OR_PART):
            return {}
        raise cluster.explain(error.args[0], f"read the settings of topic {topic}") from None
    return {name: entry.value for name, entry in entries.items()}


def _check_compacted(cluster: Cluster, topic: str) -> None:
    config = topic_config(cluster, topic)
    if not config and not cluster.is_embedded:
        _log.warning("Cannot check that topic %s is compacted: this user lacks DescribeConfigs on it.", topic)
    elif (policy := config.get("cleanup.policy", "compact")) != "compact":
        raise UserError(
            f"topic {topic} has cleanup.policy={policy}, so Kafka would delete what it stores: set it to compact"
        )
