"""Running the application beside the thread that reads the topics."""

import gc
import logging
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn

from trackmatch.kafka.cluster import Cluster
from trackmatch.map.page import Tiles
from trackmatch.server.access import Access
from trackmatch.server.app import create_app
from trackmatch.settings import Settings
from trackmatch.view.fleet import FleetView
from trackmatch.view.topics import TopicFollower
from trackmatch.wording import http_url

_HEADERS = [
    ("Cache-Control", "no-store"),
    ("Content-Security-Policy", "frame-ancestors 'none'"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
]
_SHUTDOWN_S = 2
# Longer than clients and proxies keep an idle connection, or a request could cross with its closing and be lost.
_KEEP_ALIVE_S = 130
# A request waits this long for the interpreter, several times over, while another thread is busy. The default is 5 ms.
_SWITCH_INTERVAL_S = 0.0005
_GC_THRESHOLD = 50_000  # an answer about all objects makes tens of thousands that are freed at once


@contextmanager
def serving(view: FleetView, listener: socket.socket, access: Access, tiles: Tiles | None = None) -> Iterator[str]:
    """Serve in the background, and yield the address. It closes the listener afterwards."""
    with listener:
        stopping = threading.Event()
        # Requests name objects and areas, so none is logged.
        config = uvicorn.Config(
            create_app(view, access, tiles, stopping),
            headers=_HEADERS,
            server_header=False,
            access_log=False,
            log_config=None,
            log_level=logging.ERROR,
            lifespan="off",
            ws="none",
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_graceful_shutdown=_SHUTDOWN_S,
        )
        server, (host, port, *_) = uvicorn.Server(config), listener.getsockname()
        thread = threading.Thread(target=server.run, args=([listener],), name="HTTP server", daemon=True)
        thread.start()
        try:
            yield f"{http_url(host, port)}/"
        finally:
            stopping.set()
            server.should_exit = True
            thread.join()


def serve_topics(
    settings: Settings,
    listener: socket.socket,
    access: Access,
    tiles: Tiles | None,
    *,
    history_s: float,
    patience_s: float,
    announce: Callable[[str], object],
) -> None:
    """Serve a view of the topics until interrupted. `announce` gets the address once the view has been rebuilt."""
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    gc.set_threshold(_GC_THRESHOLD)
    view = FleetView(settings, live=True)
    view.is_ready = False
    with (
        serving(view, listener, access, tiles) as address,
        TopicFollower(view, Cluster(settings, patience_s), history_s) as follower,
    ):
        gc.freeze()  # a collection stops all requests, for 100 ms if it has to walk what has been loaded so far
        announce(address)
        follower.run()
