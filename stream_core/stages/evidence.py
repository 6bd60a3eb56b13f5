"""What a fix says about a query: how far it is from the query's line, and where along it."""

from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Record
from stream_core.compiled.jit import inline
from stream_core.compiled.lanes import LANES, bits, first_lane, lane, lane_numbers, least, pulled, root, where
from stream_core.compiled.vectors import Point, distance, dot, minus, narrowed, project
from stream_core.index.queries import Queries, load_samples, sample_at
from stream_core.settings import MatchSettings

_NOISE_SIGMAS = 1.6
_MISSES_TO_LEAVE = 2
_FAR_CORRIDORS = 2.0
_REJOIN_CORRIDORS = 0.75  # so that a track along the corridor's edge does not keep leaving and joining

# A route may wind between two fixes: for some times their distance, or for as long as there was time to travel.
WINDING, _WINDING_STEPS = 3, 4
_CRUISE_SHARE, _LONGEST_CRUISE_STEPS = 0.7, 400


class Tolerances(NamedTuple):
    step: float
    corridor: float  # a fix further than this from a query misses it
    noise: float  # a fix nearer than this is as good as on it
    cruise: float  # steps a second
    near_end: float  # steps from either end of a query within which a pass is still at it


class Leg(NamedTuple):
    """From one fix to another, with the least and most steps that a query through both may take."""

    start: Point
    end: Point
    least: int
    most: int


def tolerances_of(settings: MatchSettings) -> Tolerances:
    noise = min(_NOISE_SIGMAS * settings.sigma, settings.corridor / 2)
    cruise = _CRUISE_SHARE * settings.max_speed / settings.step
    return Tolerances(settings.step, settings.corridor, noise, cruise, 2 * settings.corridor / settings.step)


@inline
def leg_between(start: Point, end: Point, seconds: float, tolerances: Tolerances) -> Leg:
    steps = distance(start, end) / tolerances.step
    cruise = min(seconds * tolerances.cruise, _LONGEST_CRUISE_STEPS)
    return Leg(start, end, int(steps / 2), int(max(WINDING * steps + _WINDING_STEPS, cruise)))


@inline
def nearest_on(
    queries: Queries, query: Record, point: Point, span: tuple[int, int], enough: float, tolerances: Tolerances
) -> tuple[float, float]:
    """The squared distance to the query between two of its samples, and the offset of that spot in steps.

    It stops at the first approach within `enough`, so a query that passes twice is not skipped ahead by noise.
    A query that stays far off is infinitely far.
    """
    far = np.float32((_FAR_CORRIDORS * tolerances.corridor) ** 2)
    best, offset, first, high = far, 0.0, max(span[0], 0), min(span[1], query.count - 1)
    while first < high:
        start = narrowed(minus(point, load_samples(queries, query, first)))
        last = minus(point, sample_at(queries, query, first + LANES))
        end = pulled(start[0], last[0]), pulled(start[1], last[1]), pulled(start[2], last[2])
        squared, share = project(start, minus(start, end))
        squared = where(lane_numbers(np.int32) < high - first, squared, np.inf)
        if bits(squared < best):
            best = least(squared)
            place = first_lane(bits(squared <= best))
            offset = first + place + float(lane(share, place))
        first += LANES
        if first >= high or (best <= enough**2 and offset < first):
            break
        # The query comes at most one step nearer with each sample.
        first += int(max(root(dot(last, last)) - root(best), 0.0) / tolerances.step)
    return float(best) if best < far else np.inf, offset


@inline
def misses_after(misses: int, squared: float, tolerances: Tolerances) -> int:
    """Count the fixes in a row that miss a query. One that is far off is enough to have left."""
    if squared <= tolerances.corridor**2:
        return misses if misses >= _MISSES_TO_LEAVE and squared > (_REJOIN_CORRIDORS * tolerances.corridor) ** 2 else 0
    return min(misses + (_MISSES_TO_LEAVE if squared == np.inf else 1), 100)


@inline
def has_left(misses: int) -> bool:
    return misses >= _MISSES_TO_LEAVE
