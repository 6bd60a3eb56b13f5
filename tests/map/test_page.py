"""The page in Chromium. What is drawn is checked in the pixels of a screenshot."""

import io
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.broker import eventually
from tests.deploy.tools import tool
from tests.map.scenes import PLANAR, date_line, fixes, fork, matched
from trackmatch.map.page import Tiles, write_page
from trackmatch.map.scene import Scene
from trackmatch.map.server import serve
from trackmatch.queries import Query
from trackmatch.settings import Settings

FOLLOWING, AMBIGUOUS, OFF_ROUTE, NO_VERDICT = (45, 212, 167), (250, 204, 60), (255, 92, 92), (132, 148, 168)
THIN_ROUTE = 104, 128, 160
BEST_MATCH, SECOND_MATCH, TRAIL = (77, 163, 255), (214, 122, 255), (255, 255, 255)

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = tool("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def page(browser):
    """A tab that must raise no script error and break no rule of its policy. It notes every request."""
    with browser.new_context(viewport={"width": 1100, "height": 600}) as context:
        tab, errors = context.new_page(), []
        tab.requested = []
        tab.on("request", lambda request: tab.requested.append(request.url))
        tab.on("pageerror", errors.append)
        tab.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        yield tab
        assert errors == []


@pytest.fixture
def open_file(page, tmp_path):
    def open_scene(scene):
        write_page(scene, tmp_path / "map.html")
        page.goto((tmp_path / "map.html").as_uri())

    return open_scene


def screenshot(page):
    return np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), int)


def pixels(page, colour, within=2):
    """The x and y of each pixel of this colour on the map, left of the selected object's card."""
    area, card = page.locator("#map").bounding_box(), page.locator("#selected").bounding_box()
    found = np.argwhere((np.abs(screenshot(page) - colour) <= within).all(axis=2))[:, ::-1]
    inside = (found[:, 0] > area["x"]) & (found[:, 0] < (card["x"] if card else np.inf))
    return found[inside & (found[:, 1] < area["height"] - 30)]


def spot(page, colour):
    """The middle of what has this colour, once it has been drawn."""
    return eventually(lambda: len(found := pixels(page, colour)) > 20 and np.median(found, axis=0).tolist())


def find(page, text):
    page.fill("#search", text)
    page.locator("#found button").first.click()


def test_a_planar_file_shows_verdicts_and_a_click_shows_matches(page, open_file):
    open_file(fork())
    (ahead_x, ahead_y), (shared_x, shared_y) = spot(page, FOLLOWING), spot(page, AMBIGUOUS)
    per_metre = (ahead_x - shared_x) / 2000
    assert ahead_y == pytest.approx(shared_y, abs=1)
    assert spot(page, NO_VERDICT) == pytest.approx([shared_x - 1200 * per_metre, shared_y - 1500 * per_metre], abs=3)

    page.mouse.click(shared_x, shared_y)
    expect(page.locator("#detail p")).to_have_text("Ambiguous: bent or straight")
    expect(page.locator(".match b")).to_have_text(["bent", "straight"])
    expect(page.locator(".match").last).to_contain_text("name: Straight on")
    spot(page, SECOND_MATCH)
    stretch = [x for x, y in pixels(page, SECOND_MATCH) if 4 < abs(y - shared_y) < 8 and x < shared_x]
    assert min(stretch) == pytest.approx(shared_x - 1000 * per_metre, abs=8)
    assert pixels(page, TRAIL)[:, 0].min() == pytest.approx(shared_x - 1600 * per_metre, abs=3)

    page.keyboard.press("Escape")
    page.click("#fit")
    spot(page, OFF_ROUTE)
    page.click("#legend [value=off_route]")
    eventually(lambda: not len(pixels(page, OFF_ROUTE)))
    assert [url for url in page.requested if not url.startswith(("data:", "blob:"))] == [page.url]


def test_a_stretch_across_the_date_line_is_drawn_in_one_piece(page, open_file):
    open_file(date_line())
    spot(page, FOLLOWING)
    page.locator("#events button").first.click()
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
    lon = (np.linspace(179.8, 180.1, 1500) + 180) % 360 - 180
    ferry = Query("ferry", np.column_stack([lon, -17 + 0.03 * np.sin(np.linspace(0, 3, 1500))]), {"owner": "Ada"})
    open_file(matched(Settings(), [ferry]))
    spot(page, THIN_ROUTE)
    line = pixels(page, THIN_ROUTE, within=70)  # it is smoothed, so it may cover only half of a pixel
    line = line[line[:, 1] > 60]  # below the button
    columns, counts = np.unique(line[:, 0], return_counts=True)
    assert (columns.min(), columns.max()) == pytest.approx((290 + 50, 1100 - 50), abs=3)
    assert np.diff(columns).max() <= 2
    assert counts.max() <= 2
    page.mouse.move(*line[line[:, 0].argmax()].tolist())
    expect(page.locator(".deck-tooltip")).to_have_text("ferry owner: Ada", use_inner_text=True)


@pytest.mark.parametrize("side", [179.97, -179.97])
def test_a_thin_leg_across_the_date_line_shows_on_either_side(page, open_file, side):
    ferry = Query("ferry", np.array([[179.96, -17.0], [-179.96, -17.0]]))
    filler = Query("filler", np.column_stack([np.linspace(170, 171, 1500), np.zeros(1500)]))
    open_file(matched(Settings(), [ferry, filler], fixes("boat", [0], -17.001, side)))
    find(page, "boat")
    expect(page.locator("#scale")).to_have_text("50 m")
    eventually(lambda: len(pixels(page, THIN_ROUTE, within=70)) > 400)


def test_a_followed_route_is_shown_although_it_is_no_match(page, open_file):
    zigzag = np.array([(700 * (n // 2), 700 * ((n + 1) // 2 % 2)) for n in range(17)], float)
    open_file(
        matched(PLANAR, [Query("zigzag", zigzag)], fixes("bus", np.arange(5) * 140, *(zigzag[2:12:2] - (50, 0)).T))
    )
    find(page, "bus")
    expect(page.locator("#detail")).to_contain_text("Following: zigzag")
    expect(page.locator("#detail")).to_contain_text("may cut corners")
    eventually(lambda: np.ptp(pixels(page, FOLLOWING)[:, 0]) > 300)


def test_a_click_among_overlapping_dots_selects_the_one_in_the_tooltip(page, open_file):
    east, north = np.random.default_rng(0).uniform(0, 300, (2, 200))
    road = Query("road", np.array([[-3000.0, -900], [3000, 1200]]))
    open_file(matched(PLANAR, [road], fixes([f"bus-{n}" for n in range(200)], 0, east, north)))
    x, y = spot(page, NO_VERDICT)
    for offset in range(-15, 16, 10):
        page.mouse.move(x + offset, y - offset)
        page.wait_for_timeout(400)  # or two clicks would be a double click
        name = page.locator(".deck-tooltip").inner_text().split()[0]
        page.mouse.click(x + offset, y - offset)
        expect(page.locator("#name")).to_have_text(name)


def test_a_narrow_window_shows_the_map_above_the_card(page, open_file):
    page.set_viewport_size({"width": 390, "height": 760})
    open_file(fork())
    find(page, "ahead")

    def stretch_above_card():
        above = screenshot(page)[:200]
        return (above == BEST_MATCH).all(axis=2).sum() > 100

    eventually(stretch_above_card)


def test_ids_and_properties_stay_text(page, open_file):
    text, along = '</script><!--<img src=x onerror="window.ran=1">$nonce', np.arange(0, 2001, 200)
    route = Query(text, np.array([[0.0, 0.0], [4000.0, 0.0]]), {text: text, "nested": {"tag": "<b>"}})
    open_file(matched(PLANAR, [route], fixes(text, along / 10, along, 0)))
    x, y = spot(page, FOLLOWING)
    page.mouse.move(x + 100, y)
    expect(page.locator(".deck-tooltip")).to_contain_text(f"{text}: {text}")
    find(page, "<img")
    expect(page.locator("#name")).to_have_text(text)
    expect(page.locator(".match")).to_contain_text('nested: {"tag":"<b>"}')
    expect(page.locator("#events")).to_contain_text(f"joined {text}")
    assert page.locator("img").count() == 0


def test_the_live_page_follows_5000_objects_and_notices_its_server_stop(page):
    scene, numbers = Scene(Settings(), live=True), np.arange(5000)
    ids, lat, lon = [f"bus-{number}" for number in numbers], 47 + numbers // 100 * 0.002, 8 + numbers % 100 * 0.002
    with serve(scene, 0) as address:
        page.goto(address)
        expect(page.locator("#notice")).to_have_text("Waiting for points.")
        scene.move(fixes(ids, 0, lat, lon))
        expect(page.locator("#summary")).to_have_text("5,000 objects, 0 routes")
        eventually(lambda: len(pixels(page, NO_VERDICT)) > 5 * 5000)
        find(page, "bus-4999")
        scene.move(fixes(ids, 30, lat + 0.001, lon))
        expect(page.locator("#detail")).to_contain_text("Last fix 1970-01-01 00:00:30 UTC")
        assert page.locator("body *").count() < 200  # objects are drawn by the GPU, not as elements
    expect(page.locator("#notice")).to_contain_text("does not answer")
    assert all(url.startswith((address, "data:", "blob:")) for url in page.requested)


class GreenTiles(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "image/png")
        self.send_header("Access-Control-Allow-Origin", "*")
        self.end_headers()
        Image.new("RGB", (256, 256), "lime").save(self.wfile, "png")


def test_tiles_are_drawn_beneath_when_asked_for(page):
    def background():
        return Image.open(io.BytesIO(page.screenshot())).getpixel((700, 100))

    with ThreadingHTTPServer(("127.0.0.1", 0), GreenTiles) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        tiles = Tiles(f"http://127.0.0.1:{server.server_port}/{{z}}/{{x}}/{{y}}.png", "© <b>Mappers</b>")
        with serve(date_line(), 0, tiles) as address:
            page.goto(address)
            eventually(lambda: background()[1] > 60)
            expect(page.locator("#credit")).to_have_text(tiles.credit)
            spot(page, FOLLOWING)
        server.shutdown()
