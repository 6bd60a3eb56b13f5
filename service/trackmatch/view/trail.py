"""An object's latest position, and its earlier ones."""

import math
from array import array
from typing import NamedTuple

from stream_core.settings import MatchSettings

METRES_PER_DEGREE = 111_195.0
_BREAK = math.nan, math.nan, math.nan


class TrailPoint(NamedTuple):
    """`east` and `north` are longitude and latitude, or x and y."""

    east: float
    north: float
    time: float


class Trail:
    """The latest fix, and up to `most_points` earlier ones that lie at least two steps apart."""

    __slots__ = ("_earlier", "_most_points", "_settings", "_unconfirmed", "east", "north", "time")

    def __init__(self, east: float, north: float, time: float, settings: MatchSettings, most_points: float) -> None:
        self.east, self.north, self.time = east, north, time
        self._settings, self._most_points = settings, most_points
        self._earlier = array("d")  # east, north and time of each point, with a _BREAK where no line is to be drawn
        self._unconfirmed: TrailPoint | None = None

    def extend(self, east: float, north: float, time: float) -> None:
        """Move to a fix. One that is too far to have been reached counts only once the next fix agrees with it."""
        settings, earlier, elapsed = self._settings, self._earlier, time - self.time
        # A much older fix is accepted. Otherwise, one fix dated years ahead would block all that follow it.
        if -settings.trip_gap < elapsed <= 0:
            return
        is_joined = 0 < elapsed < settings.trip_gap
        if is_joined and not self._can_reach(self.east, self.north, east, north, elapsed):
            other, self._unconfirmed = self._unconfirmed, TrailPoint(east, north, time)
            if not (other and other.time < time and self._can_reach(*other[:2], east, north, time - other.time)):
                return
            is_joined = False
        # The distance to a _BREAK is NaN, so the first point of a line is always kept.
        if not (is_joined and earlier and self._metres(earlier[-3], earlier[-2], east, north) < 2 * settings.step):
            earlier.extend((self.east, self.north, self.time))
            if not is_joined:
                earlier.extend(_BREAK)
            while len(earlier) > 3 * self._most_points:
                del earlier[:3]
        self.east, self.north, self.time, self._unconfirmed = east, north, time, None

    def lines(self) -> list[list[TrailPoint]]:
        """Oldest first, with a new line after each gap or jump."""
        lines: list[list[TrailPoint]] = [[]]
        numbers = iter(self._earlier)
        for point in map(TrailPoint, numbers, numbers, numbers, strict=True):
            if math.isnan(point.time):
                lines.append([])
            else:
                lines[-1].append(point)
        lines[-1].append(TrailPoint(self.east, self.north, self.time))
        return [line for line in lines if len(line) > 1]

    def _can_reach(self, east: float, north: float, to_east: float, to_north: float, seconds: float) -> bool:
        return self._metres(east, north, to_east, to_north) <= self._settings.max_speed * seconds + self._settings.step

    def _metres(self, east: float, north: float, to_east: float, to_north: float) -> float:
        """An approximation that is good over short distances."""
        across, up = to_east - east, to_north - north
        if not self._settings.curved:
            return math.hypot(across, up)
        return METRES_PER_DEGREE * math.hypot(math.remainder(across, 360) * math.cos(math.radians(north)), up)
