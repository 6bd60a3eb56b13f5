"""Whatever befalls the workers, subscribers see what `trackmatch match` prints."""

import signal
import time
from contextlib import closing
from threading import Event
from unittest.mock import Mock

import pytest
from confluent_kafka import Producer, TopicPartition

from service.demo.town import town_routes
from service.kafka.cluster import Cluster
from service.kafka.writer import AbortedError
from service.worker.metrics import Metrics
from service.worker.partitions import Partitions
from service.worker.step import Step
from tests.broker import eventually
from tests.worker.chaos import QUICK_COMPACTION, run_chaos
from tests.worker.desk import NORTH, START, fix
from tests.worker.faulty import STEPS
from tests.worker.feed import Feed


def start_faulty(rig, faults, **settings):
    return rig.start(program=("-m", "tests.worker.faulty", ",".join(faults)), **settings)


def test_random_kills_a_freeze_and_a_broker_restart(rig):
    run_chaos(rig, seed=1, kills=4, freezes=1, broker_restarts=1)


def test_a_crash_after_each_commit_step(rig):
    with Feed().flowing(rig.prepare().settings) as feed:
        for step in STEPS:
            assert start_faulty(rig, [f"{step}:crash"], worker_name="w").process.wait(240) == -signal.SIGKILL
        rig.start(worker_name="w")
    rig.check(feed)


def test_an_error_at_each_commit_step(rig):
    undone = [f"{step}:abort" for step in STEPS[:-1]] + ["state:fatal", "offsets:fatal", "committed:fatal"]
    faults = ["offsets:timeout", "committed:timeout", *undone]
    with Feed().flowing(rig.prepare().settings) as feed:
        worker = start_faulty(rig, faults)
        eventually(lambda: worker.metric("aborts_total") == len(undone), 240)
    rig.check(feed)
    assert worker.log.count("struck") == len(faults)


def test_one_to_three_workers_and_back(rig):
    with Feed().flowing(rig.prepare(partitions=6).settings) as feed:
        workers = [rig.start().commits()]
        workers += [rig.start(), rig.start()]
        eventually(lambda: [len(worker.samples("consumer_lag")) for worker in workers] == [2, 2, 2], 120)
        for worker in workers[:2]:
            worker.commits().stop()
    rig.check(feed)


def test_a_worker_frozen_in_mid_transaction_past_its_session_is_fenced(rig):
    # Its transaction stays valid throughout, so it is the group that must refuse it.
    patient = {"transaction.timeout.ms": 60_000}
    with Feed().flowing(rig.prepare().settings) as feed:
        sleeper = start_faulty(rig, ["matches:freeze"], kafka=patient)
        eventually(lambda: "struck" in sleeper.log, 240)
        successor = rig.start().commits()
        sleeper.process.send_signal(signal.SIGCONT)
        eventually(lambda: sleeper.metric("aborts_total"))
        sleeper.commits(), successor.commits()
    rig.check(feed)


def test_a_revoke_during_a_restore(rig):
    settings, feed = rig.prepare().settings, Feed()
    # An open transaction on the state topic holds every restore up.
    blocker = Producer({"bootstrap.servers": settings.bootstrap, "transactional.id": settings.group, "log_level": 0})
    blocker.init_transactions(60)
    with feed.flowing(settings):
        rig.start().commits().stop()
        blocker.begin_transaction()
        for partition in range(4):
            blocker.produce(settings.state_topic, b"never committed", b"0", partition)
        blocker.flush()
        first = rig.start()
        eventually(lambda: first.metric("rebalances_total"), 240)
        second = rig.start()
        eventually(lambda: second.metric("rebalances_total") >= 2, 240)
        assert [(worker.get("/readyz")[0], worker.get("/healthz")[0]) for worker in (first, second)] == [(503, 200)] * 2
        blocker.abort_transaction(60)
        first.commits(), second.commits()
    rig.check(feed)


def test_a_restore_after_compaction(rig):
    settings = rig.prepare(partitions=1, state_config=QUICK_COMPACTION).settings
    with Feed().flowing(settings, ticks_per_second=60) as feed:
        worker = rig.start().commits()
        eventually(lambda: rig.kafka.read(settings.state_topic)[0].offset() > 10, 120)
        worker.stop()
        with rig.observer() as consumer:  # without the note of where the checkpoint is, the whole topic is read
            [at] = consumer.committed([TopicPartition(settings.points_topic, 0)], 30)
            assert int(at.metadata) > 0
            consumer.commit(offsets=[TopicPartition(at.topic, 0, at.offset)], asynchronous=False)
        rig.start()
    rig.check(feed)


def test_a_completion_and_an_expiry_happen_once_across_crashes_while_queries_change(rig):
    rig.prepare(partitions=1, routes=[NORTH])
    settings = {"worker_name": "w", "trip_gap": 1.5, "max_speed": 200}
    fixes = [fix("bus", number, time=START + number) for number in range(34)]

    def crash(step, records):
        """Two transactions, of which the second is cut short."""
        worker = start_faulty(rig, [f"{step}:crash"], **settings).ready()
        rig.send([("other", b"junk")])
        eventually(lambda: worker.metric("commits_total"))
        rig.send(records)
        assert worker.process.wait(60) == -signal.SIGKILL
        rig.register([town_routes()[len(rig.workers)]])

    crash("committed", fixes[:20])
    crash("committed", fixes[20:])
    assert len(eventually(lambda: rig.messages("completed"))) == 1
    crash("matches", [])
    assert not rig.messages("trip")
    crash("committed", [])
    last = rig.start(**settings).ready()
    eventually(lambda: last.metric("commits_total") >= 2)  # it ends the object again, and then forgets it
    assert [message["query"] for message in rig.messages("completed")] == ["north"]
    assert [message["reason"] for message in rig.messages("trip")] == ["silence"]


def test_a_stuck_loop_fails_the_health_check(rig):
    with Feed().flowing(rig.prepare().settings):
        worker = start_faulty(rig, ["committed:hang"])
        eventually(lambda: worker.get("/healthz")[0] == 503, 240)
    assert worker.metric("healthy") == 0


def test_a_worker_whose_member_id_has_gone_cannot_commit(rig, monkeypatch):
    cluster = Cluster(rig.prepare().settings)
    with closing(Partitions(cluster, 4, Step(rig.settings), Metrics(), lambda: None, ready := Event())) as partitions:
        eventually(lambda: (partitions.read(0.05), partitions.restore_until(time.monotonic() + 1), ready.is_set())[-1])
        assert partitions.membership()
        with monkeypatch.context() as patch, pytest.raises(AbortedError):
            patch.setattr(partitions, "consumer", Mock(wraps=partitions.consumer, memberid=lambda: ""))
            partitions.membership()
