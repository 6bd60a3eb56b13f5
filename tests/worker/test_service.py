"""`trackmatch run` on real Kafka, when nothing crashes."""

import json
import re
import resource
import subprocess
import time
import urllib.request

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.broker import answer, eventually
from tests.worker.feed import Feed
from tests.worker.memory_worker import NORTH, START, drive, fix
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.topics import topic_config
from trackmatch.queries import encode_query


def line(*positions):
    return {"type": "LineString", "coordinates": positions}


def live_times(deployment, name):
    return [message["time"] - START for message in deployment.messages("live") if message["id"] == name]


def test_from_nothing_with_a_routes_file_and_renamed_fields(deployment, tmp_path):
    (routes := tmp_path / "routes.geojson").write_text(json.dumps(json.loads(encode_query(NORTH)) | {"id": "north"}))
    worker = deployment.start(routes=routes, point_fields={"lat": "latitude"}, reorder_delay=0.5).ready()
    admin = deployment.kafka.broker.admin()
    topics = [topic for name, topic in admin.list_topics(timeout=30).topics.items() if deployment.kafka.prefix in name]
    assert [len(topic.partitions) for topic in topics] == [12] * 5
    deployment.send([(key, value.replace(b"lat", b"latitude")) for key, value in drive("bus-17", range(7))[::-1]])
    eventually(lambda: live_times(deployment, "bus-17") == [20, 40, 60])
    assert {record.key() for record in deployment.kafka.read(deployment.settings.matches_topic)} == {b"bus-17"}

    wanted = {"fixes_total": 7, "latency_seconds_count": 7, "match_distance_meters_count": 3}
    wanted |= {"live_tracks": 1, "queries": 1}
    eventually(lambda: {name: worker.metric(name) for name in wanted} == wanted)
    eventually(lambda: worker.metric("route_followers", query="north") == 1)
    eventually(lambda: worker.metric("messages_total", type="live") == 3)
    assert worker.get("/elsewhere")[0] == 404
    metrics = worker.get("/metrics")[1]
    worker.stop()
    assert not re.search(r"bus-17|47\.00", metrics + worker.log)


def test_keyless_points_changing_queries_and_swapped_coordinates(deployment):
    worker = deployment.prepare(routes=[NORTH]).start().ready()
    for number in range(7):
        deployment.send(
            [(None, fix("a", number, time=None)[1])], partition=number % 4, timestamp=1000 * (START + 10 * number)
        )
        eventually(lambda: worker.metric("fixes_total") == number + 1)  # noqa: B023
    eventually(lambda: live_times(deployment, "a") == [20, 40, 60])
    assert [record.key() for record in deployment.kafka.read(deployment.settings.points_topic)].count(b"a") == 7
    deployment.drain()  # which takes committing past the markers of those transactions

    beside = line([8.0002, 47], [8.0002, 47.03])
    deployment.kafka.write(
        deployment.settings.queries_topic, [("north", b"{"), ("gone", beside), ("gone", None), ("new", beside)]
    )
    eventually(lambda: worker.metric("bad_queries_total") == 1)
    deployment.send(drive("a", [7, 8]))
    eventually(lambda: 80 in live_times(deployment, "a"))
    assert [match["query"] for match in deployment.messages("live")[-1]["matches"]] == ["new"]
    assert "Query 'north' is not in use" in worker.log

    deployment.send([fix(f"b{number}", 0, lat=8.0, lon=47.01) for number in range(10_001)], partition=0)
    eventually(lambda: worker.metric("swapped_coordinates") == 1)
    assert "swapped" in worker.log


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_input_past_the_limits_is_refused_by_name_under_a_memory_cap(deployment):
    worker = deployment.prepare(routes=[NORTH]).start(max_tracks=100, max_queries=2).ready()
    resource.prlimit(worker.process.pid, resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    zigzag, short = line(*[[0, 1], [90, 1]] * 10_000), line([1, 1], [1, 1.01])
    deployment.kafka.write(
        deployment.settings.queries_topic, [("long", zigzag), ("deep", b"[" * 900_000), ("b", short), ("c", short)]
    )
    deployment.send([fix("leap", 0), fix("leap", 1, lat=-47, lon=-172, time=START + 1e9), *drive("bus", [0])])
    deployment.drain()
    deployment.send([("k", b" " * 900_000), ("k", b"[" * 60_000), ("k" * 300, b'{"lat": 1, "lon": 1}')])
    deployment.send([fix(f"flood{number}", 0) for number in range(20_000)] + drive("bus", [1, 2]))
    eventually(lambda: worker.metric("rejects_total") == 3 + 20_000 - 98)
    details = {
        dict(record.headers())["detail"].decode() for record in deployment.kafka.read(deployment.settings.rejects_topic)
    }
    assert len(details) == 4
    eventually(lambda: worker.metric("bad_queries_total") == 3)
    for limit in "65,536 bytes", "256 deep", "256 characters", "max_tracks (100)", "max_query_samples", "max_queries":
        assert limit in " ".join(details) + worker.log
    eventually(lambda: live_times(deployment, "bus") == [20])


def test_deleted_points_are_counted_and_moved_or_expired_offsets_are_followed(deployment):
    settings, admin = deployment.prepare(partitions=1, routes=[NORTH]).settings, deployment.kafka.broker.admin()

    def run(records):
        deployment.send(records)
        worker = deployment.start().ready()
        deployment.drain()
        lost = worker.metric("offsets_lost_total")
        worker.stop()
        return lost, worker.log

    assert run(drive("a", range(5)))[0] == 0
    answer(lambda: admin.delete_consumer_groups([settings.group])[settings.group].result())
    deployment.send(drive("a", [5, 6, 7]))
    next(iter(admin.delete_records([TopicPartition(settings.points_topic, 0, 8)]).values())).result()
    lost, log = run(drive("a", [8, 9, 10]))
    assert (lost, live_times(deployment, "a")) == (3, [20, 40, 80, 100]) and "deleted 3 records" in log

    deployment.move_offset(8)
    assert "moved back" in run([])[1]
    assert (live_times(deployment, "a")[4:], deployment.rejects()) == ([100], [])


def test_points_deleted_under_a_running_worker_are_counted(deployment):
    settings, admin = deployment.prepare(partitions=1, routes=[NORTH]).settings, deployment.kafka.broker.admin()
    worker = deployment.start(kafka={"session.timeout.ms": 30_000}).ready()
    with worker.frozen():
        time.sleep(0.5)  # for the fetch that it has sent to come back empty
        deployment.send(drive("a", range(9)))
        next(iter(admin.delete_records([TopicPartition(settings.points_topic, 0, 4)]).values())).result()
    deployment.drain()
    assert (worker.metric("offsets_lost_total"), live_times(deployment, "a")) == (4, [60, 80])


def test_state_from_another_window_is_refused_or_discarded(deployment):
    worker = deployment.prepare(partitions=1, routes=[NORTH]).start().ready()
    deployment.send(drive("a", range(5)))
    deployment.drain()
    worker.stop()
    assert re.search(r"window_samples = 41, not 21.*--unusable-state discard", deployment.start(window=500).refusal())
    deployment.start(window=500, unusable_state="discard").ready()
    deployment.send(drive("a", range(5, 8)))
    eventually(lambda: live_times(deployment, "a") == [20, 40, 70])


def test_a_points_topic_that_gains_partitions(deployment):
    settings, admin = deployment.prepare(partitions=1, routes=[NORTH]).settings, deployment.kafka.broker.admin()
    worker = deployment.start(kafka={"topic.metadata.refresh.interval.ms": 200}).ready()
    deployment.send(drive("a", range(3)))
    deployment.drain()
    admin.create_partitions([NewPartitions(settings.points_topic, 2)])[settings.points_topic].result()
    assert "has gained partitions" in worker.refusal()
    assert "until they are equal" in deployment.start().refusal()
    admin.create_partitions([NewPartitions(settings.state_topic, 2)])[settings.state_topic].result()
    deployment.send(drive("a", [3, 4]), partition=0)
    deployment.send(drive("b", range(3)), partition=1)
    deployment.start()
    eventually(lambda: (live_times(deployment, "a"), live_times(deployment, "b")) == ([20, 40], [20]))


def test_a_state_topic_that_is_not_compacted_is_refused(deployment):
    deployment.kafka.create(deployment.settings.state_topic, 12)
    assert "set it to compact" in deployment.start().refusal()


def test_workers_that_disagree_say_so_until_the_change_has_reached_them_all(deployment):
    changed = {"max_distance": 5, "emit": "trip"}
    with Feed().flowing(deployment.prepare().settings):
        old, new = deployment.start(max_tracks=1000), deployment.start(**changed)
        eventually(lambda: old.metric("settings_disagree") and new.metric("settings_disagree"), 240)
        assert re.search(r"this one has matches_topic.*, and another 'emit=trip .*max_distance=5.0", old.log)
        old.stop()
        newer = deployment.start(**changed).commits()
        eventually(lambda: not new.metric("settings_disagree") and not newer.metric("settings_disagree"))
    assert "agree on their settings again" in new.log


def test_a_query_removed_on_another_partition_stays_removed(deployment):
    kafka, topic = deployment.kafka, deployment.settings.queries_topic
    kafka.create(topic, 2, {"cleanup.policy": "compact"})
    deployment.start().ready()
    kafka.write(topic, [("north", encode_query(NORTH))], partition=0)
    kafka.write(topic, [("north", None)], partition=1)
    eventually(lambda: [record.value() for record in kafka.read(topic) if record.partition() == 0][1:] == [None])
    rejects = topic_config(Cluster(deployment.settings), deployment.settings.rejects_topic)
    assert rejects["segment.ms"] == "86400000"


def test_two_workers_cannot_share_a_name_or_a_port(deployment):
    first = deployment.prepare().start(worker_name="twin").ready()
    assert "--metrics-port" in deployment.start(metrics_port=re.search(r":(\d+)/metrics", first.log)[1]).refusal()
    with Feed().flowing(deployment.settings) as feed:
        twins = first, deployment.start(worker_name="twin")
        loser, *_ = eventually(lambda: [twin for twin in twins if twin.process.poll()], 240)
    assert "worker_name" in loser.refusal()
    deployment.start()
    deployment.check(feed)


def test_tls_and_sasl_with_no_right_to_create_topics(deployment):
    broker, feed = deployment.kafka.broker, Feed()

    def start(mechanism, **changes):
        return deployment.start(
            bootstrap=broker.secure_bootstrap, kafka=broker.credentials("limited", mechanism) | changes
        )

    assert "cannot be created" in start("PLAIN").refusal()
    assert "refused the login" in start("PLAIN", **{"sasl.password": "wrong-secret"}).refusal()
    deployment.prepare().send(feed.ticks(40))
    start("PLAIN").ready()
    deployment.drain()
    deployment.workers[-1].stop()
    deployment.send(feed.ticks(40, last=True))
    start("SCRAM-SHA-512")
    deployment.check(feed)
    assert not any("secret" in worker.log for worker in deployment.workers)


def test_the_map_over_tls_and_sasl(deployment):
    broker = deployment.prepare(routes=[NORTH]).kafka.broker
    secure = {"bootstrap": broker.secure_bootstrap, "kafka": broker.credentials("limited", "SCRAM-SHA-256")}
    with deployment.kafka.start("map", "--port", 0, settings=secure, stderr=subprocess.PIPE) as process:
        try:
            url = next(found[0] for text in process.stderr if (found := re.search(r"http://[\w.:]+", text)))
            eventually(lambda: b"north" in urllib.request.urlopen(f"{url}/map/routes", timeout=30).read())
        finally:
            process.kill()


def test_the_newer_group_protocol(deployment):
    with Feed().flowing(deployment.prepare().settings) as feed:
        first, second = (deployment.start(client={"group.protocol": "consumer"}) for _ in range(2))
        second.commits()
        first.commits().stop()
    deployment.check(feed)


@pytest.mark.parametrize(("topic", "is_made_anew"), [("points_topic", False), ("queries_topic", True)])
def test_a_worker_stops_when_a_topic_is_deleted_under_it(deployment, topic, is_made_anew):
    worker, name = deployment.prepare().start().ready(), getattr(deployment.settings, topic)
    deployment.kafka.delete(name)
    if is_made_anew:
        deployment.kafka.create(name, 1, {"cleanup.policy": "compact"})
    assert f"topic {name} has been deleted" in worker.refusal()
