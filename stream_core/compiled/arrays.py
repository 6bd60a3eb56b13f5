"""Array types, and the ways in which the core allocates them."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float64]
type Record = Any  # one element of a structured array; compiled code reads its fields as attributes

CACHE_LINE = 64


def record(**fields: DTypeLike) -> np.dtype[np.void]:
    """A structured dtype with these fields, aligned as in C."""
    return np.dtype(list(fields.items()), align=True)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line, so that no vector in them lies across two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    skip = -memory.ctypes.data % CACHE_LINE
    return memory[skip : skip + size].view(dtype).reshape(shape)


def raw(table: Array) -> Array:
    """The same memory with records as plain bytes, which numpy copies many times faster than field by field."""
    return table.view(f"V{table.dtype.itemsize}") if table.dtype.names else table


def copied(table: Array) -> Array:
    return raw(table).copy().view(table.dtype)


def enlarged(table: Array, rows: int) -> Array:
    """`table`, or an aligned copy with room to spare if it has fewer than `rows` rows.

    This suits large tables that are read at random: numpy asks for huge pages only when it allocates afresh.
    """
    if rows <= len(table):
        return table
    larger = aligned_zeros((2 * rows, *table.shape[1:]), table.dtype)
    larger[: len(table)] = table
    return larger


def reserve(table: Array, rows: int) -> None:
    """Grow `table` in place, with zeros, to at least `rows` rows. Views of it must not outlive this call.

    The allocator remaps a large block instead of copying it, so small steps are cheap and little is held spare.
    """
    if rows > len(table):
        table.resize((rows + rows // 32 + 16, *table.shape[1:]), refcheck=False)
