"""Joining the parts of a line where their ends meet, in whatever order and direction the file has them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import pairwise

import numpy as np

from stream_core.compiled.arrays import Floats

_Ends = dict[int, tuple[Hashable, Hashable]]  # where each part starts and ends, by its number
_Walk = list[tuple[int, bool]]  # the numbers of parts in order, each with whether it is taken backward


def join_parts(parts: list[Floats], curved: bool) -> tuple[list[Floats], bool]:
    """As few lines as the parts make without a gap or a guess at a fork, and whether any had to be turned round."""
    if len(parts) == 1:
        return parts, False
    ends: _Ends = {number: (_place(part[0], curved), _place(part[-1], curved)) for number, part in enumerate(parts)}
    sizes = [float(np.hypot(*np.diff(part[:, :2], axis=0).T).sum()) for part in parts]
    walks = []
    for group in _connected(ends):
        if walk := _walk(group, both_ways=False) or _walk(group, both_ways=True):
            walks.append(walk)
        else:
            walks += [_walk(branch, False) or _walk(branch, True) for branch in _connected(_cut_at_forks(group))]
    lines, turned = [], False
    for walk in sorted(walks, key=min):
        if sum(sizes[number] * (1 if backward else -1) for number, backward in walk) > 0:  # go as most of it does
            walk = [(number, not backward) for number, backward in reversed(walk)]
        first, *rest = (parts[number][::-1] if backward else parts[number] for number, backward in walk)
        lines.append(np.concatenate([first, *(part[1:] for part in rest)]))
        turned |= any(backward for _, backward in walk)
    return lines, turned


def _place(vertex: Floats, curved: bool) -> Hashable:
    """Equal for ends that meet. RFC 7946 cuts a line at the antimeridian, where longitude 180 is also -180."""
    east, north = round(float(vertex[0]), 7), round(float(vertex[1]), 7)
    return (180.0 if curved and east == -180 else east), north


def _connected(ends: _Ends) -> Iterator[_Ends]:
    """The groups of parts that touch."""
    touching, seen = defaultdict[Hashable, list[int]](list), set[int]()
    for number, places in ends.items():
        for place in places:
            touching[place].append(number)
    for first in ends:
        group, waiting = [], [first]
        while waiting:
            if (number := waiting.pop()) not in seen:
                seen.add(number)
                group.append(number)
                waiting += [other for place in ends[number] for other in touching.pop(place, ())]
        if group:
            yield {number: ends[number] for number in sorted(group)}


def _walk(ends: _Ends, both_ways: bool) -> _Walk:
    """A way through all the parts that takes each once, or nothing if there is none. This is Hierholzer's algorithm."""
    starts, stops = (Counter(places) for places in zip(*ends.values(), strict=True))
    surplus = {place: starts[place] - stops[place] for place in starts | stops}
    if both_ways:
        surplus = {place: count % 2 for place, count in surplus.items()}
    if sum(map(abs, surplus.values())) > 2:
        return []
    exits = defaultdict[Hashable, _Walk](list)  # taken from the end, so that the file's order and direction come first
    for backward in (True, False) if both_ways else (False,):
        for number in reversed(ends):
            exits[ends[number][backward]].append((number, backward))
    start = next((place for place, count in surplus.items() if count > 0), next(iter(starts)))
    path, walk, unused = [(start, (-1, False))], [], set(ends)
    while path:
        if not (ways := exits[path[-1][0]]):
            walk.append(path.pop()[1])
        elif (step := ways.pop())[0] in unused:
            unused.remove(step[0])
            path.append((ends[step[0]][not step[1]], step))
    return walk[-2::-1]


def _cut_at_forks(ends: _Ends) -> _Ends:
    """Where three or more ends meet, only parts that follow each other in the file stay joined."""
    counts = Counter(place for places in ends.values() for place in places)
    cut = {
        number: [place if counts[place] == 2 else (place, number, side) for side, place in enumerate(places)]
        for number, places in ends.items()
    }
    for before, after in pairwise(ends):
        if ends[before][1] == ends[after][0]:
            cut[after][0] = cut[before][1]
    return {number: (start, end) for number, (start, end) in cut.items()}
