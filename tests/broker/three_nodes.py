"""A cluster of three KRaft nodes, which goes on while any one of them is down."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.broker.broker import Broker, admin_client
from tests.broker.hosts import JavaHost
from tests.broker.sandbox import eventually
from tests.ports import free_port

_INTERNAL_PARTITIONS = 6
_REPLICATED = {
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "offsets.topic.num.partitions": _INTERNAL_PARTITIONS,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "transaction.state.log.num.partitions": _INTERNAL_PARTITIONS,
    "leader.imbalance.check.interval.seconds": 10,
    "broker.session.timeout.ms": 6000,
}


def _java_hash(text):
    code = 0
    for character in text:
        code = (31 * code + ord(character)) % 2**32
    return abs(code - 2**32 if code >= 2**31 else code)


class ThreeNodes:
    """Use it in a `with` block, like a Broker. `nodes` has each Broker by its id. It needs Java: Docker will not do."""

    replicas, admin = 3, admin_client

    def __init__(self, properties=None):
        by_node = {node: [free_port() for _ in range(3)] for node in (1, 2, 3)}
        voters = ",".join(f"{node}@127.0.0.1:{own[2]}" for node, own in by_node.items())
        shared = _REPLICATED | {"controller.quorum.voters": voters} | (properties or {})
        self.nodes = {
            node: Broker(ports=own, heap="384m", host=JavaHost, properties=shared | {"node.id": node})
            for node, own in by_node.items()
        }
        self.bootstrap = ",".join(node.bootstrap for node in self.nodes.values())

    def __enter__(self):
        with ExitStack() as stack:
            with ThreadPoolExecutor() as pool:  # none of them answers until two have started
                list(pool.map(stack.enter_context, self.nodes.values()))
            self.wait_until_whole()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def wait_until_whole(self):
        """Until all three nodes are up and every replica is in sync."""
        admin = self.admin()

        def is_whole():
            found = admin.list_topics(timeout=2)
            partitions = [one for topic in found.topics.values() for one in topic.partitions.values()]
            return len(found.brokers) == 3 and all(len(one.isrs) == len(one.replicas) for one in partitions)

        eventually(is_whole, 300)

    def leader(self, topic, partition):
        admin = self.admin()

        def node():
            found = admin.list_topics(topic, timeout=2).topics[topic].partitions
            return found and self.nodes.get(found[partition].leader)

        return eventually(node)

    def group_coordinator(self, group):
        return self.leader("__consumer_offsets", _java_hash(group) % _INTERNAL_PARTITIONS)

    def transaction_coordinator(self, transactional_id):
        return self.leader("__transaction_state", _java_hash(transactional_id) % _INTERNAL_PARTITIONS)
