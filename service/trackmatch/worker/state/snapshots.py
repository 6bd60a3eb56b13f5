"""What trips' records were before a transaction changed them, which is what their log has."""

import numpy as np

from stream_core.compiled.arrays import Array, enlarged, reserve
from stream_core.compiled.jit import kernel
from stream_core.compiled.lanes import HALF, load_half, store
from stream_core.state.parts import RecordParts


@kernel
def _copy_parts(parts: RecordParts, target: Array, starts: Array) -> None:
    for number in range(len(starts)):
        for field in range(len(parts.tables)):
            table, first, at = parts.tables[field], parts.starts[number, field], starts[number, field]
            size = parts.sizes[number, field]
            for word in range(0, size - HALF + 1, HALF):
                store(target, at + word, load_half(table, first + word))
            for word in range(size - size % HALF, size):
                target[at + word] = table[first + word]


class Snapshots:
    """By slot. One that has none has a record of zeros."""

    def __init__(self, fields: int) -> None:
        self._words, self._starts = np.zeros(0, np.uint64), np.zeros((1, fields), np.int64)
        self._sizes = self._starts.copy()  # row 0 of these two stands for zeros
        self._rows = np.zeros(0, np.int32)  # by slot
        self._used_words, self._used_rows = 0, 1

    def reserve(self, slots: int) -> None:
        reserve(self._rows, slots)

    def take(self, slots: Array, parts: RecordParts) -> None:
        starts = (self._used_words + parts.sizes.cumsum()).reshape(parts.sizes.shape) - parts.sizes
        rows = np.arange(self._used_rows, self._used_rows + len(slots))
        self._used_words, self._used_rows = self._used_words + int(parts.sizes.sum()), self._used_rows + len(slots)
        self._words = enlarged(self._words, self._used_words)
        self._starts, self._sizes = enlarged(self._starts, self._used_rows), enlarged(self._sizes, self._used_rows)
        _copy_parts(parts, self._words, starts)
        self._rows[slots], self._starts[rows], self._sizes[rows] = rows, starts, parts.sizes

    def of(self, slots: Array) -> RecordParts:
        rows = self._rows[slots]
        return RecordParts((self._words,) * self._sizes.shape[1], self._starts[rows], self._sizes[rows])

    def drop(self, slots: Array) -> None:
        self._rows[slots] = 0

    def clear(self) -> None:
        self._rows[:] = 0
        self._used_words, self._used_rows = 0, 1
