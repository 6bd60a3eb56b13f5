"""The DTW of one trajectory against a block of eight or sixteen others, one in each lane, in one pass over the band."""

from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Floats, aligned_zeros
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.lanes import Lanes, bits, load_like, minimum, store
from stream_core.compiled.vectors import point_at, squared_distance

_ROWS_BETWEEN_CHECKS = 16


class BlockMemory(NamedTuple):
    block: Floats  # [point, axis, lane]
    costs: Floats  # [j + 1, lane] is cost(i, j) for the latest i


def new_block_memory(length: int, lanes: int) -> BlockMemory:
    return BlockMemory(aligned_zeros((length, 3, lanes), np.float64), aligned_zeros((length + 1, lanes), np.float64))


@inline
def fill_lane(block: Floats, number: int, trajectory: Floats) -> None:
    for point in range(len(block)):
        block[point, 0, number], block[point, 1, number], block[point, 2, number] = point_at(trajectory, point)


@stage
def block_costs(memory: BlockMemory, query: Floats, band: int, budget: Lanes) -> Lanes:
    """Each lane's cost. As soon as every lane is sure to exceed its `budget`, all are abandoned and infinite."""
    block, costs, length = memory.block, memory.costs, len(memory.block)
    zeros = load_like(block, (0, 0, 0), budget) * 0.0
    for j in range(length + 1):
        store(costs, (j, 0), zeros + np.inf)
    for i in range(length):
        point, first, end = point_at(query, i), max(i - band, 0), min(i + band + 1, length)
        left, diagonal = zeros + np.inf, load_like(costs, (first, 0), budget) if i else zeros
        for j in range(first, end):
            x, y = load_like(block, (j, 0, 0), budget), load_like(block, (j, 1, 0), budget)
            squared = squared_distance((x, y, load_like(block, (j, 2, 0), budget)), point)
            up = load_like(costs, (j + 1, 0), budget)
            left, diagonal = squared + minimum(minimum(diagonal, up), left), up
            store(costs, (j + 1, 0), left)
        if i % _ROWS_BETWEEN_CHECKS == _ROWS_BETWEEN_CHECKS - 1:
            for j in range(first, end):
                left = minimum(load_like(costs, (j + 1, 0), budget), left)
            if not bits(left <= budget):
                return zeros + np.inf
    return load_like(costs, (length, 0), budget)
