"""A small town's bus lines, on a grid of gently bent streets. Some share a street, as real lines do."""

import numpy as np

from trackmatch.queries import Query

_CORNER_LAT, _CORNER_LON = 47.0, 8.0
_BLOCK_M = 300.0
_METRES_PER_DEGREE = 111_195.0
_VERTICES_PER_BLOCK = 4

# Each line's two ends and the crossings at which it turns, in blocks east and north.
_LINES = {
    "1": ("station", "airport", [(0, 2), (13, 2)]),
    "2": ("harbour", "hospital", [(1, 0), (1, 5), (8, 5)]),
    "3": ("harbour", "campus", [(1, 0), (1, 5), (4, 5), (4, 9), (6, 9)]),
    "4": ("market", "stadium", [(12, 0), (12, 6), (10, 6), (10, 9), (8, 9)]),
    "5": ("park", "mill", [(0, 7), (7, 7), (7, 8), (13, 8)]),
}


def town_routes() -> list[Query]:
    """Every line in both directions, named for where it goes, such as 1-airport."""
    routes = []
    for line, (origin, destination, turns) in _LINES.items():
        blocks = np.append(0, np.abs(np.diff(turns, axis=0)).sum(axis=1).cumsum())
        along = np.arange(blocks[-1] * _VERTICES_PER_BLOCK + 1) / _VERTICES_PER_BLOCK
        east, north = (np.interp(along, blocks, axis) for axis in np.transpose(turns))
        east, north = east + 0.3 * np.sin(north / 1.7), north + 0.3 * np.sin(east / 2.3)
        lat = _CORNER_LAT + north * _BLOCK_M / _METRES_PER_DEGREE
        lon = _CORNER_LON + east * _BLOCK_M / _METRES_PER_DEGREE / np.cos(np.radians(_CORNER_LAT))
        coordinates = np.column_stack([lon, lat]).round(6)
        for end, vertices in (destination, coordinates), (origin, coordinates[::-1]):
            routes.append(Query(f"{line}-{end}", vertices, {"name": f"Line {line} to the {end}"}))
    return routes
