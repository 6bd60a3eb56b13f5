"""The matcher: queries and fixes in, messages out."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream_core.compiled.arrays import Array, copied
from stream_core.geometry.space import column, to_space
from stream_core.reports import Dropped, Reports
from stream_core.search.live.workspace import Ablation
from stream_core.search.registry import QueryRegistry
from stream_core.settings import MatchSettings, axis_names
from stream_core.stages.cleaning import DROPPED, Fixes, clean, limits_of, new_cleaned, silence
from stream_core.stages.events import Kind
from stream_core.stages.runner import LoopRunner
from stream_core.stages.trip_summary import EndedTrips
from stream_core.state import saving
from stream_core.state.objects import ObjectTable
from stream_core.state.saving import SavedTracks
from stream_core.state.summary import Census, take_census

_SLICE = 4096  # fixes cleaned at a time, so that their moves are still in the CPU's cache when applied
Column = ArrayLike | None


class Matcher:
    """Matches the tracks of many objects against registered queries, exactly.

    Positions are `lat`, `lon` and an optional `alt`, or in planar space `x`, `y` and an optional `z`. Results do not
    depend on how fixes are cut into batches. A matcher has no clock, and serves one thread at a time.
    """

    def __init__(self, settings: MatchSettings | None = None, ablation: Ablation | None = None) -> None:
        self.settings = settings = settings or MatchSettings()
        self._registry = QueryRegistry(settings)
        self._objects = ObjectTable(settings)
        self._runner = LoopRunner(settings, ablation or Ablation(), self._registry, self._objects)
        self._ended = EndedTrips(settings, self._registry, self._runner.buffer)
        self._limits = limits_of(settings)
        self._cleaned = new_cleaned(_SLICE)
        self._recycle_at = 1024

    @classmethod
    def compile(cls) -> None:
        """Load the compiled code now rather than at first use. The first time on a machine, this compiles it."""
        matcher, line = cls(), np.linspace(1.0, 1.02, 8)
        matcher.register("first", lat=line, lon=line)
        matcher.push(["object"] * len(line), np.arange(len(line)) * 60, lat=line, lon=line)
        matcher.register("second", lat=line, lon=line)
        matcher.load(matcher.save(["object"]))
        list(matcher.end())

    def register(
        self,
        name: str,
        *,
        lat: Column = None,
        lon: Column = None,
        alt: Column = None,
        x: Column = None,
        y: Column = None,
        z: Column = None,
        sigma: float | None = None,
        watch: bool = False,
    ) -> None:
        """Add a query, or replace the one of this name. If it raises QueryError, nothing has changed."""
        vertices = to_space(*self._position(lat, lon, alt, x, y, z), curved=self.settings.curved)
        self._registry.register(name, vertices, sigma, watch)

    def remove(self, name: str) -> bool:
        """Remove a query, and return whether there was one."""
        store, removed = self._registry.store, self._registry.remove(name)
        if len(store.retired) >= self._recycle_at:
            store.recycle(self._objects.queries_in_use())
            self._recycle_at = 2 * len(store.retired) + 1024
        return removed

    def push(
        self,
        ids: Sequence[str],
        times: ArrayLike,
        *,
        lat: Column = None,
        lon: Column = None,
        alt: Column = None,
        x: Column = None,
        y: Column = None,
        z: Column = None,
        accuracy: Column = None,
        end: Column = None,
        tags: Column = None,
    ) -> Reports:
        """Take in a batch of fixes of any objects, each object's in time order. Times are seconds.

        `end` is true on a trip's last fix. `tags` are integers by which `Reports.dropped` names fixes; by default
        they are the rows of the batch.
        """
        count, position = len(ids), self._position(lat, lon, alt, x, y, z)
        names = ("times", *axis_names(self.settings.curved), "accuracy")
        columns = [column(given, count, name) for given, name in zip((times, *position, accuracy), names, strict=True)]
        ends = column(end, count, "end") > 0
        marks = np.arange(count) if tags is None else column(tags, count, "tags", dtype=np.int64)
        fixes = Fixes(self._objects.numbers(ids), *columns, ends, marks)  # type: ignore[call-arg]
        drops = []
        for first in range(0, count, _SLICE):
            clean(self._objects.records, fixes, first, min(first + _SLICE, count), self._limits, self._cleaned)
            drops.append(self._apply_cleaned())
        return self._collect(fixes, drops)

    def end(self, ids: Iterable[str] | None = None) -> Reports:
        """End the trips of objects that have fallen silent, or of all objects."""
        numbers, drops = self._objects.known(self._objects if ids is None else ids), []
        for first in range(0, len(numbers), _SLICE):
            silence(self._objects.records, numbers[first : first + _SLICE], self._cleaned)
            drops.append(self._apply_cleaned())
        return self._collect(Fixes(*[np.zeros(0)] * len(Fixes._fields)), drops)

    def forget(self, ids: Iterable[str]) -> None:
        """Free all that is known of these objects, without a message.

        After its trip, an object keeps a few hundred bytes by which stale fixes are recognised, until this is called.
        """
        self._objects.forget(ids)

    def save(self, ids: Sequence[str]) -> SavedTracks:
        """All that affects the future messages of these objects. An unknown id gets a record of zeros."""
        return saving.save(self._objects, self._registry.store, ids)

    def load(self, saved: SavedTracks) -> None:
        """Take over objects that a matcher with the same `shaping_settings` saved. Its queries may have differed.

        Raises ValueError if they do not fit, are damaged or would exceed `max_tracks`.
        """
        saving.load(self._objects, self._registry.store, saved, self.settings.step)

    def undecided(self, ids: Iterable[str]) -> Array:
        """The tags of these objects' fixes that a later call may yet drop as wild: at most two for each."""
        objects = self._objects.records[self._objects.known(ids)]
        return np.concatenate(
            [objects["last"]["tag"][objects["fixes"] == 1], objects["suspect"]["tag"][objects["has_suspect"]]]
        )

    def near_queries(self, first: ArrayLike, second: ArrayLike) -> Array:
        """For each latitude and longitude, or x and y, whether it is roughly where some query lies."""
        points = to_space(first, second, curved=self.settings.curved)
        near, valid = np.zeros(len(points), bool), ~np.isnan(points[:, 0])
        if valid.any():
            near[valid] = self._registry.regions.near(points[valid], 10 * self.settings.window)
        return near

    def census(self) -> Census:
        """What the matcher holds now. This visits every live trip."""
        return take_census(self._objects, self._registry.store)

    @property
    def counts(self) -> dict[str, float]:
        """Running totals of the search's work; see COUNTS in search/workspace.py."""
        counts = self._runner.work.counts
        return dict(zip(counts.dtype.names or (), counts[0].item(), strict=True))

    def _position(self, *given: Column) -> tuple[Any, Any, Column]:
        curved = self.settings.curved
        (first, second, height), others = (given[:3], given[3:]) if curved else (given[3:], given[:3])
        if first is None or second is None or any(other is not None for other in others):
            raise TypeError(f"in {self.settings.space} space, positions are {'lat and lon' if curved else 'x and y'}")
        return first, second, height if self.settings.has_height else None

    def _apply_cleaned(self) -> Array:
        moves, drops = self._cleaned.sizes
        self._runner.apply(self._cleaned.moves[:moves])
        self._ended.match()
        return copied(self._cleaned.drops[:drops])

    def _collect(self, fixes: Fixes, drop_parts: list[Array]) -> Reports:
        buffer, store, ids = self._runner.buffer, self._registry.store, self._objects.ids
        event_count, ranking_count, number_count, _ = buffer.sizes[0].item()
        buffer.sizes[0] = 0
        events, rankings = copied(buffer.events[:event_count]), copied(buffer.rankings[:ranking_count])
        drops = drop_parts[0] if len(drop_parts) == 1 else np.concatenate([np.zeros(0, DROPPED), *drop_parts])
        dropped_ids = ids[drops["object"]]
        dropped_ids[drops["object"] < 0] = None
        trips = self._ended.messages(events[events["kind"] == Kind.TRIP.value], ids) if self._ended else []
        return Reports(
            Dropped(drops["reason"], drops["tag"], dropped_ids, drops["time"]),
            self.settings,
            fixes,
            store.names,
            events,
            ids[events["object"]],
            rankings,
            store.arrays.table["sigma"][rankings["query"]],
            buffer.numbers[:number_count].copy(),
            trips,
        )
