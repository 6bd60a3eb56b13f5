"""On which partition each of the matcher's objects lives, and how long each has been silent.

A track belongs to an id and a partition together. An id that arrives on two partitions is two tracks, whether one
worker holds both or not, so that what is published never depends on how the partitions are shared out.
"""

import numpy as np

from stream_core.compiled.arrays import Array, reserve
from stream_core.state.objects import ObjectTable
from trackmatch.worker.processing.batch import MAX_PARTITIONS


class ObjectOwners:
    """Columns beside the matcher's table of objects, by the same slots."""

    def __init__(self, objects: ObjectTable) -> None:
        self.splits = 0
        self._objects = objects
        self._extras: dict[tuple[str, int], int] = {}  # the slot of an id on a further partition
        self._homes = np.zeros(0, np.int16)  # partition + 1, and 0 in a free slot
        self._heard = np.zeros(0)
        self._has_ended = np.zeros(0, bool)
        self._clocks = np.zeros(MAX_PARTITIONS + 1)  # by home: seconds spent caught up

    def place(self, ids: list[str], partitions: Array) -> Array:
        """The slot of each id on its partition, new or not. All count as heard."""
        slots, homes = self._objects.slots(ids), partitions + 1
        self._grow()
        if self._extras or (self._homes[slots] != homes).any():
            self._place_strangers(ids, slots, homes)
        self._heard[slots], self._has_ended[slots] = self._clocks[homes], False
        return slots

    def partitions(self, slots: Array) -> Array:
        return self._homes[slots].astype(np.int64) - 1

    def partition_of(self, name: str) -> int | None:
        return int(self._homes[self._objects[name]]) - 1 if name in self._objects else None

    def slots_on(self, partition: int) -> Array:
        return np.flatnonzero(self._homes == partition + 1)

    def pass_time(self, partitions: list[int], seconds: float) -> None:
        self._clocks[np.array(partitions, np.int64) + 1] += seconds

    def newly_silent(self, seconds: float, most: int | None = None) -> Array:
        """The slots that have been silent for this long, each once for one silence."""
        slots = self.silent(seconds)
        slots = slots[~self._has_ended[slots]][:most]
        self._has_ended[slots] = True
        return slots

    def silent(self, seconds: float) -> Array:
        return np.flatnonzero((self._homes > 0) & (self._clocks[self._homes] - self._heard >= seconds))

    def remove(self, slots: Array) -> None:
        """Forget these objects, here and in the matcher."""
        if self._extras:
            gone = set(slots.tolist())
            self._extras = {key: slot for key, slot in self._extras.items() if slot not in gone}
        self._homes[slots] = 0
        self._objects.forget(slots)

    def _grow(self) -> None:
        for column in (self._homes, self._heard, self._has_ended):
            reserve(column, len(self._objects.ids))

    def _place_strangers(self, ids: list[str], slots: Array, homes: Array) -> None:
        """Give new objects their home, and change the slots of ids that are at home on another partition."""
        named = slots.copy()
        for row in np.flatnonzero(self._homes[slots] != homes).tolist() if self._extras else ():
            slots[row] = self._extras.get((ids[row], int(homes[row])), slots[row])
        new = np.flatnonzero(self._homes[slots] == 0)[::-1]
        self._homes[slots[new]] = homes[new]
        for row in np.flatnonzero(self._homes[slots] != homes).tolist():
            if (key := (ids[row], int(homes[row]))) not in self._extras:
                self._extras[key], self.splits = self._objects.extra_slot(ids[row]), self.splits + 1
                self._grow()
                self._homes[self._extras[key]] = homes[row]
            slots[row] = self._extras[key]
        self._objects.forget(np.unique(named[self._homes[named] == 0]))
