"""The samples of every query, in one array that compiled code can read."""

import zlib
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Floats, Record, enlarged, record, reserve
from stream_core.compiled.jit import inline
from stream_core.compiled.lanes import LANES, load, prefetch, rounded
from stream_core.compiled.scalars import float32, int64
from stream_core.compiled.vectors import Point, minus, narrowed, plus, scaled
from stream_core.geometry.polylines import leg_lengths

# In the arena, a query is its x values, its y values, its z values and then its name's code points. Each axis has
# `count` samples followed by the query's last vertex, which may lie up to a step beyond the last sample.
QUERY = record(
    base="i8",  # where it starts in the arena
    count="i4",  # samples, with those of a closed query's second lap; 0 once it is removed
    own_count="i4",  # samples, without those
    serial="i8",  # differs for every geometry ever registered
    valid_from="f8",
    valid_until="f8",
    length="f4",  # in steps
    lap="f4",  # in steps, the way round a query that ends near its start; 0 for any other
    checksum="u4",  # of its samples and name, and so the same in every process
    name_length="i2",
    watch="?",
    is_plan="?",
    sigma="f8",
    start=("f8", 3),  # these two are in the arena too, but far apart
    end=("f8", 3),
)
PLAN_LINK = record(query="i4", next="i4")
NO_LINK = -1
GridCell = tuple[int, int, int]
_PER_CACHE_LINE = 16
_UNITS_PER_STEP = 2**15
# `offsets_from` is right for samples within this many steps, with a window's length to spare.
NEAR_STEPS = 2**31 // _UNITS_PER_STEP // 2


class Queries(NamedTuple):
    table: Array
    arena: Floats  # padded at both ends, so lanes may read past a query into numbers that mean nothing
    grid: Array  # the same as int32 multiples of `unit`, which wrap around; half the size, and quicker to subtract
    unit: float
    units_per_m: float
    plan_links: Array  # a linked list for each object that has plans


@inline
def sample_at(queries: Queries, query: Record, offset: int) -> Point:
    at, stride = np.uint64(query.base + offset), np.uint64(query.count + 1)
    return queries.arena[at], queries.arena[at + stride], queries.arena[at + stride + stride]


@inline
def way_between(queries: Queries, query: Record, first: int, last: int) -> Point:
    """From one sample to another within NEAR_STEPS. It reads the grid, which is more often in the CPU's cache."""
    stride, grid = query.count + 1, queries.grid[query.base :]
    x, y = np.int32(grid[last] - grid[first]), np.int32(grid[last + stride] - grid[first + stride])
    z = np.int32(grid[last + 2 * stride] - grid[first + 2 * stride])
    return x * queries.unit, y * queries.unit, z * queries.unit


@inline
def load_samples(queries: Queries, query: Record, first: int) -> Point:
    at, stride = query.base + first, query.count + 1
    return load(queries.arena, at), load(queries.arena, at + stride), load(queries.arena, at + 2 * stride)


@inline
def nearest_cell(queries: Queries, point: Point) -> GridCell:
    """The point of the grid that is nearest to any other."""
    x, y, z = scaled(point, queries.units_per_m)
    return int64(rounded(x)), int64(rounded(y)), int64(rounded(z))


@inline
def load_cells(queries: Queries, query: Record, first: int) -> Point:
    """Sixteen samples on the grid. Only differences within NEAR_STEPS mean anything."""
    at, stride = query.base + first, query.count + 1
    return load(queries.grid, at), load(queries.grid, at + stride), load(queries.grid, at + 2 * stride)


class GridPoint(NamedTuple):
    """A point as the nearest one of the grid, and the way from the point to that."""

    cell: GridCell
    rest: Point


@inline
def on_grid(queries: Queries, point: Point) -> GridPoint:
    cell = nearest_cell(queries, point)
    x, y, z = minus(scaled(cell, queries.unit), point)
    return GridPoint(cell, (float32(x), float32(y), float32(z)))


@inline
def offsets_from(queries: Queries, query: Record, first: int, origin: GridPoint) -> Point:
    """Sixteen samples, as float32 offsets from a point that is within NEAR_STEPS of them."""
    return plus(scaled(narrowed(minus(load_cells(queries, query, first), origin.cell)), queries.unit), origin.rest)


@inline
def prefetch_samples(queries: Queries, query: Record, first: int, count: int) -> None:
    for offset in range(first, first + count + _PER_CACHE_LINE - 1, _PER_CACHE_LINE):
        for axis in range(3):
            prefetch(queries.grid, query.base + axis * (query.count + 1) + offset)


@inline
def named_before(queries: Queries, one: int, other: int) -> bool:
    """Whether the first query's name sorts before the second's."""
    a, b = queries.table[one], queries.table[other]
    for i in range(min(a.name_length, b.name_length)):
        letters = queries.arena[a.base + 3 * (a.count + 1) + i], queries.arena[b.base + 3 * (b.count + 1) + i]
        if letters[0] != letters[1]:
            return bool(letters[0] < letters[1])
    return bool(a.name_length < b.name_length)


@inline
def shuffled_before(queries: Queries, one: int, other: int) -> bool:
    """An arbitrary order of the queries that is the same in every process, and quicker than that of their names."""
    a, b = queries.table[one].checksum, queries.table[other].checksum
    return bool(a < b) if a != b else named_before(queries, one, other)


def _size_class(size: int) -> int:
    """Round up by at most an eighth, so that the room of a removed query fits another."""
    unit = 1 << max(size.bit_length() - 4, 0)
    return -(-size // unit) * unit


class QueryLine(NamedTuple):
    """A query's geometry, ready to be stored."""

    samples: Floats
    second_lap: Floats  # further samples if the query is closed, and else none
    last_vertex: Floats
    length_m: float
    lap_m: float  # the length, and the gap from the end back to the start


class QueryStore:
    """Numbers the queries and keeps their samples.

    A name keeps its number through replacement and removal, since tracks refer to queries by number.
    """

    def __init__(self, band: int, step: float) -> None:
        self._padding = 2 * band + 6 * LANES
        arena, grid = np.zeros(2 * self._padding), np.zeros(2 * self._padding, np.int32)
        unit = step / _UNITS_PER_STEP
        self.arrays = Queries(np.zeros(1, QUERY), arena, grid, unit, 1 / unit, np.zeros(0, PLAN_LINK))
        self.closed_laps_m = np.zeros(0)  # by number; infinite unless the query is closed
        self.names: list[str] = []
        self.retired: set[int] = set()
        self.total_samples = 0
        self.longest_step = 0.0
        self._numbers: dict[str, int] = {}
        self._free_numbers: list[int] = []
        self._free_room: defaultdict[int, list[int]] = defaultdict(list)
        self._used = self._padding
        self._serial = 0

    def __len__(self) -> int:
        return len(self._numbers) - len(self.retired)

    def find(self, name: str) -> int | None:
        """The number of a registered query."""
        number = self._numbers.get(name)
        return None if number in self.retired else number

    def number(self, name: str) -> int:
        """The number of a name, whether or not it is registered."""
        if name not in self._numbers:
            number = self._free_numbers.pop() if self._free_numbers else len(self.names)
            self.names[number : number + 1] = [name]
            self._numbers[name] = number
            self.retired.add(number)
            reserve(self.arrays.table, len(self.names))
            reserve(self.closed_laps_m, len(self.names))
        return self._numbers[name]

    def samples(self, number: int, *, second_lap: bool = False) -> Floats:
        base, count, own_count = self.arrays.table[number].item()[:3]
        axes = self.arrays.arena[base : base + 3 * (count + 1)].reshape(3, count + 1)
        return axes[:, : count if second_lap else own_count].T.copy()

    def add(self, name: str, line: QueryLine) -> int:
        """Store the line of a name that has none. Return its number."""
        number, letters = self.number(name), np.array(list(map(ord, name)), np.float64)
        self.retired.remove(number)
        cells = np.rint(np.concatenate([line.samples, line.second_lap, line.last_vertex[None]]) / self.arrays.unit)
        points = cells * self.arrays.unit
        content = np.concatenate([points.T.ravel(), letters])
        base = self._allocate(len(content))
        self.arrays.arena[base : base + len(content)] = content
        self.arrays.grid[base : base + cells.size] = cells.T.ravel().clip(-(2**62), 2**62).astype(np.int64)
        self._serial += 1
        query = self.arrays.table[number]
        query["base"], query["count"], query["own_count"] = base, len(points) - 1, len(line.samples)
        query["serial"], query["name_length"] = self._serial, len(name)
        query["start"], query["end"] = points[0], points[-1]
        # Rounded to float32, because the last bit of a sine differs between machines.
        query["checksum"] = zlib.crc32(np.concatenate([line.samples.T.ravel(), letters]).astype(np.float32).tobytes())
        self.closed_laps_m[number] = line.lap_m if len(line.second_lap) else np.inf
        self.total_samples += len(line.samples)
        self.longest_step = max(self.longest_step, float(leg_lengths(points[:-1]).max()))
        return number

    def remove(self, number: int) -> None:
        query = self.arrays.table[number]
        self._free_room[_size_class(3 * (int(query["count"]) + 1) + int(query["name_length"]))].append(
            int(query["base"])
        )
        self.total_samples -= int(query["own_count"])
        query["count"] = query["own_count"] = 0
        self.retired.add(number)

    def recycle(self, in_use: Collection[int]) -> None:
        """Let new names take the numbers of removed queries that no track refers to."""
        for number in self.retired.difference(in_use):
            self.retired.remove(number)
            del self._numbers[self.names[number]]
            self._free_numbers.append(number)
        self.names = self.names.copy()  # reports that are not yet read hold the old list

    def _allocate(self, size: int) -> int:
        size = _size_class(size)
        if self._free_room[size]:
            return self._free_room[size].pop()
        self._used += size
        self.arrays = self.arrays._replace(
            arena=enlarged(self.arrays.arena, self._used + self._padding),
            grid=enlarged(self.arrays.grid, self._used + self._padding),
        )
        return self._used - size
