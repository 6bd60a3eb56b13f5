import random
import subprocess
import sys

import numpy as np
import pytest

from stream_core import Detour, Live, Trip, Verdict
from tests.view.scenes import PLANAR, depot, fixes, fork, left, report
from trackmatch.arrivals.messages import Arrived, Eta, StopEta
from trackmatch.queries import Query
from trackmatch.settings import Settings
from trackmatch.view import fleet
from trackmatch.view.answers import next_arrivals, object_status, route_status
from trackmatch.view.fleet import MAX_OBJECT_EVENTS, MAX_RECENT_EVENTS, MAX_TRAIL_POINTS, FleetView

JOINED = Verdict("bus", 0, ["north"], [], "joined")
ASTRAY = report("bus", 20, 47, 8, progress=[("north", 1000, 400)])
CAME_BACK = Verdict("bus", 30, ["north"], [], "joined", detour=Detour("north", 5, 900, 400))
ELSEWHERE = Verdict("bus", 30, ["east"], [], "joined")
ENDED = Trip("bus", 40, 0, 900, "end", [])


def trail(view, name="bus"):
    return [[(point.east, point.north) for point in line] for line in view.objects[name].trail.lines()]


def test_each_object_has_the_state_of_its_verdict():
    view = fork()
    expected = {"ahead": "following", "shared": "ambiguous", "strayed": "off_route", "elsewhere": "no_route"}
    assert {name: tracked.state for name, tracked in view.objects.items()} == expected
    strayed = object_status(view, view.objects["strayed"])
    assert (strayed.x, strayed.y, strayed.time) == (501_200, 3_997_600, 360)


@pytest.mark.parametrize(
    ("messages", "state", "is_on_detour"),
    [
        ([left("bus", 10)], "off_route", True),
        ([left("bus", 10, reason=None)], "off_route", True),
        ([left("bus", 10), ASTRAY, report("bus", 25, 47, 8)], "off_route", True),
        ([left("bus", 10), ASTRAY, CAME_BACK], "following", False),
        ([left("bus", 10), ELSEWHERE, report("bus", 30, 47, 8, ["east"], [("north", 9, 400)])], "following", True),
        ([left("bus", 10), ELSEWHERE, report("bus", 30, 47, 8, ["east"], [("east", 9, 4)])], "following", False),
        ([left("bus", 10), ENDED], "finished", False),
        ([left("bus", 10, reason="finished"), ASTRAY], "finished", False),
        ([left("bus", 10, reason="removed")], "no_route", False),
        ([ENDED, report("bus", 50, 47, 8)], "no_route", False),
        ([ENDED, report("bus", 50, 47, 8, progress=[("plan", 0, 20)])], "no_route", False),
        ([ENDED, report("bus", 50, 47, 8, progress=[("plan", 0, 900)])], "off_route", False),
    ],
)
def test_only_a_detour_or_a_distant_plan_is_off_route(messages, state, is_on_detour):
    view = FleetView(Settings(), live=True)
    view.apply([JOINED, *messages])
    assert (view.objects["bus"].state, view.objects["bus"].left is not None) == (state, is_on_detour)


@pytest.mark.parametrize(("live", "state"), [(True, "finished"), (False, "following")])
def test_a_silent_trip_ends_with_an_event_and_a_new_state_only_in_a_live_view(live, state):
    view = depot(live=live)
    view.apply([trip := Trip("bus-1", 90, 0, 3600, "silence", [])])
    assert view.objects["bus-1"].state == state
    assert (trip in view.recent_events()) == live


def test_the_indexes_agree_with_a_search_of_all_objects():
    rng, view, routes = random.Random(0), FleetView(Settings(), live=True), ["a", "b", "c"]
    for name in routes:
        view.set_route(Query(name, np.array([[8, 47], [8, 47.01]])))
    for time in range(3000):
        name, some, route = f"o{rng.randrange(8)}", rng.sample(routes, rng.randrange(3)), rng.choice(routes)
        ahead = [StopEta(stop, time + 9) for stop in rng.choices("xyz", k=rng.randrange(4))]
        messages = [
            report(name, time, 47, 8, some, [(route, 0, 0)]),
            Verdict(name, time, some, [route], "switched", reason=rng.choice(["detour", "finished"])),
            Trip(name, time, 0, 0, "end", []),
            Eta(id=name, time=time, query=route, stops=ahead),
            Arrived(name, time, route, rng.choice("xyz"), time),
        ]
        view.apply([rng.choice(messages)], [time])
        view.forget_silent(time - 15)
        objects = view.objects.values()
        on_route = {o.id for o in objects if route in o.following or (o.left and route in o.left.previous)}
        assert {vehicle.id for vehicle in route_status(view, route).vehicles} == on_route
        due = [o.id for o in objects if (eta := view.eta_of(o)) for stop in eta.stops if stop.stop == "x"]
        assert sorted(arrival.id for arrival in next_arrivals(view, "x")) == sorted(due)


def test_etas_end_with_the_trip_or_when_fixes_go_on_without_them():
    view = depot()
    view.apply([Trip("bus-1", 90, 0, 3600, "end", [])])
    assert [arrival.id for arrival in next_arrivals(view, "top")] == ["bus-2"]
    view.move(fixes("bus-2", [400], 47.01, 8))
    assert next_arrivals(view, "top") == []


def test_a_plan_counts_while_it_is_registered_and_valid():
    view, line = depot(), np.array([[8, 47], [8, 47.01]])
    for name, period in {"past": (0, 89), "now": (90, 90), "next": (91, None), "gone": (None, None)}.items():
        view.set_route(Query(name, line, {"objects": ["van/7"], "valid_from": period[0], "valid_until": period[1]}))
    view.remove_route("gone")
    view.set_route(Query("round", line, {"objects": ["car"]}))
    assert [view.plans_of(view.objects[name]) for name in ("van/7", "car")] == [["now"], ["round"]]


@pytest.mark.parametrize(
    ("odd_time", "odd_lat", "odd_lon"),
    [(25, 0, 0), (25, 91, 181), (25, np.nan, 8), (np.nan, 47, 8), (25, 52, 8), (5, 47.5, 8), (2e9, 47.0025, 8)],
    ids=["null island", "out of range", "no position", "no time", "wild", "late", "years ahead"],
)
def test_an_odd_fix_is_not_in_the_trail_and_does_not_block_later_ones(odd_time, odd_lat, odd_lon):
    view, lats = FleetView(Settings()), [47.0, 47.001, 47.002, 47.003, 47.004]
    view.move(fixes("bus", [0, 10, 20], lats[:3], 8))
    view.move(fixes("bus", [odd_time], odd_lat, odd_lon))
    assert view.objects["bus"].trail.north == pytest.approx(47.002, abs=0.001)
    view.move(fixes("bus", [30, 40], lats[3:], 8))
    assert [point for line in trail(view) for point in line] == [(8, lat) for lat in lats]


def test_a_jump_counts_once_the_next_fix_agrees():
    view = FleetView(PLANAR)
    view.move(fixes("bus", [0, 10, 20, 30, 40], [0, 100, 9000, 9100, 9200], 0))
    assert trail(view) == [[(0, 0), (100, 0)], [(9100, 0), (9200, 0)]]


def test_standing_still_does_not_use_up_the_trail():
    view = FleetView(PLANAR, live=True)
    view.move(fixes("bus", np.arange(1000) * 10, np.minimum(np.arange(1000) * 100, 300), 0))
    assert trail(view) == [[(0, 0), (100, 0), (200, 0), (300, 0), (300, 0)]]


@pytest.mark.parametrize(
    ("live", "points", "events"), [(True, MAX_TRAIL_POINTS + 1, MAX_OBJECT_EVENTS), (False, 999, 999)]
)
def test_only_a_live_view_cuts_trails_and_events_short(live, points, events):
    view, many = FleetView(PLANAR, live=live), np.arange(999)
    view.move(fixes("bus", many * 10, many * 100, 0))
    view.apply(left("bus", number) for number in range(999))
    assert (len(trail(view)[0]), len(view.objects["bus"].events_between())) == (points, events)
    assert [event.time for event in view.recent_events()] == list(range(998, 998 - MAX_RECENT_EVENTS, -1))


def test_a_full_view_drops_the_longest_silent_and_says_so(monkeypatch):
    monkeypatch.setattr(fleet, "MAX_OBJECTS", 100)
    view = FleetView(PLANAR, live=True)
    view.move(fixes(list(map(str, range(105))), 0, np.arange(105), 0), heard_at=range(105))
    assert sorted(map(int, view.objects)) == list(range(10, 105))
    assert "left out" in view.problem
    view.forget_silent(90)
    assert (sorted(map(int, view.objects)), view.problem) == (list(range(90, 105)), None)


def test_news_of_its_silence_does_not_keep_an_object():
    view = FleetView(PLANAR, live=True)
    view.move(fixes(["bus", "van"], 0, [0, 1], 0), heard_at=[100, 900])
    view.apply([Trip("bus", 0, 0, 900, "silence", []), Eta(id="bus", time=0, query="north", stops=[])], [1000, 1000])
    view.forget_silent(101)
    assert list(view.objects) == ["van"]


def test_reports_from_the_other_space_are_explained():
    view = FleetView(Settings())
    view.apply([Live("bus", 0, x=1, y=2, window_m=200, matches=[], following=[])])
    assert "--space" in view.problem


def test_a_file_keeps_the_events_that_happened_last():
    view = FleetView(PLANAR)
    for times in range(100, 100 + MAX_RECENT_EVENTS), range(MAX_RECENT_EVENTS):
        view.apply([Trip("bus", time, 0, 400, "end", []) for time in times])
    assert [event.time for event in view.recent_events()] == list(range(99 + MAX_RECENT_EVENTS, 99, -1))


def test_the_table_of_watch_loads_neither_the_compiler_nor_the_web_framework():
    code = "import sys, trackmatch.cli.board; print({'numba', 'numpy', 'fastapi'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
