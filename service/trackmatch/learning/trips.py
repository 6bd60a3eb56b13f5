"""From each object's fixes to its trips."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream_core import MatchSettings, to_space
from stream_core.compiled.arrays import Array, Floats
from stream_core.geometry.space import can_be_fixes
from trackmatch.formats.points.read import FixTable
from trackmatch.learning.cutting import PLACE, cut_track
from trackmatch.learning.scales import Scales

_BATCH = 1 << 18


def joined_ranges(firsts: Array, ends: Array) -> Array:
    """The numbers from each of `firsts` up to the matching one of `ends`, in one array."""
    sizes = ends - firsts
    return np.asarray(np.arange(sizes.sum()) + np.repeat(ends - sizes.cumsum(), sizes))


@dataclass(frozen=True)
class PastTrips:
    """Trip i runs through `points[bounds[i] : bounds[i + 1]]`. They are in order of starting."""

    objects: Array  # each trip's index in the ids of the fixes
    bounds: Array
    points: Floats
    times: Floats

    @staticmethod
    def from_parts(parts: list[tuple[int, Floats, Floats]]) -> PastTrips:
        """From each trip's object, times and points, in any order."""
        parts = sorted(parts, key=lambda trip: (trip[1][0], *trip[2][0], *trip[2][-1]))
        return PastTrips(
            objects=np.array([number for number, _, _ in parts], np.int64),
            bounds=np.cumsum([0, *(len(times) for _, times, _ in parts)]),
            points=np.concatenate([np.empty((0, 3)), *(points for _, _, points in parts)]),
            times=np.concatenate([np.empty(0), *(times for _, times, _ in parts)]),
        )

    def __len__(self) -> int:
        return len(self.objects)

    def __getitem__(self, trip: int) -> Floats:
        return self.points[self.bounds[trip] : self.bounds[trip + 1]]

    def __iter__(self) -> Iterator[Floats]:
        return (self[trip] for trip in range(len(self)))

    @cached_property
    def started(self) -> Floats:
        return self.times[self.bounds[:-1]]

    @cached_property
    def ended(self) -> Floats:
        return self.times.take(self.bounds[1:] - 1)

    def times_of(self, trip: int) -> Floats:
        return self.times[self.bounds[trip] : self.bounds[trip + 1]]

    def sizes(self, trips: Array) -> Array:
        return np.asarray(self.bounds[trips + 1] - self.bounds[trips])

    def rows(self, trips: Array) -> Array:
        """The rows of `points` that these trips have, one trip after another."""
        return joined_ranges(self.bounds[trips], self.bounds[trips + 1])


def _tracks(fixes: FixTable, settings: MatchSettings) -> Iterator[tuple[int, Floats, Floats, Array]]:
    """Each object's number, and the times, points and `end` flags of its usable fixes."""
    numbers = {name: number for number, name in enumerate(fixes.ids)}
    objects, ends = np.empty(len(fixes), np.int32), np.empty(len(fixes), bool)
    times, points, count = np.empty(len(fixes)), np.empty((len(fixes), 3)), 0
    for batch in fixes.batches(_BATCH):
        heights = np.nan_to_num(batch.height) if settings.has_height else None
        placed = to_space(batch.first, batch.second, heights, curved=settings.curved)
        usable = can_be_fixes(batch.first, batch.second, curved=settings.curved) & ~np.isnan(placed[:, 0])
        usable &= np.isfinite(batch.time) & ~(batch.accuracy > settings.max_accuracy)
        rows = slice(count, count := count + int(usable.sum()))
        objects[rows] = np.fromiter(map(numbers.__getitem__, batch.ids), np.int32)[usable]
        times[rows], points[rows], ends[rows] = batch.time[usable], placed[usable], batch.end[usable]
    order = np.argsort(objects[:count], kind="stable")
    for number, own in enumerate(np.split(order, np.bincount(objects[:count]).cumsum()[:-1])):
        if len(own):
            # Fixes of one time go by position, so that the order of the file's rows does not matter.
            own = own[np.lexsort((points[own, 1], points[own, 0], times[own]))]
            yield number, times[own], points[own], ends[own]


def cut_trips(fixes: FixTable, settings: MatchSettings, scales: Scales) -> PastTrips:
    found: list[tuple[int, Floats, Floats]] = []
    for number, times, points, ends in _tracks(fixes, settings):
        places, spans = np.zeros(len(times), PLACE), np.empty((len(times), 2), np.int64)
        line, along = np.empty_like(points), np.empty(len(times))
        for first, last in spans[: cut_track(times, points, ends, scales, places, line, along, spans)].tolist():
            own_times = places["arrived"][first : last + 1].copy()
            own_times[0] = places["left"][first]
            found.append((number, own_times, line[first : last + 1].copy()))
    return PastTrips.from_parts(found)
