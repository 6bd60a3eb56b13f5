"""Which objects a worker holds, on which partition each one lives, and how long each has been silent.

A track belongs to an id and a partition together. An id that arrives on two partitions is two tracks, whether one
worker holds both or not, so that what is published never depends on how the partitions are shared out.
"""

from itertools import repeat

import numpy as np

from stream_core.compiled.arrays import Array, reserve
from trackmatch.worker.processing.batch import MAX_PARTITIONS

NO_SLOT = -1
_ALIAS = "\ud800"  # no decoded text can hold a lone surrogate


def id_of(name: str) -> str:
    """The id of the object that the matcher knows by this name."""
    return name.partition(_ALIAS)[0]


class ObjectOwners:
    """Gives each object a slot, which is a small number, and a name for the matcher, which is nearly always its id."""

    def __init__(self) -> None:
        self.names = np.zeros(1, object)
        self.has_aliases = False
        self.splits = 0
        self._slots: dict[str, int] = {}
        self._free: list[int] = []
        self._homes = np.zeros(1, np.int64)  # partition + 1, and 0 in a free slot, as the last always is
        self._heard = np.zeros(1)
        self._has_ended = np.zeros(1, bool)
        self._clocks = np.zeros(MAX_PARTITIONS + 1)  # by home: seconds spent caught up

    def place(self, ids: list[str], partitions: Array, limit: float) -> Array:
        """The slot of each id, which is NO_SLOT for a new one once there are `limit` objects. All count as heard."""
        slots = np.fromiter(map(self._slots.get, ids, repeat(NO_SLOT)), np.int64, len(ids))
        strangers = np.flatnonzero(self._homes[slots] != partitions + 1)
        for row, partition in zip(strangers.tolist(), partitions[strangers].tolist(), strict=True):
            slots[row] = self._place_stranger(ids[row], partition, limit)
        self._heard[slots], self._has_ended[slots] = self._clocks[partitions + 1], False
        return slots

    def partitions(self, slots: Array) -> Array:
        return np.asarray(self._homes[slots] - 1)

    def partition_of(self, name: str) -> int | None:
        return int(self._homes[self._slots[name]]) - 1 if name in self._slots else None

    def slots_on(self, partition: int) -> Array:
        return np.flatnonzero(self._homes == partition + 1)

    def pass_time(self, partitions: list[int], seconds: float) -> None:
        self._clocks[np.array(partitions, np.int64) + 1] += seconds

    def newly_silent(self, seconds: float) -> Array:
        """The slots that have been silent for this long, each once for one silence."""
        slots = self.silent(seconds)
        slots = slots[~self._has_ended[slots]]
        self._has_ended[slots] = True
        return slots

    def silent(self, seconds: float) -> Array:
        return np.flatnonzero((self._homes > 0) & (self._clocks[self._homes] - self._heard >= seconds))

    def remove(self, slots: Array) -> None:
        for name in self.names[slots]:
            del self._slots[name]
        self.names[slots], self._homes[slots] = None, 0
        self._free += slots.tolist()

    def _place_stranger(self, name: str, partition: int, limit: float) -> int:
        home, alias = self.partition_of(name), f"{name}{_ALIAS}{partition}"
        if home == partition or alias in self._slots:
            return self._slots[name if home == partition else alias]
        if len(self._slots) >= limit:
            return NO_SLOT
        if home is not None:
            name, self.has_aliases = alias, True
            self.splits += 1
        slot = self._slots[name] = self._free.pop() if self._free else len(self._slots)
        for column in (self.names, self._homes, self._heard, self._has_ended):
            reserve(column, slot + 2)
        self.names[slot], self._homes[slot] = name, partition + 1
        return slot
