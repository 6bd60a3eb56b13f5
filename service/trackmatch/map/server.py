"""Serves a scene to browsers on this machine only, since positions are personal data."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs

import msgspec

from trackmatch.errors import UserError
from trackmatch.map.page import Tiles, render_page
from trackmatch.map.scene import Scene

_ADDRESS = "127.0.0.1"
# Another site can point its own name at 127.0.0.1 and so read from us. Any port will do, for tunnels.
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Handler(BaseHTTPRequestHandler):
    timeout = 30

    def __init__(self, scene: Scene, page: bytes, *connection: Any) -> None:
        self._scene, self._page = scene, page
        with suppress(ConnectionError):  # a tab was closed
            super().__init__(*connection)

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if not _LOCAL_HOST.fullmatch(self.headers.get("Host", "")):
            self.send_error(HTTPStatus.FORBIDDEN, f"Open the map as {_ADDRESS} or localhost")
        elif path == "/":
            self._send(self._page, "text/html; charset=utf-8")
        elif path == "/routes":
            self._send(msgspec.json.encode(self._scene.routes()))
        elif path == "/overview":
            self._send(msgspec.json.encode(self._scene.overview()))
        elif path == "/detail":
            self._send(msgspec.json.encode(self._scene.detail(parse_qs(query).get("id", [""])[0])))
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests name objects, so none is logged."""

    def _send(self, body: bytes, kind: str = "application/json") -> None:
        self.send_response(HTTPStatus.OK)
        for name, value in (_HEADERS | {"Content-Type": kind, "Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serve(scene: Scene, port: int, tiles: Tiles | None = None) -> Iterator[str]:
    """Serve in the background, and yield the page's address. Port 0 picks a free one."""
    handler = partial(_Handler, scene, render_page(scene, tiles))
    try:
        server = ThreadingHTTPServer((_ADDRESS, port), handler)
    except OSError as error:
        raise UserError(f"cannot serve the map on port {port}: {error.strerror}; choose another with --port") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), name="map server", daemon=True).start()
        try:
            yield f"http://{_ADDRESS}:{server.server_port}/"
        finally:
            server.shutdown()
