"""Replaying fixes at the speed at which they were recorded, or at a multiple of it."""

import time
from collections.abc import Iterable, Iterator

import numpy as np

from trackmatch.points import Points

_LONGEST_SLEEP_S = 60.0


def paced(batches: Iterable[Points], speed: float) -> Iterator[Points]:
    """The same fixes, which are in time order, each once it is due at `speed` times real time since the first."""
    started = first_time = None
    for points in batches:
        sent = 0
        while sent < len(points.ids):
            if started is None or first_time is None:
                started, first_time = time.monotonic(), points.time[0]
            now = first_time + (time.monotonic() - started) * speed
            due = int(np.searchsorted(points.time, now, side="right"))
            if due > sent:
                yield points[sent:due]
                sent = due
            else:
                time.sleep(min((points.time[sent] - now) / speed, _LONGEST_SLEEP_S))
