"""The `trip` message: each trip that has ended, against the whole of every query that counts for it."""

import math
from typing import cast

import numpy as np

from stream_core.compiled.arrays import Array, Floats
from stream_core.geometry.similarity import similarity_at
from stream_core.index.eligibility import keep_eligible
from stream_core.messages import Trip, TripEnd, TripMatch
from stream_core.search.registry import QueryRegistry
from stream_core.search.whole.collection import Collection
from stream_core.search.whole.preparation import centre, deviation
from stream_core.search.whole.warping import dtw_distance
from stream_core.settings import MatchSettings
from stream_core.stages.moves import Ending
from stream_core.stages.outline import outline_points
from stream_core.state.objects import ObjectTable

_REASONS = {ending.value: cast(TripEnd, ending.name.lower()) for ending in Ending}


class TripSummariser:
    def __init__(self, settings: MatchSettings, registry: QueryRegistry, objects: ObjectTable) -> None:
        self._settings, self._registry, self._objects = settings, registry, objects

    def summarise(self, ends: Array) -> list[Trip]:
        """The messages for these END moves, whose rows must not have been freed yet. Very short trips get none."""
        settings, trips, messages = self._settings, self._objects.trips, []
        ends = ends[trips.state["samples"][ends["row"]] > settings.steps(settings.report_every)]
        for slot, row, time, ending in ends[["slot", "row", "time", "ending"]].tolist():
            trip, name = trips.state[row], self._objects.ids[slot]
            length = float(trips.vertices[row, (trip["vertices"] - 1) % trips.vertices.shape[1], 3])
            matches = self._matches(outline_points(trip, trips.outline[row], settings.trip_points), name, time)
            messages.append(
                Trip(name, time, float(trip["started"]), round(length, settings.digits), _REASONS[ending], matches)
            )
        return messages

    def _matches(self, points: Floats, name: str, time: float) -> list[TripMatch]:
        settings, store = self._settings, self._registry.store
        nearest = self._nearest(points, name, time)
        # Shapes have no unit, so they are measured at the size of the trip.
        size = deviation(centre(points)) if settings.trip_normalise else 1.0
        distances = [distance * size / math.sqrt(len(points)) for distance, _ in nearest]
        sigmas = store.arrays.table["sigma"][[store.number(query) for _, query in nearest]]
        columns = np.round(distances, settings.digits), similarity_at(distances, settings.sigma, sigmas).round(4)
        return list(map(TripMatch, [query for _, query in nearest], *(column.tolist() for column in columns)))

    def _nearest(self, points: Floats, name: str, time: float) -> list[tuple[float, str]]:
        registry, whole = self._registry, self._registry.whole
        plans, has_valid_plan = self._eligible(registry.plans.numbers(name), name, time)
        found = self._nearest_in(registry.whole_watched if has_valid_plan else whole, points, name, time)
        for number in plans:
            pair = whole.prepare(points), whole.prepare(registry.store.samples(number))
            found.append((dtw_distance(*pair, self._settings.trip_band), registry.store.names[number]))
        return sorted(found)[: self._settings.k]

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
