"""The page with its server, in Chromium."""

import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image
from playwright.sync_api import expect

from tests.broker import eventually
from tests.map.looking import BEST_MATCH, FOLLOWING, NO_ROUTE, OFF_ROUTE, TRAIL, find, pixels, screenshot, spot
from tests.server.servers import TOKEN, served, started
from tests.view.scenes import date_line, depot, fixes, left
from trackmatch.arrivals.messages import SkippedStop, StopEta
from trackmatch.map.page import Tiles
from trackmatch.settings import Settings
from trackmatch.view.fleet import FleetView


@pytest.fixture
def view(page):
    """The depot, which is being served and is open in the page."""
    with served(view := depot()) as client:
        page.goto(str(client.base_url))
        expect(page.locator("#summary")).to_have_text("5 objects, 2 routes")
        yield view


def test_a_count_lists_its_objects_and_the_card_says_what_was_left_and_when(page, view):
    page.get_by_role("button", name="1 Off route").click()
    expect(page.locator("#list li")).to_have_text(["bus-3left north at 1970-01-01 00:00:50"])
    page.click("#list button")
    expect(page.locator("#left")).to_have_text("Left north at 1970-01-01 00:00:50, 1 km along")
    # The red line starts on the route, where it turned off, which is a fix before the verdict.
    eventually(lambda: pixels(page, OFF_ROUTE)[:, 0].max(initial=0) >= pixels(page, TRAIL)[:, 0].max(initial=1))
    page.click("#left button")
    expect(page.locator("#vehicles li")).to_have_text(["bus-12 km", "bus-31 kmon a detour", "bus-2500 m"])


def test_the_card_shows_progress_etas_and_the_plan(page, view):
    find(page, "bus-1")
    expect(page.locator("#progress")).to_contain_text("2 km of 4 km")
    expect(page.locator("#etas")).to_contain_text("Trip t1, 3 min late")
    expect(page.locator("#etas li")).to_have_text(["Middle00:03:10, in 100 s", "top00:04:50, in 3 min"])
    view.apply([replace(view.feeds.etas["bus-1"], stops=[StopEta("top", 290)], skipped=[SkippedStop("mid")])])
    expect(page.locator("#etas")).to_contain_text("Skipped on a detour: Middle")
    find(page, "van")
    page.click("#plans button")
    expect(page.locator("#detail")).to_contain_text("Plan of van/7, 4 km")


def test_the_address_brings_back_the_view_and_the_selected_object_stays_in_sight(page, view):
    find(page, "car")
    expect(page.locator("#scale")).to_have_text("100 m")
    page.click("#zoom-out")
    expect(page.locator("#scale")).to_have_text("200 m")
    page.wait_for_url("**#object=car&view=*_50000")
    before = spot(page, TRAIL)
    page.reload()
    expect(page.locator("#name")).to_have_text("car")
    assert spot(page, TRAIL) == pytest.approx(before, abs=1)
    view.move(fixes("car", [200], 47.05, 8.015))
    expect(page.locator("#detail")).to_contain_text("00:03:20")
    eventually(lambda: len(pixels(page, NO_ROUTE)) > 100)


def test_a_new_event_keeps_the_focus_and_does_not_swallow_a_click(page, view):
    row = page.locator("#list [data-object=bus-1]")
    row.focus()
    view.apply([left("car", 100)])
    expect(page.locator("#list li").first).to_contain_text("car")
    expect(row).to_be_focused()
    row.hover()
    page.mouse.down()
    page.wait_for_timeout(2100)  # a slow click, which outlasts the rest that a moving pointer gives the list
    view.apply([left("bus-2", 110)])
    expect(page.locator("[data-state=off_route] b")).to_have_text("3")
    page.mouse.up()
    expect(page.locator("#name")).to_have_text("bus-1")


def test_a_phone_shows_the_notice_the_map_and_a_whole_match(page, view):
    page.set_viewport_size({"width": 390, "height": 760})
    page.tap("#list [data-object=bus-1]")
    eventually(lambda: len(pixels(page, BEST_MATCH)) > 100)
    expect(page.locator(".match")).to_be_in_viewport(ratio=1)
    view.outage = "Kafka is away."
    page.locator("#events li").last.scroll_into_view_if_needed()
    expect(page.locator("#notice")).to_be_in_viewport(ratio=1)
    page.tap("#close")
    expect(page.locator("#search")).to_be_in_viewport()


def test_the_page_asks_for_the_token_and_keeps_it_out_of_addresses(page):
    with served(depot(), token=TOKEN) as client:
        page.goto(f"{client.base_url}#object=bus-1")
        for question, answer in ("needs its token", "wrong"), ("was refused", TOKEN):
            expect(page.locator("#login[open]")).to_contain_text(question)
            page.keyboard.type(f"{answer}\n")
        expect(page.locator("#state")).to_have_text("Following: north")
        expect(page.locator("#login")).to_be_hidden()
    assert not any(TOKEN in url for url in [page.url, *page.requested])


def test_it_follows_5000_objects_and_notices_its_server_stop(page):
    view, numbers = FleetView(Settings(), live=True), np.arange(5000)
    ids, lat, lon = [f"bus-{number}" for number in numbers], 47 + numbers // 100 * 0.002, 8 + numbers % 100 * 0.002
    with served(view) as client:
        page.goto(address := str(client.base_url))
        expect(page.locator("#notice")).to_have_text("Waiting for points.")
        with view.lock:  # the page is fitted to the first objects that it sees
            view.move(fixes(ids, 0, lat, lon))
        expect(page.locator("#summary")).to_have_text("5,000 objects, 0 routes")
        eventually(lambda: len(pixels(page, NO_ROUTE)) > 5 * 5000)
        find(page, "bus-4999")
        view.move(fixes(ids, 30, lat + 0.001, lon))
        expect(page.locator("#detail")).to_contain_text("Last fix 1970-01-01 00:00:30 UTC")
        assert page.locator("body *").count() < 200  # objects are drawn on the canvas, not as elements
    expect(page.locator("#notice")).to_contain_text("does not answer")
    assert all(url.startswith((address, "data:")) for url in page.requested)


def test_the_page_tells_of_a_frozen_server_and_of_a_kafka_outage_and_recovers(page, kafka):
    def send(name):
        kafka.write(kafka.settings.points_topic, [(name, {"lat": 47, "lon": 8})])

    with started(kafka, "map") as client:
        send("before")
        page.goto(str(client.base_url))
        expect(page.locator("#summary")).to_contain_text("1 object,")
        client.process.send_signal(signal.SIGSTOP)
        expect(page.locator("#notice")).to_contain_text("The server does not answer")
        client.process.send_signal(signal.SIGCONT)
        expect(page.locator("#notice")).to_be_hidden()
        kafka.broker.stop()
        try:
            expect(page.locator("#notice")).to_contain_text("Kafka does not answer")
            assert client.get("/v1/objects/before").status_code == client.get("/readyz").status_code == 200
        finally:
            kafka.broker.start()
        send("after")
        expect(page.locator("#summary")).to_contain_text("2 objects")
        expect(page.locator("#notice")).to_be_hidden()


class GreenTiles(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "image/png")
        self.end_headers()
        Image.new("RGB", (256, 256), "lime").save(self.wfile, "png")


def test_tiles_are_drawn_beneath_when_asked_for(page):
    with ThreadingHTTPServer(("127.0.0.1", 0), GreenTiles) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        tiles = Tiles(f"http://127.0.0.1:{server.server_port}/{{z}}/{{x}}/{{y}}.png", "© <b>Mappers</b>")
        with served(date_line(), tiles) as client:
            page.goto(str(client.base_url))
            eventually(lambda: (screenshot(page)[60:560, 320:, 1] > 60).mean() > 0.99)
            expect(page.locator("#credit")).to_have_text(tiles.credit)
            spot(page, FOLLOWING)
        server.shutdown()
    # By the formula for slippy-map tiles, 17° S lies in row 8977 of zoom 14. The date line parts the columns.
    assert {url.split("/", 3)[3] for url in page.requested} >= {"14/16383/8977.png", "14/0/8977.png"}
