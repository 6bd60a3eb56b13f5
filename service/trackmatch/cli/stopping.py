"""Ending a command on Ctrl-C or SIGTERM, within half a minute whatever it is doing."""

import faulthandler
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Thread
from typing import Protocol

STOP_LIMIT_S = 25.0

_SIGNALS = signal.SIGINT, signal.SIGTERM
_STDERR = 2


@contextmanager
def on_stop_signal(stop: Callable[[], None]) -> Iterator[None]:
    """Within the block, either signal calls `stop` on the main thread.

    If the process is still there STOP_LIMIT_S later, it prints where each thread is and exits with status 1.
    """
    # Python runs a handler only when the main thread is between two calls, but writes to this socket at once.
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    Thread(target=_enforce_limit, args=[receiver], name="stop limit", daemon=True).start()
    wakeup = signal.set_wakeup_fd(sender.fileno())
    handlers = {number: signal.signal(number, lambda *_: stop()) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(wakeup)
        sender.close()


class Stoppable(Protocol):
    @property
    def is_starting(self) -> bool: ...

    def run(self) -> None: ...

    def stop(self) -> None: ...


def run_until_signalled(service: Stoppable) -> None:
    """Either signal asks the service to stop, or exits if it is still starting. A second one kills the process."""

    def stop() -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        if service.is_starting:
            sys.exit()
        service.stop()

    with on_stop_signal(stop):
        service.run()


def _enforce_limit(signals: socket.socket) -> None:
    with signals:
        while received := signals.recv(1):
            if received[0] in _SIGNALS:
                # This timer needs no interpreter, so it also ends a process that hangs as it exits.
                faulthandler.dump_traceback_later(STOP_LIMIT_S, exit=True, file=_STDERR)
                return


@contextmanager
def interruptible() -> Iterator[None]:
    """Either signal leaves the block as KeyboardInterrupt."""
    was_signalled = False

    def interrupt() -> None:
        nonlocal was_signalled
        was_signalled = True
        raise KeyboardInterrupt

    try:
        with on_stop_signal(interrupt):
            yield
    except SystemError:
        # confluent-kafka loses an exception that is raised while it logs, and Python then reports this one.
        if was_signalled:
            raise KeyboardInterrupt from None
        raise


@contextmanager
def until_stopped() -> Iterator[None]:
    """Either signal leaves the block quietly, after the clean-ups inside it."""
    with suppress(KeyboardInterrupt), interruptible():
        yield
