"""The registered queries: checking a new one, and keeping the store and the indexes in step."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Floats
from stream_core.errors import QueryError
from stream_core.geometry.polylines import leg_lengths
from stream_core.geometry.resampling import resample
from stream_core.geometry.space import EARTH_RADIUS_M
from stream_core.index.eligibility import PlanLists
from stream_core.index.queries import QueryLine, QueryStore
from stream_core.index.regions import RegionIndex
from stream_core.search.whole.collection import Collection
from stream_core.settings import MAX_ID_LENGTH, MatchSettings

# Between nearly opposite points, the way round the sphere is anyone's guess.
_LONGEST_CHORD_M = 2 * EARTH_RADIUS_M * math.sin(math.radians(170 / 2))
_CLOSED_WITHIN_STEPS = 2


class QueryOptions(NamedTuple):
    sigma: float | None = None
    watch: bool = False
    objects: frozenset[str] | None = None
    valid_from: float = -math.inf
    valid_until: float = math.inf


def sample_query(name: str, vertices: Floats, settings: MatchSettings) -> Floats:
    """The samples of a query whose vertices come from `to_space`. Raises QueryError if it breaks a rule or a limit."""
    _checked_length(name, vertices, settings)
    return resample(vertices, settings.step, curved=settings.curved)


def _checked_length(name: str, vertices: Floats, settings: MatchSettings) -> float:
    if not isinstance(name, str) or not 0 < len(name) <= MAX_ID_LENGTH:
        raise QueryError(f"a query's id must be text of 1 to {MAX_ID_LENGTH} characters")
    if len(bad := np.isnan(vertices[:, 0]).nonzero()[0]):
        in_degrees = "a latitude within 90 and a longitude within 180 degrees: check their order"
        hint = in_degrees if settings.curved else "finite coordinates"
        raise QueryError(f"vertex {bad[0] + 1} of query {name!r} does not have {hint}")
    legs = leg_lengths(vertices)
    steps = (length := float(legs.sum())) / settings.step
    if steps + 1e-9 < 1:
        raise QueryError(f"query {name!r} is shorter than one step ({settings.step:g}): lengthen it or lower step")
    if steps >= settings.max_query_samples:
        raise QueryError(
            f"query {name!r} has {steps + 1:,.0f} samples, over max_query_samples ({settings.max_query_samples:,})"
        )
    if settings.curved and length > _LONGEST_CHORD_M and legs.max() > _LONGEST_CHORD_M:
        raise QueryError(f"query {name!r} has a leg to the far side of the Earth: add a vertex on the way")
    return length


def _line_of(name: str, vertices: Floats, settings: MatchSettings) -> QueryLine:
    length = _checked_length(name, vertices, settings)
    samples = resample(vertices, settings.step, curved=settings.curved)
    gap, second_lap = math.dist(vertices[0].tolist(), vertices[-1].tolist()), samples[:0]
    # A closed query goes on for one window, so that a track still matches it just after passing its start.
    if gap <= _CLOSED_WITHIN_STEPS * settings.step and length >= settings.window:
        two_laps = resample(np.vstack([vertices, vertices]), settings.step, curved=settings.curved)
        second_lap = two_laps[len(samples) :][: settings.window_samples - 1]
    return QueryLine(samples, second_lap, vertices[-1], length, length + gap)


class QueryRegistry:
    """Plans are in no spatial index: an object reaches its own through a list, so replacing one costs little.

    `on_plans_changed` is called with an object's id and the first link of its list.
    """

    def __init__(self, settings: MatchSettings) -> None:
        self._settings = settings
        self.store = QueryStore(settings.band_samples, settings.step)
        self.regions = RegionIndex(self.store, settings)
        self.plans = PlanLists(self.store.arrays.plan_links)
        self.on_plans_changed: list[Callable[[str, int], None]] = []
        self.whole, self.whole_watched = self._new_collection(), self._new_collection()  # neither has plans
        self._options: dict[str, QueryOptions] = {}

    def register(self, name: str, vertices: Floats, options: QueryOptions) -> None:
        """Add or replace a query. If it is refused, nothing changes."""
        line, store, settings = _line_of(name, vertices, self._settings), self.store, self._settings
        self._check(name, line, options)
        self.remove(name)
        number, self._options[name] = store.add(name, line), options
        query, gap = store.arrays.table[number], line.lap_m - line.length_m
        is_loop = gap <= settings.corridor and line.length_m >= 4 * settings.corridor
        query["length"], query["lap"] = line.length_m / settings.step, is_loop * line.lap_m / settings.step
        query["sigma"], query["watch"] = options.sigma or settings.sigma, options.watch
        query["valid_from"], query["valid_until"] = options.valid_from, options.valid_until
        query["is_plan"] = options.objects is not None
        for owner in options.objects or ():
            self.plans.add(owner, name, number)
            self._announce(owner)
        if options.objects is None:
            self.regions.add(number)
            for collection in (self.whole, self.whole_watched)[: 1 + options.watch]:
                collection.add(name, line.samples)

    def remove(self, name: str) -> bool:
        if (number := self.store.find(name)) is None:
            return False
        objects = self._options.pop(name).objects
        for owner in objects or ():
            self.plans.remove(owner, name)
            self._announce(owner)
        if objects is None:
            self.regions.remove(number)
            self.whole.remove(name)
            self.whole_watched.remove(name)
        self.store.remove(number)
        return True

    def _check(self, name: str, line: QueryLine, options: QueryOptions) -> None:
        settings, store, old = self._settings, self.store, self.store.find(name)
        if options.sigma is not None and not 0 < options.sigma <= 1e9:
            raise QueryError(f"sigma of query {name!r} must be a positive number of metres")
        if math.isnan(options.valid_from) or math.isnan(options.valid_until):
            raise QueryError(f"valid_from and valid_until of query {name!r} must be times")
        if old is None and len(store) >= settings.max_queries:
            raise QueryError(f"query {name!r} would exceed max_queries ({settings.max_queries:,})")
        freed = 0 if old is None else int(store.arrays.table["own_count"][old])
        if store.total_samples - freed + len(line.samples) > settings.max_total_samples:
            raise QueryError(f"query {name!r} would exceed max_total_samples ({settings.max_total_samples:,})")

    def _announce(self, owner: str) -> None:
        for listener in self.on_plans_changed:
            listener(owner, self.plans.first_link(owner))

    def _new_collection(self) -> Collection:
        settings = self._settings
        return Collection(
            settings.trip_points,
            settings.trip_band,
            normalised=settings.trip_normalise,
            curved=settings.curved,
            by_distance=False,
        )
