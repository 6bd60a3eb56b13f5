import time
from contextlib import closing

import pytest

from tests.server.servers import BEARER, TOKEN, served
from tests.view.scenes import depot
from trackmatch.cli.demo import listen_on_first_free
from trackmatch.errors import UserError
from trackmatch.map.page import Tiles
from trackmatch.server.access import LOCAL_ADDRESS, Access, listen

FEEDS = ["/gtfs-realtime/vehicle-positions.pb", "/gtfs-realtime/trip-updates.pb"]
OPEN = ["/", "/healthz", "/readyz", "/openapi.json"]
OF_THE_MAP = ["/map/overview", "/map/routes", "/map/object?id=bus-1", "/map/route?id=north"]


def private_paths(client):
    """From the description, so that a new endpoint is covered without being listed here."""
    described = [path.replace("{id}", "bus-1") for path in client.get("/openapi.json").json()["paths"]]
    assert len(described) >= 12
    return [path for path in described if path not in OPEN] + OF_THE_MAP


@pytest.fixture(scope="module")
def local():
    with served(depot()) as client:
        yield client


@pytest.fixture(scope="module")
def guarded():
    with served(depot(), Tiles("http://127.0.0.1/{z}/{x}/{y}?key=tile-key"), token=TOKEN) as client:
        yield client


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost:9999", "LOCALHOST", "[::1]:8080"])
def test_without_a_token_local_names_are_served(local, host):
    assert local.get("/v1/objects", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize("host", ["example.org", "localhost.example.org", "127.0.0.1.example.org:8080", ""])
def test_without_a_token_any_other_name_is_refused(local, host):
    assert {local.get(path, headers={"Host": host}).status_code for path in private_paths(local)} == {403}


@pytest.mark.parametrize(
    "given", [b"", b"Bearer", b"Bearer wrong", f"Basic {TOKEN}", f"Bearer {TOKEN}x", b"Bearer \xe9"]
)
def test_with_a_token_nothing_private_is_given_without_it(guarded, given):
    answers = [guarded.get(path, headers={"Authorization": given}) for path in private_paths(guarded)]
    assert {(answer.status_code, answer.headers["WWW-Authenticate"]) for answer in answers} == {(401, "Bearer")}


def test_the_token_opens_it_under_any_name(guarded):
    assert guarded.get("/v1/objects", headers=BEARER | {"Host": "fleet.example.org"}).json()["total"] == 5


@pytest.mark.parametrize("path", OPEN)
def test_what_needs_no_token_holds_nothing_private(guarded, path):
    answer = guarded.get(path)
    assert answer.status_code == 200
    assert [secret for secret in ("bus-1", "tile-key", TOKEN) if secret in answer.text] == []


def test_public_feeds_open_the_feeds_and_nothing_else():
    with served(depot(), token=TOKEN, public_feeds=True) as client:
        assert [path for path in private_paths(client) if client.get(path).status_code != 401] == FEEDS


def test_nothing_is_answered_from_a_view_that_is_half_built():
    view = depot()
    view.is_ready = False
    with served(view, public_feeds=True) as client:
        assert {client.get(path).status_code for path in [*private_paths(client), "/readyz"]} == {503}
        assert client.get("/healthz").status_code == 200


def test_a_reader_that_is_stuck_is_told_of_and_fails_the_health_check():
    view = depot()
    view.read_at = time.monotonic() - 61
    with served(view) as client:
        assert "stopped reading" in client.get("/v1/status").json()["problem"]
        assert client.get("/healthz").status_code == 503


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_an_address_that_others_can_reach_needs_a_token(host):
    with pytest.raises(UserError, match="TRACKMATCH_TOKEN"):
        listen(host, 0, Access(public_feeds=True))


@pytest.mark.parametrize("token", ["", "short", "sixteen or more but with spaces", "é" * 16])
def test_a_weak_token_is_refused(token):
    with pytest.raises(UserError, match="16 or more"):
        listen(LOCAL_ADDRESS, 0, Access(token))


def test_a_port_in_use_names_the_flag(local):
    with pytest.raises(UserError, match="--port"):
        listen(LOCAL_ADDRESS, local.base_url.port, Access())


def test_the_demo_takes_the_first_free_port_even_if_it_has_just_been_used(local):
    with served(depot()) as before:
        before.get("/healthz", headers={"Connection": "close"})
    with closing(listen_on_first_free([local.base_url.port, before.base_url.port, 0])) as listener:
        assert listener.getsockname()[1] == before.base_url.port
