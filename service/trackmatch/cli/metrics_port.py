"""The port on which `arrivals` and `ingest` serve their metrics."""

from collections.abc import Callable
from contextlib import suppress

from trackmatch.errors import UserError

DEFAULT_PORT = 9109  # not the worker's, since they often share a machine


def start_on_metrics_port[Started](start: Callable[[int], Started], port: int | None) -> Started:
    """With no `port`, it takes the default, or a free one if that is taken, so that both commands can run at once."""
    if port is None:
        with suppress(UserError):
            return start(DEFAULT_PORT)
    return start(port or 0)
