"""The matcher: queries and fixes in, messages out."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream_core.arguments import as_seconds, many_ids
from stream_core.compiled.arrays import Array, copied
from stream_core.geometry.space import column, to_space
from stream_core.messages import Trip
from stream_core.reports import Diagnosis, Dropped, Reports
from stream_core.search.live.workspace import COUNTS
from stream_core.search.registry import QueryOptions, QueryRegistry
from stream_core.settings import MatchSettings, axis_names
from stream_core.stages.cleaning import CleaningTables, clean, end_silent
from stream_core.stages.move_order import MOST_MOVES
from stream_core.stages.movement import limits_of
from stream_core.stages.moves import DROPPED, Drop, Fixes, Move, Symptom, new_cleaned
from stream_core.stages.runner import LoopRunners
from stream_core.stages.trip_summary import TripSummariser
from stream_core.state import saving
from stream_core.state.objects import ObjectTable, Slots
from stream_core.state.saving import SavedTracks
from stream_core.state.summary import Census, take_census
from stream_core.state.trips import NO_TRIP

_SLICE = 4096  # moves made at a time, so that they are still in the CPU's cache when applied
_SHARED_SLICE = MOST_MOVES // 4  # threads lose more by waiting for each other
_SPARE_ROWS = 256
Column = ArrayLike | None


class Matcher:
    """Matches the tracks of many objects against registered queries, exactly.

    Positions are `lat`, `lon` and an optional `alt`, or in planar space `x`, `y` and an optional `z`. Results do not
    depend on how fixes are cut into batches. A matcher has no clock, and serves one thread at a time.
    With `place_every_fix`, its reports also have `placements`. With more `threads`, it gives the same results sooner.
    """

    def __init__(
        self, settings: MatchSettings | None = None, *, place_every_fix: bool = False, threads: int = 1
    ) -> None:
        self.settings = settings = settings or MatchSettings()
        self._registry = QueryRegistry(settings)
        self.objects = ObjectTable(settings, self._registry.plans.first_link)
        """The table from ids to slots, for a caller that keeps columns of its own beside the matcher's."""
        self._registry.on_plans_changed.append(self.objects.set_plans)
        places = place_every_fix and settings.verdicts
        self._runners = LoopRunners(settings, self._registry, self.objects, places, max(threads, 1))
        self._summariser = TripSummariser(settings, self._registry, self.objects, max(threads, 1))
        self._limits = limits_of(settings, place_every_fix)
        self._cleaned = new_cleaned(_SLICE if threads < 2 else _SHARED_SLICE)
        self._recycle_at = 1024

    @classmethod
    def compile(cls) -> None:
        """Load the compiled code now rather than at first use. The first time on a machine, this compiles it."""
        matcher, line = cls(), np.linspace(1.0, 1.02, 8)
        matcher.register("first", lat=line, lon=line)
        for name in "object", "another":
            matcher.push([name] * len(line), np.arange(len(line)) * 60, lat=line, lon=line)
        matcher.register("second", lat=line, lon=line)
        matcher.register("plan", lat=line, lon=line, objects=["object"])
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
        objects: Iterable[str] | None = None,
        valid_from: Any = None,
        valid_until: Any = None,
    ) -> None:
        """Add a query, or replace the one of this name. If it raises QueryError, nothing has changed.

        With `objects` it is a plan of those ids. It counts only for fixes from `valid_from` until `valid_until`.
        """
        vertices = to_space(*self._position(lat, lon, alt, x, y, z), curved=self.settings.curved)
        owners = None if objects is None else frozenset(many_ids(objects, "objects"))
        if not all(isinstance(owner, str) for owner in owners or ()):
            raise TypeError("objects must be a list of str")
        begins = -math.inf if valid_from is None else float(as_seconds(valid_from, "valid_from"))
        ends = math.inf if valid_until is None else float(as_seconds(valid_until, "valid_until"))
        self._registry.register(name, vertices, QueryOptions(sigma, bool(watch), owners, begins, ends))

    def remove(self, name: str) -> bool:
        """Remove a query, and return whether there was one."""
        store, removed = self._registry.store, self._registry.remove(name)
        if len(store.retired) >= self._recycle_at:
            store.recycle(saving.queries_of(self.objects, store, self.objects.live_rows()))
            self._recycle_at = 2 * len(store.retired) + 1024
        return removed

    def push(
        self,
        ids: Sequence[str] | Slots,
        times: Any,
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
        received: Any = None,
    ) -> Reports:
        """Take in a batch of fixes of any objects, each object's in time order. Times are epoch seconds or datetimes.

        `end` is true on a trip's last fix. `tags` are integers by which `Reports.dropped` names fixes; by default
        they are the rows of the batch. `received` is when each fix reached you, which helps to tell false dates.
        """
        count = len(ids.numbers if isinstance(ids, Slots) else many_ids(ids))
        receipts = None if received is None else as_seconds(received, "received")
        given = as_seconds(times), *self._position(lat, lon, alt, x, y, z), accuracy, receipts
        names = "times", *axis_names(self.settings.curved), "accuracy", "received"
        columns = [column(values, count, name) for values, name in zip(given, names, strict=True)]
        ends = column(end, count, "end") > 0
        marks = np.arange(count) if tags is None else column(tags, count, "tags", dtype=np.int64)
        fixes = Fixes(self.objects.slots(ids), *columns, ends, marks)  # type: ignore[call-arg]
        reports, refused = self._run(clean, fixes, count)
        if len(refused) and not isinstance(ids, Slots):
            self.objects.forget(self.objects.blank(refused))
        return reports

    def end(self, ids: Iterable[str] | Slots | None = None) -> Reports:
        """End the trips of objects that have fallen silent, or of all objects."""
        slots = self.objects.all_slots() if ids is None else self.objects.known(many_ids(ids))
        return self._run(end_silent, slots, len(slots))[0]

    def forget(self, ids: Iterable[str] | Slots) -> None:
        """Free all that is known of these objects, without a message.

        After its trip, an object keeps a few hundred bytes by which stale fixes are recognised, until this is called.
        """
        self.objects.forget(self.objects.known(many_ids(ids)))

    def save(self, ids: Sequence[str] | Slots) -> SavedTracks:
        """All that affects the future messages of these objects. An unknown id gets a record of zeros."""
        if isinstance(ids, Slots):
            return saving.save(self.objects, self._registry.store, self.objects.ids[ids.numbers].tolist(), ids.numbers)
        slots = np.array([self.objects.get(name, -1) for name in many_ids(ids)], np.int64)
        return saving.save(self.objects, self._registry.store, ids, slots)

    def load(self, saved: SavedTracks, slots: Slots | None = None) -> None:
        """Take over objects that a matcher with the same `shaping_settings` saved. Its queries may have differed.

        Raises ValueError if they do not fit, are damaged or would exceed `max_tracks`. A caller that names the `slots`
        to put them in is not held to that limit.
        """
        objects, limit = self.objects, self.settings.max_tracks
        if slots is None:
            if len(set(saved.ids)) < len(saved.ids):
                raise ValueError("the saved tracks do not have one record for each id")
            replaced = np.count_nonzero(objects.rows.of_object[objects.known(saved.ids)] != NO_TRIP)
            if objects.live_trips - replaced + len(saved.trips) > limit:
                raise ValueError(f"the saved tracks would exceed max_tracks ({limit:,})")
        saved = saving.checked(saved, objects, self._registry.store, self.settings.step)
        self._runners.each[0].rebuild_rings(saving.install(saved, objects, objects.slots(slots or saved.ids)))

    def queries_of(self, slots: Slots) -> dict[int, str]:
        """The `queries` that `save` would give for these objects, all of which must have a trip."""
        return saving.queries_of(self.objects, self._registry.store, self.objects.rows.of_object[slots.numbers])

    def undecided(self, ids: Iterable[str] | Slots) -> Array:
        """The tags of these objects' fixes that a later call may yet drop as wild: at most eight for each."""
        rows, trips = self.objects.rows.of_object[self.objects.known(many_ids(ids))], self.objects.trips
        rows = rows[rows != NO_TRIP]
        counts, lone = trips.cleaning["suspects"][rows], rows[trips.cleaning["fixes"][rows] == 1]
        suspects = trips.suspects["tag"][rows[counts > 0]]
        is_held = np.arange(suspects.shape[1]) < counts[counts > 0, None]
        return np.concatenate([trips.cleaning["last"]["tag"][lone], suspects[is_held]])

    def near_queries(self, first: ArrayLike, second: ArrayLike) -> Array:
        """For each latitude and longitude, or x and y, whether it is roughly on some query other than a plan."""
        points = to_space(first, second, curved=self.settings.curved)
        near, valid = np.zeros(len(points), bool), ~np.isnan(points[:, 0])
        if valid.any():
            near[valid] = self._registry.regions.near(points[valid], 10 * self.settings.window)
        return near

    def census(self) -> Census:
        """What the matcher holds now. This visits every live trip."""
        return take_census(self.objects, self._registry.store)

    @property
    def counts(self) -> dict[str, float]:
        """Running totals of the search's work; see COUNTS in search/live/workspace.py."""
        each = [runner.work.counts[0].item() for runner in self._runners.each]
        return dict(zip(COUNTS.names or (), map(sum, zip(*each, strict=True)), strict=True))

    def _position(self, *given: Column) -> tuple[Any, Any, Column]:
        curved = self.settings.curved
        (first, second, height), others = (given[:3], given[3:]) if curved else (given[3:], given[:3])
        if first is None or second is None or any(other is not None for other in others):
            raise TypeError(f"in {self.settings.space} space, positions are {'lat and lon' if curved else 'x and y'}")
        return first, second, height if self.settings.has_height else None

    def _run(self, cleaner: Callable[..., int], batch: Any, count: int) -> tuple[Reports, Array]:
        """Take a batch through a cleaning kernel and the loop. Also return the slots that `max_tracks` refused."""
        objects, out, done, believed = self.objects, self._cleaned, 0, np.zeros(count, bool)
        trips, drops, diagnoses = list[Trip](), [np.zeros(0, DROPPED)], list[Diagnosis]()
        while done < count:
            objects.add_rows(min(count - done + 1, _SPARE_ROWS + objects.live_trips // 16))
            tables = CleaningTables(objects.records, objects.rows, objects.trips.cleaning, objects.trips.suspects)
            done = cleaner(tables, batch, done, self._limits, out)
            moves = out.moves[: out.sizes[0]]
            self._runners.apply(moves)
            is_end = moves["kind"] == Move.END.value
            if self._limits.moves_every_fix:
                believed[moves["batch_row"][~is_end & ~moves["is_delayed"]]] = True
            if is_end.any():
                trips += self._summariser.summarise(moves[is_end])
                objects.free_rows(moves["row"][is_end])
            drops.append(copied(out.drops[: out.sizes[1]]))
            diagnoses += [
                Diagnosis(objects.ids[slot], Symptom(s)) for s, slot in out.diagnoses[: out.sizes[2]].tolist()
            ]
        dropped = drops[1] if len(drops) == 2 else np.concatenate(drops)
        columns = Dropped(dropped["reason"], dropped["tag"], objects.ids[dropped["slot"]], dropped["time"])
        reports = Reports(
            self.settings,
            self._registry.store,
            objects.ids,
            self._runners.take_events(),
            trips,
            columns,
            diagnoses,
            believed,
        )
        return reports, dropped["slot"][dropped["reason"] == Drop.TRACK_LIMIT.value]
