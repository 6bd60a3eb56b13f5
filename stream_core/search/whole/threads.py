"""Running searches on several threads at once."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def usable_cores() -> int:
    return os.process_cpu_count() or 1


def map_on_threads[Item, Result](
    job: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> list[Result]:
    """The result of `job` for each item, in order. By default there is a thread for each core that may be used."""
    threads = usable_cores() if threads is None else threads
    if threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    listed = list(items)
    if threads == 1 or len(listed) < 2:
        return [job(item) for item in listed]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(job, listed))


class ReadWriteLock:
    """Admits any number of readers or one writer. A writer that is waiting goes before readers that come later.

    A reader uses `with lock`, and must not nest it. A writer uses `with lock.entry`, and then calls `await_readers`.
    """

    def __init__(self) -> None:
        self.entry = threading.Lock()
        self._counting = threading.Lock()
        self._no_readers = threading.Condition(self._counting)
        self._readers = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadWriteLock, ()  # a copy starts unlocked

    def __enter__(self) -> None:
        with self.entry, self._counting:
            self._readers += 1

    def __exit__(self, *_: object) -> None:
        with self._counting:
            self._readers -= 1
            if not self._readers and self.entry.locked():
                self._no_readers.notify_all()

    def await_readers(self) -> None:
        with self._counting:
            while self._readers:
                self._no_readers.wait()
