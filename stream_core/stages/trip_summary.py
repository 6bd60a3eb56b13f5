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
from stream_core.search.whole.collection import Collection, Neighbours
from stream_core.search.whole.preparation import centre, deviation
from stream_core.search.whole.warping import dtw_distance
from stream_core.settings import MatchSettings
from stream_core.stages.moves import Ending
from stream_core.stages.outline import outline_points
from stream_core.state.objects import ObjectTable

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
        found = self._registry.whole.nearest_many(points, settings.k, threads=self._threads)
        matches = self._matches(points, list(map(self._nearest, points, found, names, times)))
        lengths = trips.vertices[rows, (trips.state["vertices"][rows] - 1) % trips.vertices.shape[1], 3]
        columns = trips.state["started"][rows].tolist(), lengths.round(settings.digits).tolist()
        return list(map(Trip, names, times, *columns, map(_REASONS.__getitem__, ends["ending"].tolist()), matches))

    def _matches(self, points: Floats, nearest: list[list[tuple[float, str]]]) -> list[list[TripMatch]]:
        settings, store, counts = self._settings, self._registry.store, list(map(len, nearest))
        queries = [query for own in nearest for _, query in own]
        distances = np.array([distance for own in nearest for distance, _ in own]) / math.sqrt(settings.trip_points)
        if settings.trip_normalise:  # shapes have no unit, so they are measured at the size of the trip
            distances *= np.repeat([deviation(centre(own)) for own in points], counts)
        sigmas = store.arrays.table["sigma"][list(map(store.number, queries))]
        columns = distances.round(settings.digits), similarity_at(distances, settings.sigma, sigmas).round(4)
        matches = map(TripMatch, queries, *(column.tolist() for column in columns))
        return [list(islice(matches, count)) for count in counts]

    def _nearest(self, points: Floats, among_all: Neighbours, name: str, time: float) -> list[tuple[float, str]]:
        """The k nearest of the queries that count, given the k nearest of all that are not plans."""
        registry, whole, k = self._registry, self._registry.whole, self._settings.k
        numbers = [*map(registry.store.number, among_all.names), *registry.plans.numbers(name)]
        eligible, has_valid_plan = self._eligible(numbers, name, time)
        if not has_valid_plan and len(eligible) == len(among_all.names):
            return list(zip(among_all.distances, among_all.names, strict=True))
        found = self._nearest_in(registry.whole_watched if has_valid_plan else whole, points, name, time)
        for number in set(eligible).intersection(numbers[len(among_all.names) :]):
            pair = whole.prepare(points), whole.prepare(registry.store.samples(number))
            found.append((dtw_distance(*pair, self._settings.trip_band), registry.store.names[number]))
        return sorted(found)[:k]

    def _nearest_in(self, collection: Collection, points: Floats, name: str, time: float) -> list[tuple[float, str]]:
        """Asks for ever more neighbours until k of them are eligible."""
        store, count = self._registry.store, self._settings.k
        while True:
            found = collection.nearest(points, count)
            distances = dict(zip(map(store.number, found.names), found.distances, strict=True))
            eligible, _ = self._eligible(list(distances), name, time)
            if len(eligible) >= self._settings.k or count >= len(collection):
                return [(distances[number], store.names[number]) for number in eligible]
            count *= 4

    def _eligible(self, numbers: list[int], name: str, time: float) -> tuple[list[int], bool]:
        kept, registry = np.array(numbers, np.int64), self._registry
        count, has_valid_plan = keep_eligible(registry.store.arrays, kept, registry.plans.first_link(name), time)
        return kept[:count].tolist(), has_valid_plan
