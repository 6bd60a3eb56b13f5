"""Running a client's blocking call on another thread, so that the caller can stop waiting for it.

Some calls of librdkafka ignore their timeout and others take none. While one runs, its thread handles no signal.
"""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread, Timer

_DISCARD_AFTER_S = 10.0


def in_background[Result](call: Callable[[], Result]) -> Future[Result]:
    """Start the call. Unlike a thread pool's, its thread does not keep the process from exiting."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, name="kafka call", daemon=True).start()
    return future


def discard(client: object) -> None:
    """Hold a client until its users have let go of it, so that its destructor, which can block, runs elsewhere."""
    timer = Timer(_DISCARD_AFTER_S, id, [client])
    timer.daemon = True
    timer.start()
