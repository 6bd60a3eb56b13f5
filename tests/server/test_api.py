import json
import os
import re
import subprocess
import sys
import time
from itertools import chain, takewhile
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from google.transit.gtfs_realtime_pb2 import FeedMessage

from stream_core import Trip
from tests.server.servers import TOKEN, served
from tests.view.scenes import PLANAR, depot, fixes, left
from trackmatch.queries import Query
from trackmatch.server import feeds
from trackmatch.server.changes import ChangeCursor
from trackmatch.server.selection import ObjectFilter
from trackmatch.settings import Settings
from trackmatch.view.fleet import FleetView


@pytest.fixture(scope="module")
def client():
    with served(depot()) as client:
        yield client


def ids(client, **parameters):
    return [found["id"] for found in client.get("/v1/objects", params=parameters).json()["objects"]]


def test_an_object_has_its_position_progress_and_etas(client):
    bus = client.get("/v1/objects/bus-1").json()
    assert (bus["state"], bus["lat"], bus["lon"], bus["time"]) == ("following", 47.018, 8, 90)
    assert bus["progress"] == [{"query": "north", "progress_m": 2000, "remaining_m": 2000, "offset_m": 5}]
    assert [(stop["stop"], stop["time"]) for stop in bus["eta"]["stops"]] == [("mid", 190), ("top", 290)]
    assert client.get("/v1/objects/van/7").json()["plans"] == ["round"]
    detour = client.get("/v1/objects/bus-3").json()["left"]
    assert (detour["previous"], detour["time"], detour["progress_m"]) == (["north"], 50, 1000)


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({}, ["bus-1", "bus-2", "bus-3", "car", "van/7"]),
        ({"route": "north"}, ["bus-1", "bus-2", "bus-3"]),
        ({"route": "north", "state": "following"}, ["bus-1", "bus-2"]),
        ({"route": "north", "id": ["bus-2", "car"]}, ["bus-2"]),
        ({"route": ""}, []),
        ({"state": ["off_route", "no_route"]}, ["bus-3", "car"]),
        ({"id": ["car", "absent", "car"]}, ["car"]),
        ({"west": 7.995, "east": 8.02, "south": 47.01}, ["bus-1", "car"]),
        ({"north": 47.009}, ["bus-2", "van/7"]),
        ({"west": 8.02, "east": 7.995}, ["bus-3", "van/7"]),
    ],
)
def test_objects_are_chosen_by_route_state_id_and_area(client, parameters, expected):
    assert ids(client, **parameters) == expected


def test_an_area_has_the_same_objects_as_a_search_of_all_while_they_move():
    rng, view = np.random.default_rng(0), FleetView(PLANAR, live=True)
    for turn in range(200):
        names, (x, y) = rng.choice(300, 100).astype(str).tolist(), rng.integers(-12, 12, (2, 100)) * 250
        view.move(fixes(names, 100 * turn, x, y), heard_at=[turn] * 100)
        view.forget_silent(turn - 3)
        (west, east), (south, north) = np.sort(rng.integers(-12, 12, (2, 2)) * 250).tolist()
        inside = {
            o.id for o in view.objects.values() if west <= o.trail.east <= east and south <= o.trail.north <= north
        }
        assert {o.id for o in ObjectFilter(west=west, south=south, east=east, north=north).select(view)} == inside


def test_routes_list_their_vehicles_foremost_first(client):
    north = client.get("/v1/routes/north").json()
    vehicles = [(each["id"], each["progress_m"], each["on_detour"]) for each in north["vehicles"]]
    assert vehicles == [("bus-1", 2000, False), ("bus-3", 1000, True), ("bus-2", 500, False)]
    assert north.pop("coordinates") == [[8, 47], [8, 47.036]]
    assert client.get("/v1/routes?limit=1").json() == {"routes": [north], "total": 2, "next": "north"}


def test_a_stop_lists_its_next_arrivals(client):
    def arrivals(path):
        return [(each["id"], each["time"]) for each in client.get(f"/v1/stops/{path}").json()["arrivals"]]

    assert arrivals("top") == [("bus-1", 290), ("bus-2", 440)]
    assert arrivals("mid?limit=1&route=north") == [("bus-1", 190)]
    assert arrivals("top?route=round") == arrivals("absent") == []


def test_events_and_the_status(client):
    assert [event["type"] for event in client.get("/v1/events/bus-1").json()["events"]] == ["verdict", "arrived"]
    states = {"following": 3, "ambiguous": 0, "off_route": 1, "finished": 0, "no_route": 1}
    assert client.get("/v1/status").json() == {"objects": 5, "routes": 2, "states": states, "problem": None}


@pytest.mark.parametrize(
    ("path", "status", "detail"),
    [
        ("objects/absent", 404, "No object has that id"),
        ("routes/absent", 404, "No route has that id"),
        ("objects?rout=north", 422, "rout: there is no such parameter"),
        ("objects?state=lost", 422, "state: Input should be 'following'"),
        ("objects?west=nan", 422, "west: Input should be a finite number"),
        ("routes?limit=1001", 422, "limit: Input should be less than or equal to 1000"),
    ],
)
def test_a_mistake_is_named(client, path, status, detail):
    answer = client.get(f"/v1/{path}")
    assert (answer.status_code, detail in answer.json()["detail"]) == (status, True)


def test_any_text_is_an_id():
    view, names = FleetView(PLANAR), ["a", "a\n", "a/", "/a//b", "a b+é&?#%41", "<b>"]
    view.move(fixes(names, 0, np.arange(len(names)), 0))
    with served(view) as client:
        assert [client.get(f"/v1/objects/{quote(name, safe='')}").json()["id"] for name in names] == names


def test_paging_gives_each_object_once_while_others_come_and_go():
    view, names, seen = FleetView(PLANAR, live=True), [f"o{number}" for number in range(30)], []
    view.move(fixes(names, 0, np.arange(30), 0))
    with served(view) as client:
        page = {"next": ""}
        while page["next"] is not None:
            page = client.get("/v1/objects", params={"limit": 10, "after": page["next"]}).json()
            seen.append([found["id"] for found in page["objects"]])
            view.move(fixes(f"new{len(seen)}", [0], 0, 0))
    assert seen == np.reshape(sorted(names), (3, 10)).tolist()


def events_of(answer):
    lines = (line.partition(": ")[2] for line in answer.iter_lines() if line)
    return ((name, json.loads(data)) for name, data in zip(lines, lines, strict=False))


def test_the_stream_starts_with_the_present_and_then_gives_the_changes():
    view = depot()
    with served(view) as client, client.stream("GET", "/v1/changes?state=off_route") as answer:
        events = events_of(answer)

        def changes(count):
            of_objects = (event for event in events if event[0] != "status")
            return [(name, data["id"]) for name, data in (next(of_objects) for _ in range(count))]

        first = takewhile(lambda event: event[0] != "status", events)
        assert [(name, data.get("id")) for name, data in first] == [("reset", None), ("object", "bus-3")]
        view.apply([left("bus-1", 100)])
        assert changes(2) == [("verdict", "bus-1"), ("object", "bus-1")]
        view.move(fixes(["bus-2", "bus-1"], 110, [47.005, 47.019], 8))
        assert changes(1) == [("object", "bus-1")]
        view.apply([Trip("bus-3", 90, 0, 900, "end", [])])
        assert changes(2) == [("trip", "bus-3"), ("gone", "bus-3")]
        view.forget_silent(time.time() + 1)
        assert changes(1) == [("gone", "bus-1")]
        view.outage = "Kafka is away."
        assert ("status", {"problem": "Kafka is away."}) in events


def test_the_stream_gives_the_event_of_an_object_that_leaves_the_filter_in_mid_round():
    view, arriving = depot(), []

    class Interrupted(ObjectFilter):
        def select(self, view):
            view.apply(arriving)
            arriving.clear()
            return super().select(view)

    cursor = ChangeCursor(view, Interrupted(state=["off_route"]))
    list(cursor.advance())
    view.move(fixes("car", [100], 47.03, 8.015))
    arriving.append(Trip("bus-3", 90, 0, 900, "end", []))
    names = [event.split()[1] for _ in range(2) for event in cursor.advance()]
    assert [name for name in names if name != b"status"] == [b"trip", b"gone"]


def test_the_feeds_have_the_buses_but_not_the_van_on_its_plan():
    start = round(time.time()) + 600  # in the future, so that nothing is out of date however slow the machine
    with served(depot(start)) as client:
        answers = [client.get(f"/gtfs-realtime/{name}.pb") for name in ("vehicle-positions", "trip-updates")]
    positions, updates = (FeedMessage.FromString(answer.content).entity for answer in answers)
    trips = {entity.id: entity.vehicle.trip.trip_id for entity in positions}
    assert trips == {"bus-1": "t1", "bus-2": "t2", "bus-3": "", "car": ""}
    assert positions[0].vehicle.position.latitude == pytest.approx(47.014)
    assert [call.arrival.time - start for call in updates[0].trip_update.stop_time_update] == [190, 290]
    assert all(answer.headers["Last-Modified"] for answer in answers)


@pytest.mark.parametrize(("every_s", "delay_s", "kept_s"), [(10, 2, 90), (30, 20, 90), (120, 0, 180), (30, 100, 195)])
def test_the_feeds_keep_a_silent_vehicle_for_90_s_unless_its_fixes_are_usually_older(every_s, delay_s, kept_s):
    view, times = FleetView(Settings(), live=True), every_s * np.arange(5)
    view.move(fixes("bus", times, 47, 8), heard_at=(times + delay_s).tolist())

    def count_after(seconds):
        return len(FeedMessage.FromString(feeds._vehicle_positions(view, times[-1] + seconds)).entity)

    assert (count_after(kept_s), count_after(kept_s + 1)) == (1, 0)


def test_one_vehicle_with_an_absurd_time_does_not_break_the_feed():
    view = FleetView(Settings(), live=True)
    view.move(fixes(["bus", "early", "late"], [time.time() + 600, -1e300, 1e300], 47, 8))
    with served(view) as client:
        feed = FeedMessage.FromString(client.get("/gtfs-realtime/vehicle-positions.pb").content)
    assert feed.entity[0].id == "bus"


def test_the_manual_has_every_endpoint(client):
    manual = (Path(__file__).parents[2] / "docs/http-api.md").read_text()
    assert set(re.findall(r"^\| `(/[^`]+)`", manual, re.MULTILINE)) >= set(client.get("/openapi.json").json()["paths"])


def test_a_fuzzer_finds_every_request_answered_as_described(tmp_path):
    view = depot(time.time() - 90)
    view.set_route(Query("0", np.array([[8, 47], [8, 47.01]]), {"deep": {"list": [None, 1.5]}}))
    view.apply([left("0", time.time(), "0")])  # the fuzzer's first guess at an id; this one has no position
    with served(view, token=TOKEN) as client:
        options = {
            "--header": f"Authorization: Bearer {TOKEN}",
            "--exclude-path": "/v1/changes",  # which never ends
            "--checks": "all",
            "--max-examples": "20",
            "--seed": "0",
            "--request-timeout": "120",
            "--suppress-health-check": "all",
        }
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{client.base_url}openapi.json"]
        command += chain(*options.items())
        environment = os.environ | {"PYTHONHASHSEED": "0"}  # the seed alone does not fix the order of sets
        run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.search(r"(\d+) generated", run.stdout)[1]) > 200
