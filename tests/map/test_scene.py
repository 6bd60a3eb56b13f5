import time

import numpy as np
import pytest

from stream_core import Live, Trip, Verdict
from tests.map.scenes import PLANAR, date_line, fixes, fork, matched
from trackmatch.map.routes import Route
from trackmatch.map.scene import MAX_EVENTS, MAX_OBJECTS, Scene
from trackmatch.map.trail import MAX_TRAIL_POINTS
from trackmatch.queries import Query
from trackmatch.settings import Settings


def states(scene):
    return {name: state for name, _, _, state in scene.overview()["objects"]}


def test_each_object_has_the_state_of_its_verdict():
    expected = {"ahead": "following", "shared": "ambiguous", "strayed": "off_route", "elsewhere": "no_verdict"}
    assert states(fork()) == expected


def test_an_object_moves_on_when_its_reports_stop():
    assert fork().detail("strayed")["position"] == (501_200, 3_997_600)


def test_a_stretch_is_the_window_that_ends_at_the_progress():
    (match,) = fork().detail("ahead")["matches"]
    assert (match["query"], match["start_m"], match["progress_m"]) == ("straight", 2600, 3600)
    assert match["stretch"] == [[502_600, 4_000_000], [503_600, 4_000_000]]


def test_a_stretch_keeps_corners_and_is_no_longer_than_its_route():
    corner, along = [[0, 0], [300, 0], [300, 300]], np.arange(-600, 601, 100)
    track = fixes("bus", along / 10, np.minimum(along, 300), np.maximum(along - 300, 0))
    (match,) = matched(PLANAR, [Query("short", np.array(corner, float))], track).detail("bus")["matches"]
    assert match["stretch"] == corner


def test_a_stretch_and_a_trail_cross_the_date_line():
    detail = date_line().detail("boat")
    (start, _), (end, _) = detail["matches"][0]["stretch"]
    assert end == pytest.approx(-179.995, abs=3e-4)
    assert (end + 360 - start) * 111_195 * np.cos(np.radians(17)) == pytest.approx(1000, abs=1)
    assert len(detail["trail"]) == 1


def test_a_long_leg_bends_like_its_great_circle():
    line = Route(Query("flight", np.array([[-45.0, 60.0], [45.0, 60.0]])), Settings(profile="air")).line()
    highest = np.degrees(np.arctan(np.tan(np.radians(60)) / np.cos(np.radians(45))))
    assert max(lat for _, lat in line) == pytest.approx(highest, abs=0.01)


def test_a_removed_route_leaves_its_match_without_a_stretch():
    scene = fork()
    version = scene.routes()["version"]
    scene.remove_route("straight")
    assert scene.detail("ahead")["matches"][0]["stretch"] == []
    assert scene.overview()["routes_version"] != version


@pytest.mark.parametrize(("live", "state"), [(True, "no_verdict"), (False, "following")])
def test_the_end_of_a_trip_is_an_event_and_clears_the_verdict_only_on_the_live_map(live, state):
    scene = fork(live=live)
    scene.apply([trip := Trip("ahead", 360, 0, 3600, "silence", [])])
    assert states(scene)["ahead"] == state
    assert (trip in scene.overview()["events"]) == live


@pytest.mark.parametrize(
    ("odd_time", "odd_lat", "odd_lon"),
    [(25, 0, 0), (25, 91, 181), (25, np.nan, 8), (np.nan, 47, 8), (25, 52, 8), (5, 47.5, 8), (2e9, 47.0025, 8)],
    ids=["null island", "out of range", "no position", "no time", "wild", "late", "years ahead"],
)
def test_an_odd_fix_is_not_in_the_trail_and_does_not_pin_the_object(odd_time, odd_lat, odd_lon):
    scene, lats = Scene(Settings()), [47.0, 47.001, 47.002, 47.003, 47.004]
    scene.move(fixes("bus", [0, 10, 20], lats[:3], 8))
    scene.move(fixes("bus", [odd_time], odd_lat, odd_lon))
    scene.move(fixes("bus", [30, 40], lats[3:], 8))
    assert [point for line in scene.detail("bus")["trail"] for point in line] == [[8, lat] for lat in lats]


def test_standing_still_does_not_use_up_the_trail():
    scene = Scene(PLANAR)
    scene.move(fixes("bus", np.arange(1000) * 10, np.minimum(np.arange(1000) * 100, 300), 0))
    assert scene.detail("bus")["trail"] == [[[0, 0], [100, 0], [200, 0], [300, 0], [300, 0]]]


def test_trails_events_and_objects_are_bounded():
    scene, many = Scene(PLANAR), np.arange(MAX_OBJECTS + 10)
    scene.move(fixes("far", many * 10, many * 100, 0))
    scene.move(fixes(list(map(str, many)), 0, many, 0))
    scene.apply(Verdict("far", number, [], ["a"], "left") for number in range(1000))
    overview = scene.overview()
    assert (len(overview["objects"]), overview["is_full"]) == (MAX_OBJECTS, True)
    assert [event.time for event in overview["events"]] == list(range(999, 999 - MAX_EVENTS, -1))
    assert len(scene.detail("far")["trail"][0]) == MAX_TRAIL_POINTS + 1


def test_silent_objects_are_forgotten():
    scene = fork(live=True)
    time.sleep(0.02)
    since = time.monotonic()
    scene.move(fixes("ahead", [370], 503_700, 4_000_000))
    scene.forget_silent(since)
    assert list(states(scene)) == ["ahead"]


def test_reports_from_the_other_space_are_explained():
    scene = Scene(Settings())
    scene.apply([Live("bus", 0, x=1, y=2, window_m=200, matches=[], following=[])])
    assert "--space" in scene.overview()["problem"]


def test_a_file_shows_a_whole_trip_far_from_every_route_as_off_route():
    scene = fork()
    scene.apply([Trip("elsewhere", 40, 0, 400, "silence", [])])
    assert scene.detail("elsewhere")["state"] == "off_route"


def test_a_file_keeps_the_events_that_happened_last():
    scene = Scene(PLANAR)
    for times in range(100, 100 + MAX_EVENTS), range(MAX_EVENTS):
        scene.apply([Trip("bus", time, 0, 400, "end", []) for time in times])
    assert [event.time for event in scene.overview()["events"]] == list(range(99 + MAX_EVENTS, 99, -1))
