"""A query as a line to draw, whole or between two distances along it."""

import math

import numpy as np

from stream_core import MatchSettings, sample_query
from stream_core.geometry.polylines import points_at, vertex_distances
from stream_core.geometry.space import to_lat_lon
from trackmatch.queries import Query

Line = list[list[float]]  # [lon, lat] or [x, y]

DEGREE_DIGITS = 6
_STRAIGHT_M = 20_000  # a longer leg is drawn in parts, to bend as its great circle does


class Route:
    def __init__(self, query: Query, settings: MatchSettings) -> None:
        """Raises QueryError for a query that a matcher would refuse."""
        self._vertices = query.vertices(settings)
        sample_query(query.id, self._vertices, settings)
        self._along_m = vertex_distances(self._vertices)
        self._settings = settings
        self.properties = query.properties
        self.length_m = float(self._along_m[-1])

    def line(self, start_m: float = 0.0, end_m: float = math.inf) -> Line:
        start_m, end_m = np.clip([start_m, end_m], 0.0, self.length_m).tolist()
        stops = self._along_m
        if self._settings.curved:
            stops = np.append(stops, np.arange(0.0, self.length_m, _STRAIGHT_M))
        stops = np.unique(stops.clip(start_m, end_m))
        points = points_at(stops, self._along_m, self._vertices)
        if self._settings.curved:
            line: Line = np.column_stack(to_lat_lon(points)[::-1]).round(DEGREE_DIGITS).tolist()
        else:
            line = points[:, :2].round(self._settings.digits).tolist()
        return line
