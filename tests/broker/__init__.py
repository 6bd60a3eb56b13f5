"""Real Apache Kafka for tests, benchmarks and `make kafka`."""

from tests.broker.broker import Broker
from tests.broker.hosts import NoBrokerError
from tests.broker.sandbox import Sandbox, answer, committed, eventually, partitions_of
from tests.broker.three_nodes import ThreeNodes

__all__ = ["Broker", "NoBrokerError", "Sandbox", "ThreeNodes", "answer", "committed", "eventually", "partitions_of"]
