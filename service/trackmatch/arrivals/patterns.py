"""A query's line with a list of stops placed along it, and cut into the pieces whose travel times are learnt."""

from collections.abc import Sequence
from hashlib import blake2b
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_core import resample
from stream_core.compiled.arrays import Array, Floats
from stream_core.settings import MatchSettings
from trackmatch.arrivals.timetable import StopList
from trackmatch.queries import Query

ARRIVED_WITHIN_M = 20.0
END = "end"
_CELL_STEPS = 4
_CELL_BITS = 19
_LAST_STOP_PULL_STEPS = 0.4


class SampledLine(NamedTuple):
    """Points one step apart along a query, and its last vertex."""

    points: Floats
    metres: Floats


def sample_line(query: Query, settings: MatchSettings) -> SampledLine:
    vertices = query.vertices(settings)
    points = resample(vertices, settings.step, curved=settings.curved)
    metres = np.arange(len(points), dtype=np.float64) * settings.step
    length_m = np.linalg.norm(np.diff(vertices, axis=0), axis=1).sum()
    if length_m - metres[-1] < 1e-3 * settings.step:
        return SampledLine(points, metres)
    return SampledLine(np.vstack([points, vertices[-1]]), np.append(metres, length_m))


def place_stops(stops: Floats, line: SampledLine, step: float) -> Floats:
    """How far along the line each stop lies. They keep their order, so a street that is used twice is no trouble.

    Of all the placings in order, this is the one with the least sum of distances from the line.
    """
    starts, legs = line.points[:-1], np.diff(line.points, axis=0)
    squared_lengths = np.maximum((legs**2).sum(axis=1), 1e-18)

    def project(stop: Floats, chosen: slice) -> tuple[Floats, Floats]:
        towards = stop - starts[chosen]
        shares = ((towards * legs[chosen]).sum(axis=1) / squared_lengths[chosen]).clip(0, 1)
        return shares, np.linalg.norm(towards - shares[:, None] * legs[chosen], axis=1)

    costs, improvements = np.zeros(len(legs)), []
    for stop in stops:
        least = np.minimum.accumulate(costs)
        improvements.append(np.packbits(np.diff(least, prepend=np.inf) < -1e-6 * step))
        costs = least + project(stop, slice(None))[1]
    costs[-1] -= _LAST_STOP_PULL_STEPS * step  # on a loop, a last stop at the depot is at the end and not the start
    metres, leg = np.empty(len(stops)), int(np.argmax(costs <= costs.min() + 1e-6 * step))
    for index in reversed(range(len(stops))):
        share = project(stops[index], slice(leg, leg + 1))[0][0]
        metres[index] = line.metres[leg] + share * (line.metres[leg + 1] - line.metres[leg])
        leg = int(np.flatnonzero(np.unpackbits(improvements[index], count=leg + 1))[-1])
    return np.maximum.accumulate(metres)


def _street_keys(line: SampledLine, step: float) -> Array:
    """For each step of the line, a number for its grid cell and heading. Lines along one street get the same ones."""
    cells = np.floor((line.points[:-1] + line.points[1:]) / (2 * _CELL_STEPS * step)).astype(np.int64)
    legs = np.diff(line.points, axis=0)
    axes = np.abs(legs).argmax(axis=1)
    headings = 2 * axes + (legs[np.arange(len(legs)), axes] > 0)
    return np.asarray(((cells % 2**_CELL_BITS) << (3 + _CELL_BITS * np.arange(3))).sum(axis=1) + headings)


def _digest(*parts: bytes) -> int:
    return int.from_bytes(blake2b(b"".join(parts), digest_size=7).digest())


class StopPattern:
    """Link `i` is the way to stop `i`, from the stop before or from the start of the line.

    Links end where an object counts as having arrived, a little before the stop.
    """

    def __init__(self, stop_list: StopList, line: SampledLine, settings: MatchSettings) -> None:
        self.query, self.stops = stop_list.query, stop_list.stops
        self.route, self.direction = stop_list.route, stop_list.direction
        self.sequences: Sequence[int | None] = stop_list.sequences or [None for _ in self.stops]
        positions = Query(self.query, stop_list.coordinates).vertices(settings)
        self.positions: list[list[float]] = positions.tolist()
        stops_m = place_stops(positions, line, settings.step)
        arrival_m = np.maximum(stops_m - (ARRIVED_WITHIN_M if settings.curved else 0.8 * settings.step), 0)
        self.stops_m: list[float] = stops_m.tolist()
        self.arrival_m: list[float] = arrival_m.tolist()
        self.link_lengths_m: Floats = np.diff(arrival_m, prepend=0)
        named = repr((self.query, self.route, self.direction, self.stops, self.sequences))
        self.key = _digest(named.encode(), stops_m.round().tobytes())
        """Stays the same across restarts, unless the stops or the line have changed."""

        # Stops are known by position, since the ids in one plan mean nothing in another. Street keys are not negative.
        places = [b"start", *(place.tobytes() for place in stop_list.coordinates[:, :2].round(6))]
        self.link_keys = [-1 - _digest(*pair) for pair in pairwise(places)]
        streets = _street_keys(line, settings.step)
        firsts = np.flatnonzero(np.diff(streets, prepend=-1))
        self.piece_keys: list[int] = streets[firsts].tolist()
        self.piece_bounds_m: list[float] = np.append(line.metres[firsts], line.metres[-1]).tolist()
