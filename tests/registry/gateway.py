"""An HTTP server in front of the real registry, which a test can make fail, ask for a login, or give set answers."""

import base64
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import requests


class RegistryGateway(ThreadingHTTPServer):
    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.upstream, self.url = upstream, f"http://127.0.0.1:{self.server_port}"
        self.failure = None  # an HTTP status to answer with, or "hang up"
        self.login = None  # user:password
        self.answers = {}  # from a path, without its query, to a status and a body
        self.asked = []
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Forwarder(BaseHTTPRequestHandler):
    def do_GET(self):
        gateway, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        gateway.asked.append(self.path)
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if gateway.failure == "hang up":
            return
        if gateway.failure or (gateway.login and login != gateway.login):
            status, answer = gateway.failure or 401, b"<html>No</html>"
        elif given := gateway.answers.get(self.path.partition("?")[0]):
            status, answer = given[0], json.dumps(given[1]).encode()
        else:
            headers = {"Content-Type": self.headers.get("Content-Type")}
            real = requests.request(self.command, gateway.upstream + self.path, data=body, headers=headers, timeout=60)
            status, answer = real.status_code, real.content
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass
