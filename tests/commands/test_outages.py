"""A broker that goes away. The embedded one does here, since that takes no time."""

import logging
import signal
import socket

import pytest
from confluent_kafka import Consumer

from service.cli.stopping import until_stopped
from service.demo.embedded import embedded_broker
from service.errors import UserError
from service.kafka.cluster import Cluster
from service.kafka.matches import MatchReader
from service.kafka.writer import Writer
from service.settings import Settings
from tests.broker import eventually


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
