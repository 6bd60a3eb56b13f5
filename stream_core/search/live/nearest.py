"""One live search. Candidates come likeliest first: the previous winners, then the index's nearest by end points."""

from typing import NamedTuple

import numpy as np

from stream_core.compiled import heap
from stream_core.compiled.arrays import Array, Record
from stream_core.compiled.jit import inline, stage
from stream_core.compiled.lanes import (
    LANES,
    Lanes,
    as_lanes,
    bits,
    first_bits,
    first_lane,
    lane,
    least,
    load,
    prefetch,
    root,
    store,
    where,
)
from stream_core.compiled.vectors import as_point, distance, minus, plus, point_at
from stream_core.geometry.end_points import SAFETY, Spacing, mean_cost_bound, spacing_of
from stream_core.index.eligibility import Subject, is_eligible, is_valid
from stream_core.index.queries import NO_LINK, Queries, prefetch_samples, sample_at
from stream_core.index.tree import TreeMemory, TreeSearch, begin_walk, next_leaf, owner
from stream_core.search.live.candidate import (
    ceiling,
    compared_length,
    end_point_gaps,
    is_far_off,
    measure,
    rotation_sum,
)
from stream_core.search.live.ranking import NO_QUERY, clear
from stream_core.search.live.sums import Sums, claim, prefetch_slot, slot_of, sum_between
from stream_core.search.live.window import (
    Window,
    advance_segments,
    fit_envelopes,
    longest_step,
    unroll,
    upward,
)
from stream_core.search.live.workspace import BLOCKS_AT_ONCE, Workspace

# A candidate whose bound is under this share of the k-th best is measured at once, since it may lower that a lot.
_PROMISING = 0.4
# Sums are kept for a track that moves by less than this share of the window between searches.
_KEPT_WITHIN = 1 / 3
_SEARCHES_AVERAGED = 16_384


class SearchIndex(NamedTuple):
    """What is searched."""

    queries: Queries
    forest: TreeMemory
    sums: Sums
    longest_step: float  # between two samples of any query


class LastSearch(NamedTuple):
    """What one track remembers of its last search."""

    memory: Record
    cuts: Array
    winners: Array  # [rank, query or end]


@inline
def _prepare(window: Window, work: Workspace, tree: Record, query_step: float) -> tuple[TreeSearch, float]:
    """Return what to look for in the index, and the margin that envelopes need for rounding."""
    points = work.warp.a
    unroll(window, points)
    step = longest_step(points, window.length)
    end, rounding = minus(window.origin, as_point(tree.origin)), 4e-6 * step * window.length
    slack = (window.ring.shape[1] - window.length) * query_step + rounding
    spacing = spacing_of(window.length, step + query_step + rounding)
    return TreeSearch(end, plus(end, point_at(points, 0)), slack, spacing, work.rules.presort), rounding


@stage
def _enclose(window: Window, past: LastSearch, work: Workspace, rounding: float) -> None:
    """Cut the new samples into segments, and fit the envelopes. A search that needs no LB_Rotation does without."""
    rules, points = work.rules, work.warp.a
    advance_segments(past.memory, past.cuts, window, points, rules.tolerance)
    up = upward(window.origin, rules.curved) if rules.rotate else (0.0, 0.0, 0.0)
    cuts = past.cuts[: past.memory.segments + 1]
    fit_envelopes(work.segments.envelopes, work.segments.segment_of, cuts, points, up, rounding)


@inline
def _end_point_bounds(query: Record, gaps: tuple[Lanes, Lanes], spacing: Spacing, window: Window, most: float) -> Lanes:
    if most * window.length <= (2 * spacing.closing) ** 2:  # the next pairs add little to a gap that could matter
        return (gaps[0] + gaps[1]) * spacing.weight
    if 0 < query.count < window.length:
        spacing = spacing_of(query.count, spacing.closing)
    return where(gaps[0] < np.inf, mean_cost_bound(root(gaps[0]), root(gaps[1]), spacing), np.inf)


@inline
def _propose(
    index: SearchIndex, number: int, diagonal: int, memory: Record, window: Window, work: Workspace, count: int
) -> int:
    candidate = work.proposed[count]
    candidate.query, candidate.diagonal = number, diagonal & -LANES
    query = index.queries.table[number]
    is_kept = window.total - memory.count < _KEPT_WITHIN * window.ring.shape[1]
    candidate.slot = slot_of(index.sums, memory.serial, query, candidate.diagonal, is_kept)
    newest = min(window.length, 3 * LANES)
    prefetch_samples(index.queries, query, window.total - newest + candidate.diagonal, newest + LANES)
    prefetch_slot(index.sums, candidate.slot)
    return count + 1


@inline
def _propose_winners(index: SearchIndex, past: LastSearch, subject: Subject, window: Window, work: Workspace) -> int:
    count = 0
    for rank in range(past.memory.winners if work.rules.presort else 0):
        diagonal = past.winners[rank, 1] - (past.memory.count - 1)
        if is_eligible(index.queries, past.winners[rank, 0], subject):
            count = _propose(index, past.winners[rank, 0], diagonal, past.memory, window, work, count)
    work.counts[0].blocks_proposed += count
    return count


@inline
def _gather(
    index: SearchIndex, tree: Record, probe: TreeSearch, limit: float, frontier: int, work: Workspace
) -> tuple[int, int]:
    """Take the next blocks from the index. Return how many, and the size of the walk's frontier."""
    count = 0
    while frontier and count < BLOCKS_AT_ONCE:
        leaf, near, bounds, frontier = next_leaf(index.forest, work.frontier, tree, probe, limit, frontier)
        while near:
            place, near = first_lane(near), near & (near - 1)
            block, count = work.found[count], count + 1
            block.query, number = owner(index.forest, leaf, place)
            block.first_end, block.bound = number * LANES, lane(bounds, place)
            prefetch(index.queries.table, block.query)
    return count, frontier


@inline
def _gather_plans(
    index: SearchIndex, at: tuple[int, int], subject: Subject, window: Window, work: Workspace, ranking: Array
) -> tuple[int, tuple[int, int]]:
    """Take the next blocks of the object's plans, from a link and a sample on. Return how many, and where to go on."""
    (link, first), count = at, 0
    while link != NO_LINK and count < BLOCKS_AT_ONCE:
        number = index.queries.plan_links[link].query
        query = index.queries.table[number]
        if first >= query.count or not is_valid(query, subject.time):
            link, first = index.queries.plan_links[link].next, 0
            continue
        # The last pair alone may cost this much, and each sample brings the query at most one step nearer.
        reach = root(ceiling(number, work, ranking) * window.length / SAFETY)
        too_far = (distance(sample_at(index.queries, query, first), window.origin) - reach) / index.longest_step
        if too_far < LANES:
            block, count = work.found[count], count + 1
            block.query, block.first_end, block.bound = number, first, 0.0
        first += int(min(max(too_far, LANES), query.count + LANES)) & -LANES
    return count, (link, first)


@inline
def _sift(index: SearchIndex, found: Array, subject: Subject, window: Window, work: Workspace, ranking: Array) -> int:
    """Keep the eligible blocks that could better their query's best so far, and start fetching their end points."""
    kept = 0
    for block in found:
        query = index.queries.table[block.query]
        if block.bound <= ceiling(block.query, work, ranking) and is_eligible(index.queries, block.query, subject):
            prefetch_samples(index.queries, query, block.first_end, LANES)
            prefetch_samples(index.queries, query, block.first_end - window.length + 1, LANES)
            found[kept] = block
            kept += 1
    return kept


@inline
def _propose_blocks(
    index: SearchIndex,
    found: Array,
    subject: Subject,
    probe: TreeSearch,
    memory: Record,
    window: Window,
    work: Workspace,
    ranking: Array,
) -> int:
    """Propose the candidates that hold these blocks' stretches, where their end points allow a match."""
    count, counts = 0, work.counts[0]
    counts.blocks_proposed += len(found)
    counts.pruned_by_end_points += len(found)
    found = found[: _sift(index, found, subject, window, work, ranking)]
    # This loop acts on no result, so that the CPU can work on several blocks at once.
    for block in found:
        query = index.queries.table[block.query]
        is_remote = work.rules.reaches_far and is_far_off(
            index.queries, query, block.first_end, window, work.rules.step
        )
        gaps = end_point_gaps(index.queries, query, block.first_end, window, work.warp.a, is_remote)
        most = ceiling(block.query, work, ranking)
        block.hopeful = bits(_end_point_bounds(query, gaps, probe.spacing, window, most) <= most)
    for block in found:
        hopeful = block.hopeful
        counts.pruned_by_end_points -= hopeful != 0
        # A block's stretches lie on the diagonals of two candidates.
        diagonal = block.first_end - (window.total - 1)
        in_first = LANES - diagonal % LANES
        if hopeful & first_bits(in_first):
            count = _propose(index, block.query, diagonal, memory, window, work, count)
        if hopeful >> in_first:
            count = _propose(index, block.query, diagonal + LANES, memory, window, work, count)
    return count


@inline
def _is_ruled_out(sums: Sums, slot: int, seen: int, length: int, most: float, window: Window, work: Workspace) -> bool:
    """Whether the final terms of a kept sum that are still in the window exceed `most` by themselves."""
    first, last = window.total - length, seen - work.rules.band - 1
    if last <= first or not (work.rules.skip_ruled_out and work.rules.incremental):
        return False
    return not bits(sum_between(sums, slot, first, last) * (SAFETY / length) <= most)


@inline
def _bound(
    index: SearchIndex,
    candidate: Record,
    is_winner: bool,
    looking_for: tuple[TreeSearch, float],
    window: Window,
    past: LastSearch,
    work: Workspace,
    most: float,
) -> Lanes:
    """A bound on the mean cost of each of a candidate's stretches; infinite if it needs no further look."""
    query, rules, counts, none = (
        index.queries.table[candidate.query],
        work.rules,
        work.counts[0],
        as_lanes(np.inf, np.float32),
    )
    key, length = (
        claim(index.sums, candidate.slot, past.memory.serial, query, candidate.diagonal),
        compared_length(query, window),
    )
    if key.visited == window.total:
        return none
    key.visited, first_end = window.total, window.total - 1 + candidate.diagonal
    if _is_ruled_out(index.sums, candidate.slot, key.seen, length, most, window, work):
        counts.pruned_by_kept_sum, counts.pruned_by_rotation = (
            counts.pruned_by_kept_sum + 1,
            counts.pruned_by_rotation + 1,
        )
        return none
    is_remote = rules.reaches_far and is_far_off(index.queries, query, first_end, window, rules.step)
    ends, starts = end_point_gaps(index.queries, query, first_end, window, work.warp.a, is_remote)
    if is_winner or is_remote or not rules.bound or not bits(ends < np.inf):
        return _end_point_bounds(query, (ends, starts), looking_for[0].spacing, window, most)
    if past.memory.segmented != window.total:
        _enclose(window, past, work, looking_for[1])
    return (ends + starts + rotation_sum(index.sums, index.queries, candidate, key.seen, window, work)) * (1.0 / length)


@inline
def _count_search(past: LastSearch, work: Workspace) -> None:
    """On average, there are as many searches from one of a track's to its next as there are tracks that search."""
    work.counts[0].searches += 1
    if past.memory.search:
        since = work.counts[0].searches - past.memory.search
        work.tracks_searching[0] += (since - work.tracks_searching[0]) / _SEARCHES_AVERAGED
    past.memory.search = work.counts[0].searches


@inline
def _remember(past: LastSearch, window: Window, ranking: Array) -> None:
    past.memory.count, past.memory.winners = window.total, 0
    for rank in range(len(ranking)):
        past.winners[rank, 0], past.winners[rank, 1] = ranking[rank].query, ranking[rank].end
        past.memory.winners += ranking[rank].query != NO_QUERY


@stage
def search(
    subject: Subject,
    index: SearchIndex,
    tree: Record,
    window: Window,
    past: LastSearch,
    work: Workspace,
    ranking: Array,
) -> None:
    """Fill `ranking` with the queries nearest to the window. `tree` is of the region where the window ends."""
    counts, kth = work.counts[0], ranking[len(ranking) - 1]
    _count_search(past, work)
    clear(ranking, work.rules.limit)
    probe, rounding = _prepare(window, work, tree, index.longest_step)
    frontier, proposed = begin_walk(work.frontier, tree), _propose_winners(index, past, subject, window, work)
    waiting = queued = 0
    plans = subject.plans if subject.has_valid_plan else NO_LINK, 0
    is_first, is_last = True, False
    while True:
        first_new = waiting
        # Nothing here branches on a bound, so that the CPU can begin the next before it has that one.
        for candidate in work.proposed[:proposed]:
            most, is_winner = ceiling(candidate.query, work, ranking), is_first and work.rules.trust_winners
            bounds = _bound(index, candidate, is_winner, (probe, rounding), window, past, work, most)
            store(work.bounds, (waiting, 0), bounds)
            work.waiting[waiting] = candidate
            is_hopeful = bits(bounds * SAFETY <= most) != 0
            counts.pruned_by_rotation += (bits(bounds < np.inf) != 0) & ~is_hopeful
            waiting += is_hopeful
        for place in range(first_new, waiting):
            bound = float(least(load(work.bounds, (place, 0))) * SAFETY)
            queued = heap.push(work.queue, queued, bound * work.rules.presort, place)
        is_crowded = waiting + len(work.proposed) > len(work.waiting)
        urgency = 1.0 if is_first or is_last or is_crowded else _PROMISING
        while queued and heap.least_key(work.queue) <= urgency * kth.mean_cost:
            place, queued = heap.pop(work.queue, queued)
            measure(index.queries, place, window, work, ranking)
        if urgency == 1.0:
            counts.pruned_by_rotation += queued
            waiting = queued = 0
        if is_last:
            break
        if plans[0] != NO_LINK:
            count, plans = _gather_plans(index, plans, subject, window, work, ranking)
        else:
            count, frontier = _gather(index, tree, probe, kth.mean_cost, frontier, work)
        proposed = _propose_blocks(index, work.found[:count], subject, probe, past.memory, window, work, ranking)
        is_first, is_last = False, not frontier and plans[0] == NO_LINK
    _remember(past, window, ranking)
