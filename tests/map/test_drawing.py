import json
import re

import numpy as np
import pytest

from tests.view.scenes import PLANAR, date_line, depot, fixes, fork, matched
from trackmatch.errors import UserError
from trackmatch.map import page
from trackmatch.map.drawing import MAX_DRAWN_PLANS, drawn_object, drawn_route, drawn_routes, overview
from trackmatch.map.page import Tiles, live_page, write_page
from trackmatch.queries import Query
from trackmatch.settings import Settings
from trackmatch.view.fleet import FleetView
from trackmatch.view.routes import RouteLine


def test_a_stretch_is_the_window_that_ends_at_the_progress():
    (match,) = drawn_object(fork(), "ahead")["matches"]
    assert (match["query"], match["start_m"], match["progress_m"]) == ("straight", 2600, 3600)
    assert match["stretch"] == [[502_600, 4_000_000], [503_600, 4_000_000]]


def test_a_stretch_keeps_corners_and_is_no_longer_than_its_route():
    corner, along = [[0, 0], [300, 0], [300, 300]], np.arange(-600, 601, 100)
    track = fixes("bus", along / 10, np.minimum(along, 300), np.maximum(along - 300, 0))
    (match,) = drawn_object(matched(PLANAR, [Query("short", np.array(corner, float))], track), "bus")["matches"]
    assert match["stretch"] == corner


def test_a_stretch_and_a_trail_cross_the_date_line():
    drawn = drawn_object(date_line(), "boat")
    (start, _), (end, _) = drawn["matches"][0]["stretch"]
    assert end == pytest.approx(-179.995, abs=3e-4)
    assert (end + 360 - start) * 111_195 * np.cos(np.radians(17)) == pytest.approx(1000, abs=1)
    assert len(drawn["trail"]) == 1


def test_a_long_leg_bends_like_its_great_circle():
    line = RouteLine(Query("flight", np.array([[-45.0, 60.0], [45.0, 60.0]])), Settings(profile="air")).line()
    highest = np.degrees(np.arctan(np.tan(np.radians(60)) / np.cos(np.radians(45))))
    assert max(lat for _, lat in line) == pytest.approx(highest, abs=0.01)


def test_a_removed_route_leaves_its_match_without_a_stretch():
    view = depot()
    version = drawn_routes(view)["version"]
    view.remove_route("north")
    assert drawn_object(view, "bus-1")["matches"][0]["stretch"] == []
    assert overview(view)["routes_version"] != version


def test_many_plans_are_sent_only_when_selected_and_may_change_without_a_new_download():
    view, line = depot(), np.array([[8, 47], [8, 47.01]])
    for number in range(MAX_DRAWN_PLANS):
        view.set_route(Query(f"plan-{number}", line, {"objects": [f"van-{number}"]}))
    before = drawn_routes(view)
    view.set_route(Query("plan-0", line, {"objects": ["van-0"]}))
    assert ([route["id"] for route in before["routes"]], overview(view)["routes_version"]) == (
        ["north"],
        before["version"],
    )
    for drawn in drawn_object(view, "van/7"), drawn_route(view, "round"):
        assert [route["id"] for route in drawn["extra_routes"]] == ["round"]


def test_a_file_with_too_many_points_thins_its_trails_but_keeps_their_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_STORED_POINTS", 100)
    view, many = FleetView(PLANAR), np.arange(1000)
    view.move(fixes("bus", many * 10, many * 100, 0))
    write_page(view, tmp_path / "map.html")
    given = json.loads(re.search(r'application/json">(.*?)</script>', (tmp_path / "map.html").read_text())[1])
    (line,) = given["stored"]["objects"][0]["trail"]
    assert (len(line), line[0][0], line[-1][0]) == (101, 0, 99_900)


@pytest.mark.parametrize("url", ["tiles.example.org/{z}/{x}/{y}", "https://example.org/a.png", 'http://a"b/{z}{x}{y}'])
def test_a_bad_tile_address_is_refused(url):
    with pytest.raises(UserError, match="--tiles needs"):
        live_page(Settings(), Tiles(url))


def test_planar_space_takes_no_tiles():
    with pytest.raises(UserError, match="planar"):
        live_page(PLANAR, Tiles("https://example.org/{z}/{x}/{y}.png"))
