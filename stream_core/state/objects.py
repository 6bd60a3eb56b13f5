"""The one table from object ids to slots, and the trips that those objects have under way."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, raw, reserve
from stream_core.settings import MatchSettings
from stream_core.state.candidate_pool import CandidatePool
from stream_core.state.records import OBJECT
from stream_core.state.trips import NO_TRIP, new_rows, new_trips, take_rows


class Slots(NamedTuple):
    """Objects named by their slots. The matcher takes these in place of ids, which spares it looking them up again."""

    numbers: Array


class ObjectTable(dict[str, int]):
    """Maps ids to slots, which are small numbers that are used again. Looking up a new id gives it one.

    An object outlives its trips, in a few hundred bytes, so that stale fixes are recognised.
    """

    def __init__(self, settings: MatchSettings, first_plan_link: Callable[[str], int]) -> None:
        self.ids = np.zeros(0, object)  # by slot, as are the next two; None in a free one
        self.records = np.zeros(0, OBJECT)
        self.plans = np.zeros(0, np.int32)  # the first link of the object's list of plans
        self.trips = new_trips(settings)
        self.pool = CandidatePool(self.trips, (settings.max_following + settings.max_passes) * settings.verdicts)
        self.rows = new_rows()
        self.size = 0  # slots in use
        self._first_plan_link = first_plan_link
        self._free: list[int] = []
        self._extras = defaultdict[str, list[int]](list)

    def __missing__(self, name: str) -> int:
        if not isinstance(name, str):
            raise TypeError(f"an id must be a str, not {type(name).__name__}")
        slot = self[name] = self._new_slot(name)
        return slot

    def slots(self, ids: Sequence[str] | Slots) -> Array:
        """The slot of each id, new or not."""
        if isinstance(ids, Slots):
            return np.asarray(ids.numbers, np.int32)
        # itemgetter looks all of them up in one call, but gives a tuple only for two or more.
        found = itemgetter(*ids)(self) if len(ids) > 1 else map(self.__getitem__, ids)
        return np.fromiter(found, np.int32, len(ids))

    def extra_slot(self, name: str) -> int:
        """A further object with an id that is taken. It can be reached by its slot only."""
        self._extras[name].append(slot := self._new_slot(name))
        return slot

    def known(self, ids: Iterable[str] | Slots) -> Array:
        """The slots of those ids that have one, each once."""
        if isinstance(ids, Slots):
            return self.slots(ids)
        return np.array([self[name] for name in dict.fromkeys(ids) if name in self], np.int32)

    def all_slots(self) -> Array:
        return np.array([*self.values(), *(slot for slots in self._extras.values() for slot in slots)], np.int32)

    def blank(self, slots: Array) -> Array:
        """Those of the slots, each once, whose objects have no trip and have had none."""
        slots = np.unique(slots)
        return np.asarray(slots[(self.rows.of_object[slots] == NO_TRIP) & ~self.records["has_settled"][slots]])

    def set_plans(self, name: str, first_link: int) -> None:
        if name in self:
            self.plans[self[name]] = first_link
        if name in self._extras:
            self.plans[self._extras[name]] = first_link

    @property
    def live_trips(self) -> int:
        return int(self.rows.tally["live"][0])

    def live_rows(self) -> Array:
        rows = self.rows.of_object[: self.size + len(self._free)]
        return np.asarray(rows[rows != NO_TRIP])

    def add_rows(self, count: int) -> None:
        """Have at least this many vacant rows for trips."""
        before = len(self.trips.state)
        if (missing := count - int(self.rows.tally["vacant"][0])) > 0:
            for table in (*self.trips, self.rows.vacant):
                reserve(table, before + missing)
            self._vacate(np.arange(before, len(self.trips.state))[::-1])

    def occupy(self, slots: Array) -> Array:
        """Give these objects a row each, and return the rows."""
        self.add_rows(len(slots))
        take_rows(self.rows, slots)
        return np.asarray(self.rows.of_object[slots])

    def free_rows(self, rows: Array) -> None:
        """Wipe the rows of ended trips, since a row is saved whole and its next trip is another object's."""
        if len(rows):
            for table in self.trips:
                raw(table)[rows] = raw(np.zeros(1, table.dtype))[0]
            self._vacate(rows)

    def clear_slots(self, slots: Array) -> None:
        """Drop all that is known of these objects, but keep their slots."""
        rows = self.rows.of_object[slots]
        self.free_rows(rows[rows != NO_TRIP])
        self.rows.tally["live"] -= np.count_nonzero(rows != NO_TRIP)
        self.rows.of_object[slots], raw(self.records)[slots] = NO_TRIP, raw(np.zeros(1, OBJECT))

    def forget(self, slots: Array) -> None:
        self.clear_slots(slots)
        for slot, name in zip(slots.tolist(), self.ids[slots].tolist(), strict=True):
            if self.get(name) == slot:
                del self[name]
                continue
            self._extras[name].remove(slot)
            if not self._extras[name]:
                del self._extras[name]
        self._free += slots.tolist()
        self.ids[slots], self.size = None, self.size - len(slots)

    def _new_slot(self, name: str) -> int:
        slot, self.size = self._free.pop() if self._free else self.size, self.size + 1
        if slot >= len(self.ids):
            for table in (self.ids, self.records, self.plans, self.rows.of_object):
                reserve(table, slot + 1)
        self.ids[slot], self.plans[slot], self.rows.of_object[slot] = name, self._first_plan_link(name), NO_TRIP
        return slot

    def _vacate(self, rows: Array) -> None:
        self.rows.vacant[self.rows.tally["vacant"][0] :][: len(rows)] = rows
        self.rows.tally["vacant"] += len(rows)
