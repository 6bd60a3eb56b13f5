"""The `trip` message: each trip that has ended, against the whole of every query that counts for it."""

import math
from itertools import islice
from typing import cast

import numpy as np

from stream_core.compiled.arrays import Array, Floats
from stream_core.geometry.similarity import similarity_at
from stream_core.index.eligibility import keep_eligible
from stream_core.messages import Trip, TripEnd, TripMatch
from stream_core.search.registry import QueryRegistry
from stream_core.search.whole.preparation import centre, deviation
from stream_core.search.whole.warping import dtw_distance
from stream_core.settings import MatchSettings
from stream_core.stages.moves import Ending
from stream_core.stages.outline import outline_points
from stream_core.state.objects import ObjectTable

Nearest = list[tuple[float, str]]  # distances and names
_REASONS = {ending.value: cast(TripEnd, ending.name.lower()) for ending in Ending}


class TripSummariser:
    def __init__(self, settings: MatchSettings, registry: QueryRegistry, objects: ObjectTable, threads: int) -> None:
        self._settings, self._registry, self._objects, self._threads = settings, registry, objects, threads

    def summarise(self, ends: Array) -> list[Trip]:
        """The messages for these END moves, whose rows must not have been freed yet. Very short trips get none."""
        settings, trips = self._settings, self._objects.trips
        ends = ends[trips.state["samples"][ends["row"]] > settings.steps(settings.report_every)]
        rows, names, times = ends["row"].copy(), self._objects.ids[ends["slot"]].tolist(), ends["time"].tolist()
        points = np.empty((len(rows), settings.trip_points, 3))
        outline_points(trips.state, trips.outline, rows, np.empty((trips.outline.shape[1] + 1, 3)), points)
        matches = self._matches(points, self._nearest(points, names, times))
        lengths = trips.vertices[rows, (trips.state["vertices"][rows] - 1) % trips.vertices.shape[1], 3]
        columns = trips.state["started"][rows].tolist(), lengths.round(settings.digits).tolist()
        return list(map(Trip, names, times, *columns, map(_REASONS.__getitem__, ends["ending"].tolist()), matches))

    def _matches(self, points: Floats, nearest: list[Nearest]) -> list[list[TripMatch]]:
        settings, store, counts = self._settings, self._registry.store, list(map(len, nearest))
        queries = [query for own in nearest for _, query in own]
        distances = np.array([distance for own in nearest for distance, _ in own]) / math.sqrt(settings.trip_points)
        if settings.trip_normalise:  # shapes have no unit, so they are measured at the size of the trip
            distances *= np.repeat([deviation(centre(own)) for own in points], counts)
        sigmas = store.arrays.table["sigma"][list(map(store.number, queries))]
        columns = distances.round(settings.digits), similarity_at(distances, settings.sigma, sigmas).round(4)
        matches = map(TripMatch, queries, *(column.tolist() for column in columns))
        return [list(islice(matches, count)) for count in counts]

    def _nearest(self, points: Floats, names: list[str], times: list[float]) -> list[Nearest]:
        """For each trip, the k nearest of the queries that count for it."""
        registry, nearest = self._registry, [Nearest() for _ in names]
        for trip, (name, time) in enumerate(zip(names, times, strict=True)):
            for number in self._eligible(own, name, time) if (own := registry.plans.numbers(name)) else ():
                pair = registry.whole.prepare(points[trip]), registry.whole.prepare(registry.store.samples(number))
                nearest[trip].append((dtw_distance(*pair, self._settings.trip_band), registry.store.names[number]))
        has_plan = np.array(list(map(bool, nearest)), bool)
        for collection, is_chosen in (registry.whole, ~has_plan), (registry.whole_watched, has_plan):
            trips, count = np.flatnonzero(is_chosen).tolist(), self._settings.k
            while trips and len(collection):  # it asks for ever more neighbours until k of them are eligible
                each, unfinished = collection.nearest_many(points[trips], count, threads=self._threads), []
                for trip, found in zip(trips, each, strict=True):
                    distances = dict(zip(map(registry.store.number, found.names), found.distances, strict=True))
                    eligible = self._eligible(list(distances), names[trip], times[trip])
                    if len(eligible) < self._settings.k and count < len(collection):
                        unfinished.append(trip)
                    else:
                        nearest[trip] += [(distances[number], registry.store.names[number]) for number in eligible]
                trips, count = unfinished, 4 * count
        return [sorted(own)[: self._settings.k] for own in nearest]

    def _eligible(self, numbers: list[int], name: str, time: float) -> list[int]:
        kept, registry = np.array(numbers, np.int64), self._registry
        return list(kept[: keep_eligible(registry.store.arrays, kept, registry.plans.first_link(name), time)].tolist())
