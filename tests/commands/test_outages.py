"""A broker that goes away. Where it need not come back it is the embedded one, which takes no time."""

import logging
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from unittest.mock import Mock

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from tests.broker import Broker, Sandbox, committed, eventually
from tests.conftest import started
from tests.worker.deployment import Deployment
from tests.worker.memory_worker import NORTH, START, drive
from trackmatch.cli.stopping import until_stopped
from trackmatch.demo.embedded import embedded_broker
from trackmatch.errors import UserError
from trackmatch.kafka import watermarks
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.matches import MatchReader
from trackmatch.kafka.topic_monitor import TopicMonitor
from trackmatch.kafka.topics import ensure_topic, topic_config
from trackmatch.kafka.writer import Writer
from trackmatch.settings import Settings


def test_a_subscriber_tells_of_an_outage_once(caplog, capfd):
    with embedded_broker() as address:
        reader = MatchReader(Cluster(Settings(bootstrap=address, kafka={"reconnect.backoff.ms": 1})))
    with reader:
        eventually(lambda: reader.messages() or caplog.records)
        for _ in range(10):
            reader.messages(0.05)
    assert [address in record.getMessage() for record in caplog.records] == [True]
    assert capfd.readouterr().err == ""


def test_points_that_were_not_delivered_are_an_error():
    with embedded_broker() as address:
        writer = Writer(Cluster(Settings(bootstrap=address, kafka={"message.timeout.ms": 100})))
    writer.send("points", b"{}")
    with pytest.raises(UserError, match="timed out; check the brokers"):
        writer.commit()


def test_a_partition_whose_leader_does_not_answer_in_time_has_no_end(monkeypatch):
    slow = Producer({"test.mock.num.brokers": 1, "test.mock.broker.rtt": 400, "log_level": 0})
    (broker,) = slow.list_topics(timeout=30).brokers.values()
    cluster = Cluster(Settings(bootstrap=f"{broker.host}:{broker.port}"))
    ensure_topic(cluster, "points")
    monkeypatch.setattr(watermarks, "_TIMEOUT_S", 0.05)
    asked = watermarks.Watermarks(cluster, "points", [0])
    eventually(lambda: asked.is_done)
    assert (asked.offsets(), asked.problem is None) == ({}, False)


def test_a_request_that_times_out_is_repeated_with_a_new_client(kafka):
    kafka.create(kafka.prefix, 1, {"cleanup.policy": "compact"})
    cluster = Cluster(kafka.settings)
    cluster.admin = Mock(describe_configs=Mock(side_effect=KafkaException(KafkaError(KafkaError._TIMED_OUT))))
    assert eventually(lambda: topic_config(cluster, kafka.prefix))["cleanup.policy"] == "compact"


def test_a_restart_is_noticed_and_a_writer_commits_offsets_again(kafka):
    cluster, topic = Cluster(kafka.settings), kafka.prefix
    kafka.create(topic, 1)
    writer, consumer = Writer(cluster, topic, defaults={"transaction.timeout.ms": 120_000}), cluster.consumer(topic)
    writer.commit(consumer, [TopicPartition(topic, 0, 1)])
    monitor = TopicMonitor(cluster, [topic])
    kafka.broker.stop(kill=True)
    try:
        eventually(lambda: monitor.check() or not monitor.has_contact)
    finally:
        kafka.broker.start()
    eventually(lambda: monitor.check() or monitor.has_contact)
    # In a thread, since the fault that this guards against is a call that never returns.
    commit = threading.Thread(target=writer.commit, args=[consumer, [TopicPartition(topic, 0, 2)]], daemon=True)
    commit.start()
    commit.join(120)
    assert committed(consumer, topic).offset == 2
    consumer.close()


def test_an_expired_transactional_id_and_the_clusters_replication_policy(tmp_path):
    properties = {
        "transactional.id.expiration.ms": 4000,
        "transaction.remove.expired.transaction.cleanup.interval.ms": 200,
        "default.replication.factor": 2,
    }
    with ExitStack() as stack:
        kafka = Sandbox(started(stack, Broker(properties=properties)))
        with pytest.raises(UserError, match="replication factor of 2"):  # more than its one broker can give
            ensure_topic(Cluster(kafka.settings), kafka.prefix)

        deployment = stack.enter_context(Deployment(kafka, tmp_path)).prepare(partitions=1, routes=[NORTH])
        worker = deployment.start().ready()
        eventually(lambda: any(record.value() is None for record in kafka.read("__transaction_state")))
        deployment.send(drive("a", range(7)))
        deployment.drain()
        assert [message["time"] - START for message in deployment.messages("live")] == [20, 40, 60]
        assert "not currently assigned to its transactional id" in worker.log


def test_sigterm_ends_a_command_that_is_stuck_where_no_handler_runs():
    program = """
import os
from trackmatch.cli import stopping
stopping.STOP_LIMIT_S = 0.2
with stopping.until_stopped():
    os.system("echo; read line")  # one call, which a signal does not cut short
"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(60) == 1
        assert b"most recent call first" in process.communicate(timeout=60)[1]


def test_a_signal_while_the_client_logs_stops_quietly():
    class Signalling(logging.Logger):
        def handle(self, record):
            signal.raise_signal(signal.SIGTERM)

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        consumer = Consumer({"bootstrap.servers": address, "group.id": "g", "logger": (logger := Signalling("test"))})
        with until_stopped():
            eventually(lambda: consumer.poll(0.05))
        logger.handle = lambda record: None
        consumer.close()
