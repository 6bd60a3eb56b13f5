"""DTW between many pairs of stored trajectories: the full matrix, and the pairs within a distance.

`stored` is [slot, axis, point], and is only read.
"""

import numpy as np

from stream_core.compiled.arrays import Array, Floats
from stream_core.compiled.jit import kernel, stage
from stream_core.compiled.lanes import LANES, as_lanes, bits, lane, root
from stream_core.search.whole.band_envelope import cost_bound
from stream_core.search.whole.block_dtw import BlockMemory, block_costs, fill_lane
from stream_core.search.whole.search import SearchMemory, load_query, unrotated_envelope
from stream_core.search.whole.sketches import Pages, page_bounds, sketch_bounds


@kernel
def fill_matrix(memory: BlockMemory, stored: Floats, slots: Array, first: int, band: int, matrix: Floats) -> None:
    """Fill in the distances between sixteen of `slots`, from `first` on, and all that come before them."""
    count = min(len(slots) - first, LANES)
    for number in range(count):
        fill_lane(memory.block, number, stored[slots[first + number]])
    for row in range(first + count):
        distances = root(block_costs(memory, stored[slots[row]], band, as_lanes(np.inf, np.float64)))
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
    limit = distance * distance * (1 + 1e-6)
    count, found = _candidates(work, stored, pages, places, own, limit), 0
    for first in range(0, count, LANES):
        for number in range(min(count - first, LANES)):
            fill_lane(memory.block, number, stored[work.queue[first + number]])
        distances = root(block_costs(memory, stored[own], work.keogh.band, as_lanes(limit, np.float64)))
        for number in range(min(count - first, LANES)):
            if lane(distances, number) <= distance:
                work.found[found].cost, work.found[found].slot = lane(distances, number), work.queue[first + number]
                found += 1
    return found
