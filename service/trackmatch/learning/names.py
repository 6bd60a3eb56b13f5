"""Ids for learnt lines, which stay the same from one run to the next."""

import hashlib
from collections.abc import Mapping

import numpy as np

from stream_core.compiled.arrays import Floats
from stream_core.geometry.polylines import polyline_length
from stream_core.search.whole.preparation import space_evenly
from trackmatch.learning.grouping import collection_of, likeness_limit
from trackmatch.learning.scales import Scales


def _place_name(line: Floats, scales: Scales) -> str:
    """A hash of the coarse cells in which a line starts, is half way and ends. No other line affects it."""
    start, middle, _ = marks = space_evenly(line, 3)
    # The odd constants keep the borders away from round coordinates and compass bearings, where streets often lie.
    cells = np.floor(marks / (8 * scales.shortest) + 0.37)
    way = (middle - start) @ (0.83, 0.31, 0.47) > 0  # tells apart the two directions of a line within one cell
    return "route-" + hashlib.sha256(np.append(cells, way).astype("<i8").tobytes()).hexdigest()[:6]


def name_lines(lines: list[Floats], earlier: Mapping[str, Floats], scales: Scales) -> list[str]:
    """An id for each line. One that runs like an `earlier` line takes its id, and no other line gets such an id."""
    names, taken = dict[int, str](), set(earlier)
    found = collection_of(earlier.items()).nearest_many(lines, k=3)
    pairs = sorted((d, number, name) for number, f in enumerate(found) for name, d in zip(*f[:2], strict=True))
    unused = set(earlier)
    for distance, number, name in pairs:
        if number not in names and name in unused and distance <= likeness_limit(lines[number], scales):
            names[number] = name
            unused.remove(name)
    for number in sorted(set(range(len(lines))) - set(names), key=lambda number: polyline_length(lines[number])):
        name = stem = _place_name(lines[number], scales)
        count = 1
        while name in taken:
            name = f"{stem}-{(count := count + 1)}"
        names[number] = name
        taken.add(name)
    return [names[number] for number in range(len(lines))]
