"""Travel times, learnt from every vehicle for each piece of street and each pair of stops.

The estimate for a link starts from a prior, which is the timetable or else the vehicle's own pace. It is drawn towards
the times on the link's pieces of street, whatever route they were on, and then towards those between its two stops,
which also hold the time spent at the first of them.
"""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from stream_core.compiled.arrays import Array, Floats
from stream_core.compiled.jit import kernel
from trackmatch.arrivals.patterns import StopPattern
from trackmatch.arrivals.state import ChangeTrackingDict, MeanTravelTime

_KEPT_PER_VEHICLE = 0.92  # of the weight so far, so that a mean is of the last twelve vehicles or so
_HALF_LIFE_S, _LEAST_KEPT = 10_800.0, 0.3  # with age, what was learnt gives way to the timetable, but never wholly
# How many vehicles each prior is worth.
_TIMETABLE_WEIGHT, _OWN_PACE_WEIGHT, _STREET_WEIGHT = 2.0, 0.2, 1.5
_OUTLIER_FACTOR, _OUTLIER_S = 2.0, 45.0
_REFRESH_S = 60.0
_UPDATES_KEPT = 8192
_UNKNOWN = MeanTravelTime(0.0, 0.0, 0.0)


class _Cuts(NamedTuple):
    """The first three have an element for each cut of a pattern's line, and the others one for each link."""

    lengths_m: Floats
    links: Array
    piece_columns: Array
    link_columns: Array
    link_lengths_m: Floats


@kernel
def _add_up(cuts: _Cuts, paces: Floats, weights: Floats, prior_weight: float, by_link: Floats, sums: Floats) -> None:
    """Total the learnt seconds and the shares of the prior: for each link, and up to the end of each cut."""
    end = 0
    for link, link_m in enumerate(cuts.link_lengths_m):
        link_pace, link_weight = paces[cuts.link_columns[link]], weights[cuts.link_columns[link]]
        first, spread_s = end, 0.0
        while end < len(cuts.links) and cuts.links[end] == link:
            column, metres = cuts.piece_columns[end], cuts.lengths_m[end]
            trust = weights[column] / (weights[column] + prior_weight)
            end += 1
            sums[end, 0], sums[end, 1] = metres * trust * paces[column], metres * (1 - trust)
            spread_s += sums[end, 0] + sums[end, 1] * link_pace
        # A time between two stops is spread over the link as the street's times are.
        trust, scale = link_weight / (link_weight + _STREET_WEIGHT), link_pace * link_m / max(spread_s, 1e-9)
        by_link[1, link] = link_m <= 0
        for cut in range(first, end):
            street_s, unknown_m = sums[cut + 1, 0], sums[cut + 1, 1]
            learnt_s = trust * (street_s + unknown_m * link_pace) * scale + (1 - trust) * street_s
            share = (1 - trust) * unknown_m / link_m
            by_link[0, link] += learnt_s
            by_link[1, link] += share
            sums[cut + 1, 0], sums[cut + 1, 1] = sums[cut, 0] + learnt_s, sums[cut, 1] + share


def compile_travel_times() -> None:
    """Load the compiled code now rather than at the first ETA."""
    floats, integers, table = np.zeros(0), np.zeros(0, np.int64), np.zeros((2, 2))
    _add_up(_Cuts(floats, integers, integers, integers, floats), floats, floats, 1.0, table, table)


class _PatternPaces:
    """A pattern's line cut wherever a piece or a link ends, and a copy of the paces that have been learnt for those."""

    def __init__(self, pattern: StopPattern) -> None:
        bounds_m = np.array(pattern.piece_bounds_m)
        self.knots_m = np.union1d(bounds_m[bounds_m < pattern.arrival_m[-1]], [0.0, *pattern.arrival_m])
        keys, columns = np.unique([*pattern.piece_keys, *pattern.link_keys], return_inverse=True)
        self.cuts = _Cuts(
            lengths_m=np.diff(self.knots_m),
            links=np.searchsorted(pattern.arrival_m, self.knots_m[:-1], "right"),
            piece_columns=columns[np.searchsorted(bounds_m, self.knots_m[:-1], "right") - 1],
            link_columns=columns[len(pattern.piece_keys) :],
            link_lengths_m=pattern.link_lengths_m,
        )
        self.columns = dict(zip(keys.tolist(), range(len(keys)), strict=True))
        self.updates_seen = -math.inf
        self._copy = np.zeros((3, len(keys)))

    def copy(self, paces: dict[int, MeanTravelTime], keys: Collection[int]) -> None:
        found, columns = [paces.get(key, _UNKNOWN) for key in keys], [self.columns[key] for key in keys]
        self._copy[:, columns] = [[p.seconds_per_m for p in found], [p.weight for p in found], [p.time for p in found]]

    def aged(self, now: float) -> tuple[Floats, Floats]:
        """The pace and the weight in each column."""
        paces, weights, times = self._copy
        return paces, weights * np.maximum(np.exp2(np.abs(now - times) / -_HALF_LIFE_S), _LEAST_KEPT)


class LinkTimes:
    """What has been learnt about a pattern. A link takes its learnt seconds plus a share of the prior's."""

    def __init__(self, pattern: StopPattern, known: _PatternPaces, now: float) -> None:
        self.made_at, self._arrival_m = now, pattern.arrival_m
        self._knots_m, self._sums = known.knots_m, np.zeros(len(known.knots_m), complex)  # both in one look-up
        self._learnt_s, self._prior_shares = by_link = np.zeros((2, len(pattern.stops)))
        prior_weight = _TIMETABLE_WEIGHT if pattern.route else _OWN_PACE_WEIGHT
        _add_up(known.cuts, *known.aged(now), prior_weight, by_link, self._sums.view(np.float64).reshape(-1, 2))

    def whole_s(self, link: int, prior_s: Floats) -> float:
        return float(self._learnt_s[link] + self._prior_shares[link] * prior_s[link])

    def ahead_s(self, progress_m: float, prior_s: Floats) -> Floats:
        """The seconds for each link that ends after this place. The first has only what is left of it."""
        link = bisect_right(self._arrival_m, progress_m)
        seconds: Floats = self._learnt_s[link:] + self._prior_shares[link:] * prior_s[link:]
        here, there = np.interp((progress_m, self._arrival_m[link]), self._knots_m, self._sums).tolist()
        seconds[0] = (there - here).real + (there - here).imag * prior_s[link]
        return seconds


class TravelTimes:
    def __init__(self) -> None:
        self.paces = ChangeTrackingDict[int, MeanTravelTime]()
        self._by_pattern = WeakKeyDictionary[StopPattern, tuple[_PatternPaces, LinkTimes]]()
        self._updated_keys, self._updates = deque[int](maxlen=_UPDATES_KEPT), 0  # the latest first

    def of(self, pattern: StopPattern, now: float) -> LinkTimes:
        known, times = self._by_pattern.get(pattern) or (_PatternPaces(pattern), None)
        if times is None or abs(now - times.made_at) >= _REFRESH_S:
            keys, unseen = known.columns.keys(), self._updates - known.updates_seen
            # A long route in a small fleet has far more pieces than have been learnt about since.
            is_few = unseen <= min(len(keys), _UPDATES_KEPT)
            known.copy(self.paces, keys & islice(self._updated_keys, int(unseen)) if is_few else keys)
            known.updates_seen, times = self._updates, LinkTimes(pattern, known, now)
            self._by_pattern[pattern] = known, times
        return times

    def forget_before(self, time: float) -> None:
        for key in [key for key, pace in self.paces.items() if pace.time < time]:
            self.paces.remove(key)
            self._note_update(key)

    def learn(self, key: int, seconds: float, metres: float, now: float, expected_s: float | None = None) -> None:
        """Take in one vehicle's time. One that is far longer than expected, as in a breakdown, counts for less."""
        known = self.paces.get(key, _UNKNOWN)
        if expected_s is None:
            expected_s = known.seconds_per_m * metres if known.weight else seconds
        seconds = min(seconds, _OUTLIER_FACTOR * expected_s + _OUTLIER_S)
        kept = known.weight * _KEPT_PER_VEHICLE * max(0.5 ** (abs(now - known.time) / _HALF_LIFE_S), _LEAST_KEPT)
        self.paces.put(key, MeanTravelTime((known.seconds_per_m * kept + seconds / metres) / (kept + 1), kept + 1, now))
        self._note_update(key)

    def _note_update(self, key: int) -> None:
        self._updated_keys.appendleft(key)
        self._updates += 1
