"""Backlogs and slow work, on real Kafka."""

import random

import numpy as np
import pytest

from tests.broker import eventually
from tests.worker.deployment import HASTY, by_object
from tests.worker.feed import Feed
from tests.worker.memory_worker import NORTH, drive
from trackmatch.queries import Query
from trackmatch.worker.batch_size import BatchSize


@pytest.mark.parametrize("workers", [1, 3])
def test_a_keyless_backlog_gives_what_keyed_points_give(deployment, workers):
    deployment.prepare(partitions=6)
    feed, chance = Feed(wild_share=0), random.Random(workers)
    feed.ticks(300, last=True)
    shares = [[] for _ in range(6)]
    for first in range(0, len(feed.values), 50):  # as a producer does, which stays on one partition for a while
        chance.choice(shares).extend((None, value) for value in feed.values[first : first + 50])
    for partition, share in enumerate(shares):
        deployment.send(share, partition=partition)
    started = [deployment.start(client=HASTY) for _ in range(workers)]
    if workers > 1:  # the fixes that it holds must come back from the state topic
        eventually(lambda: any(worker.metric("commits_total") for worker in started), 240)
        max(started, key=lambda worker: worker.metric("commits_total")).kill()
    expected = deployment.offline(feed.values)
    eventually(lambda: len(deployment.messages()) >= len(expected) or deployment.rejects(), 120)
    assert (by_object(deployment.messages()), deployment.rejects()) == (by_object(expected), [])


def test_points_are_committed_while_many_queries_are_being_applied(deployment):
    slow = "import time, trackmatch.pipeline as p, trackmatch.cli as c; real = p.Pipeline.register; "
    slow += "p.Pipeline.register = lambda *given: time.sleep(0.02) or real(*given); c.main()"
    worker = deployment.prepare(partitions=1, routes=[NORTH]).start(program=("-c", slow)).ready()
    deployment.register([Query(f"q{n}", np.array([[9, 47.0], [9, 47.01]])) for n in range(20_000)])
    eventually(lambda: worker.metric("queries") > 1)
    deployment.send(drive("a", range(7)))
    eventually(lambda: len(deployment.messages("live")) == 3)
    assert worker.metric("queries") < 20_000
    worker.stop()


def batch_seconds(seconds_per_search, searches_in):
    size, done, seconds = BatchSize(), 0, []
    while done < 100_000:
        fixes, searches = size.fixes, searches_in(done, size.fixes)
        seconds.append(0.0003 + 3e-6 * fixes + seconds_per_search * searches)
        size.note(fixes, searches, seconds[-1])
        done += fixes
    return seconds


def test_batches_stay_short_when_a_whole_fleet_begins_to_search_slowly():
    assert max(batch_seconds(0.006, lambda done, fixes: fixes * (done // 5000 % 2))) < 1.1


def test_batches_grow_large_when_searches_are_quick():
    assert len(batch_seconds(2e-5, lambda _done, fixes: fixes // 10)) < 20


def test_a_forgotten_objects_positions_leave_a_quiet_state_topic(deployment):
    quick = {"segment.ms": "1000", "max.compaction.lag.ms": "1000"}
    often = (
        "import trackmatch.worker.processing.processor as p, trackmatch.cli as c; p.CHECKPOINT_EVERY_S = 1; c.main()"
    )
    deployment.prepare(partitions=1, routes=[NORTH], state_config=quick)
    deployment.send(drive("traveller", [0]))
    first = deployment.start().ready()  # it would remember the object for long, however slowly this test reads

    def is_stored():
        return any(b"traveller" in (record.value() or b"") for record in deployment.kafka.read(topic))

    topic = deployment.settings.state_topic
    eventually(is_stored)
    first.stop()
    deployment.start(program=("-c", often), trip_gap=1, max_speed=200).ready()
    eventually(lambda: not is_stored())
