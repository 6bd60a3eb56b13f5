"""Ports for the servers that tests start, stop and start again."""

import socket
import sys

_RESERVED = []


def free_port():
    """On Linux it stays bound, so that no other test is given it. A server can still listen there with SO_REUSEADDR."""
    _RESERVED.append(held := socket.socket())
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    held.bind(("127.0.0.1", 0))
    port = held.getsockname()[1]
    if sys.platform != "linux":
        held.close()
    return port
