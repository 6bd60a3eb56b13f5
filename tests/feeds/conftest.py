import threading
import time
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        feed = self.server
        status, headers, body = feed.answers[min(len(feed.asked), len(feed.answers) - 1)]
        feed.asked.append(self.headers)
        self.send_response_only(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        with suppress(ConnectionError):
            for part in [body[n : n + 1] for n in range(len(body))] if feed.drip_s else [body]:
                time.sleep(feed.drip_s)
                self.wfile.write(part)


@pytest.fixture
def serve(monkeypatch):
    """Starts a feed that gives each (status, headers, body) in turn, and then the last for ever."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ExitStack() as stack:

        def start(*answers, drip_s=0):
            feed = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Handler))
            feed.answers, feed.drip_s, feed.asked = answers, drip_s, []
            feed.url = f"http://127.0.0.1:{feed.server_port}/feed"
            threading.Thread(target=feed.serve_forever, args=[0.01]).start()
            stack.callback(feed.shutdown)
            return feed

        yield start
