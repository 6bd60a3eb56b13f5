"""Travel times, learnt from every vehicle for each piece of street and each pair of stops.

The estimate for a link starts from a prior, which is the timetable or else the vehicle's own pace. It is drawn towards
the times on the link's pieces of street, whatever route they were on, and then towards those between its two stops,
which also hold the time spent at the first of them.
"""

from bisect import bisect_right
from weakref import WeakKeyDictionary

import numpy as np

from stream_core.compiled.arrays import Floats
from trackmatch.arrivals.patterns import StopPattern
from trackmatch.arrivals.state import ChangeTrackingDict, MeanTravelTime

_KEPT_PER_VEHICLE = 0.92  # of the weight so far, so that a mean is of the last twelve vehicles or so
_HALF_LIFE_S, _LEAST_KEPT = 10_800.0, 0.3  # with age, what was learnt gives way to the timetable, but never wholly
# How many vehicles each prior is worth.
_TIMETABLE_WEIGHT, _OWN_PACE_WEIGHT, _STREET_WEIGHT = 2.0, 0.2, 1.5
_OUTLIER_FACTOR, _OUTLIER_S = 2.0, 45.0
_REFRESH_S = 60.0
_UNKNOWN = MeanTravelTime(0.0, 0.0, 0.0)


class LinkTimes:
    """What has been learnt about a pattern. A link takes its learnt seconds plus a share of the prior's."""

    def __init__(self, pattern: StopPattern, paces: dict[int, MeanTravelTime], now: float) -> None:
        self.made_at, self._arrival_m = now, pattern.arrival_m
        bounds_m, count = np.array(pattern.piece_bounds_m), len(pattern.stops)
        knots_m = np.union1d(bounds_m[bounds_m < pattern.arrival_m[-1]], [0.0, *pattern.arrival_m])
        lengths_m, links = np.diff(knots_m), np.searchsorted(pattern.arrival_m, knots_m[:-1], "right")
        pieces = np.searchsorted(bounds_m, knots_m[:-1], "right") - 1

        pace, weight = _aged(paces, pattern.piece_keys, now)
        trust = (weight / (weight + (_TIMETABLE_WEIGHT if pattern.route else _OWN_PACE_WEIGHT)))[pieces]
        learnt_s, unknown_m = lengths_m * trust * pace[pieces], lengths_m * (1 - trust)

        # A time between two stops is spread over the link as the street's times are.
        pace, weight = _aged(paces, pattern.link_keys, now)
        trust, spread_s = (weight / (weight + _STREET_WEIGHT))[links], learnt_s + unknown_m * pace[links]
        scale = pace * pattern.link_lengths_m / np.maximum(np.bincount(links, spread_s, count), 1e-9)
        learnt_s = trust * spread_s * scale[links] + (1 - trust) * learnt_s
        prior_shares = (1 - trust) * unknown_m / pattern.link_lengths_m[links]

        self._learnt_s = np.bincount(links, learnt_s, count)
        self._prior_shares = np.where(pattern.link_lengths_m > 0, np.bincount(links, prior_shares, count), 1.0)
        self._knots_m = knots_m
        self._sums = np.append(0, learnt_s.cumsum()) + 1j * np.append(0, prior_shares.cumsum())  # both in one look-up

    def whole_s(self, link: int, prior_s: Floats) -> float:
        return float(self._learnt_s[link] + self._prior_shares[link] * prior_s[link])

    def ahead_s(self, progress_m: float, prior_s: Floats) -> Floats:
        """The seconds for each link that ends after this place. The first has only what is left of it."""
        link = bisect_right(self._arrival_m, progress_m)
        seconds: Floats = self._learnt_s[link:] + self._prior_shares[link:] * prior_s[link:]
        here, there = np.interp((progress_m, self._arrival_m[link]), self._knots_m, self._sums).tolist()
        seconds[0] = (there - here).real + (there - here).imag * prior_s[link]
        return seconds


def _aged(paces: dict[int, MeanTravelTime], keys: list[int], now: float) -> tuple[Floats, Floats]:
    found = [paces.get(key, _UNKNOWN) for key in keys]
    ages_s = np.abs(now - np.array([pace.time for pace in found]))
    weights = np.array([pace.weight for pace in found]) * np.maximum(0.5 ** (ages_s / _HALF_LIFE_S), _LEAST_KEPT)
    return np.array([pace.seconds_per_m for pace in found]), weights


class TravelTimes:
    def __init__(self) -> None:
        self.paces = ChangeTrackingDict[int, MeanTravelTime]()
        self._by_pattern = WeakKeyDictionary[StopPattern, LinkTimes]()

    def of(self, pattern: StopPattern, now: float) -> LinkTimes:
        times = self._by_pattern.get(pattern)
        if times is None or abs(now - times.made_at) >= _REFRESH_S:
            times = self._by_pattern[pattern] = LinkTimes(pattern, self.paces, now)
        return times

    def learn(self, key: int, seconds: float, metres: float, now: float, expected_s: float | None = None) -> None:
        """Take in one vehicle's time. One that is far longer than expected, as in a breakdown, counts for less."""
        known = self.paces.get(key, _UNKNOWN)
        if expected_s is None:
            expected_s = known.seconds_per_m * metres if known.weight else seconds
        seconds = min(seconds, _OUTLIER_FACTOR * expected_s + _OUTLIER_S)
        kept = known.weight * _KEPT_PER_VEHICLE * max(0.5 ** (abs(now - known.time) / _HALF_LIFE_S), _LEAST_KEPT)
        self.paces.put(key, MeanTravelTime((known.seconds_per_m * kept + seconds / metres) / (kept + 1), kept + 1, now))
