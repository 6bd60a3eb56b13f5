"""The order in which moves are applied: each object's together, and objects that are near each other in turn.

Neighbours read the same parts of the index and of the queries, which are then still in the CPU's cache.
"""

import numpy as np

from stream_core.compiled.arrays import Array, reserve
from stream_core.compiled.jit import inline, kernel
from stream_core.compiled.scalars import int64

_CELL_STEPS = 8.0
_MOVE_BITS = 18
MOST_MOVES = 1 << _MOVE_BITS


@inline
def _spread_bits(value: int) -> int:
    """Nine bits, with two zeros after each."""
    value &= 0x1FF
    value = (value | value << 16) & 0x30000FF
    value = (value | value << 8) & 0x300F00F
    value = (value | value << 4) & 0x30C30C3
    return (value | value << 2) & 0x9249249


@kernel
def _fill_keys(moves: Array, cell_size: float, first_of_slot: Array, keys: Array) -> None:
    """A key is the Z-order of the place of an object's first move, that move's number, and the move's own."""
    for number, move in enumerate(moves):
        first = first_of_slot[move.slot]
        if first < number and moves[first].slot == move.slot:
            keys[number] = keys[first] + number - first
            continue
        first_of_slot[move.slot], place = number, 0
        for axis in range(3):
            place |= _spread_bits(int64(move.position[axis] / cell_size)) << axis
        keys[number] = (place << _MOVE_BITS | number) << _MOVE_BITS | number


class MoveOrder:
    def __init__(self, step: float) -> None:
        self._cell_size = _CELL_STEPS * step
        self._first_of_slot = np.zeros(0, np.int32)  # never cleared, since a stale entry is recognised

    def of(self, moves: Array, slots: int) -> Array:
        """The numbers of up to MOST_MOVES moves, in the order in which to apply them."""
        reserve(self._first_of_slot, slots)
        keys = np.empty(len(moves), np.int64)
        _fill_keys(moves, self._cell_size, self._first_of_slot, keys)
        keys.sort()
        return keys & (MOST_MOVES - 1)


def cut_between_objects(moves: Array, order: Array, count: int) -> list[Array]:
    """`order` in up to `count` parts. They get ever shorter, so that threads which take them in turn end together."""
    firsts = np.flatnonzero(np.diff(moves["slot"][order])) + 1
    parts_left = np.ceil(count * np.sqrt(1 - firsts / len(order)))
    return np.split(order, firsts[np.diff(parts_left, prepend=count) < 0])
