"""Drives the compiled loop, and fetches what it stops for."""

import numpy as np

from stream_core.arrays import Array
from stream_core.catalogue import Catalogue
from stream_core.lanes import LANES
from stream_core.search.nearest import Library
from stream_core.search.sums import Sums, new_sums, slot_bytes
from stream_core.search.workspace import Shortcuts, new_workspace
from stream_core.settings import MatchSettings
from stream_core.tracking.cleaning import Move
from stream_core.tracking.events import make_room, new_outbox
from stream_core.tracking.evidence import scales_of
from stream_core.tracking.fleet import Fleet
from stream_core.tracking.pipeline import Course, Need, advance
from stream_core.tracking.verdict import new_court

# The cache of sums grows in few steps, since each step loses what it holds.
_SUMS_BYTES = 2_500_000, 10_000_000, 36_000_000


class Tracker:
    def __init__(self, settings: MatchSettings, shortcuts: Shortcuts, catalogue: Catalogue, fleet: Fleet) -> None:
        self._settings, self._catalogue, self._fleet = settings, catalogue, fleet
        self._sums = self._new_sums(_SUMS_BYTES[0])
        self._course = Course(
            report_every=settings.steps(settings.report_every),
            verdicts=settings.verdicts,
            curved=settings.curved,
            scales=scales_of(settings),
            court=new_court(settings.max_following),
            samples=np.zeros((3, LANES)),
            reached=np.zeros(settings.max_passes, np.int32),
            wanted=np.zeros(3),
        )
        self.work = new_workspace(settings, shortcuts)
        self.outbox = new_outbox(settings.k, fleet.trips)

    def apply(self, moves: Array) -> None:
        """Apply moves, adding their events to the outbox."""
        fleet, store, index = self._fleet, self._catalogue.store, self._catalogue.regions
        fleet.make_room(int(np.count_nonzero(moves["kind"] == Move.START.value)))
        self._size_sums()
        index.tidy()
        while len(moves):
            library = Library(store.arrays, index.arrays.forest, self._sums, store.longest_step)
            done, need = advance(
                moves, library, index.arrays, fleet.trips, fleet.rows, self._course, self.work, self.outbox
            )
            moves = moves[done:]
            if need == Need.ROOM:
                make_room(self.outbox)
            elif need == Need.REGION:
                index.build(self._course.wanted)

    def _size_sums(self) -> None:
        """Have a slot for each candidate of each trip, as far as the largest cache allows."""
        counts, each = self.work.counts, slot_bytes(self._settings.window_samples)
        wanted = each * self._fleet.live_trips * int(counts["bounds"][0]) // max(int(counts["searches"][0]), 1)
        size = next((size for size in _SUMS_BYTES if size >= wanted), _SUMS_BYTES[-1])
        if size // each > len(self._sums.keys):
            self._sums = self._new_sums(size)

    def _new_sums(self, size: int) -> Sums:
        window = self._settings.window_samples
        return new_sums(size // slot_bytes(window), window, self._settings.step)
