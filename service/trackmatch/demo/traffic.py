"""Vehicles that drive along geographic routes and report noisy fixes, all moved at once in arrays."""

from collections.abc import Sequence

import numpy as np

from stream_core.compiled.arrays import Floats
from stream_core.geometry.polylines import points_at, vertex_distances
from stream_core.geometry.space import to_lat_lon, to_space
from trackmatch.points import Points
from trackmatch.queries import Query

_SPEEDS = 9.0, 14.0  # metres a second
_DETOUR_SHARES = 0.35, 0.65  # the shares of its route at which a vehicle leaves it and comes back
_DETOUR_M = 450.0


def _with_detour(path: Floats) -> Floats:
    distances = vertex_distances(path)
    ends = np.multiply(_DETOUR_SHARES, distances[-1])
    leave, rejoin = points_at(ends, distances, path)
    right = np.cross(rejoin - leave, leave)
    aside = right * _DETOUR_M / max(float(np.linalg.norm(right)), 1.0)
    return np.vstack(
        [path[distances < ends[0]], leave, leave + aside, rejoin + aside, rejoin, path[distances > ends[1]]]
    )


class Traffic:
    """The routes are dealt out to the vehicles in turn. Each starts somewhere in the first `spread` of its own.

    At the end of a route it ends its trip and drives back, if another route leads back, or else starts the same one
    again. With `detour`, the first vehicle starts at the beginning, and leaves the middle part on every trip.
    """

    def __init__(
        self,
        routes: Sequence[Query],
        vehicles: int,
        *,
        start_time: float = 1_700_000_000.0,
        noise_m: float = 6.0,
        spread: float = 1.0,
        detour: bool = True,
        seed: int = 0,
        kind: str = "bus",
    ) -> None:
        self.ids = [f"{kind}-{number:0{len(str(vehicles))}}" for number in range(1, vehicles + 1)]
        self.time = start_time
        self._random, self._noise_m = np.random.default_rng(seed), noise_m
        paths = [to_space(*route.position(curved=True)[:2]) for route in routes]
        by_ends = {(*path[0], *path[-1]): number for number, path in enumerate(paths)}
        onward = [by_ends.get((*path[-1], *path[0]), number) for number, path in enumerate(paths)]
        self._onward, self._names = np.array([*onward, len(paths)]), [route.id for route in (*routes, routes[0])]
        paths.append(_with_detour(paths[0]))

        # All paths lie end to end on one scale of distance, so that one interpolation places every vehicle.
        self._vertices = np.asfortranarray(np.vstack(paths))
        self._distances = vertex_distances(self._vertices)
        lasts = np.cumsum([len(path) for path in paths]) - 1
        self._starts, self._ends = self._distances[np.append(0, lasts[:-1] + 1)], self._distances[lasts]

        self._paths = np.arange(vehicles) % len(routes)
        self._speeds = self._random.uniform(*_SPEEDS, vehicles)
        starts, ends = self._starts[self._paths], self._ends[self._paths]
        self._along = self._random.uniform(starts, starts + spread * (ends - starts))
        if detour:
            self._paths[0], self._along[0], self._speeds[0] = len(routes), self._starts[-1], _SPEEDS[1]

    @property
    def routes(self) -> list[str]:
        """The route that each vehicle is to be on for its next fix."""
        return [self._names[path] for path in self._paths.tolist()]

    def advance(self, seconds: float = 1.0) -> Points:
        """One fix of each vehicle, this much later than the last."""
        self.time += seconds
        count, ends = len(self.ids), self._ends[self._paths]
        self._along = np.minimum(self._along + self._speeds * seconds, ends)
        places = points_at(self._along, self._distances, self._vertices)
        lat, lon = to_lat_lon(places + self._random.normal(0.0, self._noise_m, (count, 3)))
        arrived = self._along == ends
        self._paths[arrived] = self._onward[self._paths[arrived]]
        self._along[arrived] = self._starts[self._paths[arrived]]
        unknown = np.full(count, np.nan)
        return Points(self.ids, np.full(count, self.time), lat.round(6), lon.round(6), unknown, unknown, arrived)
