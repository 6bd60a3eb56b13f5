"""A query as a line to draw, whole or between two distances along it."""

import math
from functools import cached_property

import msgspec
import numpy as np

from stream_core import MatchSettings, sample_query
from stream_core.geometry.polylines import points_at, vertex_distances
from stream_core.geometry.space import to_lat_lon
from trackmatch.queries import Query

Line = list[list[float]]  # [lon, lat] or [x, y]

_DEGREE_DIGITS = 6
_STRAIGHT_M = 20_000  # a longer leg is drawn in parts, to bend as its great circle does


class RouteLine:
    def __init__(self, query: Query, settings: MatchSettings) -> None:
        """Raises QueryError for a query that a matcher would refuse."""
        self._vertices = query.vertices(settings)
        sample_query(query.id, self._vertices, settings)
        self._along_m = vertex_distances(self._vertices)
        self._settings = settings
        self.query = query
        self.length_m = round(float(self._along_m[-1]), settings.digits)

    @cached_property
    def encoded_line(self) -> msgspec.Raw:
        """All of `line` as JSON, which is far smaller than the lists and costs nothing to send again."""
        return msgspec.Raw(msgspec.json.encode(self.line()))

    def line(self, start_m: float = 0.0, end_m: float = math.inf) -> Line:
        start_m, end_m = np.clip([start_m, end_m], 0.0, self._along_m[-1]).tolist()
        along_m = self._along_m
        if self._settings.curved:
            along_m = np.append(along_m, np.arange(0.0, self.length_m, _STRAIGHT_M))
        points = points_at(np.unique(along_m.clip(start_m, end_m)), self._along_m, self._vertices)
        if self._settings.curved:
            line: Line = np.column_stack(to_lat_lon(points)[::-1]).round(_DEGREE_DIGITS).tolist()
        else:
            line = points[:, :2].round(self._settings.digits).tolist()
        return line
