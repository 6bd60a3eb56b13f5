import json
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import pytest

from tests.broker import eventually
from tests.map.scenes import PLANAR, fork
from trackmatch.errors import UserError
from trackmatch.map.page import Tiles, render_page
from trackmatch.map.scene import Scene
from trackmatch.map.server import serve
from trackmatch.settings import Settings


def get(address, path, **headers):
    with closing(HTTPConnection(urlsplit(address).netloc)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


@pytest.fixture(scope="module")
def address():
    with serve(fork(live=True), 0) as served:
        yield served


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost:9999", "LOCALHOST", "[::1]:8080"])
def test_local_names_are_served(address, host):
    assert get(address, "/overview", Host=host)[0] == 200


@pytest.mark.parametrize("path", ["/", "/routes", "/overview", "/detail?id=ahead"])
@pytest.mark.parametrize("host", ["example.org", "localhost.example.org", "127.0.0.1.example.org:8080", ""])
def test_any_other_name_is_refused(address, host, path):
    status, body = get(address, path, Host=host)
    assert status == 403
    assert b"ahead" not in body


def test_a_port_in_use_names_the_flag(address):
    with pytest.raises(UserError, match="--port"), serve(Scene(PLANAR), urlsplit(address).port):
        pass


@pytest.mark.parametrize("url", ["tiles.example.org/{z}/{x}/{y}", "https://example.org/a.png", 'http://a"b/{z}{x}{y}'])
def test_a_bad_tile_address_is_refused(url):
    with pytest.raises(UserError, match="--tiles needs"):
        render_page(Scene(Settings()), Tiles(url))


def test_planar_space_takes_no_tiles():
    with pytest.raises(UserError, match="planar"):
        render_page(Scene(PLANAR), Tiles("https://example.org/{z}/{x}/{y}.png"))


def test_the_command_follows_the_three_topics(kafka):
    settings, name = kafka.settings, "bus 1/é&"
    line = {"type": "LineString", "coordinates": [[8.0, 47.0], [8.0, 47.02]]}
    kafka.create(settings.queries_topic, config={"cleanup.policy": "compact"})
    kafka.write(settings.queries_topic, [("north", line), ("broken", line), ("old", line)])
    process = kafka.start("map", "--port", 0, stderr=subprocess.PIPE)
    try:
        address = next(word for line in process.stderr for word in line.split() if word.startswith("http://"))

        def read(path):
            return json.loads(get(address, path)[1])

        kafka.write(settings.queries_topic, [("old", None), ("broken", "{")])
        kafka.write(settings.points_topic, [(name, "not a point"), (name, {"time": 1, "lat": 47.001, "lon": 8})])
        eventually(lambda: read("/overview")["objects"] == [[name, 8, 47.001, "no_verdict"]])
        eventually(lambda: [route["id"] for route in read("/routes")["routes"]] == ["north"])
        match = {"query": "north", "distance_m": 1, "similarity": 1, "progress_m": 1000}
        report = {"type": "live", "id": name, "time": 90, "lat": 47.009, "lon": 8, "window_m": 800}
        kafka.write(
            settings.matches_topic, [(name, "?"), (name, report | {"matches": [match], "following": ["north"]})]
        )
        (shown,) = eventually(lambda: read(f"/detail?{urlencode({'id': name})}")["matches"])
        assert [lat for _, lat in shown["stretch"]] == pytest.approx([47.0018, 47.009], abs=1e-4)
        process.terminate()
        assert process.communicate(timeout=30)[1] == ""
        assert process.returncode == 0
    finally:
        process.kill()
