import json

import pytest

from tests.broker import eventually


def route(name, east=8.0, vertices=2, length=0.01, **properties):
    coordinates = [[east, 47 + length * n / (vertices - 1)] for n in range(vertices)]
    geometry = {"type": "LineString", "coordinates": coordinates}
    return {"type": "Feature", "id": name, "geometry": geometry, "properties": properties}


@pytest.fixture
def routes(tmp_path):
    def write(*features):
        (tmp_path / "routes.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        return tmp_path / "routes.geojson"

    return write


@pytest.fixture(autouse=True)
def small_topic(kafka):
    kafka.create(kafka.settings.queries_topic, 2, {"cleanup.policy": "compact", "max.message.bytes": "20000"})


def listing(kafka):
    return {row["id"]: row for row in map(json.loads, kafka.invoke("queries", "list").stdout.splitlines())}


def test_add_list_and_remove(kafka, routes):
    assert kafka.invoke("queries", "add", routes(route("007", sigma=9), route("b"))).stderr == "Queries: 2 added.\n"
    assert listing(kafka)["007"] == {"id": "007", "length_m": 1111.95, "vertices": 2, "properties": {"sigma": 9}}
    refused = kafka.invoke("queries", "remove", "b", "c")
    assert refused.exit_code == 1
    assert "not registered: c;" in refused.stderr
    assert kafka.invoke("queries", "remove", "007").exit_code == 0
    assert list(listing(kafka)) == ["b"]


def test_a_registered_query_is_replaced_only_on_request(kafka, routes):
    kafka.invoke("queries", "add", routes(route("a"), route("b")))
    changed = routes(route("new"), route("a", length=0.02), route("b"))
    refused = kafka.invoke("queries", "add", changed)
    assert refused.exit_code == 1
    assert "(a): pass --replace" in refused.stderr
    assert len(kafka.read(kafka.settings.queries_topic)) == 2
    assert "1 added, 1 replaced, 1 unchanged" in kafka.invoke("queries", "add", changed, "--replace").stderr
    assert listing(kafka)["a"]["length_m"] == 2223.9


@pytest.mark.parametrize(
    ("bad", "flags", "message"),
    [
        (route("bad", length=0.0001), [], "shorter than one step"),
        (route("bad", vertices=2000), [], "max.message.bytes"),
        (route("bad", sigma=-1), [], "sigma"),
        (route("x" * 300), [], "256"),
        (route("good", east=9.0), [], "'good'"),
        (route("bad"), ["--max-queries", "1"], "max_queries"),
        (route("bad"), ["--max-total-samples", "60"], "max_total_samples"),
    ],
)
def test_one_bad_route_stops_the_whole_file(kafka, routes, bad, flags, message):
    result = kafka.invoke("queries", "add", routes(route("good"), bad), *flags)
    assert result.exit_code == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert kafka.read(kafka.settings.queries_topic) == []


def test_sync_shows_its_changes_before_it_makes_them(kafka, routes):
    kafka.invoke("queries", "add", routes(route("same"), route("changed"), route("gone")))
    wanted = routes(route("same"), route("changed", colour="red"), route("new"))
    for flags, status in (["--dry-run"], 0), ([], 1):
        result = kafka.invoke("queries", "sync", wanted, *flags)
        assert (result.exit_code, result.stdout) == (status, "add     new\nreplace changed\nremove  gone\n")
    assert len(kafka.read(kafka.settings.queries_topic)) == 3
    assert kafka.invoke("queries", "sync", wanted, "--yes").exit_code == 0
    assert list(listing(kafka)) == ["changed", "new", "same"]
    assert "already equal" in kafka.invoke("queries", "sync", wanted).stderr


def test_what_other_clients_wrote_is_listed_and_removed_where_it_lies(kafka):
    topic = kafka.settings.queries_topic
    for partition in range(2):
        kafka.write(topic, [("twice", route("twice")), (f"bad{partition}", "[]")], partition=partition)
    assert "not a GeoJSON LineString" in listing(kafka)["bad0"]["error"]
    kafka.invoke("queries", "remove", "twice", "bad0", "bad1")
    tombstones = eventually(lambda: {(r.key(), r.partition()) for r in kafka.read(topic) if r.value() is None})
    assert tombstones == {(b"twice", 0), (b"twice", 1), (b"bad0", 0), (b"bad1", 1)}


@pytest.mark.parametrize(
    ("coordinates", "fault"),
    [
        ([[30.2, -97.7], [30.3, -97.7]], "check their order"),
        ([[8, 47], [8, 47.0001]], "shorter than one step"),
        ([[8, 47], [-172, -47]], "far side of the Earth"),
    ],
)
def test_a_query_that_workers_refuse_is_listed_as_an_error(kafka, coordinates, fault):
    kafka.write(kafka.settings.queries_topic, [("bad", {"type": "LineString", "coordinates": coordinates})])
    assert fault in listing(kafka)["bad"]["error"]


def test_the_limit_on_samples_counts_the_queries_that_stay(kafka, routes):
    kafka.invoke("queries", "add", routes(route("a")))
    limit = "--max-total-samples", "60"
    assert "90 would exceed max_total_samples" in kafka.invoke("queries", "add", routes(route("b")), *limit).stderr
    assert kafka.invoke("queries", "sync", routes(route("b")), "--yes", *limit).exit_code == 0


def test_a_topic_that_is_over_a_limit_may_stay_or_shrink(kafka, routes):
    kafka.invoke("queries", "add", routes(route("a"), route("b")))
    limits = "--max-total-samples", "10", "--max-queries", "1", "--replace"
    assert "1 unchanged" in kafka.invoke("queries", "add", routes(route("a")), *limits).stderr
    assert "1 replaced" in kafka.invoke("queries", "add", routes(route("a", length=0.005)), *limits).stderr
