"""The registered queries: checking a new one, and keeping the store and the indexes in step."""

import math

import numpy as np

from stream_core.compiled.arrays import Floats
from stream_core.errors import QueryError
from stream_core.geometry.polylines import leg_lengths, polyline_length
from stream_core.geometry.resampling import resample
from stream_core.geometry.space import EARTH_RADIUS_M
from stream_core.index.queries import QueryStore
from stream_core.index.regions import RegionIndex
from stream_core.search.whole.collection import Collection
from stream_core.settings import MAX_ID_LENGTH, MatchSettings

# Between nearly opposite points, the way round the sphere is anyone's guess.
_LONGEST_CHORD_M = 2 * EARTH_RADIUS_M * math.sin(math.radians(170 / 2))


def sample_query(name: str, vertices: Floats, settings: MatchSettings) -> Floats:
    """The samples of a query whose vertices come from `to_space`. Raises QueryError if it breaks a rule or a limit."""
    if not isinstance(name, str) or not 0 < len(name) <= MAX_ID_LENGTH:
        raise QueryError(f"a query's id must be text of 1 to {MAX_ID_LENGTH} characters")
    if len(bad := np.flatnonzero(np.isnan(vertices[:, 0]))):
        in_degrees = "a latitude within 90 and a longitude within 180 degrees: check their order"
        hint = in_degrees if settings.curved else "finite coordinates"
        raise QueryError(f"vertex {bad[0] + 1} of query {name!r} does not have {hint}")
    steps = polyline_length(vertices) / settings.step
    if steps + 1e-9 < 1:
        raise QueryError(f"query {name!r} is shorter than one step ({settings.step:g}): lengthen it or lower step")
    if steps >= settings.max_query_samples:
        raise QueryError(
            f"query {name!r} has {steps + 1:,.0f} samples, over max_query_samples ({settings.max_query_samples:,})"
        )
    if settings.curved and leg_lengths(vertices).max() > _LONGEST_CHORD_M:
        raise QueryError(f"query {name!r} has a leg to the far side of the Earth: add a vertex on the way")
    return resample(vertices, settings.step, curved=settings.curved)


class QueryRegistry:
    def __init__(self, settings: MatchSettings) -> None:
        self._settings = settings
        self.store = QueryStore(settings.band_samples)
        self.regions = RegionIndex(self.store, settings)
        self.whole = Collection(
            settings.trip_points, settings.trip_band, normalised=settings.trip_normalise, curved=settings.curved
        )

    def register(self, name: str, vertices: Floats, sigma: float | None, watch: bool) -> None:
        """Add or replace a query. If it is refused, nothing changes."""
        settings, store = self._settings, self.store
        samples, old = sample_query(name, vertices, settings), store.find(name)
        if sigma is not None and not 0 < sigma <= 1e9:
            raise QueryError(f"sigma of query {name!r} must be a positive number of metres")
        if old is None and len(store) >= settings.max_queries:
            raise QueryError(f"query {name!r} would exceed max_queries ({settings.max_queries:,})")
        freed = 0 if old is None else store.arrays.table["count"][old]
        if store.total_samples - freed + len(samples) > settings.max_total_samples:
            raise QueryError(f"query {name!r} would exceed max_total_samples ({settings.max_total_samples:,})")
        if old is None or not np.array_equal(store.samples(old), samples):
            self.remove(name)
            self.regions.add(store.add(name, samples))
            self.whole.add(name, samples)
        store.watch(number := store.number(name), bool(watch))
        query = store.arrays.table[number]
        query["sigma"], query["last"] = sigma or settings.sigma, polyline_length(vertices) / settings.step

    def remove(self, name: str) -> bool:
        number = self.store.find(name)
        if number is not None:
            self.regions.remove(number)
            self.store.remove(number)
            self.whole.remove(name)
        return number is not None
