"""The `trip` message: each trip that has ended, against the whole of every query."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import cast

import numpy as np

from stream_core.compiled.arrays import Array
from stream_core.geometry.similarity import similarity_at
from stream_core.messages import Trip, TripEnd, TripMatch
from stream_core.search.registry import QueryRegistry
from stream_core.search.whole.preparation import centre, deviation
from stream_core.settings import MatchSettings
from stream_core.stages.cleaning import Ending
from stream_core.stages.events import EventBuffer, clear_ended
from stream_core.stages.outline import outline_points

_REASONS = {ending.value: cast(TripEnd, ending.name.lower()) for ending in Ending}


class EndedTrips:
    """Matches trips as they reach the outbox, so that their outlines never pile up there."""

    def __init__(self, settings: MatchSettings, registry: QueryRegistry, buffer: EventBuffer) -> None:
        self._settings, self._registry, self._outbox = settings, registry, buffer
        self._matched: list[tuple[float, float, list[TripMatch]]] = []

    def __len__(self) -> int:
        return len(self._matched)

    def match(self) -> None:
        """Take the ended trips out of the outbox."""
        buffer = self._outbox
        if count := buffer.sizes["ended"][0]:
            ended = buffer.ended[:count]
            matches = self._matches(ended, buffer.outlines[:count])
            self._matched += zip(ended["started"].tolist(), ended["along"].tolist(), matches, strict=True)
            clear_ended(buffer)

    def messages(self, events: Array, ids: Sequence[str] | Array) -> list[Trip]:
        """The trips matched since the last call, given their events and the id of each object number."""
        matched, self._matched = self._matched, []
        rows = zip(events[["object", "time", "ending"]].tolist(), matched, strict=True)
        return [
            Trip(ids[number], time, started, round(length, self._settings.digits), _REASONS[ending], matches)
            for (number, time, ending), (started, length, matches) in rows
        ]

    def _matches(self, ended: Array, outlines: Array) -> list[list[TripMatch]]:
        settings, store, whole = self._settings, self._registry.store, self._registry.whole
        names: list[str] = []
        distances: list[float] = []
        for trip, outline in zip(ended, outlines, strict=True):
            points = outline_points(trip, outline, settings.trip_points)
            found = whole.nearest(points, settings.k)
            # Shapes have no unit, so they are measured at the size of the trip.
            size = deviation(centre(points)) if settings.trip_normalise else 1.0
            names += found.names
            distances += [distance * size / math.sqrt(len(points)) for distance in found.distances]
        sigmas = store.arrays.table["sigma"][[store.number(name) for name in names]]
        similarities = similarity_at(distances, settings.sigma, sigmas).round(4)
        matches = map(TripMatch, names, np.round(distances, settings.digits).tolist(), similarities.tolist())
        return [list(islice(matches, min(settings.k, len(whole)))) for _ in ended]
