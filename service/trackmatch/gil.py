"""Sharing Python's global interpreter lock with threads that spend most of their time in compiled code."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

_SWITCH_INTERVAL_S = 1e-4


@contextmanager
def quick_switching() -> Iterator[None]:
    """By default, a thread that comes back from compiled code waits 5 ms for one that is running Python."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    try:
        yield
    finally:
        sys.setswitchinterval(before)
