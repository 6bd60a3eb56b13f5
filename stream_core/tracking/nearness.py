"""How far a position is from a query's line, and where along it."""

import numpy as np

from stream_core.arrays import Record
from stream_core.index.queries import Queries, load_samples
from stream_core.jit import inline
from stream_core.lanes import LANES, as_lanes, lane_numbers, least, where
from stream_core.vectors import Point, minus, narrowed, project


@inline
def nearest_on(queries: Queries, query: Record, point: Point, low: int, high: int) -> tuple[float, float]:
    """The squared distance to the query between samples `low` and `high`, and the offset of that spot in steps."""
    low, high = max(low, 0), min(high, query.count - 1)
    best, offsets = as_lanes(np.inf, np.float32), as_lanes(0.0, np.float32)
    for first in range(low, high, LANES):
        start = narrowed(minus(point, load_samples(queries, query, first)))
        end = narrowed(minus(point, load_samples(queries, query, first + 1)))
        squared, share = project(start, minus(start, end))
        is_better = (squared < best) & (lane_numbers(np.int32) < high - first)
        best, offsets = where(is_better, squared, best), where(is_better, share + (first - low), offsets)
    squared = least(best)
    return squared, low + least(where(best <= squared, offsets + lane_numbers(np.float32), np.inf))
