"""The samples of every query, in one array that compiled code can read."""

import zlib
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Floats, Record, enlarged, record, reserve
from stream_core.compiled.jit import inline
from stream_core.compiled.lanes import LANES, load, prefetch
from stream_core.compiled.vectors import Point
from stream_core.geometry.polylines import leg_lengths

QUERY = record(
    base="i8",  # where its x, y and z start in the arena, `count` of each, followed by its name's code points
    count="i8",  # samples; 0 once it is removed
    serial="i8",  # differs for every geometry ever registered
    searched="i8",  # the last search that `best` is from
    best="f8",
    mark="i8",  # scratch: by which a verdict knows its own queries at a glance
    sigma="f8",
    last="f4",  # its length in steps, which is up to one more than its last sample's offset
    checksum="u4",  # of its samples, and so the same in every process
    name_length="i2",
    watch="?",
)
_PER_CACHE_LINE = 8


class Queries(NamedTuple):
    table: Array
    arena: Floats  # padded at both ends, so lanes may read past a query into numbers that mean nothing
    watched: Array  # one element: how many queries are watched


@inline
def sample_at(queries: Queries, query: Record, offset: int) -> Point:
    at = query.base + offset
    return queries.arena[at], queries.arena[at + query.count], queries.arena[at + 2 * query.count]


@inline
def last_sample(queries: Queries, query: Record) -> Point:
    return sample_at(queries, query, query.count - 1)


@inline
def load_samples(queries: Queries, query: Record, first: int) -> Point:
    at = query.base + first
    return load(queries.arena, at), load(queries.arena, at + query.count), load(queries.arena, at + 2 * query.count)


@inline
def prefetch_samples(queries: Queries, query: Record, first: int, count: int) -> None:
    for offset in range(first, first + count + _PER_CACHE_LINE - 1, _PER_CACHE_LINE):
        for axis in range(3):
            prefetch(queries.arena, query.base + axis * query.count + offset)


@inline
def named_before(queries: Queries, one: int, other: int) -> bool:
    """Whether the first query's name sorts before the second's."""
    a, b = queries.table[one], queries.table[other]
    for i in range(min(a.name_length, b.name_length)):
        letters = queries.arena[a.base + 3 * a.count + i], queries.arena[b.base + 3 * b.count + i]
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


class QueryStore:
    """Numbers the queries and keeps their samples.

    A name keeps its number through replacement and removal, since tracks refer to queries by number.
    """

    def __init__(self, band: int) -> None:
        self._padding = 2 * band + 6 * LANES
        self.arrays = Queries(np.zeros(1, QUERY), np.zeros(2 * self._padding), np.zeros(1, np.int64))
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
        return self._numbers[name]

    def samples(self, number: int) -> Floats:
        base, count = self.arrays.table[["base", "count"]][number].item()
        return self.arrays.arena[base : base + 3 * count].reshape(3, count).T.copy()

    def add(self, name: str, samples: Floats) -> int:
        """Store the samples of a name that has none. Return its number."""
        number = self.number(name)
        self.retired.remove(number)
        content = np.concatenate([*samples.T, [ord(letter) for letter in name]])
        base = self._allocate(len(content))
        self.arrays.arena[base : base + len(content)] = content
        self._serial += 1
        query = self.arrays.table[number]
        query["base"], query["count"], query["serial"] = base, len(samples), self._serial
        # Rounded, because the last bit of a sine differs between machines.
        query["checksum"], query["name_length"] = zlib.crc32(content.astype(np.float32).tobytes()), len(name)
        self.total_samples += len(samples)
        self.longest_step = max(self.longest_step, float(leg_lengths(samples).max()))
        return number

    def watch(self, number: int, is_watched: bool) -> None:
        self.arrays.watched[0] += int(is_watched) - int(self.arrays.table["watch"][number])
        self.arrays.table["watch"][number] = is_watched

    def remove(self, number: int) -> None:
        self.watch(number, False)
        base, count, name_length = self.arrays.table[["base", "count", "name_length"]][number].item()
        self._free_room[_size_class(3 * count + name_length)].append(base)
        self.arrays.table["count"][number] = 0
        self.total_samples -= count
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
        self.arrays = self.arrays._replace(arena=enlarged(self.arrays.arena, self._used + self._padding))
        return self._used - size
