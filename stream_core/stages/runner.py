"""Drives the compiled loop, and fetches what it stops for."""

import numpy as np

from stream_core.compiled.arrays import Array
from stream_core.compiled.lanes import LANES
from stream_core.search.live.nearest import SearchIndex
from stream_core.search.live.sums import Sums, new_sums, slot_bytes
from stream_core.search.live.workspace import Ablation, new_workspace
from stream_core.search.registry import QueryRegistry
from stream_core.settings import MatchSettings
from stream_core.stages.cleaning import Move
from stream_core.stages.events import make_room, new_event_buffer
from stream_core.stages.evidence import tolerances_of
from stream_core.stages.loop import LoopContext, Need, advance
from stream_core.stages.verdict import new_verdict_scratch
from stream_core.state.objects import ObjectTable

# The cache of sums grows in few steps, since each step loses what it holds.
_SUMS_BYTES = 2_500_000, 10_000_000, 36_000_000


class LoopRunner:
    def __init__(
        self, settings: MatchSettings, ablation: Ablation, registry: QueryRegistry, objects: ObjectTable
    ) -> None:
        self._settings, self._registry, self._objects = settings, registry, objects
        self._sums = self._new_sums(_SUMS_BYTES[0])
        self._context = LoopContext(
            report_every=settings.steps(settings.report_every),
            verdicts=settings.verdicts,
            curved=settings.curved,
            tolerances=tolerances_of(settings),
            scratch=new_verdict_scratch(settings.max_following),
            samples=np.zeros((3, LANES)),
            reached=np.zeros(settings.max_passes, np.int32),
            wanted=np.zeros(3),
        )
        self.work = new_workspace(settings, ablation)
        self.buffer = new_event_buffer(settings.k, objects.trips)

    def apply(self, moves: Array) -> None:
        """Apply moves, adding their events to the outbox."""
        objects, store, regions = self._objects, self._registry.store, self._registry.regions
        objects.make_room(int(np.count_nonzero(moves["kind"] == Move.START.value)))
        self._size_sums()
        regions.tidy()
        while len(moves):
            index = SearchIndex(store.arrays, regions.arrays.forest, self._sums, store.longest_step)
            done, need = advance(
                moves, index, regions.arrays, objects.trips, objects.rows, self._context, self.work, self.buffer
            )
            moves = moves[done:]
            if need == Need.ROOM:
                make_room(self.buffer)
            elif need == Need.REGION:
                regions.build(self._context.wanted)

    def _size_sums(self) -> None:
        """Have a slot for each candidate of each trip, as far as the largest cache allows."""
        counts, each = self.work.counts, slot_bytes(self._settings.window_samples)
        wanted = each * self._objects.live_trips * int(counts["bounds"][0]) // max(int(counts["searches"][0]), 1)
        size = next((size for size in _SUMS_BYTES if size >= wanted), _SUMS_BYTES[-1])
        if size // each > len(self._sums.keys):
            self._sums = self._new_sums(size)

    def _new_sums(self, size: int) -> Sums:
        window = self._settings.window_samples
        return new_sums(size // slot_bytes(window), window, self._settings.step)
