"""DTW between many pairs of stored trajectories: the full matrix, and the pairs within a distance.

The sixteen lanes hold sixteen different trajectories here, so one pass over the band gives sixteen costs.
`stored` is [slot, axis, point], and is only read.
"""

from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Floats, aligned_zeros
from stream_core.compiled.jit import inline, kernel, stage
from stream_core.compiled.lanes import LANES, Lanes, as_lanes, bits, lane, load, minimum, root, store
from stream_core.compiled.vectors import point_at, squared_distance
from stream_core.search.whole.band_envelope import cost_bound
from stream_core.search.whole.search import SearchMemory, load_query, unrotated_envelope
from stream_core.search.whole.sketches import Pages, page_bounds, sketch_bounds


class BlockMemory(NamedTuple):
    block: Floats  # [point, axis, lane]
    costs: Floats  # [j + 1, lane] is cost(i, j) for the latest i


def new_block_memory(length: int) -> BlockMemory:
    return BlockMemory(aligned_zeros((length, 3, LANES), np.float64), aligned_zeros((length + 1, LANES), np.float64))


@inline
def _fill_lane(block: Floats, number: int, trajectory: Floats) -> None:
    for point in range(len(block)):
        block[point, 0, number], block[point, 1, number], block[point, 2, number] = point_at(trajectory, point)


@stage
def _block_distances(memory: BlockMemory, query: Floats, band: int) -> Lanes:
    """The DTW distance from the query to the trajectory in each lane of the block."""
    block, costs, length = memory.block, memory.costs, len(memory.block)
    for j in range(length + 1):
        store(costs, (j, 0), np.inf)
    for i in range(length):
        point, first = point_at(query, i), max(i - band, 0)
        left = as_lanes(np.inf, np.float64)
        diagonal = load(costs, (first, 0)) if i else as_lanes(0.0, np.float64)
        for j in range(first, min(i + band + 1, length)):
            up, others = (
                load(costs, (j + 1, 0)),
                (load(block, (j, 0, 0)), load(block, (j, 1, 0)), load(block, (j, 2, 0))),
            )
            left = squared_distance(others, point) + minimum(minimum(diagonal, up), left)
            store(costs, (j + 1, 0), left)
            diagonal = up
    return root(load(costs, (length, 0)))


@kernel
def fill_matrix(memory: BlockMemory, stored: Floats, slots: Array, first: int, band: int, matrix: Floats) -> None:
    """Fill in the distances between sixteen of `slots`, from `first` on, and all that come before them."""
    count = min(len(slots) - first, LANES)
    for number in range(count):
        _fill_lane(memory.block, number, stored[slots[first + number]])
    for row in range(first + count):
        distances = _block_distances(memory, stored[slots[row]], band)
        for number in range(count):
            matrix[row, first + number] = matrix[first + number, row] = lane(distances, number)


@stage
def _candidates(work: SearchMemory, stored: Floats, pages: Pages, places: Array, own: int, limit: float) -> int:
    """List in `work.queue` the slots placed after `own` whose bounds are within the limit, and return how many."""
    load_query(work, stored[own])
    rows, count = unrotated_envelope(work, pages), 0
    for group in range(len(pages.boxes)):
        of_pages = page_bounds(pages, group, work.query_boxes)
        if not bits(of_pages <= limit):
            continue
        for page in range(group * LANES, (group + 1) * LANES):
            for first in range(0, pages.sizes[page] if lane(of_pages, page % LANES) <= limit else 0, LANES):
                bounds = sketch_bounds(pages, page, first, work.query_boxes)
                for place in range(min(pages.sizes[page] - first, LANES)):
                    slot = pages.slots[page, first + place]
                    is_likely = places[slot] > places[own] and lane(bounds, place) <= limit
                    if is_likely and cost_bound(work.keogh, rows, stored[slot]) <= limit:
                        work.queue[count] = slot
                        count += 1
    return count


@kernel
def later_within(
    work: SearchMemory, memory: BlockMemory, stored: Floats, pages: Pages, places: Array, own: int, distance: float
) -> int:
    """Find the slots that have a higher place than `own` and are within `distance` of it. Return how many.

    They are left in `work.found`, whose `cost` is here the distance itself.
    """
    # The margin covers the rounding of the bounds; the exact test is on the distance.
    count, found = _candidates(work, stored, pages, places, own, distance * distance * (1 + 1e-6)), 0
    for first in range(0, count, LANES):
        for number in range(min(count - first, LANES)):
            _fill_lane(memory.block, number, stored[work.queue[first + number]])
        distances = _block_distances(memory, stored[own], work.keogh.band)
        for number in range(min(count - first, LANES)):
            if lane(distances, number) <= distance:
                work.found[found].cost, work.found[found].slot = lane(distances, number), work.queue[first + number]
                found += 1
    return found
