"""The commands on real Kafka and a real registry."""

import json
import subprocess

import msgspec

from stream_core import Message
from tests.broker import eventually
from tests.registry.producers import FIX, avro_record, record
from tests.worker.deployment import Deployment, by_object
from tests.worker.feed import Feed
from trackmatch.kafka.decoding import PointDecoder
from trackmatch.settings import Settings

KEY = avro_record("Key", fleet="int", id="string")
MAYBE = ["null", "double"]
FIRST = avro_record(id="string", time="double", lat="double", lon="double", accuracy=MAYBE, end="boolean")
# The producer's next version: other order, a new field, and the id only in the key.
SECOND = avro_record(speed=MAYBE, end="boolean", lon="double", lat="double", accuracy=MAYBE, time="double")


def as_avro(write, schema, records):
    key, value = write.avro(KEY), write.avro(schema)
    return [
        (key({"fleet": 1, "id": name}), value({"end": False} | json.loads(text)))
        for name, text in records
        if text.startswith(b"{")
    ]


def test_points_keep_their_names_and_limits_when_framed(write, gateway):
    decoder = PointDecoder(Settings(schema_registry=gateway.url, point_fields={"id": "van", "lat": "y"}))
    value = write.avro(avro_record(y="double", lon="double", note="string"))
    good, long = (value({"y": 1, "lon": 2, "note": "x" * size}) for size in (1000, 70_000))
    keys = write.avro("long")(7), write.avro(avro_record(van="string", n="int"))({"van": "a", "n": 1}), b"plain"
    wrong_key = write.avro(KEY)({"fleet": 1, "id": "a"})
    points, _, refused = decoder.decode([*(record(good, key) for key in (*keys, wrong_key)), record(long)])
    assert (points.ids, points.first.tolist()) == (["7", "a", "plain"], [1, 1, 1])
    assert [detail for _, _, detail in refused] == [
        "neither the point nor its key has a field van",
        "a point may have at most 65,536 bytes",
    ]


def test_a_worker_loses_nothing_while_the_schema_changes_and_the_registry_is_away(kafka, gateway, write, tmp_path):
    feed, options = Feed(vehicles=12), {"schema_registry": gateway.url, "publish_as": "avro"}
    with Deployment(kafka, tmp_path) as deployment:
        worker = deployment.prepare().start(**options)
        deployment.send(first := as_avro(write, FIRST, feed.ticks(60)))
        deployment.drain(300)

        gateway.failure = "hang up"
        deployment.send(as_avro(write, SECOND, feed.ticks(60, last=True)))
        eventually(lambda: "Paused" in worker.log and not worker.is_ready())
        asked = len(gateway.asked)
        eventually(lambda: len(gateway.asked) > asked + 1)
        assert worker.get("/healthz")[0] == 200
        assert worker.metric("fixes_total") == len(first)
        assert worker.metric("rejects_total", reason="malformed") == 0

        gateway.failure = None
        deployment.drain()
        worker.ready()
        expected = deployment.offline(feed.values)
        published = eventually(
            lambda: (found := kafka.read(kafka.settings.matches_topic))[len(expected) - 1 :] and found
        )
        messages = [msgspec.convert(write.read_avro(source.value()), Message) for source in published]
        assert by_object(json.loads(msgspec.json.encode(messages))) == by_object(expected)
        assert [reason for reason, _ in deployment.rejects()] == [why for why, _ in feed.rejects if why == "wild"]
        worker.stop()

    arguments = "watch", "--from-start", "--json"
    with kafka.start(*arguments, settings={"schema_registry": gateway.url}, stdout=subprocess.PIPE) as watch:
        try:
            assert json.loads(watch.stdout.readline()) in expected
        finally:
            watch.kill()


def test_fixes_that_wait_in_the_stored_state_outlast_an_outage(kafka, gateway, write, tmp_path):
    feed = Feed(vehicles=3)
    with Deployment(kafka, tmp_path) as deployment:
        worker = deployment.prepare().start(schema_registry=gateway.url, reorder_delay=3600)
        deployment.send(sent := as_avro(write, FIRST, feed.ticks(2)))
        deployment.drain(300)
        worker.stop()
        gateway.failure = 503
        worker = deployment.start(schema_registry=gateway.url, reorder_delay=0.1)
        eventually(lambda: "Paused" in worker.log, 300)
        assert not worker.is_ready()
        gateway.failure = None
        eventually(lambda: worker.metric("fixes_total") == len(sent))
        assert deployment.rejects() == []


def test_ingest_reads_nested_avro_and_waits_for_the_registry(kafka, gateway, write, tmp_path):
    nested = write.avro(avro_record("Report", fixes={"type": "array", "items": FIX}))
    key, source = write.avro("string"), f"{kafka.prefix}.feed"
    fixes = [{"id": "unused", "time": 1_700_000_000.0 + second, "lat": 1.5, "lon": 2.5} for second in range(4)]
    kafka.create(source)
    kafka.create(kafka.settings.points_topic)
    kafka.write(source, [(key(name), nested({"fixes": fixes})) for name in "abc"] + [("d", b"\0\0\1\0\0x")])
    arguments = "ingest", source, "--records=fixes", "--field=time=time", "--field=lat=lat", "--field=lon=lon"
    settings = {"schema_registry": gateway.url, "metrics_port": 0}
    assert kafka.invoke(*arguments, "--dry-run", settings=settings).output.count("4 points") == 3

    gateway.failure, log = 503, tmp_path / "log"
    with log.open("w") as file, kafka.start(*arguments, settings=settings, stderr=file) as ingest:
        try:
            eventually(lambda: "Paused" in log.read_text())
            gateway.failure = None
            eventually(lambda: len(kafka.read(kafka.settings.points_topic)) >= 12)
            (reject,) = eventually(lambda: kafka.read(kafka.settings.rejects_topic))
        finally:
            ingest.terminate()
    assert by_object(kafka.read_json(kafka.settings.points_topic)) == {
        name: [fix | {"id": name} for fix in fixes] for name in "abc"
    }
    assert b"is not in the Schema Registry" in dict(reject.headers())["detail"]
