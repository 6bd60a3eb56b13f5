import socket
import time
from contextlib import closing
from itertools import chain, repeat
from unittest.mock import DEFAULT, Mock

import numpy as np
import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AclBinding, NewPartitions

from tests.broker import answer, committed, eventually
from trackmatch.errors import UserError
from trackmatch.kafka import stalls, tail
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.committed import committed_offsets
from trackmatch.kafka.matches import MatchReader
from trackmatch.kafka.queries import QueryReader
from trackmatch.kafka.registration import finish_removals
from trackmatch.kafka.topics import ensure_topic, topic_config
from trackmatch.kafka.writer import AbortedError, FencedError, Writer
from trackmatch.queries import BadQueryError, Query, encode_query
from trackmatch.settings import Settings


def line(east):
    return encode_query(Query("", np.array([[east, 0.0], [east, 1.0]])))


def secured(kafka, changes=None, **login):
    client = kafka.broker.credentials(**login) | (changes or {})
    return kafka.settings_with(bootstrap=kafka.broker.secure_bootstrap, kafka=client)


def test_no_broker_is_one_line(capfd):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(UserError, match=r"^cannot reach Kafka at 127.*Connection refused.*--bootstrap"):
            Cluster(Settings(bootstrap=f"127.0.0.1:{unused.getsockname()[1]}"))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("client", "message"),
    [
        ({"sasl.pasword": "hunter2"}, 'No such configuration property: "sasl.pasword"'),
        ({"sasl.jaas.config": "password=hunter2"}, "JAAS"),
        ({"linger.ms": "soon"}, "linger.ms|queue.buffering.max.ms"),
        ({"error_cb": "x"}, "error_cb|callable"),
        ({"isolation.level": "read_uncommitted"}, "leave it out"),
    ],
)
def test_bad_client_settings_are_named_without_secrets(kafka, client, message):
    with pytest.raises(UserError, match=message) as raised:
        Cluster(kafka.settings_with(kafka=client)).producer()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sasl.password": "hunter2"}, "refused the login"),
        ({"ssl.ca.location": "probe"}, "no TLS.*ssl.ca.location"),
        ({"security.protocol": "PLAINTEXT"}, "security.protocol"),
    ],
)
def test_bad_credentials_are_one_line(kafka, changes, message, capfd):
    with pytest.raises(UserError, match=message) as raised:
        Cluster(secured(kafka, changes))
    assert "hunter2" not in str(raised.value)
    assert capfd.readouterr().err == ""


def test_topics_are_created_or_checked(kafka):
    cluster, topic = Cluster(kafka.settings), kafka.settings.queries_topic
    assert ensure_topic(cluster, topic, compacted=True) == 12
    assert eventually(lambda: topic_config(cluster, topic))["cleanup.policy"] == "compact"
    kafka.create(kafka.prefix, 3, {"cleanup.policy": "compact,delete"})
    assert ensure_topic(cluster, kafka.prefix) == 3
    with pytest.raises(UserError, match="set it to compact"):
        ensure_topic(cluster, kafka.prefix, compacted=True)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_existing_topics_need_no_right_to_create(kafka, mechanism):
    cluster, topic = Cluster(secured(kafka, user="limited", mechanism=mechanism)), kafka.settings.queries_topic
    with pytest.raises(UserError, match=r"have it created with 12 partitions and cleanup\.policy=compact"):
        QueryReader(cluster)
    kafka.create(topic, 2, {"cleanup.policy": "compact"})
    writer = Writer(cluster, kafka.prefix)
    writer.send(topic, line(1), "a")
    writer.commit()
    with QueryReader(cluster) as reader:
        assert list(reader.load()) == ["a"]


def test_queries_are_loaded_and_then_followed(kafka):
    cluster, topic = Cluster(kafka.settings), kafka.settings.queries_topic
    kafka.create(topic, 2, {"cleanup.policy": "compact"})
    kafka.write(topic, [("a", line(1)), ("b", line(2)), ("a", line(3)), ("b", None), ("bad", "{")])
    writer = Writer(cluster, kafka.prefix)
    writer.send(topic, line(4), "aborted")
    writer.producer.flush()
    writer.abort()
    with QueryReader(cluster) as reader:
        loaded = reader.load()
        assert sorted(loaded) == ["a", "bad"]
        assert loaded["a"].query().coordinates[0, 0] == 3
        with pytest.raises(BadQueryError):
            loaded["bad"].query()
        kafka.write(topic, [("a", None)])
        assert [(change.id, change.query()) for change in eventually(reader.changes)] == [("a", None)]


def test_loading_waits_for_what_is_behind_an_open_transaction(kafka):
    cluster, topic = Cluster(kafka.settings), kafka.settings.queries_topic
    kafka.create(topic, 1, {"cleanup.policy": "compact"})
    writer = Writer(cluster, kafka.prefix, defaults={"transaction.timeout.ms": 120_000})
    writer.send(topic, line(1), "open")
    writer.producer.flush()
    kafka.write(topic, [("behind", line(2))])
    with QueryReader(cluster) as reader:
        assert reader.changes(0.3) == []
        assert not reader.caught_up
        writer.abort()
        assert list(reader.load()) == ["behind"]


@pytest.mark.parametrize("older", [0, 1])
def test_an_id_in_two_partitions_has_its_latest_value(kafka, older):
    topic = kafka.settings.queries_topic
    kafka.create(topic, 2, {"cleanup.policy": "compact"})
    kafka.write(topic, [("a", line(1)), ("b", line(1))], partition=older, timestamp=1000)
    kafka.write(topic, [("a", line(2)), ("b", None)], partition=1 - older, timestamp=2000)
    with QueryReader(Cluster(kafka.settings)) as reader:
        assert {name: change.record.value() for name, change in reader.load().items()} == {"a": line(2)}


@pytest.mark.parametrize("is_raced", [False, True])
def test_finishing_a_removal_never_deletes_a_new_value(kafka, monkeypatch, is_raced):
    topic, load = kafka.settings.queries_topic, QueryReader.load
    kafka.create(topic, 2, {"cleanup.policy": "compact"})
    now = int(1000 * time.time())  # old stamps would let the broker compact the records that are counted below
    kafka.write(topic, [("a", line(1)), ("b", None)], partition=0, timestamp=now - 2000)
    kafka.write(topic, [("a", None), ("b", line(1))], partition=1, timestamp=now - 1000)
    if is_raced:
        race = [("a", line(2))]
        monkeypatch.setattr(QueryReader, "load", lambda reader: (load(reader), kafka.write(topic, race, partition=0)))
    finish_removals(Cluster(kafka.settings), kafka.prefix)
    last = [(b"a", line(2) if is_raced else None)]
    eventually(lambda: [(at.key(), at.value()) for at in kafka.read(topic) if at.partition() == 0][2:] == last)
    assert len(kafka.read(topic)) == 5


def test_a_subscriber_starts_at_the_present_and_skips_foreign_records(kafka):
    topic = kafka.settings.matches_topic
    verdict = {"type": "verdict", "time": 1, "following": [], "previous": ["a"], "change": "left"}
    kafka.create(topic, 1)
    kafka.write(topic, [("old", verdict | {"id": "old"})])
    with MatchReader(Cluster(kafka.settings)) as reader:
        kafka.write(topic, [("x", "junk"), ("x", None), ("new", verdict | {"id": "new"})])
        assert [message.id for message in eventually(reader.messages)] == ["new"]
        assert reader.unreadable == 2


def test_a_reader_can_start_at_a_time(kafka):
    kafka.create(kafka.prefix, 2, {"retention.ms": "-1"})
    for partition, stamp in (0, 1000), (1, 1000), (1, 2000), (1, 3000):
        kafka.write(kafka.prefix, [("k", str(stamp))], partition=partition, timestamp=stamp)
    with tail.TopicReader(Cluster(kafka.settings), kafka.prefix, from_start=False, since=2) as reader:
        read = []
        eventually(lambda: read.extend(reader.poll(0.1)) or reader.caught_up)
    assert [record.value() for record in read] == [b"2000", b"3000"]


def test_a_reader_can_start_at_offsets_and_hold_partitions(kafka):
    kafka.create(kafka.prefix, 2)
    for partition in 0, 1:
        kafka.write(kafka.prefix, [("k", f"{partition}a"), ("k", f"{partition}b")], partition=partition)
    with tail.TopicReader(Cluster(kafka.settings), kafka.prefix, from_start=True, starts={0: 1, 1: 1}) as reader:
        reader.hold({1})
        assert [record.value() for record in eventually(reader.poll)] == [b"0b"]
        assert reader.positions() == {0: 2, 1: 1}
        reader.hold(set())
        assert [record.value() for record in eventually(reader.poll)] == [b"1b"]


def test_a_reader_whose_client_stops_fetching_goes_on_from_where_it_was(kafka, monkeypatch):
    monkeypatch.setattr(stalls, "PERIOD_S", 0.05)
    kafka.create(kafka.prefix, 1)
    kafka.write(kafka.prefix, [("k", "before")])
    with tail.TopicReader(Cluster(kafka.settings), kafka.prefix, from_start=True) as reader:
        eventually(reader.poll)
        (old := reader._consumer).pause([TopicPartition(kafka.prefix, 0)])
        kafka.write(kafka.prefix, [("k", "after")])
        eventually(lambda: reader.poll() or reader._consumer is not old)
        monkeypatch.undo()
        assert [record.value() for record in eventually(reader.poll)] == [b"after"]


def test_records_and_offsets_commit_together(kafka):
    cluster, topic = Cluster(kafka.settings), kafka.prefix
    kafka.create(topic, 1)
    writer, consumer = Writer(cluster, kafka.prefix), cluster.consumer(kafka.prefix)
    writer.send(topic, b"kept")
    writer.commit(consumer, [TopicPartition(topic, 0, 7)])
    assert committed(consumer, topic).offset == 7
    assert [record.value() for record in eventually(lambda: kafka.read(topic))] == [b"kept"]
    consumer.close()


@pytest.mark.parametrize("is_for_one_partition", [False, True])
def test_offsets_are_asked_for_again_when_the_coordinator_has_moved(kafka, is_for_one_partition):
    cluster, topic, group = Cluster(kafka.settings), kafka.settings.points_topic, kafka.prefix
    kafka.create(topic, 2)
    moved = KafkaError(KafkaError.NOT_COORDINATOR)
    with closing(cluster.consumer(group)) as consumer:
        Writer(cluster, group).commit(consumer, [TopicPartition(topic, 1, 7)])
        refusal = [Mock(error=moved)] if is_for_one_partition else KafkaException(moved)
        refusing = Mock(committed=Mock(wraps=consumer.committed, side_effect=chain([refusal], repeat(DEFAULT))))
        assert committed_offsets(cluster, refusing, group, range(2)) == {1: 7}


def test_a_replaced_writer_is_fenced(kafka):
    cluster, topic = Cluster(kafka.settings), kafka.prefix
    kafka.create(topic, 1)
    old = Writer(cluster, kafka.prefix)
    old.send(topic, b"lost")
    old.producer.flush()
    Writer(cluster, kafka.prefix)
    with pytest.raises(FencedError):
        old.commit()
    assert kafka.read(topic) == []


def test_a_writer_that_is_fenced_with_records_in_its_queue_says_so(kafka):
    cluster, topic = Cluster(kafka.settings), kafka.prefix
    kafka.create(topic, 4)
    for _ in range(5):  # the client reports the fatal error and the failed records in either order
        old = Writer(cluster, kafka.prefix)
        Writer(cluster, kafka.prefix)
        with pytest.raises(FencedError):
            for partition in range(4):
                old.send(topic, b"lost", partition=partition)
            old.flush()
            old.commit()


def test_a_repeated_abort_publishes_nothing_and_moves_no_offset(kafka):
    cluster, place = Cluster(kafka.settings), TopicPartition(kafka.prefix, 0)
    kafka.create(place.topic, 1)
    writer = Writer(cluster, kafka.prefix)
    with closing(cluster.consumer(kafka.prefix)) as consumer:
        writer.send(place.topic, b"once")
        writer.commit(consumer, [TopicPartition(place.topic, 0, 1)])
        assert committed(consumer, place.topic).offset == 1
        answer(lambda: consumer.commit(offsets=[TopicPartition(place.topic, 0, 2)], asynchronous=False))
        writer.restart()
        writer.send(place.topic, b"next")
        writer.commit()
        assert committed(consumer, place.topic).offset == 2
    assert [record.value() for record in kafka.read(place.topic)] == [b"once", b"next"]


@pytest.mark.parametrize("transactional", [True, False])
def test_a_record_that_the_broker_refuses_is_not_worth_a_retry(kafka, transactional):
    kafka.create(kafka.prefix, 1, {"max.message.bytes": "200"})
    writer = Writer(Cluster(kafka.settings), kafka.prefix if transactional else None)
    writer.send(kafka.prefix, np.random.default_rng(0).bytes(1000))
    with pytest.raises(UserError, match=r"raise the topic's max\.message\.bytes") as raised:
        writer.commit()
    assert not isinstance(raised.value, AbortedError | FencedError)


def test_a_follower_takes_up_new_partitions(kafka, monkeypatch):
    monkeypatch.setattr(tail, "_LOOK_FOR_PARTITIONS_S", 0.1)
    kafka.create(kafka.prefix, 1)
    with tail.TopicReader(Cluster(kafka.settings), kafka.prefix, from_start=False) as follower:
        admin = kafka.broker.admin()
        admin.create_partitions([NewPartitions(kafka.prefix, 2)])[kafka.prefix].result()
        eventually(lambda: len(admin.list_topics(timeout=30).topics[kafka.prefix].partitions) == 2)
        kafka.write(kafka.prefix, [("k", "new")], partition=1)
        assert [record.value() for record in eventually(follower.poll)] == [b"new"]


def test_a_topic_that_may_not_be_written_is_not_worth_a_retry(kafka):
    kafka.create(kafka.prefix, 1)
    denial = AclBinding("TOPIC", kafka.prefix, "LITERAL", "User:limited", "*", "WRITE", "DENY")
    kafka.broker.add_acls([denial])
    writer = Writer(Cluster(secured(kafka, user="limited")), kafka.prefix)
    writer.send(kafka.prefix, b"{}")
    with pytest.raises(UserError, match="grant this user Read and Write") as raised:
        writer.commit()
    assert not isinstance(raised.value, AbortedError | FencedError)
