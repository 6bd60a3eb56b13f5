"""/metrics, /healthz and /readyz, on prometheus-client's server."""

import math
import socket
import time
from collections.abc import Callable, Iterable
from threading import Thread
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, Gauge, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from trackmatch.errors import UserError
from trackmatch.wording import http_url

UNREADY_AFTER_S, UNHEALTHY_AFTER_S = 10.0, 60.0


class LoopHealth:
    """The health and readiness of a command that runs a loop. A loop that has not begun is healthy and not ready."""

    def __init__(self, is_working: Callable[[], bool] = lambda: True) -> None:
        """`is_working` is a further condition for being ready."""
        self._is_working = is_working
        self._turned_at, self._has_contact = math.inf, False

    def note_turn(self, has_contact: bool) -> None:
        """Call this on each turn of the loop, with whether the brokers answer."""
        self._turned_at, self._has_contact = time.monotonic(), has_contact

    def is_healthy(self) -> bool:
        return time.monotonic() < self._turned_at + UNHEALTHY_AFTER_S

    def is_ready(self) -> bool:
        return self._has_contact and time.monotonic() < self._turned_at + UNREADY_AFTER_S and self._is_working()

    def checks(self, registry: CollectorRegistry, prefix: str = "trackmatch_") -> dict[str, Callable[[], bool]]:
        """The checks for a MonitoringServer. Each is also added to the registry as a gauge."""
        Gauge(f"{prefix}healthy", "1 while /healthz succeeds.", registry=registry).set_function(self.is_healthy)
        Gauge(f"{prefix}ready", "1 while /readyz succeeds.", registry=registry).set_function(self.is_ready)
        return {"/healthz": self.is_healthy, "/readyz": self.is_ready}


class _QuietHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: Any) -> None:
        pass


class MonitoringServer(ThreadingWSGIServer):
    """Serves from the moment it is made. `checks` maps each other path to whether all is well.

    `start_http_server` would answer those paths with the metrics, and keep a thread for each idle client for ever.
    """

    def __init__(
        self, host: str, port: int, registry: CollectorRegistry, checks: dict[str, Callable[[], bool]]
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _QuietHandler)
        except OSError as error:
            raise UserError(
                f"cannot serve metrics on {host}:{port} ({error.strerror}): change --metrics-host or --metrics-port"
            ) from None
        self.url = http_url(host, self.server_port)
        self._metrics, self._checks = make_wsgi_app(registry), checks
        self.set_app(self._answer)
        Thread(target=self.serve_forever, args=(0.2,), name="monitoring", daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Print nothing when a client hangs up or stalls."""

    def _answer(self, request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if request["PATH_INFO"] == "/metrics":
            return list(self._metrics(request, start))
        check = self._checks.get(request["PATH_INFO"])
        status = "404 Not Found" if check is None else "200 OK" if check() else "503 Service Unavailable"
        start(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]
