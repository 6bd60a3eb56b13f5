"""Travel times, learnt from every vehicle for each piece of street and each pair of stops."""

from weakref import WeakKeyDictionary

import numpy as np

from stream_core.compiled.arrays import Array, reserve
from trackmatch.arrivals.link_times import HALF_LIFE_S, LEAST_KEPT, PACE, LinkTimes, Sections, sections_of
from trackmatch.arrivals.patterns import StopPattern
from trackmatch.arrivals.state import ChangeTrackingDict, MeanTravelTime

_KEPT_PER_VEHICLE = 0.92  # of the weight so far, so that a mean is of the last twelve vehicles or so
_OUTLIER_FACTOR, _OUTLIER_S = 2.0, 45.0
_REFRESH_S = 60.0
_SPARE_ROWS = 100_000
_UNKNOWN = MeanTravelTime(0.0, 0.0, 0.0)


class TravelTimes:
    """`paces` is what is stored. Those that patterns have asked for are in a table too, for compiled code to read."""

    def __init__(self) -> None:
        self.paces = ChangeTrackingDict[int, MeanTravelTime]()
        self._table, self._rows, self._most_rows = np.zeros(0, PACE), dict[int, int](), _SPARE_ROWS
        self._sections = WeakKeyDictionary[StopPattern, Sections]()
        self._link_times = WeakKeyDictionary[StopPattern, LinkTimes]()

    def of(self, pattern: StopPattern, now: float) -> LinkTimes:
        times = self._link_times.get(pattern)
        if times is None or abs(now - times.made_at) >= _REFRESH_S:
            sections = self._sections.get(pattern) or self._add_pattern(pattern)
            times = self._link_times[pattern] = LinkTimes(pattern, sections, self._table, now)
        return times

    def forget_before(self, time: float) -> None:
        for key in [key for key, pace in self.paces.items() if pace.time < time]:
            self.paces.remove(key)
            self._copy_to_table(key, _UNKNOWN)

    def learn(self, key: int, seconds: float, metres: float, now: float, expected_s: float | None = None) -> None:
        """Take in one vehicle's time. One that is far longer than expected, as in a breakdown, counts for less."""
        known = self.paces.get(key, _UNKNOWN)
        if expected_s is None:
            expected_s = known.seconds_per_m * metres if known.weight else seconds
        seconds = min(seconds, _OUTLIER_FACTOR * expected_s + _OUTLIER_S)
        kept = known.weight * _KEPT_PER_VEHICLE * max(0.5 ** (abs(now - known.time) / HALF_LIFE_S), LEAST_KEPT)
        pace = MeanTravelTime((known.seconds_per_m * kept + seconds / metres) / (kept + 1), kept + 1, now)
        self.paces.put(key, pace)
        self._copy_to_table(key, pace)

    def _copy_to_table(self, key: int, pace: MeanTravelTime) -> None:
        if (row := self._rows.get(key)) is not None:
            self._table[row] = pace.seconds_per_m, pace.weight, pace.time

    def _add_pattern(self, pattern: StopPattern) -> Sections:
        if len(self._rows) > self._most_rows:  # plans come and go, so most rows may belong to no pattern any more
            in_use = sum(len(known.piece_keys) + len(known.link_keys) for known in self._sections)
            self._most_rows = 2 * in_use + _SPARE_ROWS
            self._rows.clear()
            self._sections.clear()
        self._sections[pattern] = sections_of(
            pattern, self._rows_of(pattern.piece_keys), self._rows_of(pattern.link_keys)
        )
        return self._sections[pattern]

    def _rows_of(self, keys: list[int]) -> Array:
        reserve(self._table, len(self._rows) + len(keys))
        for key in keys:
            if key not in self._rows:
                self._rows[key] = len(self._rows)
                self._copy_to_table(key, self.paces.get(key, _UNKNOWN))
        return np.array([self._rows[key] for key in keys], np.int64)
