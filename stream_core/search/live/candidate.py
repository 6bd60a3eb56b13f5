"""The three measures of a candidate's sixteen stretches, from cheapest to dearest: end points, LB_Rotation, DTW."""

import numpy as np

from stream_core.compiled.arrays import Array, Record
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.lanes import (
    HALF,
    LANES,
    Lanes,
    as_half,
    as_lanes,
    bits,
    first_lane,
    lane,
    lane_numbers,
    least,
    least_lane,
    load,
    load_half,
    root,
    store,
    where,
)
from stream_core.compiled.vectors import as_point, distance, dot, minus, point_at, squared_distance, store_points
from stream_core.geometry.dtw import DtwMemory, banded_dtw
from stream_core.geometry.end_points import SAFETY
from stream_core.index.queries import NEAR_STEPS, Queries, load_samples, offsets_from, sample_at
from stream_core.search.live.ranking import offer
from stream_core.search.live.sums import Sums, sum_between, take_in
from stream_core.search.live.window import Window, unroll
from stream_core.search.live.workspace import Workspace


@inline
def compared_length(query: Record, window: Window) -> int:
    return int(min(window.length, query.count))


@inline
def ceiling(number: int, work: Workspace, ranking: Array) -> float:
    """The greatest mean cost at which a stretch of this query could still matter."""
    kth, best = ranking[len(ranking) - 1].mean_cost, work.best[number]
    return float(min(kth, best.mean_cost) if best.search == work.counts[0].searches else kth)


@inline
def is_far_off(queries: Queries, query: Record, sample: int, window: Window, step: float) -> bool:
    """Whether the query is so far from the window there that only float64 can measure it."""
    if distance(as_point(query.start), window.origin) + query.count * step <= NEAR_STEPS * step:
        return False
    at = max(min(sample, query.count - 1), 0)
    return bool(distance(sample_at(queries, query, at), window.origin) > NEAR_STEPS * step)


@inline
def end_point_gaps(
    queries: Queries, query: Record, first_end: int, window: Window, points: Array, is_remote: bool
) -> tuple[Lanes, Lanes]:
    """Squared distances of the last and first pairs, for the stretches that end at `first_end` and after it.

    The first of the two is infinite for a stretch that does not lie within the query. If `is_remote`, the others are 0.
    """
    length = compared_length(query, window)
    if not length - LANES <= first_end < query.count or not length:
        return as_lanes(np.inf, np.float32), as_lanes(0.0, np.float32)
    end = lane_numbers(np.int32) + first_end
    is_inside = (end >= length - 1) & (end < query.count)
    if is_remote:
        return where(is_inside, as_lanes(0.0, np.float32), np.inf), as_lanes(0.0, np.float32)
    ends = offsets_from(queries, query, first_end, window.grid_origin)
    starts = offsets_from(queries, query, first_end - length + 1, window.grid_origin)
    start_gaps = squared_distance(starts, point_at(points, window.length - length))
    return where(is_inside, dot(ends, ends), np.inf), where(is_inside, start_gaps, 0.0)


@inline
def rotation_sum(sums: Sums, queries: Queries, candidate: Record, seen: int, window: Window, work: Workspace) -> Lanes:
    """LB_Rotation over the points between each stretch's first and last."""
    query, slot, counts = queries.table[candidate.query], candidate.slot, work.counts[0]
    first = window.total - compared_length(query, window)
    rows = first, max(seen, first) if work.rules.incremental else first
    measured = take_in(sums, slot, queries, query, candidate.diagonal, window, work.segments, rows, work.rules.band)
    counts.bounds += 1
    if rows[1] > first:
        counts.bounds_reused += 1
        counts.envelopes_updating += measured
    sums.keys[slot].seen = window.total
    return sum_between(sums, slot, first, window.total - 2)


@inline
def _warp(
    warp: DtwMemory, queries: Queries, query: Record, first: int, window: Window, band: int, budget: Lanes
) -> Lanes:
    length = compared_length(query, window)
    for at in range(0, length + HALF + 2 * band, LANES):
        store_points(warp.b, at, offsets_from(queries, query, first - band + at, window.grid_origin))
    return as_half(banded_dtw(warp, window.length - length, length, band, budget), np.float64)


@stage
def _warp_precisely(
    warp: DtwMemory, queries: Queries, query: Record, first: int, window: Window, band: int, budget: Lanes
) -> Lanes:
    length = compared_length(query, window)
    unroll(window, warp.a)
    for at in range(0, length + HALF + 2 * band, LANES):
        store_points(warp.b, at, minus(load_samples(queries, query, first - band + at), window.origin))
    return banded_dtw(warp, window.length - length, length, band, as_half(budget, np.float64))


@inline
def _measure_half(
    queries: Queries, number: int, first: int, bounds: Lanes, window: Window, work: Workspace, ranking: Array
) -> None:
    """Run DTW on the eight stretches that start at sample `first` and after it, and rank the best."""
    query, rules, counts = queries.table[number], work.rules, work.counts[0]
    length, most = compared_length(query, window), ceiling(number, work, ranking)
    hopeful = bounds <= most / SAFETY
    budget = where(hopeful, as_half(most * length / SAFETY, np.float32), -1.0)
    costs = where(hopeful, _warp(work.warp, queries, query, first, window, rules.band, budget), np.inf)
    distant = (costs > rules.far * length) & (costs < np.inf)
    if bits(costs <= most * length / SAFETY) and is_far_off(queries, query, first + length, window, rules.step):
        distant = hopeful
    elif most <= rules.far * SAFETY:
        distant = costs < 0.0
    if bits(distant):
        costs = where(
            distant, _warp_precisely(work.precise_warp, queries, query, first, window, rules.band, budget), costs
        )
    cost, counts.dtw_runs = least(costs), counts.dtw_runs + 1
    if cost == np.inf:
        counts.dtw_abandoned += 1
        return
    best = first_lane(bits(costs <= cost))
    counts.tightness_sum += min(root(lane(bounds, best) * length / cost), 1.0) if cost else 1.0
    if cost / length <= most:
        work.best[number].search, work.best[number].mean_cost = counts.searches, cost / length
        offer(ranking, queries, cost / length, number, first + best + length - 1)


@inline
def measure(queries: Queries, place: int, window: Window, work: Workspace, ranking: Array) -> None:
    """Run DTW on those stretches of a waiting candidate that their bounds allow, from around the least bound."""
    candidate, bounds, is_pruned = work.waiting[place], load(work.bounds, (place, 0)), True
    first = window.total - compared_length(queries.table[candidate.query], window) + candidate.diagonal
    while bits(bounds <= ceiling(candidate.query, work, ranking) / SAFETY):
        low, is_pruned = max(min(least_lane(bounds) - HALF // 2, HALF), 0), False
        _measure_half(
            queries, candidate.query, first + low, load_half(work.bounds, (place, low)), window, work, ranking
        )
        bounds = where((lane_numbers(np.int32) >= low) & (lane_numbers(np.int32) < low + HALF), np.inf, bounds)
        store(work.bounds, (place, 0), bounds)
    work.counts[0].pruned_by_rotation += is_pruned
