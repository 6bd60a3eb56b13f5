"""The step from points to messages. It does no I/O, so the worker, `match` and the demo all run this same code."""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from stream_core import Matcher, Message, Reports, Slots, is_cached
from stream_core.compiled.arrays import Array, Floats
from stream_core.settings import axis_names
from trackmatch.points import Points
from trackmatch.queries import Query
from trackmatch.settings import Settings

SWAPPED = "the fixes lie far from every query but would be near with latitude and longitude swapped: check their order"
_SWAP_SAMPLE, _SWAP_EVERY = 16, 10_000
_REMIND_EVERY_S = 10


def compile_matcher(say: Callable[[str], object]) -> None:
    """Load the compiled code. If it must be compiled first, say so, and keep saying so."""
    if is_cached():
        return Matcher.compile()
    say("Compiling the matcher for this CPU. That happens once, and takes 15 to 45 seconds.")
    is_done = threading.Event()

    def remind() -> None:
        for seconds in itertools.count(_REMIND_EVERY_S, _REMIND_EVERY_S):
            if is_done.wait(_REMIND_EVERY_S):
                return
            say(f"Compiling, {seconds} s so far.")

    threading.Thread(target=remind, name="compile reminder", daemon=True).start()
    try:
        return Matcher.compile()
    finally:
        is_done.set()


class Pipeline:
    def __init__(self, settings: Settings, *, place_every_fix: bool = False, threads: int = 1) -> None:
        self.matcher = Matcher(settings.matching, place_every_fix=place_every_fix, threads=threads)
        self.looks_swapped = False
        self._settings = settings
        self._axes = axis_names(settings.curved)
        self._until_swap_check = 0

    def register(self, query: Query) -> None:
        """Add or replace a query. Raises QueryError if the matcher refuses it."""
        position = dict(zip(self._axes, query.position(self._settings.curved), strict=True))
        sigma, watch = query.properties.get("sigma"), bool(query.properties.get("watch"))
        period = {"valid_from": query.valid_from, "valid_until": query.valid_until}
        self.matcher.register(query.id, **position, sigma=sigma, watch=watch, objects=query.objects, **period)
        self._until_swap_check = 0

    def push(
        self,
        points: Points,
        tags: ArrayLike | None = None,
        *,
        received: Floats | None = None,
        slots: Array | None = None,
    ) -> Reports:
        """`received` is when each fix reached Kafka. For fixes that have been sorted by time, give their own times."""
        self._until_swap_check -= len(points.ids)
        if self._until_swap_check < 0 and points.ids and self._settings.curved:
            self._check_swap(points)
        position = dict(zip(self._axes, (points.first, points.second, points.height), strict=True))
        return self.matcher.push(
            points.ids if slots is None else Slots(slots),
            points.time,
            **position,
            accuracy=points.accuracy,
            end=points.end,
            tags=tags,
            received=received,
        )

    def emitted(self, messages: Iterable[Message]) -> Iterator[Message]:
        """Those of the types that the `emit` setting picks."""
        if len(set(self._settings.emit)) == len(get_args(Message)):
            return iter(messages)
        return (message for message in messages if message.__struct_config__.tag in self._settings.emit)

    def _check_swap(self, points: Points) -> None:
        sample = np.linspace(0, len(points.ids) - 1, min(_SWAP_SAMPLE, len(points.ids))).astype(int)
        lat, lon = points.first[sample], points.second[sample]
        only_swapped = self.matcher.near_queries(lon, lat) & ~self.matcher.near_queries(lat, lon)
        self.looks_swapped, self._until_swap_check = bool(only_swapped.mean() >= 0.25), _SWAP_EVERY
