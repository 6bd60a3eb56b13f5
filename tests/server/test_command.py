"""`serve` and `map` on real Kafka."""

import time
from urllib.parse import quote

import msgspec
import pytest

from tests.broker import eventually
from tests.registry.gateway import RegistryGateway
from tests.server.servers import BEARER, TOKEN, started
from tests.view.scenes import left, report
from trackmatch.arrivals.messages import Eta, StopEta
from trackmatch.errors import UserError
from trackmatch.kafka import topic_monitor
from trackmatch.kafka.cluster import Cluster
from trackmatch.view.fleet import FleetView
from trackmatch.view.topics import TopicFollower

LINE = {"type": "LineString", "coordinates": [[8.0, 47.0], [8.0, 47.036]]}


def write(kafka, topic, *messages, age_s=0):
    records = [(message.id, msgspec.json.encode(message)) for message in messages]
    kafka.write(topic, records, timestamp=int(1000 * (time.time() - age_s)))


def test_map_follows_the_topics_and_finds_the_arrivals_topic_when_it_appears(kafka):
    settings, name = kafka.settings, "bus 1/é&"
    kafka.create(settings.queries_topic, config={"cleanup.policy": "compact"})
    kafka.write(settings.queries_topic, [("north", LINE), ("broken", LINE), ("old", LINE)])
    with started(kafka, "map") as client:

        def bus():
            return client.get(f"/v1/objects/{quote(name)}").json()

        assert settings.arrivals_topic not in kafka.broker.admin().list_topics(timeout=30).topics
        kafka.create(settings.arrivals_topic)
        write(kafka, settings.arrivals_topic, Eta(id=name, time=90, query="north", stops=[StopEta("top", 400)]))
        kafka.write(settings.queries_topic, [("old", None), ("broken", "{")])
        kafka.write(settings.points_topic, [(name, "not a point"), (name, {"time": 1, "lat": 47.001, "lon": 8})])
        eventually(lambda: bus().get("lat") == 47.001)
        eventually(lambda: [route["id"] for route in client.get("/v1/routes").json()["routes"]] == ["north"])
        kafka.write(settings.matches_topic, [(name, "?")])
        write(kafka, settings.matches_topic, report(name, 90, 47.009, 8, ["north"], [("north", 1000, 5)]))
        eventually(lambda: bus()["following"] == ["north"])
        assert eventually(lambda: bus().get("eta"))["stops"] == [{"stop": "top", "time": 400}]


def test_serve_rebuilds_the_present_from_the_topics_before_it_answers(kafka, tmp_path):
    settings, now = kafka.settings, round(time.time())
    for topic in settings.points_topic, settings.matches_topic, settings.arrivals_topic:
        kafka.create(topic)
    write(kafka, settings.matches_topic, left("astray", now - 7200), left("long silent", now - 7200), age_s=7200)
    write(kafka, settings.matches_topic, report("bus", now - 60, 47.009, 8, ["north"], [("north", 1000, 5)]), age_s=60)
    write(kafka, settings.arrivals_topic, Eta(id="bus", time=now - 60, query="north", stops=[StopEta("top", now)]))
    kafka.write(settings.points_topic, [("silent", {"lat": 47, "lon": 8})], timestamp=1000 * (now - 1000))
    kafka.write(settings.points_topic, [(name, {"time": now, "lat": 47.01, "lon": 8}) for name in ("astray", "bus")])
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    with started(kafka, "serve", "--token-file", tmp_path / "token") as client:
        assert (client.get("/readyz").status_code, client.get("/v1/objects").status_code) == (200, 401)
        astray, bus = client.get("/v1/objects", headers=BEARER).json()["objects"]
    assert (astray["state"], astray["left"]["time"], astray["lat"]) == ("off_route", now - 7200, 47.01)
    assert (bus["following"], bus["time"], bus["eta"]["stops"][0]["stop"]) == (["north"], now, "top")


def test_the_view_outlives_the_arrivals_topic_but_not_the_points_topic(kafka, monkeypatch, caplog):
    monkeypatch.setattr(topic_monitor, "_PERIOD_S", 0.1)
    kafka.create(kafka.settings.arrivals_topic)
    with TopicFollower(FleetView(kafka.settings, live=True), Cluster(kafka.settings), history_s=0) as follower:
        kafka.delete(kafka.settings.arrivals_topic)
        eventually(lambda: follower.read() or "no ETAs" in caplog.text)
        kafka.delete(kafka.settings.points_topic)
        with pytest.raises(UserError, match=f"{kafka.settings.points_topic} has been deleted"):
            eventually(follower.read)


def test_framed_messages_wait_for_the_registry_and_none_is_lost(kafka):
    kafka.create(kafka.settings.matches_topic)
    with RegistryGateway(upstream=None) as registry:
        registry.answers["/schemas/ids/1"], registry.failure = (200, {"schemaType": "JSON", "schema": "{}"}), 503
        with started(kafka, "serve", "--schema-registry", registry.url) as client:
            kafka.write(kafka.settings.matches_topic, [("bus", b"\0\0\0\0\1" + msgspec.json.encode(left("bus", 1)))])
            eventually(lambda: "Schema Registry" in (client.get("/v1/status").json()["problem"] or ""))
            assert kafka.invoke("watch", "--no-follow", "--schema-registry", registry.url).exit_code == 1
            registry.failure = None
            eventually(lambda: client.get("/v1/objects/bus").json().get("state") == "off_route")
            eventually(lambda: client.get("/v1/status").json()["problem"] is None)
    assert "without --schema-registry" in kafka.invoke("watch", "--no-follow").stderr


def test_serve_refuses_to_listen_to_other_machines_without_a_token(kafka):
    result = kafka.invoke("serve", "--host", "0.0.0.0", "--port", 0, settings={"token": ""})
    assert (result.exit_code, result.stderr.count("\n"), "TRACKMATCH_TOKEN" in result.stderr) == (1, 1, True)
    assert "16 or more" in kafka.invoke("serve", "--port", 0, settings={"token": "short"}).stderr
