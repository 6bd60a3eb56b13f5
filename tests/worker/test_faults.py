"""Whatever fault strikes the workers, subscribers see what `trackmatch match` prints."""

import signal
import time
from contextlib import closing
from threading import Event
from unittest.mock import Mock

import pytest
from confluent_kafka import Producer, TopicPartition

from tests.broker import eventually
from tests.worker.chaos import QUICK_COMPACTION, Chaos
from tests.worker.faulty import STEPS
from tests.worker.feed import Feed
from tests.worker.memory_worker import NORTH, START, fix
from trackmatch.demo.town import town_routes
from trackmatch.kafka import stalls
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.writer import AbortedError
from trackmatch.worker.group.notes import OffsetNote
from trackmatch.worker.group.partitions import Partitions
from trackmatch.worker.metrics.worker import Metrics
from trackmatch.worker.processing.processor import Processor


def start_faulty(deployment, faults, **settings):
    return deployment.start(program=("-m", "tests.worker.faulty", ",".join(faults)), **settings)


def test_random_kills_a_freeze_and_a_broker_restart(deployment):
    Chaos(deployment, seed=1).run([*["kill"] * 4, "freeze", "only broker"])


def test_a_crash_after_each_commit_step(deployment):
    with Feed().flowing(deployment.prepare().settings) as feed:
        for step in STEPS:
            assert start_faulty(deployment, [f"{step}:crash"], worker_name="w").process.wait(240) == -signal.SIGKILL
        deployment.start(worker_name="w")
    deployment.check(feed)


def test_an_error_at_each_commit_step(deployment):
    undone = [f"{step}:abort" for step in STEPS[:-1]] + ["state:fatal", "offsets:fatal", "committed:fatal"]
    faults = ["offsets:timeout", "committed:timeout", *undone]
    with Feed().flowing(deployment.prepare().settings) as feed:
        worker = start_faulty(deployment, faults)
        eventually(lambda: worker.metric("aborts_total") == len(undone), 240)
    deployment.check(feed)
    assert worker.log.count("struck") == len(faults)


def test_one_to_three_workers_and_back(deployment):
    with Feed().flowing(deployment.prepare(partitions=6).settings) as feed:
        workers = [deployment.start().commits()]
        workers += [deployment.start(), deployment.start()]
        eventually(lambda: [len(worker.samples("consumer_lag")) for worker in workers] == [2, 2, 2], 120)
        for worker in workers[:2]:
            worker.commits().stop()
    deployment.check(feed)


def test_a_worker_frozen_in_mid_transaction_past_its_session_is_fenced(deployment):
    # Its transaction stays valid throughout, so it is the group that must refuse it.
    patient = {"transaction.timeout.ms": 60_000}
    with Feed().flowing(deployment.prepare().settings) as feed:
        sleeper = start_faulty(deployment, ["matches:freeze"], kafka=patient)
        eventually(lambda: "struck" in sleeper.log, 240)
        successor = deployment.start().commits()
        sleeper.process.send_signal(signal.SIGCONT)
        eventually(lambda: sleeper.metric("aborts_total"))
        sleeper.commits(), successor.commits()
    deployment.check(feed)


def test_a_revoke_during_a_restore(deployment):
    settings, feed = deployment.prepare().settings, Feed()
    # An open transaction on the state topic holds every restore up.
    blocker = Producer({"bootstrap.servers": settings.bootstrap, "transactional.id": settings.group, "log_level": 0})
    blocker.init_transactions(60)
    with feed.flowing(settings):
        deployment.start().commits().stop()
        blocker.begin_transaction()
        for partition in range(4):
            blocker.produce(settings.state_topic, b"never committed", b"0", partition)
        blocker.flush()
        first = deployment.start()
        eventually(lambda: first.metric("rebalances_total"), 240)
        second = deployment.start()
        eventually(lambda: second.metric("rebalances_total") >= 2, 240)
        assert [(worker.get("/readyz")[0], worker.get("/healthz")[0]) for worker in (first, second)] == [(503, 200)] * 2
        blocker.abort_transaction(60)
        first.commits(), second.commits()
    deployment.check(feed)


def test_a_restore_after_compaction(deployment):
    settings = deployment.prepare(partitions=1, state_config=QUICK_COMPACTION).settings
    with Feed().flowing(settings, ticks_per_second=60) as feed:
        worker = deployment.start().commits()
        eventually(lambda: deployment.kafka.read(settings.state_topic)[0].offset() > 10, 120)
        worker.stop()
        with deployment.observer() as consumer:  # without the note of where the checkpoint is, the whole topic is read
            [at] = consumer.committed([TopicPartition(settings.points_topic, 0)], 30)
            assert OffsetNote.parse(at.metadata).log_start > 0
            consumer.commit(offsets=[TopicPartition(at.topic, 0, at.offset)], asynchronous=False)
        deployment.start()
    deployment.check(feed)


def test_a_completion_and_an_expiry_happen_once_across_crashes_while_queries_change(deployment):
    deployment.prepare(partitions=1, routes=[NORTH])
    settings = {"worker_name": "w", "trip_gap": 1.5, "max_speed": 200}
    fixes = [fix("bus", number, time=START + number) for number in range(34)]

    def crash(step, records):
        """Two transactions, of which the second is cut short."""
        worker = start_faulty(deployment, [f"{step}:crash"], **settings).ready()
        deployment.send([("other", b"junk")])
        eventually(lambda: worker.metric("commits_total"))
        deployment.send(records)
        assert worker.process.wait(60) == -signal.SIGKILL
        deployment.register([town_routes()[len(deployment.workers)]])

    crash("committed", fixes[:20])
    crash("committed", fixes[20:])
    assert len(eventually(lambda: deployment.messages("completed"))) == 1
    crash("matches", [])
    assert not deployment.messages("trip")
    crash("committed", [])
    last = deployment.start(**settings).ready()
    eventually(lambda: last.metric("commits_total") >= 2)  # it ends the object again, and then forgets it
    assert [message["query"] for message in deployment.messages("completed")] == ["north"]
    assert [message["reason"] for message in deployment.messages("trip")] == ["silence"]


def test_a_client_call_that_never_returns_fails_the_checks_and_is_then_given_up(deployment):
    with Feed().flowing(deployment.prepare().settings) as feed:
        worker = start_faulty(deployment, ["offsets:hang", "committed:hang"], kafka={"transaction.timeout.ms": 2000})
        eventually(lambda: (worker.get("/healthz")[0], worker.get("/readyz")[0]) == (503, 503), 240)
        eventually(lambda: worker.log.count("struck") == 2)
    deployment.check(feed)
    worker.ready().stop()


def test_sigterm_stops_a_worker_whose_client_hangs(deployment):
    with Feed().flowing(deployment.prepare().settings):
        worker = start_faulty(deployment, ["offsets:hang"], kafka={"transaction.timeout.ms": 600_000})
        eventually(lambda: "struck" in worker.log, 240)
        worker.stop()
    assert "without a last commit" in worker.log


def test_a_worker_whose_client_stops_fetching_joins_again_with_a_new_one(deployment, monkeypatch):
    monkeypatch.setattr(stalls, "PERIOD_S", 0.05)
    settings, ready = deployment.prepare(partitions=1).settings, Event()
    with closing(Partitions(Cluster(settings), 1, Processor(settings), Metrics(), lambda: None, ready)) as partitions:

        def read():
            partitions.restore_until(time.monotonic() + 1)
            return partitions.read(100, 0.05)[0]

        eventually(lambda: read() or ready.is_set())
        (old := partitions.consumer).pause([TopicPartition(settings.points_topic, 0)])
        eventually(lambda: deployment.send([("k", "x")]) or read() or partitions.consumer is not old)
        monkeypatch.undo()
        assert eventually(read)[0].offset() == 0


def test_a_worker_whose_member_id_has_gone_cannot_commit(deployment, monkeypatch):
    cluster = Cluster(deployment.prepare().settings)
    with closing(
        Partitions(cluster, 4, Processor(deployment.settings), Metrics(), lambda: None, ready := Event())
    ) as partitions:
        eventually(
            lambda: (partitions.read(100, 0.05), partitions.restore_until(time.monotonic() + 1), ready.is_set())[-1]
        )
        assert partitions.membership()
        with monkeypatch.context() as patch, pytest.raises(AbortedError):
            patch.setattr(partitions, "consumer", Mock(wraps=partitions.consumer, memberid=lambda: ""))
            partitions.membership()
