"""Who may ask. Positions are personal data, so a server without a token answers this machine only."""

import re
import secrets
import socket
from ipaddress import ip_address
from typing import NamedTuple

from fastapi import HTTPException, Request

from trackmatch.errors import UserError

LOCAL_ADDRESS = "127.0.0.1"

_TOKEN = re.compile(r"[!-~]{16,}")
# Another site can point its own name at 127.0.0.1 and so read from a browser here. Any port will do, for tunnels.
_LOCAL_HOST = re.compile(r"(127(\.\d{1,3}){3}|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


class Access(NamedTuple):
    token: str | None = None
    public_feeds: bool = False

    def check(self, request: Request) -> None:
        """Raises HTTPException unless the request may see positions."""
        if self.token is None:
            if not _LOCAL_HOST.fullmatch(request.headers.get("Host", "")):
                raise HTTPException(403, "Without a token, the server answers only as 127.0.0.1 or localhost.")
            return
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(given.strip().encode(), self.token.encode()):
            raise HTTPException(401, "Send the token as Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"})


def listen(host: str, port: int, access: Access) -> socket.socket:
    """Port 0 picks a free one. Raises UserError for an address that other machines can reach, if there is no token."""
    if access.token is not None and not _TOKEN.fullmatch(access.token):
        raise UserError("the token needs 16 or more ASCII characters and no space: make one with openssl rand -hex 32")
    try:
        found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, *_, address = found[0]
        if access.token is None and not ip_address(address[0]).is_loopback:
            raise UserError(
                f"other machines can reach --host {host}, and positions are personal data: "
                "give a token in TRACKMATCH_TOKEN or with --token-file"
            )
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise UserError(f"cannot listen on {host}:{port} ({error}): choose another --port, or check the host") from None
    # asyncio leaves Nagle's algorithm on for a socket made like this, which would delay every answer by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
