"""The step from points to arrival messages. It does no I/O, so files and Kafka run this same code."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from stream_core import Drop, QueryError, to_space
from stream_core.compiled.arrays import Array, Floats
from stream_core.settings import MAX_ID_LENGTH
from trackmatch.arrivals.messages import ArrivalMessage
from trackmatch.arrivals.network import Network
from trackmatch.arrivals.passages import PlacedFix
from trackmatch.arrivals.predictor import ArrivalPredictor
from trackmatch.arrivals.timetable import Timetable
from trackmatch.pipeline import Pipeline
from trackmatch.points import Points
from trackmatch.queries import Query
from trackmatch.settings import Settings

MAX_STOPS = 2000  # so that an `eta` fits in a Kafka record
_MAX_STOPS_TIMES_STEPS = 5e7  # placing them then takes a few seconds


def placing_settings(settings: Settings) -> Settings:
    """Only the matcher's placements are used, and they need its verdicts but not its nearest queries."""
    return settings.model_copy(update={"verdicts": True, "k": 1, "emit": frozenset()})


class ArrivalPipeline:
    """Without `errs_early`, ETAs for a timetable's stops are the likeliest times and not a little before them."""

    def __init__(self, settings: Settings, timetable: Timetable | None = None, *, errs_early: bool = True) -> None:
        self._settings = placing_settings(settings)
        self.matching = Pipeline(self._settings, place_every_fix=True)
        self._network = Network(settings, timetable)
        self.predictor = ArrivalPredictor(settings, self._network, errs_early=errs_early)
        self.drops = Counter[Drop]()
        """How many fixes were of no use, by reason."""

    def register(self, query: Query) -> None:
        """Add or replace a query. If it raises QueryError, nothing has changed."""
        _check_stops(query, self._settings)
        self.matching.register(query)
        self._network.register(query)

    def register_all(self, queries: Iterable[Query]) -> list[tuple[str, str]]:
        """Return the id and the fault of each query that was refused."""
        refused = []
        for query in queries:
            try:
                self.register(query)
            except QueryError as error:
                refused.append((query.id, str(error)))
        return refused

    def remove(self, name: str) -> None:
        self.matching.matcher.remove(name)
        self._network.remove(name)

    def push(
        self, points: Points, *, received: Floats | None = None, slots: Array | None = None
    ) -> list[ArrivalMessage]:
        """Take in fixes in time order. The result does not depend on how they are cut into batches.

        `received` is when each reached Kafka, and `slots` are the matcher's for their objects, if those are known.
        """
        reports = self.matching.push(points, received=points.time if received is None else received, slots=slots)
        self.drops.update(map(Drop, reports.dropped.reason[reports.dropped.reason != Drop.PARKED].tolist()))
        rows, *columns = reports.placements
        placements = list(map(PlacedFix, *(column.tolist() for column in columns), strict=True))
        bounds = np.searchsorted(rows, np.arange(len(points.ids) + 1)).tolist()
        positions = list(map(tuple, to_space(points.first, points.second, curved=self._settings.curved).tolist()))
        times, trips, ends = points.time.tolist(), points.trips or [None] * len(points.ids), points.end.tolist()
        for row in np.flatnonzero(reports.believed).tolist():
            own = placements[bounds[row] : bounds[row + 1]]
            self.predictor.take(points.ids[row], times[row], positions[row], trips[row], own)
            if ends[row]:
                self.predictor.end(points.ids[row])
        return self._messages()

    def end(self, ids: list[str]) -> list[ArrivalMessage]:
        """Withdraw the ETAs of objects that have fallen silent."""
        self.matching.matcher.end(ids)
        for name in ids:
            self.predictor.end(name)
        return self._messages()

    def _messages(self) -> list[ArrivalMessage]:
        messages, self.predictor.messages = self.predictor.messages, []
        return messages


def _check_stops(query: Query, settings: Settings) -> None:
    if not (stops := query.stops):
        return
    if any(None in ((stop.lat, stop.lon) if settings.curved else (stop.x, stop.y)) for stop in stops):
        raise QueryError(f"the stops of query {query.id!r} need {'lat and lon' if settings.curved else 'x and y'}")
    if any(len(stop.id) > MAX_ID_LENGTH for stop in stops):
        raise QueryError(f"a stop of query {query.id!r} has an id of over {MAX_ID_LENGTH} characters")
    steps = np.linalg.norm(np.diff(query.vertices(settings), axis=0), axis=1).sum() / settings.step
    if len(stops) > MAX_STOPS or len(stops) * steps > _MAX_STOPS_TIMES_STEPS:
        most = int(min(MAX_STOPS, _MAX_STOPS_TIMES_STEPS / max(steps, 1)))
        raise QueryError(f"query {query.id!r} may have {most:,} stops at most: split it")
