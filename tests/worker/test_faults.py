"""Whatever fault strikes the workers, subscribers see what `trackmatch match` prints."""

import signal
import time
from contextlib import ExitStack, closing
from functools import partial
from threading import Event
from unittest.mock import Mock

import pytest
from confluent_kafka import Producer, TopicPartition

from tests.broker import Broker, Sandbox, committed, eventually
from tests.broker.hosts import ATOMIC_VERSION, find_host
from tests.conftest import started
from tests.worker.chaos import QUICK_COMPACTION, Chaos
from tests.worker.deployment import HASTY, PATIENT, Deployment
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
from trackmatch.worker.state.frames import FIRST_KEY


def test_random_kills_a_freeze_and_a_broker_kill(tmp_path):
    with ExitStack() as stack:
        quick_restart = {"broker.session.timeout.ms": 3000}
        broker = Broker(host=partial(find_host, version=ATOMIC_VERSION), properties=quick_restart)
        kafka = Sandbox(started(stack, broker))
        Chaos(stack.enter_context(Deployment(kafka, tmp_path)), seed=1).run([*["kill"] * 4, "freeze", "only broker"])


def test_a_crash_after_each_commit_step(deployment):
    with Feed().flowing(deployment.prepare().settings) as feed:
        for step in STEPS:
            worker = deployment.start_faulty([f"{step}:crash"], client=HASTY, worker_name="w")
            assert worker.process.wait(240) == -signal.SIGKILL
        deployment.start(worker_name="w")
    deployment.check(feed)


def test_an_error_at_each_commit_step(deployment):
    undone = [f"{step}:abort" for step in STEPS[:-1]] + ["state:fatal", "offsets:fatal", "committed:fatal"]
    faults = ["offsets:timeout", "committed:timeout", *undone]
    with Feed().flowing(deployment.prepare().settings) as feed:
        worker = deployment.start_faulty(faults, client=PATIENT)
        eventually(lambda: worker.log.count("struck") == len(faults), 240)
    deployment.check(feed)
    assert worker.metric("aborts_total") == len(undone), worker.log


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
    client = HASTY | {"transaction.timeout.ms": 600_000}
    with Feed().flowing(deployment.prepare().settings) as feed:
        sleeper = deployment.start_faulty(["matches:freeze"], client=client)
        eventually(lambda: "struck" in sleeper.log, 240)
        successor = deployment.start().commits()
        sleeper.process.send_signal(signal.SIGCONT)
        eventually(lambda: sleeper.metric("aborts_total"))
        sleeper.commits(), successor.commits()
    deployment.check(feed)


def test_a_revoke_during_a_restore(deployment):
    settings, feed = deployment.prepare().settings, Feed()
    # An open transaction on the state topic holds every restore up.
    client = {"bootstrap.servers": settings.bootstrap, "log_level": 0, "transaction.timeout.ms": 600_000}
    blocker = Producer(client | {"transactional.id": settings.group})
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
        eventually(lambda: not second.is_ready())  # it counts a rebalance before it acts on it
        assert [(worker.get("/readyz")[0], worker.get("/healthz")[0]) for worker in (first, second)] == [(503, 200)] * 2
        blocker.abort_transaction(60)
        first.commits(), second.commits()
    deployment.check(feed)


def test_a_restore_after_compaction(deployment):
    settings = deployment.prepare(partitions=1, state_config=QUICK_COMPACTION).settings
    with Feed().flowing(settings, ticks_per_second=60) as feed:
        worker = deployment.start().commits()
        eventually(lambda: deployment.kafka.read(settings.state_topic)[0].offset() > 10, 120)
        with deployment.observer() as consumer:
            # The note stays at 0 for checkpoints that come before the worker has asked where the topic ends.
            eventually(lambda: OffsetNote.parse(committed(consumer, settings.points_topic).metadata).log_start > 0, 120)
            worker.stop()
            # Without the note of where the checkpoint is, the whole topic is read.
            deployment.move_offset(committed(consumer, settings.points_topic).offset)
        deployment.start()
    deployment.check(feed)


def test_a_completion_and_an_expiry_happen_once_across_crashes_while_queries_change(deployment):
    deployment.prepare(partitions=1, routes=[NORTH])
    # Not HASTY: a session or a transaction that timed out would disarm the crash, and no later one would arm it.
    settings, expiring = {"worker_name": "w", "max_speed": 200}, {"trip_gap": 1.5}
    fixes = [fix("bus", number, time=START + number) for number in range(34)]

    def crash(step, records):
        """Two transactions, of which the second is cut short. It has the records, or without any, the expiry."""
        deployment.send([("other", b"junk")])
        worker = deployment.start_faulty([f"{step}:crash"], **settings, **({} if records else expiring))
        if records:
            eventually(lambda: worker.metric("commits_total"), 240)
            deployment.send(records)
        assert worker.process.wait(240) == -signal.SIGKILL
        deployment.register([town_routes()[len(deployment.workers)]])

    def last_checkpoint():
        records = deployment.kafka.read(deployment.settings.state_topic)
        return [record.value() for record in records if record.key() == FIRST_KEY][-1]

    crash("committed", fixes[:20])
    crash("committed", fixes[20:])
    assert len(deployment.messages("completed")) == 1
    crash("matches", [])
    assert not deployment.messages("trip")
    crash("committed", [])
    assert b"bus" in last_checkpoint()
    deployment.start(**settings, **expiring).ready()
    eventually(lambda: b"bus" not in last_checkpoint())  # it ends the object again, and then forgets it
    assert [message["query"] for message in deployment.messages("completed")] == ["north"]
    assert [message["reason"] for message in deployment.messages("trip")] == ["silence"]


def test_a_client_call_that_never_returns_fails_the_checks_and_is_then_given_up(deployment):
    with Feed().flowing(deployment.prepare().settings) as feed:
        worker = deployment.start_faulty(["offsets:hang", "committed:hang"], kafka={"transaction.timeout.ms": 2000})
        eventually(lambda: (worker.get("/healthz")[0], worker.get("/readyz")[0]) == (503, 503), 240)
        eventually(lambda: worker.log.count("struck") == 2)
    deployment.check(feed)
    worker.ready().stop()


def test_sigterm_stops_a_worker_whose_client_hangs(deployment):
    with Feed().flowing(deployment.prepare().settings):
        worker = deployment.start_faulty(["offsets:hang"], kafka={"transaction.timeout.ms": 600_000})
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
