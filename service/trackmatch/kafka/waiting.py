"""Requests that wait in short steps are generators, so that a worker can go on between them. Others just wait."""

from collections.abc import Generator
from typing import cast


def wait_for[Result](steps: Generator[None, None, Result]) -> Result:
    try:
        while True:
            next(steps)
    except StopIteration as done:
        return cast(Result, done.value)
