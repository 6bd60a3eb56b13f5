"""Three brokers with replication 3."""

import signal
import time
from contextlib import ExitStack, contextmanager

import pytest
from confluent_kafka import Producer

from tests.broker import Sandbox, ThreeNodes, answer, eventually
from tests.conftest import started
from tests.worker.deployment import PATIENT, Deployment
from tests.worker.feed import Feed
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.matches import MatchReader
from trackmatch.kafka.topics import ensure_topic
from trackmatch.kafka.watermarks import Watermarks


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
        nodes.wait_until_whole()


def test_work_goes_on_when_the_groups_coordinator_has_left_while_idle(nodes, tmp_path):
    kafka, feed = Sandbox(nodes), Feed()
    with Deployment(kafka, tmp_path) as deployment, ExitStack() as stack:
        worker = deployment.prepare().start(client=PATIENT, worker_name="w").ready()
        reader, read = stack.enter_context(MatchReader(cluster := Cluster(kafka.settings))), []
        deployment.send(feed.ticks(20))
        deployment.drain()
        with down(nodes, nodes.group_coordinator(kafka.settings.group)):
            time.sleep(8)  # the hang needs the worker's producer to have dropped that broker and come to rest
            deployment.send(feed.ticks(20, last=True))
            count = deployment.check(feed)
            eventually(lambda: read.extend(reader.messages(0.1)) or len(read) >= count)
            assert len(read) == count
            assert worker.metric("aborts_total") == 0, worker.log  # so it did not merely give up on a stuck client

            ensure_topic(cluster, kafka.prefix, partitions=2)
            made = eventually(lambda: cluster.admin.list_topics(kafka.prefix, 10).topics[kafka.prefix].partitions)
            assert [len(partition.replicas) for partition in made.values()] == [3, 3]
        worker.stop()


def test_a_transaction_that_kafka_leaves_open_on_partitions_without_a_leader_is_aborted_again(nodes, tmp_path):
    """It needs a release of Kafka that has this fault, KAFKA-20734."""
    kafka = Sandbox(nodes)
    settings, cluster = kafka.settings, Cluster(kafka.settings)

    def state_end(committed):
        asked = Watermarks(cluster, settings.state_topic, [0], committed=committed)
        eventually(lambda: asked.is_done)
        return asked.offsets()

    with Deployment(kafka, tmp_path) as deployment:
        with Feed().flowing(deployment.prepare(partitions=1, only_on=3).settings) as feed:
            client = PATIENT | {"transaction.timeout.ms": 600_000}
            worker = deployment.start_faulty(["state:freeze"], client=client, worker_name="w")
            eventually(lambda: "struck" in worker.log, 240)
            with down(nodes, nodes.nodes[3]):  # taking the worker's id aborts its transaction, as a timeout would
                rival = {"bootstrap.servers": nodes.bootstrap, "transactional.id": f"{settings.group}.w"}
                answer(lambda: Producer(rival | {"log_level": 0}).init_transactions(60))
            assert eventually(lambda: state_end(committed=True))[0] < eventually(lambda: state_end(committed=False))[0]
            worker.process.send_signal(signal.SIGCONT)
        deployment.check(feed)
