import gzip
import time
from types import SimpleNamespace

import pytest

from trackmatch.errors import UserError
from trackmatch.feeds import polling
from trackmatch.feeds.polling import Poller


@pytest.fixture
def pauses(monkeypatch):
    asked = []
    monkeypatch.setattr(polling, "time", SimpleNamespace(sleep=asked.append, monotonic=time.monotonic, time=time.time))
    return asked


def first_body(url, headers=None, timeout_s=30, **options):
    return next(Poller(url, headers or {}, 2, timeout_s).answers(**options)).value()


def test_failures_are_retried_ever_more_slowly(serve, pauses, caplog):
    feed = serve((503, {}, b""), (500, {}, b""), (429, {"Retry-After": "90"}, b""), (200, {}, b"feed"))
    assert first_body(feed.url + "?key=hunter2") == b"feed"
    assert pauses == [4, 8, 90]
    assert "HTTP status 503" in caplog.text
    assert "hunter2" not in caplog.text


def test_a_date_to_retry_after_is_taken_against_the_servers_clock(serve, pauses):
    later = {"Date": "Thu, 14 Mar 2024 15:00:00 GMT", "Retry-After": "Thu, 14 Mar 2024 15:02:00 GMT"}
    assert first_body(serve((503, later, b""), (503, {"Retry-After": "soon"}, b""), (200, {}, b"feed")).url) == b"feed"
    assert pauses == [120, 8]


def test_only_changes_are_asked_for(serve, pauses):
    marks = {"ETag": '"v1"', "Last-Modified": "Thu, 14 Mar 2024 15:00:00 GMT"}
    feed = serve((200, marks, b"1"), (304, {}, b""), (200, {}, b"2"), (200, {}, b"3"))
    answers = Poller(feed.url, {}, 2, 30).answers()
    assert [next(answers).value() for _ in range(3)] == [b"1", b"2", b"3"]
    asked = [(headers["If-None-Match"], headers["If-Modified-Since"]) for headers in feed.asked]
    assert asked == [(None, None), *[tuple(marks.values())] * 2, (None, None)]


def test_a_refusal_ends_it_at_first_but_not_later(serve, pauses):
    with pytest.raises(UserError, match=r"from 127\.0\.0\.1: HTTP status 401") as raised:
        first_body(serve((401, {}, b"")).url + "?key=hunter2")
    assert "hunter2" not in str(raised.value)
    answers = Poller(serve((200, {}, b"1"), (404, {}, b""), (200, {}, b"2")).url, {}, 2, 30).answers()
    assert [next(answers).value(), next(answers).value()] == [b"1", b"2"]


@pytest.mark.parametrize("drip_s", [0.02, 1])
def test_a_slow_answer_times_out(serve, drip_s):
    with pytest.raises(UserError, match="no whole answer within"):
        first_body(serve((200, {}, b"x" * 500), drip_s=drip_s).url, timeout_s=0.2, retry=False)


def test_answers_are_unzipped_up_to_the_limit(serve, monkeypatch):
    monkeypatch.setattr(polling, "MOST_BYTES", 1 << 20)
    feed = serve(*[(200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(size))) for size in (1 << 20, 2 << 20)])
    assert first_body(feed.url) == bytes(1 << 20)
    with pytest.raises(UserError, match="limit of 1 MiB"):
        first_body(feed.url)


def test_headers_do_not_follow_a_redirect_to_another_server(serve):
    other = serve((200, {}, b"feed"))
    feed = serve((302, {"Location": other.url}, b""))
    assert first_body(feed.url, {"X-Api-Key": "hunter2"}) == b"feed"
    assert (feed.asked[0]["X-Api-Key"], other.asked[0]["X-Api-Key"]) == ("hunter2", None)


def test_a_bad_header_is_not_repeated():
    with pytest.raises(UserError, match="not valid") as raised:
        Poller("http://127.0.0.1/", {"X-Api-Key": "hunter2\r\nx"}, 1, 1)
    assert "hunter2" not in str(raised.value)
