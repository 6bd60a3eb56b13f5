import json
import re
import subprocess
from collections import Counter
from contextlib import ExitStack
from unittest.mock import Mock
from urllib.request import urlopen

import pytest

from tests.broker import eventually
from trackmatch.feeds.converter import Converter
from trackmatch.feeds.mapping import PRESETS
from trackmatch.feeds.relay import Republisher
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.writer import AbortedError, StuckError, Writer


def feature(name, time):
    return {"type": "Feature", "id": name, "geometry": {"type": "Point", "coordinates": [8, 47]}} | {
        "properties": {"time": time}
    }


def collection(*features):
    return {"type": "FeatureCollection", "features": features}


@pytest.fixture
def feed(kafka):
    for topic in kafka.prefix, kafka.settings.points_topic, kafka.settings.rejects_topic:
        kafka.create(topic)
    return kafka.prefix


@pytest.fixture
def ingest(kafka):
    with ExitStack() as stack:

        def start(*arguments, **settings):
            process = kafka.start(
                "ingest", *arguments, "--preset", "geojson", settings=settings, stderr=subprocess.PIPE
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def await_metrics(process, **wanted):
    """Returns the URL of its server once each metric has the wanted value."""
    url = next(found[1] for line in process.stderr if (found := re.search(r"(http://\S+)/metrics", line)))
    lines = {f"trackmatch_ingest_{name} {value:.1f}" for name, value in wanted.items()}
    eventually(lambda: lines <= set(urlopen(f"{url}/metrics").read().decode().splitlines()))
    return url


def published(kafka):
    return [(fix["id"], fix["time"]) for fix in kafka.read_json(kafka.settings.points_topic)]


def test_points_are_keyed_and_the_malformed_rejected(kafka, feed, ingest):
    mixed = json.dumps(collection(feature("a", 1), feature("b", "soon"), {"geometry": None}))
    kafka.write(feed, [("k", mixed), ("k", b"x" * 999_900), ("k", feature("a", 2))], partition=0)
    limited = kafka.broker.credentials("limited", "SCRAM-SHA-256")
    process = ingest(feed, "--metrics-port", 0, bootstrap=kafka.broker.secure_bootstrap, kafka=limited)
    await_metrics(process, points_total=2, rejects_total=2)
    assert published(kafka) == [("a", 1), ("a", 2)]
    assert {record.key() for record in kafka.read(kafka.settings.points_topic)} == {b"a"}
    first, large = kafka.read(kafka.settings.rejects_topic)
    assert first.value() == mixed.encode()
    assert dict(first.headers()) == {
        "reason": b"malformed",
        "detail": b"time is not an epoch number, ISO 8601 or another spelling that can be read in only one way",
        "source.topic": feed.encode(),
        "source.partition": b"0",
        "source.offset": b"0",
    }
    assert dict(large.headers())["truncated"] == b"true"
    process.terminate()
    assert "Points published: 2. Skipped: 1 (1 not a position). Rejected: 2" in process.communicate()[1]
    assert process.returncode == 0


def test_each_message_is_republished_once_across_a_kill_and_a_rebalance(kafka, feed, ingest):
    quick = {"session.timeout.ms": 2000, "heartbeat.interval.ms": 200, "transaction.timeout.ms": 3000}
    sent = []

    def send_and_count():
        fixes = [(f"o{n % 8}", len(sent) + n + 1) for n in range(400)]
        kafka.write(feed, [(name, feature(name, time)) for name, time in fixes])
        sent.extend(fixes)
        return len(kafka.read(kafka.settings.points_topic))

    first, second = ingest(feed, kafka=quick), ingest(feed, kafka=quick)
    eventually(send_and_count)
    for _ in range(3):
        send_and_count()
    kafka.write(feed, [(f"o{n}", collection(*[{}] * 20_000)) for n in range(8)])  # work for it to die in
    first.kill()
    before = len(sent)
    eventually(lambda: send_and_count() > before)
    eventually(lambda: len(published(kafka)) >= len(sent))
    assert sorted(published(kafka), key=lambda fix: fix[0]) == sorted(sent)
    assert second.poll() is None


@pytest.mark.parametrize("mishap", ["aborted", "fenced", "committed", "stuck"])
def test_a_failed_commit_neither_loses_nor_repeats(kafka, feed, monkeypatch, mishap):
    cluster, commit, tries = Cluster(kafka.settings), Writer.commit, Counter()
    kafka.write(feed, [("a", feature("a", 1)), ("a", feature("a", 2))])
    relay = Republisher(cluster, Converter(PRESETS["geojson"], curved=True), feed)

    def troubled(writer, consumer, offsets, group):
        tries[bool(offsets)] += 1
        if offsets and tries[True] == 1:
            writer.producer.flush()
            if mishap == "fenced":
                Writer(cluster, relay._transactional_id)
            elif mishap == "stuck":
                kafka.write(feed, [("a", feature("a", 3))])
                raise StuckError
            else:
                commit(writer, consumer, offsets, group) if mishap == "committed" else writer.abort()
                kafka.write(feed, [("a", feature("a", 3))])
                raise AbortedError
            kafka.write(feed, [("a", feature("a", 3))])
        commit(writer, consumer, offsets, group)
        if offsets and offsets[0].offset == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(Writer, "commit", troubled)
    with pytest.raises(KeyboardInterrupt):
        relay.from_topic(feed)
    eventually(lambda: ("a", 3) in published(kafka))
    assert published(kafka) == [("a", 1), ("a", 2), ("a", 3)]


def test_a_transaction_that_fails_before_any_partition_is_read_is_got_over(kafka, feed, monkeypatch):
    relay = Republisher(Cluster(kafka.settings), Converter(PRESETS["geojson"], curved=True), feed)
    monkeypatch.setattr(Writer, "commit", commit := Mock(side_effect=[AbortedError, KeyboardInterrupt]))
    with pytest.raises(KeyboardInterrupt):
        relay.from_topic(feed)
    assert commit.call_count == 2


def test_a_relay_that_the_group_dropped_unawares_commits_nothing(kafka, feed, monkeypatch):
    """The client has no member id for a while, and the group does not fence a commit that has none."""
    cluster, reads = Cluster(kafka.settings), Counter()
    kafka.write(feed, [("a", feature("a", 1))])
    relay, consumer = Republisher(cluster, Converter(PRESETS["geojson"], curved=True), feed), cluster.consumer(feed)

    def poll(timeout_s):
        if relay.summary().startswith("Points published: 1") or reads[0] == 2:
            raise KeyboardInterrupt
        if source := consumer.poll(timeout_s):
            reads[source.offset()] += 1
        return source

    dropped = Mock(wraps=consumer, poll=poll, memberid=lambda: "")
    monkeypatch.setattr(cluster, "consumer", lambda *_: dropped)
    with pytest.raises(KeyboardInterrupt):
        relay.from_topic(feed)
    assert (reads[0], published(kafka)) == (2, [])


def test_a_polled_fix_is_published_once(kafka, feed, ingest, serve):
    answers = [collection(feature("a", 1), feature("b", 1)), "<html>", collection(feature("a", 1), feature("b", 2))]
    server = serve(*[(200, {}, json.dumps(answer).encode()) for answer in answers])
    process = ingest(server.url + "?key=hunter2", "--every", "0.05", "--header", "X-Api-Key: hunter2")
    eventually(lambda: len(server.asked) > 5)
    process.terminate()
    assert "hunter2" not in process.communicate()[1]
    assert sorted(published(kafka)) == [("a", 1), ("b", 1), ("b", 2)]
    (reject,) = kafka.read(kafka.settings.rejects_topic)
    assert (reject.value(), dict(reject.headers())["source.topic"]) == (b'"<html>"', b"127.0.0.1")


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_it_has_health_and_metrics_under_either_group_protocol(kafka, feed, ingest, protocol):
    kafka.write(feed, [("k", feature("a", 1)), ("k", "junk")])
    process = ingest(feed, "--metrics-port", 0, kafka={"group.protocol": protocol})
    url = await_metrics(process, points_total=1, rejects_total=1, ready=1, healthy=1)
    assert [urlopen(url + path).status for path in ("/healthz", "/readyz")] == [200, 200]


def test_a_dry_run_shows_each_outcome_and_writes_nothing(kafka, feed):
    kafka.write(feed, [("k", collection(feature("a", 1), {}, feature(None, 1)))], partition=0)
    assert kafka.invoke("ingest", feed, "--preset", "geojson", "--dry-run").stdout.splitlines() == [
        "partition 0, offset 0: 1 point",
        '  {"id": "a", "time": 1.0, "lat": 47.0, "lon": 8.0}',
        "  1 skipped: not a position",
        "  1 rejected: no id: say where it is with --field id=EXPRESSION",
    ]
    assert published(kafka) == kafka.read(kafka.settings.rejects_topic) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent", "--preset", "traccar"], "there is no topic absent"),
        (["feed"], "give --preset"),
        (["feed", "--field", "lat"], "NAME=EXPRESSION"),
        (["data/feed.json", "--preset", "geojson"], "trackmatch publish"),
        (["own", "--points-topic", "own", "--preset", "geojson"], "cannot read it too"),
    ],
)
def test_mistakes_are_one_line(kafka, arguments, message):
    result = kafka.invoke("ingest", *arguments, "--dry-run")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert message in result.stderr


def test_it_stops_when_its_source_is_made_anew(kafka, feed, ingest):
    kafka.write(feed, [("k", feature("a", 1))])
    process = ingest(feed)
    eventually(lambda: published(kafka))
    kafka.delete(feed)
    kafka.create(feed)
    assert f"topic {feed} has been deleted" in process.communicate(timeout=90)[1]
