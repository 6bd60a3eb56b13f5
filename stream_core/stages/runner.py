"""Drives the compiled loop, and fetches what it stops for."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from threading import serialize_iterator
from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, reserve
from stream_core.compiled.lanes import LANES
from stream_core.index.tree import TREE
from stream_core.search.live.ablation import Ablation
from stream_core.search.live.nearest import SearchIndex
from stream_core.search.live.sums import Sums, new_sums, slot_bytes
from stream_core.search.live.workspace import new_workspace
from stream_core.search.registry import QueryRegistry
from stream_core.settings import MatchSettings
from stream_core.stages.events import Events, make_room, new_event_buffer, take_events
from stream_core.stages.loop import LoopContext, LoopTables, Need, advance
from stream_core.stages.move_order import MoveOrder, cut_between_objects
from stream_core.stages.tolerances import tolerances_of
from stream_core.stages.track import Sampler, rebuild_rings
from stream_core.stages.verdict import new_verdict_memory
from stream_core.state.objects import ObjectTable
from stream_core.state.records import CANDIDATE

# The cache of sums grows in few steps, since each step loses what it holds.
_SUMS_BYTES = 2_500_000, 10_000_000, 36_000_000
_PARTS_PER_THREAD, _MOVES_PER_PART = 48, 32


class _Unfinished(NamedTuple):
    order: Array  # the moves that are left of a part
    wanted: Array | None  # a point whose region they wait for


class LoopRunner:
    """Owns all the working memory of the loop. It only reads the index, so several can run at once."""

    def __init__(
        self,
        settings: MatchSettings,
        registry: QueryRegistry,
        objects: ObjectTable,
        places_every_fix: bool,
        number: int,
    ) -> None:
        self._settings, self._registry, self._objects = settings, registry, objects
        self._sums = self._new_sums(_SUMS_BYTES[0])
        self._context = LoopContext(
            report_every=settings.steps(settings.report_every),
            verdicts=settings.verdicts,
            places_every_fix=places_every_fix,
            tolerances=tolerances_of(settings, places_every_fix),
            sampler=Sampler(settings.step, settings.curved, np.zeros((3, LANES))),
            verdict=new_verdict_memory(settings.max_following),
            spares=np.zeros(2, CANDIDATE),
            reached=np.zeros(settings.max_following + settings.max_passes, np.int32),
            best=np.zeros(settings.k, np.int64),
            empty_tree=np.zeros(1, TREE),
            serial=np.array([number << 48]),  # a trip may go on in another runner, so no two give the same serial
            wanted=np.zeros(3),
        )
        self.work = new_workspace(settings, Ablation())
        self.buffer = new_event_buffer(settings.k, objects.pool.most)
        self._pool_share = objects.pool.new_share()

    def ablate(self, ablation: Ablation) -> None:
        """Turn off some of the search's ways of saving work, to measure or test what they do."""
        self.work = new_workspace(self._settings, ablation)

    def apply(self, moves: Array, parts: Iterator[Array]) -> list[_Unfinished]:
        """Apply parts of the moves, with events to the buffer, until none is left or the pool's share is used up."""
        objects, store, regions = self._objects, self._registry.store, self._registry.regions
        self._size_sums()
        for table in (self.work.best, self._context.verdict.marks):
            reserve(table, len(store.names))
        reserve(self.work.frontier, regions.widest_walk + 1)
        index = SearchIndex(store.arrays, regions.arrays.forest, self._sums, store.longest_step)
        tables = LoopTables(index, regions.arrays, objects.records, objects.plans, objects.trips, self._pool_share)
        unfinished = []
        for order in parts:
            while True:
                done, need = advance(moves, order, tables, self._context, self.work, self.buffer)
                order = order[done:]
                if need != Need.ROOM:
                    break
                make_room(self.buffer)
            if len(order):
                unfinished.append(_Unfinished(order, self._context.wanted.copy() if need == Need.REGION else None))
            if need == Need.POOL:  # taking all that is left stops the other threads too, so that it is refilled soon
                unfinished += [_Unfinished(rest, None) for rest in parts]
        return unfinished

    def rebuild_rings(self, rows: Array) -> None:
        trips = self._objects.trips
        rebuild_rings(trips.state, trips.vertices, trips.ring, rows, self._context.sampler)

    def _size_sums(self) -> None:
        """Have a slot for each candidate of each track that searches, as far as the largest cache allows."""
        counts, each = self.work.counts, slot_bytes(self._settings.window_samples)
        wanted = each * self.work.tracks_searching[0] * counts["bounds"][0] / max(counts["searches"][0], 1)
        size = next((size for size in _SUMS_BYTES if size >= wanted), _SUMS_BYTES[-1])
        if size // each > len(self._sums.keys):
            self._sums = self._new_sums(size)

    def _new_sums(self, size: int) -> Sums:
        window = self._settings.window_samples
        return new_sums(size // slot_bytes(window), window, self._settings.step)


class LoopRunners:
    """Shares the moves out in parts. Each object is in one part, so no result depends on the number of threads."""

    def __init__(
        self,
        settings: MatchSettings,
        registry: QueryRegistry,
        objects: ObjectTable,
        places_every_fix: bool,
        threads: int,
    ) -> None:
        self.each = [LoopRunner(settings, registry, objects, places_every_fix, number) for number in range(threads)]
        self._regions, self._objects, self._order = registry.regions, objects, MoveOrder(settings.step)
        self._threads = ThreadPoolExecutor(threads - 1, "matcher") if threads > 1 else None

    def apply(self, moves: Array) -> None:
        self._regions.tidy()
        order, threads = self._order.of(moves, len(self._objects.ids)), self._threads
        while len(order):
            self._objects.pool.refill_shares()
            count = min(_PARTS_PER_THREAD * len(self.each), 1 + len(order) // _MOVES_PER_PART)
            parts = cut_between_objects(moves, order, count) if threads else [order]
            waiting, helpers = serialize_iterator(parts), self.each[1 : len(parts)]
            others = [threads.submit(helper.apply, moves, waiting) for helper in helpers] if threads else []
            try:
                unfinished = self.each[0].apply(moves, waiting)
            finally:
                wait(others)  # the index may change only once all threads have stopped
            unfinished += [*other.result() for other in others]
            for part in unfinished:
                if part.wanted is not None:
                    self._regions.build(part.wanted)
            order = np.concatenate([order[:0], *(part.order for part in unfinished)])

    def take_events(self) -> Events:
        return take_events([runner.buffer for runner in self.each])
