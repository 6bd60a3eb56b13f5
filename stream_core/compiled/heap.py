"""A min-heap in an int64 array. Each element packs a float32 key, never negative, above a 32-bit item."""

import numpy as np

from stream_core.compiled.arrays import Array
from stream_core.compiled.jit import inline


@inline
def push(heap: Array, size: int, key: float, item: int) -> int:
    """Add an item and return the new size."""
    packed = np.int64(np.float32(key).view(np.int32)) << 32 | item
    at = size
    while at > 0 and heap[(at - 1) >> 1] > packed:
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at] = packed
    return size + 1


@inline
def least_key(heap: Array) -> float:
    return np.int32(heap[0] >> 32).view(np.float32)  # type: ignore[return-value]


@inline
def least_item(heap: Array) -> int:
    return int(heap[0] & 0xFFFFFFFF)


@inline
def pop(heap: Array, size: int) -> tuple[int, int]:
    """Remove the item with the least key. Return it and the new size."""
    item, size = least_item(heap), size - 1
    moving, at, child = heap[size], 0, 1
    while child < size:
        child += heap[child + 1] < heap[child]
        if moving <= heap[child]:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = moving
    return item, size
