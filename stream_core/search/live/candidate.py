"""The three measures of a candidate's sixteen stretches, from cheapest to dearest: end points, LB_Rotation, DTW."""

import numpy as np

from stream_core.compiled.arrays import Array, Record
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.lanes import LANES, Lanes, as_lanes, bits, first_lane, lane, lane_numbers, least, root, where
from stream_core.compiled.vectors import dot, minus, narrowed, point_at, squared_distance, store_points
from stream_core.geometry.dtw import DtwMemory, banded_dtw
from stream_core.geometry.end_points import SAFETY
from stream_core.index.queries import Queries, load_samples
from stream_core.search.live.ranking import offer
from stream_core.search.live.sums import Sums, claim, sum_between, take_in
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
def end_point_gaps(
    queries: Queries, query: Record, first_end: int, window: Window, points: Array
) -> tuple[Lanes, Lanes]:
    """Squared distances of the last and first pairs, for the stretches that end at `first_end` and after it.

    The first of the two is infinite for a stretch that does not lie within the query.
    """
    length = compared_length(query, window)
    if not length - LANES <= first_end < query.count or not length:
        return as_lanes(np.inf, np.float32), as_lanes(0.0, np.float32)
    ends = narrowed(minus(load_samples(queries, query, first_end), window.origin))
    starts = narrowed(minus(load_samples(queries, query, first_end - length + 1), window.origin))
    end = lane_numbers(np.int32) + first_end
    is_inside = (end >= length - 1) & (end < query.count)
    start_gaps = squared_distance(starts, point_at(points, window.length - length))
    return where(is_inside, dot(ends, ends), np.inf), where(is_inside, start_gaps, 0.0)


@inline
def rotation_sum(
    sums: Sums, queries: Queries, candidate: Record, track: int, seen: int, window: Window, work: Workspace
) -> Lanes:
    """LB_Rotation over the points between each stretch's first and last."""
    query, slot, counts = queries.table[candidate.query], candidate.slot, work.counts[0]
    first = window.total - compared_length(query, window)
    rows = first, max(seen, first) if work.rules.incremental else first
    measured = take_in(sums, slot, queries, query, candidate.diagonal, window, work.segments, rows, work.rules.band)
    counts.bounds += 1
    if rows[1] > first:
        counts.bounds_reused += 1
        counts.envelopes_updating += measured
    claim(sums, slot, track, query, candidate.diagonal, window.total)
    return sum_between(sums, slot, first, window.total - 2)


@inline
def _warp(
    warp: DtwMemory, queries: Queries, query: Record, first: int, window: Window, band: int, budget: Lanes
) -> Lanes:
    length = compared_length(query, window)
    for at in range(0, length + LANES + 2 * band, LANES):
        store_points(warp.b, at, minus(load_samples(queries, query, first - band + at), window.origin))
    return banded_dtw(warp, window.length - length, length, band, as_lanes(budget, warp.a.dtype))


@stage
def _warp_precisely(
    warp: DtwMemory, queries: Queries, query: Record, first: int, window: Window, band: int, budget: Lanes
) -> Lanes:
    unroll(window, warp.a)
    return _warp(warp, queries, query, first, window, band, budget)


@inline
def measure(
    queries: Queries, candidate: Record, bounds: Lanes, window: Window, work: Workspace, ranking: Array
) -> None:
    """Run DTW on a candidate whose lanes have these `bounds` on their mean cost, and rank its best stretch."""
    query, rules, counts = queries.table[candidate.query], work.rules, work.counts[0]
    length, most = compared_length(query, window), ceiling(candidate.query, work, ranking)
    hopeful = bounds <= most / SAFETY
    if not bits(hopeful):
        counts.pruned_by_rotation += 1
        return
    counts.dtw_runs += 1
    first = window.total - length + candidate.diagonal
    budget = where(hopeful, as_lanes(most * length / SAFETY, np.float32), -1.0)
    costs = as_lanes(_warp(work.warp, queries, query, first, window, rules.band, budget), np.float64)
    distant = hopeful & (costs > rules.far * length) & (costs < np.inf)
    if most > rules.far * SAFETY and bits(distant):
        precise = _warp_precisely(work.precise_warp, queries, query, first, window, rules.band, budget)
        costs = where(distant, precise, costs)
    costs = where(hopeful, costs, np.inf)
    cost = least(costs)
    if cost == np.inf:
        counts.dtw_abandoned += 1
        return
    best = first_lane(bits(costs <= cost))
    counts.tightness_sum += min(root(lane(bounds, best) * length / cost), 1.0) if cost else 1.0
    if cost / length <= most:
        work.best[candidate.query].search, work.best[candidate.query].mean_cost = counts.searches, cost / length
        offer(ranking, queries, cost / length, candidate.query, first + best + length - 1)
