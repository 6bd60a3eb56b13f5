"""The HTTP server for /metrics, /healthz and /readyz."""

import socket
from collections.abc import Callable, Iterable
from socketserver import ThreadingMixIn
from threading import Thread
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app

from trackmatch.errors import UserError


class _QuietHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: Any) -> None:
        pass


class MonitoringServer(ThreadingMixIn, WSGIServer):
    """Serves from the moment it is made. `checks` maps each other path to whether all is well."""

    daemon_threads = True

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
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_port}"
        self._metrics, self._checks = make_wsgi_app(registry), checks
        self.set_app(self._answer)
        Thread(target=self.serve_forever, args=(0.2,), name="monitoring", daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up or stalls is no news."""

    def _answer(self, request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if request["PATH_INFO"] == "/metrics":
            return list(self._metrics(request, start))
        check = self._checks.get(request["PATH_INFO"])
        status = "404 Not Found" if check is None else "200 OK" if check() else "503 Service Unavailable"
        start(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]
