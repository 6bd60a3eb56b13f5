"""Where an object is, and the way it came."""

import math
from array import array

from stream_core import MatchSettings
from stream_core.geometry.space import EARTH_RADIUS_M
from trackmatch.map.routes import Line

MAX_TRAIL_POINTS = 200
_METRES_PER_DEGREE = math.radians(EARTH_RADIUS_M)


class Trail:
    """The latest fix, and earlier ones that lie at least two steps apart. Positions are (lon, lat) or (x, y)."""

    __slots__ = ("_earlier", "_settings", "east", "north", "time")

    def __init__(self, east: float, north: float, time: float, settings: MatchSettings) -> None:
        self.east, self.north, self.time = east, north, time
        self._settings = settings
        self._earlier = array("d")  # east, north, and 1 where a line may be drawn on to the next

    def extend(self, east: float, north: float, time: float) -> None:
        settings, earlier, elapsed = self._settings, self._earlier, time - self.time
        # A much older fix is taken, or one that was dated years ahead would pin the object for good.
        if -settings.trip_gap < elapsed <= 0:
            return
        too_far = self._metres_from(east, north) > settings.max_speed * elapsed + settings.step
        is_joined = 0 < elapsed < settings.trip_gap and not too_far
        if not (is_joined and earlier and earlier[-1] and self._metres_from(*earlier[-3:-1]) < 2 * settings.step):
            earlier.extend((self.east, self.north, is_joined))
            del earlier[: -3 * MAX_TRAIL_POINTS]
        self.east, self.north, self.time = east, north, time

    def lines(self) -> list[Line]:
        """The trail, oldest first, with no line across a gap or to a wild fix."""
        lines: list[Line] = [[]]
        for first in range(0, len(self._earlier), 3):
            east, north, is_joined = self._earlier[first : first + 3]
            lines[-1].append([east, north])
            if not is_joined:
                lines.append([])
        lines[-1].append([self.east, self.north])
        return [line for line in lines if len(line) > 1]

    def _metres_from(self, east: float, north: float) -> float:
        """Roughly how far a position is from the latest."""
        across, up = east - self.east, north - self.north
        if not self._settings.curved:
            return math.hypot(across, up)
        return _METRES_PER_DEGREE * math.hypot(math.remainder(across, 360) * math.cos(math.radians(north)), up)
