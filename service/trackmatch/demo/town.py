"""A small town's bus lines, on a grid of gently bent streets. Some share a street, as real lines do."""

from collections.abc import Sequence

import numpy as np

from stream_core.compiled.arrays import Floats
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
_DELIVERY_TURNS = [(2.5, 0.5), (2.5, 3.5), (9, 3.5), (9, 6.5)]
_BLOCKS_PER_STOP = 2


def town_routes() -> list[Query]:
    """Every line in both directions, named for where it goes, such as 1-airport."""
    routes = []
    for line, (origin, destination, turns) in _LINES.items():
        coordinates = _streets_through(turns)
        for end, vertices in (destination, coordinates), (origin, coordinates[::-1]):
            routes.append(Query(f"{line}-{end}", vertices, {"name": f"Line {line} to the {end}"}))
    return routes


def delivery_plan() -> Query:
    """The round of the town's one van. No bus is matched against it, and the van against nothing else."""
    properties = {"name": "Parcel round", "objects": ["van-1"]}
    return with_stops(Query("parcels", _streets_through(_DELIVERY_TURNS), properties))


def with_stops(route: Query) -> Query:
    """The route with a stop every few blocks, the last at its end."""
    places = route.coordinates[: 0 : -_BLOCKS_PER_STOP * _VERTICES_PER_BLOCK][::-1].tolist()
    stops = [
        {"id": f"{route.id}-{number}", "name": f"Stop {number}", "lat": lat, "lon": lon}
        for number, (lon, lat) in enumerate(places, 1)
    ]
    return Query(route.id, route.coordinates, route.properties | {"stops": stops})


def _streets_through(turns: Sequence[tuple[float, float]]) -> Floats:
    blocks = np.append(0, np.abs(np.diff(turns, axis=0)).sum(axis=1).cumsum())
    along = np.arange(blocks[-1] * _VERTICES_PER_BLOCK + 1) / _VERTICES_PER_BLOCK
    east, north = (np.interp(along, blocks, axis) for axis in np.transpose(turns))
    east, north = east + 0.3 * np.sin(north / 1.7), north + 0.3 * np.sin(east / 2.3)
    lat = _CORNER_LAT + north * _BLOCK_M / _METRES_PER_DEGREE
    lon = _CORNER_LON + east * _BLOCK_M / _METRES_PER_DEGREE / np.cos(np.radians(_CORNER_LAT))
    return np.column_stack([lon, lat]).round(6)
