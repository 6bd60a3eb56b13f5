"""The R-tree over the queries, and a cache of its answers that compiled code can read.

Space is cut into cubic cells. A region is a cell with a margin so wide that any block which can match a window
ending in the cell is inside. The R-tree is asked once for a region, when a track first enters it, and the blocks
that it finds are packed into a tree. Queries that come later are appended to the regions that they touch.
"""

import math
from typing import NamedTuple

import numpy as np
from rtree.index import Index, Property

from stream_core.compiled.arrays import Array, Record, enlarged, record, reserve
from stream_core.compiled.hashing import hash_of
from stream_core.compiled.jit import inline, kernel
from stream_core.compiled.lanes import LANES
from stream_core.compiled.vectors import Point, as_point, assign, minus, plus
from stream_core.index.blocks import BLOCK, block_box, block_count, describe, end_point_of, group_alike
from stream_core.index.queries import Queries, QueryStore, sample_at
from stream_core.index.tree import LEAF_SHAPE, NODE_SHAPE, OWNERS_SHAPE, TREE, TreeMemory, append
from stream_core.settings import MatchSettings

Cell = tuple[int, int, int]

# A region has a tree of blocks, and one with an end point of each query.
BLOCKS, END_POINTS = 0, 1
_ENTRY = record(cell=("i8", 3), region="i4", state="i4")
_VACANT, _READY, _OUTGROWN = 0, 1, 2
_BOXES_PER_QUERY, _LEAST_BOX_SAMPLES = 8, 512
_FIRST_DIRECTORY, _LARGEST_DIRECTORY = 1 << 10, 1 << 20


class Regions(NamedTuple):
    directory: Array  # a hash table from cell to region, at most half full
    trees: Array  # [region, kind of tree]
    forest: TreeMemory
    cell_size: float
    margin: float
    window: int
    has_watched: bool


@inline
def cell_of(regions: Regions, point: Point) -> Cell:
    size = regions.cell_size
    return math.floor(point[0] / size + 0.5), math.floor(point[1] / size + 0.5), math.floor(point[2] / size + 0.5)


@inline
def _entry(directory: Array, cell: Cell) -> Record:
    at = hash_of(cell[0], cell[1], cell[2])
    while True:
        entry = directory[at & (len(directory) - 1)]
        if entry.state == _VACANT or as_point(entry.cell) == cell:
            return entry
        at += 1


@inline
def region_at(regions: Regions, point: Point) -> int:
    """The region that serves a point, or -1 if it has yet to be built."""
    entry = _entry(regions.directory, cell_of(regions, point))
    return int(entry.region) if entry.state == _READY else -1


@inline
def _cells_served(regions: Regions, queries: Queries, query: Record, number: int) -> tuple[Cell, Cell]:
    low, high = block_box(queries, query, number if number >= 0 else end_point_of(query) // LANES)
    margin = regions.margin, regions.margin, regions.margin
    return cell_of(regions, minus(low, margin)), cell_of(regions, plus(high, margin))


@kernel
def _collect(regions: Regions, queries: Queries, numbers: Array, point: Array, origin: Array, blocks: Array) -> int:
    """Describe these queries' blocks, and end points, that serve a point's cell. Return how many."""
    x, y, z = cell_of(regions, as_point(point))
    count = 0
    for number in numbers:
        query = queries.table[number]
        for block in range(-1, block_count(query)):
            low, high = _cells_served(regions, queries, query, block)
            if low[0] <= x <= high[0] and low[1] <= y <= high[1] and low[2] <= z <= high[2]:
                if not count:
                    assign(origin, sample_at(queries, query, block * LANES if block >= 0 else end_point_of(query)))
                describe(blocks[count], queries, number, block, regions.window, as_point(origin))
                count += 1
    return count


@kernel
def _is_built(regions: Regions, point: Array) -> bool:
    return region_at(regions, as_point(point)) >= 0


@kernel
def _plant(regions: Regions, region: int, point: Array, blocks: Array, order: Array) -> None:
    for i in order:
        append(regions.forest, regions.trees[region, END_POINTS if blocks[i].number < 0 else BLOCKS], blocks[i])
    cell = cell_of(regions, as_point(point))
    entry = _entry(regions.directory, cell)
    assign(entry.cell, cell)
    entry.region, entry.state = region, _READY


@kernel
def _spread(regions: Regions, queries: Queries, number: int, scratch: Array) -> int:
    """Append a new query to the regions that are built. Return the capacity of those that it outgrew."""
    query, outgrown = queries.table[number], 0
    for block in range(-1, block_count(query)):
        low, high = _cells_served(regions, queries, query, block)
        for x, y, z in np.ndindex(high[0] - low[0] + 1, high[1] - low[1] + 1, high[2] - low[2] + 1):
            entry = _entry(regions.directory, (low[0] + x, low[1] + y, low[2] + z))
            if entry.state != _READY:
                continue
            tree = regions.trees[entry.region, END_POINTS if block < 0 else BLOCKS]
            if tree.size < tree.capacity:
                describe(scratch[0], queries, number, block, regions.window, as_point(tree.origin))
                append(regions.forest, tree, scratch[0])
            else:
                entry.state = _OUTGROWN
                outgrown += regions.trees[entry.region, BLOCKS].capacity
    return outgrown


class RegionIndex:
    """Keeps the R-tree and the cached regions in step with a QueryStore.

    Blocks of removed and replaced queries stay in the regions until the cache is next cleared. They only propose
    candidates, which are then measured on the query's present samples.
    """

    arrays: Regions
    _regions: int  # these three count what is in use
    _nodes: int
    _leaves: int
    _waste: int  # blocks

    def __init__(self, store: QueryStore, settings: MatchSettings) -> None:
        self._store = store
        self._rtree = Index(
            properties=Property(dimension=3, leaf_capacity=32, index_capacity=32, near_minimum_overlap_factor=8)
        )
        self._window = settings.window_samples
        self.widest_walk = 0  # the most entries that the frontier of a walk can have
        # One pair of points may hold the whole cost of a match. An end point is looked for from 16 samples at once.
        reach = max(settings.max_distance * math.sqrt(self._window), settings.corridor + 2 * LANES * settings.step)
        self._margin = min(1.001 * reach, 1e20)
        self._watched = 0
        self._clear(_FIRST_DIRECTORY)

    def add(self, number: int) -> None:
        for box in self._boxes(number):
            self._rtree.insert(number, box)
        self._count_watched(number, 1)
        if self._regions:
            self._waste += _spread(self.arrays, self._store.arrays, number, np.empty(1, BLOCK))

    def remove(self, number: int) -> None:
        """Call this while the store still holds the query."""
        for box in self._boxes(number):
            self._rtree.delete(number, box)
        self._count_watched(number, -1)
        self._waste += int(self._store.arrays.table["count"][number]) // LANES + 1

    def near(self, points: Array, reach: float) -> Array:
        """For each of (n, 3) points, whether the box around part of a query is within `reach`."""
        return np.asarray(self._rtree.intersection_v(points - reach, points + reach)[1] > 0)

    def tidy(self) -> None:
        """Drop the cache once much of it is waste. Regions are then rebuilt as tracks need them."""
        if self._waste > self._leaves * LANES // 3 + 4096:
            self._clear(len(self.arrays.directory))

    def build(self, point: Array) -> None:
        """Build the region that serves a point, unless that is there already."""
        if _is_built(self.arrays, point):
            return
        if 2 * self._regions >= len(self.arrays.directory):
            self._clear(min(4 * len(self.arrays.directory), _LARGEST_DIRECTORY))
        size, queries = self.arrays.cell_size, self._store.arrays
        centre, reach = np.floor(point / size + 0.5) * size, size / 2 + self._margin
        numbers = np.unique(self._rtree.intersection_v([centre - reach], [centre + reach])[0])
        blocks, origin = np.empty(int((queries.table["count"][numbers] // LANES + 2).sum()), BLOCK), np.zeros(3)
        blocks = blocks[: _collect(self.arrays, queries, numbers, point, origin, blocks)]
        region, self._regions = self._regions, self._regions + 1
        reserve(self.arrays.trees, self._regions)
        orders = np.flatnonzero(blocks["number"] >= 0), np.flatnonzero(blocks["number"] < 0)
        for tree, order in zip(self.arrays.trees[region], orders, strict=True):
            group_alike(blocks, order)
            tree["origin"] = origin
            self._allocate(tree, len(order))
        _plant(self.arrays, region, point, blocks, np.concatenate(orders))

    def _count_watched(self, number: int, change: int) -> None:
        if self._store.arrays.table["watch"][number]:
            self._watched += change
            self.arrays = self.arrays._replace(has_watched=self._watched > 0)

    def _allocate(self, tree: Record, blocks: int) -> None:
        forest = self.arrays.forest
        width = math.ceil((blocks + blocks // 4) / LANES)
        tree["capacity"], tree["level_start"][0] = width * LANES, self._leaves
        self._leaves += width
        self.widest_walk = max(self.widest_walk, width + 2)
        while width > 1:
            width = math.ceil(width / LANES)
            tree["height"] += 1
            tree["level_start"][tree["height"]] = self._nodes
            self._nodes += width
        leaves, owners = enlarged(forest.leaves, self._leaves), enlarged(forest.owners, self._leaves)
        forest = TreeMemory(enlarged(forest.nodes, self._nodes), leaves, owners)
        self.arrays = self.arrays._replace(forest=forest)

    def _clear(self, directory_size: int) -> None:
        forest = TreeMemory(
            nodes=np.zeros((1, *NODE_SHAPE), np.float32),
            leaves=np.zeros((0, *LEAF_SHAPE), np.float32),
            owners=np.zeros((0, *OWNERS_SHAPE), np.int32),
        )
        directory, trees = np.zeros(directory_size, _ENTRY), np.zeros((0, 2), TREE)
        self.arrays = Regions(directory, trees, forest, 4 * self._margin, self._margin, self._window, self._watched > 0)
        self._regions = self._nodes = self._leaves = self._waste = 0

    def _boxes(self, number: int) -> list[list[float]]:
        """A few boxes that hold a query's samples, cut between blocks."""
        samples = self._store.samples(number, second_lap=True)
        length = max(_LEAST_BOX_SAMPLES, math.ceil(len(samples) / _BOXES_PER_QUERY / LANES) * LANES)
        cuts = np.arange(0, len(samples), length)
        boxes = np.hstack([np.minimum.reduceat(samples, cuts), np.maximum.reduceat(samples, cuts)])
        return list(boxes.tolist())
