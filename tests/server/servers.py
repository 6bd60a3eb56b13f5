"""Real servers on free ports of this machine: over a view in this process, or as the command."""

import re
import subprocess
from contextlib import contextmanager

import httpx

from trackmatch.server.access import LOCAL_ADDRESS, Access, listen
from trackmatch.server.running import serving

TOKEN = "a-token-for-the-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def client_of(address):
    return httpx.Client(base_url=address, timeout=60, trust_env=False)


@contextmanager
def served(view, tiles=None, **access):
    """Yields a client."""
    access = Access(**access)
    with serving(view, listen(LOCAL_ADDRESS, 0, access), access, tiles) as address, client_of(address) as client:
        yield client


@contextmanager
def started(kafka, *arguments, port=0, **options):
    """Yields a client once the command is ready. Its `process` must stop cleanly."""
    with kafka.start(*arguments, "--port", port, stderr=subprocess.PIPE, **options) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"http://\S+", line)))
            with client_of(address) as client:
                client.process = process
                yield client
            process.terminate()
            assert "Traceback" not in process.communicate(timeout=60)[1]
            assert process.returncode == 0
        finally:
            process.kill()
