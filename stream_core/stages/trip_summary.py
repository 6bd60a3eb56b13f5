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
from stream_core.search.whole.threads import map_on_threads
from stream_core.search.whole.warping import dtw_distance
from stream_core.settings import MatchSettings
from stream_core.stages.moves import Ending
from stream_core.stages.outline import outline_points
from stream_core.state.objects import ObjectTable

Nearest = list[tuple[float, str]]  # distances and names
_TRIPS_PER_JOB = 128
_REASONS = {ending.value: cast(TripEnd, ending.name.lower()) for ending in Ending}


class TripSummariser:
    def __init__(self, settings: MatchSettings, registry: QueryRegistry, objects: ObjectTable, threads: int) -> None:
        self._settings, self._registry, self._objects, self._threads = settings, registry, objects, threads

    def summarise(self, ends: Array) -> list[Trip]:
        """The messages for these END moves, whose rows must not have been freed yet. Very short trips get none."""
        ends = ends[
            self._objects.trips.state["samples"][ends["row"]] > self._settings.steps(self._settings.report_every)
        ]
        parts = (ends[first : first + _TRIPS_PER_JOB] for first in range(0, len(ends), _TRIPS_PER_JOB))
        return [*trips for trips in map_on_threads(self._messages, parts, self._threads)]

    def _messages(self, ends: Array) -> list[Trip]:
        settings, trips = self._settings, self._objects.trips
        rows, names, times = ends["row"].copy(), self._objects.ids[ends["slot"]].tolist(), ends["time"].tolist()
        points = np.empty((len(rows), settings.trip_points, 3))
        outline_points(trips.state, trips.outline, rows, np.empty((trips.outline.shape[1] + 1, 3)), points)
        matches = self._matches(points, self._nearest(points, names, times))
        lengths = trips.vertices[rows, (trips.state["vertices"][rows] - 1) % trips.vertices.shape[1], 3]
        columns = trips.state["started"][rows].tolist(), lengths.round(settings.digits).tolist()
        return list(
            map(Trip, names, times, *columns, map(_REASONS.__getitem__, ends["ending"].tolist()), matches, strict=True)
        )

    def _matches(self, points: Floats, nearest: list[Nearest]) -> list[list[TripMatch]]:
        settings, store, counts = self._settings, self._registry.store, list(map(len, nearest))
        queries = [query for own in nearest for _, query in own]
        distances = np.array([distance for own in nearest for distance, _ in own]) / math.sqrt(settings.trip_points)
        if settings.trip_normalise:  # shapes have no unit, so they are measured at the size of the trip
            distances *= np.repeat([deviation(centre(own)) for own in points], counts)
        sigmas = store.arrays.table["sigma"][list(map(store.number, queries))]
        columns = distances.round(settings.digits), similarity_at(distances, settings.sigma, sigmas).round(4)
        matches = map(TripMatch, queries, *(column.tolist() for column in columns), strict=True)
        return [list(islice(matches, count)) for count in counts]

    def _nearest(self, points: Floats, names: list[str], times: list[float]) -> list[Nearest]:
        """For each trip, the k nearest of the queries that count for it."""
        registry, k = self._registry, self._settings.k
        nearest = list(map(self._valid_plans, points, names, times, strict=True))
        has_plan = np.array(list(map(bool, nearest)), bool)
        for collection, is_chosen in (registry.whole, ~has_plan), (registry.whole_watched, has_plan):
            trips = np.flatnonzero(is_chosen).tolist() if len(collection) else []
            each = collection.nearest_many(points[trips], k, threads=1)
            for trip, found in zip(trips, each, strict=True):
                nearest[trip] += self._eligible_in(collection, found, points[trip], names[trip], times[trip])
        return [sorted(of_trip)[:k] for of_trip in nearest]

    def _valid_plans(self, points: Floats, name: str, time: float) -> Nearest:
        whole, store, plans = self._registry.whole, self._registry.store, self._registry.plans.numbers(name)
        found = Nearest()
        for plan in self._eligible(plans, name, time) if plans else ():
            pair = whole.prepare(points), whole.prepare(store.samples(plan))
            found.append((dtw_distance(*pair, self._settings.trip_band), store.names[plan]))
        return found

    def _eligible_in(
        self, collection: Collection, found: Neighbours, points: Floats, name: str, time: float
    ) -> Nearest:
        """Asks for ever more neighbours than were `found`, until k of them are eligible."""
        store = self._registry.store
        while True:
            distances = dict(zip(map(store.number, found.names), found.distances, strict=True))
            eligible = self._eligible(list(distances), name, time)
            if len(eligible) >= self._settings.k or len(distances) == len(collection):
                return [(distances[number], store.names[number]) for number in eligible]
            found = collection.nearest(points, 4 * len(distances))

    def _eligible(self, numbers: list[int], name: str, time: float) -> list[int]:
        kept, registry = np.array(numbers, np.int64), self._registry
        count = keep_eligible(registry.store.arrays, kept, registry.plans.first_link(name), time)
        return cast(list[int], kept[:count].tolist())
