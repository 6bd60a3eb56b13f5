"""The page as a file, in Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect

from stream_core import Completed, Detour, Verdict
from tests.broker import eventually
from tests.map.looking import (
    AMBIGUOUS,
    BEST_MATCH,
    FINISHED,
    FOLLOWING,
    NO_ROUTE,
    OFF_ROUTE,
    SECOND_MATCH,
    THIN_ROUTE,
    TRAIL,
    find,
    pixels,
    search,
    spot,
    width_of,
)
from tests.view.scenes import PLANAR, date_line, depot, fixes, fork, left, matched, report
from trackmatch.map.trips import DrawnTrip, write_trips_page
from trackmatch.queries import Query
from trackmatch.settings import Settings
from trackmatch.view.fleet import FleetView


def test_a_planar_file_shows_verdicts_and_a_click_shows_matches(page, open_file):
    open_file(fork())
    (ahead_x, ahead_y), (shared_x, shared_y) = spot(page, FOLLOWING), spot(page, AMBIGUOUS)
    per_metre = (ahead_x - shared_x) / 2000
    assert ahead_y == pytest.approx(shared_y, abs=1)
    assert spot(page, NO_ROUTE) == pytest.approx([shared_x - 1200 * per_metre, shared_y - 1500 * per_metre], abs=3)

    page.mouse.click(shared_x, shared_y)
    expect(page.locator("#state")).to_have_text("Ambiguous: bent or straight")
    expect(page.locator(".match .link")).to_have_text(["bent", "straight"])
    expect(page.locator(".match").last).to_contain_text("Straight on")
    spot(page, SECOND_MATCH)
    stretch = [x for x, y in pixels(page, SECOND_MATCH) if 4 < abs(y - shared_y) < 8 and x < shared_x]
    assert min(stretch) == pytest.approx(shared_x - 1000 * per_metre, abs=8)
    assert pixels(page, TRAIL)[:, 0].min() == pytest.approx(shared_x - 1600 * per_metre, abs=3)

    page.keyboard.press("Escape")
    page.click("#fit")
    spot(page, OFF_ROUTE)
    page.click("[data-state=following]")
    eventually(lambda: not len(pixels(page, OFF_ROUTE)))
    assert [url for url in page.requested if not url.startswith(("data:", "blob:"))] == [page.url.partition("#")[0]]


def test_a_stretch_across_the_date_line_is_drawn_in_one_piece(page, open_file):
    open_file(date_line())
    spot(page, FOLLOWING)
    page.locator("#list button").first.click()
    _, middle_y = spot(page, BEST_MATCH)
    columns = np.unique([x for x, y in pixels(page, BEST_MATCH) if 2 < abs(y - middle_y) < 5])
    assert 70 < len(columns) < 150  # 1 km of a 3.7 km trail that spans 410 pixels
    assert np.ptp(columns) < 150

    before_x, _ = spot(page, FOLLOWING)
    page.mouse.move(700, 500)
    page.mouse.down()
    page.mouse.move(500, 500, steps=3)
    eventually(lambda: abs(spot(page, FOLLOWING)[0] - (before_x - 200)) < 80)


def test_a_route_of_many_legs_is_a_thin_line_that_crosses_the_date_line_and_names_itself(page, open_file):
    lon = (np.linspace(179.8, 180.1, 21_000) + 180) % 360 - 180
    ferry = Query("ferry", np.column_stack([lon, -17 + 0.03 * np.sin(np.linspace(0, 3, 21_000))]), {"owner": "Ada"})
    open_file(matched(Settings(), [ferry]))
    eventually(lambda: len(pixels(page, THIN_ROUTE, within=70)) > 700)
    line = pixels(page, THIN_ROUTE, within=85)  # it is smoothed, so it may cover only half of a pixel
    line = line[line[:, 1] > 60]  # below the button
    columns, counts = np.unique(line[:, 0], return_counts=True)
    assert (columns.min(), columns.max()) == pytest.approx((310 + 50, 1100 - 50), abs=3)
    assert np.diff(columns).max() <= 2
    assert counts.max() <= 2
    page.mouse.move(*line[line[:, 0].argmax()].tolist())
    expect(page.locator("#tooltip")).to_have_text("ferry owner: Ada", use_inner_text=True)


@pytest.mark.parametrize("side", [179.97, -179.97])
def test_a_thin_leg_across_the_date_line_shows_on_either_side(page, open_file, side):
    ferry = Query("ferry", np.array([[179.96, -17.0], [-179.96, -17.0]]))
    filler = Query("filler", np.column_stack([np.linspace(170, 171, 21_000), np.zeros(21_000)]))
    open_file(matched(Settings(), [ferry, filler], fixes("boat", [0], -17.001, side)))
    find(page, "boat")
    expect(page.locator("#scale")).to_have_text("100 m")
    eventually(lambda: len(pixels(page, THIN_ROUTE, within=70)) > 400)


def test_a_followed_route_is_shown_although_it_is_no_match(page, open_file):
    zigzag = np.array([(700 * (n // 2), 700 * ((n + 1) // 2 % 2)) for n in range(17)], float)
    open_file(
        matched(PLANAR, [Query("zigzag", zigzag)], fixes("bus", np.arange(5) * 140, *(zigzag[2:12:2] - (50, 0)).T))
    )
    find(page, "bus")
    expect(page.locator("#detail")).to_contain_text("Following: zigzag")
    expect(page.locator("#detail")).not_to_contain_text("near", ignore_case=True)
    eventually(lambda: width_of(page, FOLLOWING) > 300)


def test_a_click_among_overlapping_dots_selects_the_one_in_the_tooltip(page, open_file):
    east, north = np.random.default_rng(0).uniform(0, 300, (2, 200))
    road = Query("road", np.array([[-3000.0, -900], [3000, 1200]]))
    open_file(matched(PLANAR, [road], fixes([f"bus-{n}" for n in range(200)], 0, east, north)))
    x, y = spot(page, NO_ROUTE)
    for offset in range(-15, 16, 10):
        page.mouse.move(x + offset, y - offset)
        name = page.locator("#tooltip").inner_text().split()[0]
        page.mouse.click(x + offset, y - offset)
        expect(page.locator("#name")).to_have_text(name)


def test_ids_and_properties_stay_text(page, open_file):
    text, along = '</script><!--<img src=x onerror="window.ran=1">$nonce', np.arange(0, 2001, 200)
    route = Query(text, np.array([[0.0, 0.0], [4000.0, 0.0]]), {text: text, "nested": {"tag": "<b>"}})
    open_file(matched(PLANAR, [route], fixes(text, along / 10, along, 0)))
    x, y = spot(page, FOLLOWING)
    page.mouse.move(x + 100, y)
    expect(page.locator("#tooltip")).to_contain_text(f"{text}: {text}")
    find(page, "<img")
    expect(page.locator("#name")).to_have_text(text)
    expect(page.locator("#detail")).to_contain_text('nested: {"tag":"<b>"}')
    page.click("#vehicles button")
    page.reload()
    expect(page.locator("#events")).to_contain_text(f"joined {text}")
    assert page.locator("img").count() == 0


def test_typing_finds_routes_and_objects_in_order_and_says_how_many(page, open_file):
    view = depot(live=False)
    view.move(fixes([f"tram-{number}" for number in range(120, 0, -1)], 0, np.full(120, 47.02), 8.02))
    open_file(view)
    page.keyboard.press("Tab")
    page.keyboard.type("TRAM-")
    expect(page.locator("#list b")).to_have_text([f"tram-{number}" for number in range(1, 51)])
    page.get_by_text("Showing 50 of 120").click()
    expect(page.locator("#list b")).to_have_count(120)
    search(page, "line 7")
    expect(page.locator("#list b")).to_have_text(["north"])
    page.keyboard.press("Enter")
    expect(page.locator("#vehicles b")).to_have_text(["bus-1", "bus-2", "bus-3"])
    search(page, "nothing")
    expect(page.locator("#list")).to_contain_text("No object or route")


def test_a_click_on_a_line_selects_it_and_names_the_others_there(page, open_file):
    open_file(fork())
    x, y = spot(page, AMBIGUOUS)
    page.mouse.click(x - 60, y + 2)
    expect(page.locator("#name")).to_have_text("bent")
    page.click("#also button")
    expect(page.locator("#name")).to_have_text("straight")
    expect(page.locator("#vehicles b")).to_have_text(["ahead", "shared"])
    page.go_back()
    expect(page.locator("#name")).to_have_text("bent")


def test_keys_the_wheel_and_two_fingers_move_the_map(page, open_file):
    open_file(fork())

    def span():
        return spot(page, AMBIGUOUS)[0] - spot(page, NO_ROUTE)[0]

    (x, y), whole = spot(page, AMBIGUOUS), span()
    page.focus("#map")
    page.keyboard.press("ArrowLeft")
    eventually(lambda: spot(page, AMBIGUOUS) == pytest.approx([x + 80, y], abs=1))
    page.mouse.move(x + 80, y)
    page.mouse.wheel(0, 250)
    eventually(lambda: span() == pytest.approx(whole / 2, abs=2))
    assert spot(page, AMBIGUOUS) == pytest.approx([x + 80, y], abs=1)
    devtools = page.context.new_cdp_session(page)
    for kind, half in ("touchStart", 40), ("touchMove", 80):
        fingers = [{"id": number, "x": x + side * half, "y": y} for number, side in enumerate((-1, 1))]
        devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    eventually(lambda: span() == pytest.approx(whole, abs=3))


def test_a_file_shows_a_whole_trip_with_its_events_their_dates_and_its_detour(page, open_file):
    view, steps = FleetView(Settings()), np.arange(1000)
    view.set_route(Query("north", np.array([[8, 47], [8, 48]])))
    view.move(fixes("bus", 10 * steps, 47 + steps / 1000, 8 + 0.003 * np.maximum(50 - abs(steps - 300), 0)))
    turned_off = Verdict("bus", 2600, [], ["north"], "left", reason="detour", progress_m=27_800)
    came_back = Verdict("bus", 3500, ["north"], [], "joined", detour=Detour("north", 2500, 25_000, 11_000))
    view.apply([Verdict("bus", 0, ["north"], [], "joined"), turned_off, came_back])
    view.apply([Completed("bus", 9990, "north", 0, 9000, 5), report("bus", 9990, 47.999, 8, ["north"])])
    view.apply(left("other", 10_000 + number) for number in range(100))
    open_file(view)
    find(page, "bus")
    expect(page.locator("#events li")).to_contain_text(
        [
            "joined north1970-01-01 00:00:00",
            "left north, 27.8 km along1970-01-01 00:43:20",
            "came back to north after a detour of 25 km, up to 11 km away",
            "completed north in 150 min1970-01-01 02:30:00",
        ]
    )
    eventually(lambda: len(pixels(page, OFF_ROUTE)) > 100)
    trail, detour = pixels(page, TRAIL)[:, 1], pixels(page, OFF_ROUTE)[:, 1]
    assert trail.max() > 535  # the trail is drawn from 550 up to 50
    assert (detour.max(), detour.min()) == pytest.approx((550 - 0.25 * 500, 550 - 0.35 * 500), abs=8)
    assert spot(page, FINISHED)[1] == pytest.approx(550 - 0.9 * 500, abs=4)


def test_a_page_of_trips_marks_the_unusual_ones(page, tmp_path):
    along = np.arange(0.0, 4001, 200)
    usual = [DrawnTrip(f"t{n}", along / 10, along, 0 * along + n, "lane") for n in range(5)]
    odd = DrawnTrip("odd", along / 10, along, along / 2, None, True, "It is 1 km from any route.")
    write_trips_page(tmp_path / "trips.html", PLANAR, [Query("lane", np.array([[0.0, 0], [4000, 0]]))], [*usual, odd])
    page.goto((tmp_path / "trips.html").as_uri())
    expect(page.locator("#counts button")).to_have_text(["5Usual", "1Unusual"])
    page.click("#list button")
    expect(page.locator("#vehicles li")).to_have_count(5)
    page.click("[data-state=unusual]")
    page.click("#list button")
    expect(page.locator("#detail")).to_contain_text(odd.note)
    eventually(lambda: width_of(page, TRAIL) > 300)
