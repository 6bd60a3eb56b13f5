"""All that differs between real Kafka and the demo's embedded broker, which is librdkafka's mock cluster."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from confluent_kafka.admin._metadata import ClusterMetadata


class Backend:
    """Real Kafka."""

    client_config: ClassVar[Mapping[str, Any]] = {
        "allow.auto.create.topics": False  # such a topic would have the wrong partitions and no compaction
    }
    # The protocol is named because librdkafka plans to change its default, and older brokers know only this one.
    consumer_config: ClassVar[Mapping[str, Any]] = {"group.protocol": "classic"}
    stores_state = True

    def transactional_id(self, wanted: str | None) -> str | None:
        """The id that a writer gets. With None it writes without transactions."""
        return wanted

    def describable(self, topics: Sequence[str]) -> list[str]:
        """Those of these topics that the admin API can be asked about."""
        return list(topics)


class EmbeddedBackend(Backend):
    """It has no transactions, no compaction and no admin API. A topic appears when a client first asks for it."""

    client_config: ClassVar[Mapping[str, Any]] = {"allow.auto.create.topics": True}
    # It takes seconds to form a classic group, and always waits out a fetch.
    consumer_config: ClassVar[Mapping[str, Any]] = {"group.protocol": "consumer", "fetch.wait.max.ms": 20}
    stores_state = False

    def transactional_id(self, wanted: str | None) -> str | None:
        return None

    def describable(self, topics: Sequence[str]) -> list[str]:
        return []


def backend_of(metadata: ClusterMetadata) -> Backend:
    return EmbeddedBackend() if (metadata.cluster_id or "").startswith("mockCluster") else Backend()
