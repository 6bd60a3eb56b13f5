"""Packed bounding-box trees over blocks, sixteen children to a node, which are walked nearest first.

The shape is implicit: child c of node i is number 16 i + c on the level below, and level 0 is the leaves.
"""

from typing import NamedTuple

import numpy as np

from stream_core.compiled import heap
from stream_core.compiled.arrays import Array, Record, record
from stream_core.compiled.jit import inline
from stream_core.compiled.lanes import (
    LANES,
    Lanes,
    bits,
    first_bits,
    first_lane,
    greater_cost,
    lane,
    load,
    maximum,
    prefetch,
    root,
)
from stream_core.compiled.vectors import Point, as_point, dot, minus, project
from stream_core.geometry.end_points import Spacing, mean_cost_bound, spacing_of
from stream_core.index.blocks import CAPSULE_SIZE, CHORD, ENDS, FROM, RADIUS, STARTS

MAX_LEVELS = 8
TREE = record(origin=("f8", 3), size="i8", capacity="i8", height="i8", level_start=("i8", MAX_LEVELS))
NODE_SHAPE, LEAF_SHAPE, OWNERS_SHAPE = (2, 2, 3, LANES), (2, CAPSULE_SIZE, LANES), (2, LANES)
_LOW, _HIGH = 0, 1


class TreeMemory(NamedTuple):
    """The memory that all trees share."""

    nodes: Array  # [node, ENDS or STARTS, low or high, axis, child]
    leaves: Array  # [leaf, ENDS or STARTS, capsule field, block]
    owners: Array  # [leaf, query or block number, block]


class TreeSearch(NamedTuple):
    """What a walk looks for, relative to the tree's origin."""

    end: Point
    start: Point
    start_slack: float  # how far a stretch's start may be from where a full window's would be
    spacing: Spacing
    is_ordered: bool  # whether to walk nearest first


@inline
def probe_around(tree: Record, point: Point) -> TreeSearch:
    """A probe whose bound is the squared distance from a point to a block's part of the line."""
    local = minus(point, as_point(tree.origin))
    return TreeSearch(local, local, np.inf, spacing_of(1, 1e20), True)


@inline
def append(forest: TreeMemory, tree: Record, block: Record) -> None:
    """Put a block in the next free place, and widen the boxes above it."""
    leaf, place = tree.level_start[0] + tree.size // LANES, tree.size % LANES
    forest.owners[leaf, 0, place], forest.owners[leaf, 1, place] = block.query, block.number
    for side in range(2):
        capsule = block.capsules[side]
        for field in range(CAPSULE_SIZE):
            forest.leaves[leaf, side, field, place] = capsule[field]
        for axis in range(3):
            low = capsule[FROM + axis] + min(capsule[CHORD + axis], 0) - capsule[RADIUS]
            high = capsule[FROM + axis] + max(capsule[CHORD + axis], 0) + capsule[RADIUS]
            for level in range(1, tree.height + 1):
                parent, child = divmod(tree.size >> 4 * level, LANES)
                box = forest.nodes[tree.level_start[level] + parent, side]
                is_new = tree.size % (1 << 4 * level) == 0
                box[_LOW, axis, child] = low if is_new else min(box[_LOW, axis, child], low)
                box[_HIGH, axis, child] = high if is_new else max(box[_HIGH, axis, child], high)
    tree.size += 1


@inline
def _outside(nodes: Array, node: int, side: int, axis: int, value: float) -> Lanes:
    below = load(nodes, (node, side, _LOW, axis, 0)) - value
    return greater_cost(maximum(below, value - load(nodes, (node, side, _HIGH, axis, 0))), 0.0)


@inline
def _box_distance(nodes: Array, node: int, side: int, point: Point) -> Lanes:
    x, y = _outside(nodes, node, side, 0, point[0]), _outside(nodes, node, side, 1, point[1])
    outside = x, y, _outside(nodes, node, side, 2, point[2])
    return root(dot(outside, outside))


@inline
def _leaf_points(forest: TreeMemory, leaf: int, side: int, field: int) -> Point:
    leaves = forest.leaves
    x, y = load(leaves, (leaf, side, field, 0)), load(leaves, (leaf, side, field + 1, 0))
    return x, y, load(leaves, (leaf, side, field + 2, 0))


@inline
def _capsule_distance(forest: TreeMemory, leaf: int, side: int, point: Point) -> Lanes:
    offset = minus(point, _leaf_points(forest, leaf, side, FROM))
    squared, _ = project(offset, _leaf_points(forest, leaf, side, CHORD))
    return root(squared) - load(forest.leaves, (leaf, side, RADIUS, 0))


@inline
def leaf_chords(forest: TreeMemory, leaf: int) -> Point:
    """From the first sample of each of a leaf's blocks to its last."""
    return _leaf_points(forest, leaf, ENDS, CHORD)


@inline
def owner(forest: TreeMemory, leaf: int, place: int) -> tuple[int, int]:
    """The query and the number of a leaf's block."""
    return forest.owners[leaf, 0, place], forest.owners[leaf, 1, place]


@inline
def _occupied(tree: Record, level: int, number: int) -> int:
    """A bit for each child in use."""
    below = (tree.size + (1 << 4 * level) - 1) >> 4 * level
    return first_bits(below - number * LANES)


@inline
def _prefetch_leaf(forest: TreeMemory, tree: Record, item: int) -> None:
    if item % MAX_LEVELS == 0:
        leaf = tree.level_start[0] + item // MAX_LEVELS
        for side in range(2):
            prefetch(forest.owners, (leaf, side, 0))
            for field in range(CAPSULE_SIZE):
                prefetch(forest.leaves, (leaf, side, field, 0))


@inline
def _distances(forest: TreeMemory, at: int, level: int, side: int, point: Point) -> Lanes:
    return _box_distance(forest.nodes, at, side, point) if level else _capsule_distance(forest, at, side, point)


@inline
def _bounds(forest: TreeMemory, at: int, level: int, probe: TreeSearch) -> Lanes:
    to_end = greater_cost(_distances(forest, at, level, ENDS, probe.end), 0.0)
    if probe.start_slack == np.inf:
        return to_end * to_end * probe.spacing.weight
    return mean_cost_bound(
        to_end, _distances(forest, at, level, STARTS, probe.start) - probe.start_slack, probe.spacing
    )


@inline
def begin_walk(pending: Array, tree: Record) -> int:
    """Start a walk and return the size of its frontier. `pending` is the caller's memory for that heap."""
    return heap.push(pending, 0, 0.0, tree.height) if tree.size else 0


@inline
def next_leaf(
    forest: TreeMemory, pending: Array, tree: Record, probe: TreeSearch, limit: float, frontier: int
) -> tuple[int, int, Lanes, int]:
    """Walk on to the nearest leaf that has blocks whose mean cost may be within `limit`.

    Return the leaf, a bit for each such block (none at the end of the walk), their bounds and the frontier's size.
    """
    bounds = load(forest.nodes, (0, 0, 0, 0, 0))
    while frontier and heap.least_key(pending) <= limit:
        item, frontier = heap.pop(pending, frontier)
        number, level = item // MAX_LEVELS, item % MAX_LEVELS
        at = tree.level_start[level] + number
        if frontier:
            _prefetch_leaf(forest, tree, heap.least_item(pending))
        bounds = _bounds(forest, at, level, probe)
        near = bits(bounds <= limit) & _occupied(tree, level, number)
        if near and not level:
            return at, near, bounds, frontier
        while near:
            child, near = first_lane(near), near & (near - 1)
            item = (number * LANES + child) * MAX_LEVELS + level - 1
            frontier = heap.push(pending, frontier, lane(bounds, child) * probe.is_ordered, item)
    return 0, 0, bounds, 0
