"""Asking a URL for its feed again and again. A URL or a header may hold a key, so messages name only the host."""

import logging
import time
from collections.abc import Iterator
from datetime import UTC
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from importlib.metadata import version
from urllib.parse import urlsplit

import requests
import urllib3
from confluent_kafka import TIMESTAMP_CREATE_TIME, Message

from trackmatch.errors import UserError

MOST_BYTES = 64 << 20
_LONGEST_BACK_OFF_S = 300.0
_LONGEST_RETRY_AFTER_S = 3600.0
_WORTH_A_RETRY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}

_log = logging.getLogger(__name__)


class PollError(Exception):
    def __init__(self, reason: str, *, is_mistake: bool = False, retry_after_s: float = 0.0) -> None:
        super().__init__(reason)
        self.is_mistake, self.retry_after_s = is_mistake, retry_after_s


class _Session(requests.Session):
    """Keeps the user's headers from another host that a redirect leads to."""

    private: tuple[str, ...] = ()

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        if self.should_strip_auth(response.url, prepared_request.url or ""):  # type: ignore[no-untyped-call]
            for name in self.private:
                prepared_request.headers.pop(name, None)
        super().rebuild_auth(prepared_request, response)  # type: ignore[no-untyped-call]


def _http_date(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError, OverflowError:
        return None


def _retry_after_s(response: requests.Response) -> float:
    """A date is taken against the server's own clock, which may differ from this one."""
    if (wait := response.headers.get("Retry-After", "").strip()).isdecimal():
        return float(wait)
    until, now = _http_date(wait), _http_date(response.headers.get("Date", ""))
    return 0.0 if until is None else until - (now or time.time())


def _refusal(response: requests.Response) -> PollError:
    status = response.status_code
    return PollError(
        f"HTTP status {status}",
        is_mistake=status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in _WORTH_A_RETRY,
        retry_after_s=min(_retry_after_s(response), _LONGEST_RETRY_AFTER_S),
    )


class Poller:
    def __init__(self, url: str, headers: dict[str, str], every_s: float, timeout_s: float) -> None:
        self._url, self._every_s, self._timeout_s = url, every_s, timeout_s
        self._conditions: dict[str, str] = {}  # headers that ask for the feed only if it has changed
        self._session = _Session()
        self._session.private = tuple(headers)
        self._session.headers["User-Agent"] = f"trackmatch/{version('trackmatch')}"
        self._session.headers.update({name: value.strip() for name, value in headers.items()})
        try:
            self._session.prepare_request(requests.Request("GET", url))
            self.host = urlsplit(url).hostname or ""
            "".join([*headers, *headers.values()]).encode("ascii")
        except ValueError:
            raise UserError("the URL or a --header is not valid: check them for stray characters") from None

    def answers(self, *, retry: bool = True) -> Iterator[Message]:
        """Each new body, for ever. Failures are retried with back-off, unless a mistake shows before any answer."""
        wait_s, has_answered = self._every_s, False
        while True:
            started = time.monotonic()
            try:
                body = self._fetch()
            except PollError as error:
                if not retry or (error.is_mistake and not has_answered):
                    raise UserError(
                        f"cannot fetch the feed from {self.host}: {error}; check the URL and --header"
                    ) from None
                wait_s = max(min(2 * wait_s, _LONGEST_BACK_OFF_S), self._every_s)
                pause_s = max(wait_s, error.retry_after_s)
                _log.warning("Cannot fetch the feed from %s: %s. Trying again in %g s.", self.host, error, pause_s)
                time.sleep(pause_s)
            else:
                if body is not None:
                    yield Message(self.host, value=body, timestamp=(TIMESTAMP_CREATE_TIME, round(time.time() * 1000)))
                wait_s, has_answered = self._every_s, True
                time.sleep(max(started + self._every_s - time.monotonic(), 0))

    def _fetch(self) -> bytes | None:
        """None if the feed has not changed since the last whole answer."""
        deadline, body = time.monotonic() + self._timeout_s, bytearray()
        too_slow = PollError(f"no whole answer within {self._timeout_s:g} s")
        try:
            with self._session.get(
                self._url, headers=self._conditions, timeout=self._timeout_s, stream=True
            ) as response:
                if response.status_code == HTTPStatus.NOT_MODIFIED and self._conditions:
                    return None
                if not response.ok:
                    raise _refusal(response)
                while part := response.raw.read1(1 << 16, decode_content=True):
                    body += part
                    if len(body) > MOST_BYTES:
                        raise PollError(f"the answer is over the limit of {MOST_BYTES >> 20} MiB", is_mistake=True)
                    if time.monotonic() > deadline:
                        raise too_slow
        except requests.Timeout, urllib3.exceptions.TimeoutError:
            raise too_slow from None
        except requests.exceptions.SSLError:
            raise PollError("TLS failed (REQUESTS_CA_BUNDLE names a private authority)", is_mistake=True) from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise PollError(f"the connection failed ({type(error).__name__})") from None
        given = response.headers
        self._conditions = {ask: given[name].strip() for name, ask in _CONDITIONS.items() if name in given}
        return bytes(body)
