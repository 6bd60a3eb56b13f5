"""Ending a command on Ctrl-C or SIGTERM."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def interruptible() -> Iterator[None]:
    """Either signal leaves the block as KeyboardInterrupt."""
    was_signalled = False

    def interrupt(*_: object) -> None:
        nonlocal was_signalled
        was_signalled = True
        raise KeyboardInterrupt

    before = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except SystemError:
        # confluent-kafka loses an exception that is raised while it logs, and Python then reports this one.
        if was_signalled:
            raise KeyboardInterrupt from None
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def until_stopped() -> Iterator[None]:
    """Either signal leaves the block quietly, after the clean-ups inside it."""
    with suppress(KeyboardInterrupt), interruptible():
        yield
