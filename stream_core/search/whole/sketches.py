"""A few means of each trajectory, grouped so that most of a collection is ruled out without being read.

A sketch is a trajectory's first point, the means of some equal pieces, and its last point. The gap to a box is
convex, so a piece costs at least its length times the gap from its mean to the mean of its LB_Keogh boxes. The ends
are always paired with the query's ends. Similar sketches share a page, and the box around a page bounds all of them.
"""

from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Floats, reserve
from stream_core.compiled.jit import inline, kernel
from stream_core.compiled.lanes import LANES, Lanes, as_lanes, bits, first_lane, least
from stream_core.compiled.vectors import as_point, assign, dot, load_points, minus, plus, point_at, scaled
from stream_core.geometry.envelope import box_gap
from stream_core.search.whole.band_envelope import ROUNDING, QueryEnvelope

PAGE_SIZE = 64
_INNER_PIECES = 6
_CENTRE, _HALF_SIZE = 0, 1


class Pages(NamedTuple):
    cuts: Array  # where each piece starts, and where the last one ends
    sketches: Floats  # [page, piece, axis, place]
    slots: Array  # [page, place]
    sizes: Array
    boxes: Floats  # [page // LANES, centre or half size, piece, axis, page % LANES]; an empty page's is at infinity


@inline
def sketch_query(cuts: Array, keogh: QueryEnvelope, query: Floats, query_boxes: Floats) -> None:
    """Fill `query_boxes`, which is [centre or half size, piece, axis], with the query's box for each piece."""
    for piece in range(1, len(cuts) - 2):
        middle = half = 0.0, 0.0, 0.0
        for i in range(cuts[piece], cuts[piece + 1]):
            middle = plus(middle, point_at(keogh.centres[i // LANES], i % LANES))
            half = plus(half, point_at(keogh.half_sizes[i // LANES], i % LANES))
        share = 1 / (cuts[piece + 1] - cuts[piece])
        assign(query_boxes[_CENTRE, piece], scaled(middle, share))
        assign(query_boxes[_HALF_SIZE, piece], scaled(half, share))
    assign(query_boxes[_CENTRE, 0], point_at(query, 0))
    assign(query_boxes[_CENTRE, len(cuts) - 2], point_at(query, keogh.length - 1))


@inline
def page_bounds(pages: Pages, group: int, query_boxes: Floats) -> Lanes:
    """For each of sixteen pages, a lower bound on the cost of all that it holds."""
    bounds, boxes = as_lanes(0.0, np.float64), pages.boxes[group]
    for piece in range(len(pages.cuts) - 1):
        offset = minus(load_points(boxes[_CENTRE, piece], 0), as_point(query_boxes[_CENTRE, piece]))
        half = plus(load_points(boxes[_HALF_SIZE, piece], 0), as_point(query_boxes[_HALF_SIZE, piece]))
        bounds += box_gap(offset, half) * (pages.cuts[piece + 1] - pages.cuts[piece])
    return bounds


@inline
def sketch_bounds(pages: Pages, page: int, first: int, query_boxes: Floats) -> Lanes:
    """Lower bounds on the costs of sixteen of a page's trajectories."""
    bounds = as_lanes(0.0, np.float64)
    for piece in range(len(pages.cuts) - 1):
        offset = minus(load_points(pages.sketches[page, piece], first), as_point(query_boxes[_CENTRE, piece]))
        bounds += box_gap(offset, as_point(query_boxes[_HALF_SIZE, piece])) * (
            pages.cuts[piece + 1] - pages.cuts[piece]
        )
    return bounds


@kernel
def _closest_page(boxes: Floats, sketch: Floats) -> int:
    """The page whose box is nearest to a sketch or, of several that hold it, whose centre is. -1 if all are empty."""
    closest, lowest = -1, np.inf
    for group in range(len(boxes)):
        gaps = as_lanes(0.0, np.float64)
        for piece in range(len(sketch)):
            offset = minus(load_points(boxes[group, _CENTRE, piece], 0), as_point(sketch[piece]))
            gaps += box_gap(offset, load_points(boxes[group, _HALF_SIZE, piece], 0)) + dot(offset, offset) * 0.01
        if least(gaps) < lowest:
            lowest = least(gaps)
            closest = group * LANES + first_lane(bits(gaps <= lowest))
    return closest


class SketchIndex:
    """Keeps the pages as trajectories come and go. A change touches one page, or two when a full one is split."""

    def __init__(self, length: int) -> None:
        cuts = np.unique([0, *np.linspace(1, length - 1, _INNER_PIECES + 1).round(), length]).astype(np.int64)
        pieces = len(cuts) - 1
        self.pages = Pages(
            cuts=cuts,
            sketches=np.zeros((0, pieces, 3, PAGE_SIZE)),
            slots=np.zeros((0, PAGE_SIZE), np.int64),
            sizes=np.zeros(0, np.int64),
            boxes=np.zeros((0, 2, pieces, 3, LANES)),
        )
        self._lengths = np.diff(cuts)[:, None]
        self._page_of = np.zeros(0, np.int64)
        self._empty: list[int] = []

    def add(self, slot: int, points: Floats) -> None:
        pages, sketch = self.pages, np.add.reduceat(points, self.pages.cuts[:-1]) / self._lengths
        page = _closest_page(pages.boxes, sketch)
        if page < 0:
            page = self._take_page()
        place = pages.sizes[page]
        pages.sketches[page, ..., place], pages.slots[page, place] = sketch, slot
        reserve(self._page_of, slot + 1)
        self._page_of[slot] = page
        if place + 1 < PAGE_SIZE:
            self._resize(page, place + 1)
        else:
            self._split(page)

    def remove(self, slot: int) -> None:
        pages, page = self.pages, int(self._page_of[slot])
        place, last = np.argmax(pages.slots[page] == slot), pages.sizes[page] - 1
        pages.sketches[page, ..., place] = pages.sketches[page, ..., last]
        pages.slots[page, place] = pages.slots[page, last]
        self._resize(page, last)

    def _split(self, page: int) -> None:
        """Halve a page along the coordinate in which its sketches differ most."""
        pages, other, half = self.pages, self._take_page(), PAGE_SIZE // 2
        coordinates = pages.sketches[page].reshape(-1, PAGE_SIZE)
        order = np.argsort(coordinates[np.argmax(coordinates.var(axis=1))])
        for table in (pages.sketches, pages.slots):
            table[page, ..., :half], table[other, ..., :half] = np.split(table[page][..., order], 2, axis=-1)
        self._page_of[pages.slots[other, :half]] = other
        self._resize(page, half)
        self._resize(other, half)

    def _resize(self, page: int, size: int) -> None:
        self.pages.sizes[page] = size
        box, sketches = self.pages.boxes[page // LANES, ..., page % LANES], self.pages.sketches[page, ..., :size]
        if size:
            low, high = sketches.min(axis=-1), sketches.max(axis=-1)
            box[_CENTRE], box[_HALF_SIZE] = (low + high) / 2, (high - low) / 2 + ROUNDING * np.maximum(high, -low)
        else:
            box[_CENTRE] = np.inf
            self._empty.append(page)

    def _take_page(self) -> int:
        if not self._empty:
            pages, groups = self.pages, len(self.pages.boxes)
            for table in (pages.sketches, pages.slots, pages.sizes):
                reserve(table, (groups + 1) * LANES)
            pages.boxes.resize((groups + 1, *pages.boxes.shape[1:]), refcheck=False)
            pages.boxes[groups, _CENTRE] = np.inf
            self._empty.extend(reversed(range(groups * LANES, (groups + 1) * LANES)))
        return self._empty.pop()
