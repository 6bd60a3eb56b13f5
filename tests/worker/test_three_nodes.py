"""Three brokers with replication 3, and clients with their default timeouts."""

import time
from contextlib import ExitStack, contextmanager

import pytest

from tests.broker import Sandbox, ThreeNodes, eventually
from tests.conftest import started
from tests.worker.deployment import Deployment
from tests.worker.feed import Feed
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.matches import MatchReader
from trackmatch.kafka.topics import ensure_topic


@pytest.fixture(scope="module")
def nodes():
    with ExitStack() as stack:
        yield started(stack, ThreeNodes())


@contextmanager
def down(nodes, node):
    """Stop a node, and wait until the others no longer list it."""
    node.stop()
    try:
        admin = nodes.admin()
        eventually(lambda: len(admin.list_topics(timeout=30).brokers) == 2)
        yield
    finally:
        node.start()


def test_work_goes_on_when_the_groups_coordinator_has_left_while_idle(nodes, tmp_path):
    kafka, feed = Sandbox(nodes), Feed()
    with Deployment(kafka, tmp_path) as deployment, ExitStack() as stack:
        worker = deployment.prepare().start(client={}, worker_name="w").ready()
        reader, read = stack.enter_context(MatchReader(cluster := Cluster(kafka.settings))), []
        deployment.send(feed.ticks(20))
        deployment.drain()
        with down(nodes, nodes.group_coordinator(kafka.settings.group)):
            time.sleep(8)  # the hang needs the worker's producer to have dropped that broker and come to rest
            deployment.send(feed.ticks(20, last=True))
            count = deployment.check(feed)
            eventually(lambda: read.extend(reader.messages(0.1)) or len(read) >= count)
            assert len(read) == count
            assert worker.metric("aborts_total") <= 1, worker.log  # on a busy machine, one can time out

            ensure_topic(cluster, kafka.prefix, partitions=2)
            made = cluster.admin.list_topics(kafka.prefix, timeout=30).topics[kafka.prefix]
            assert [len(partition.replicas) for partition in made.partitions.values()] == [3, 3]
        worker.stop()
