"""Routes and fixes to time the matcher on: a generated city, or any pair of files."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stream_core import Matcher, MatchSettings, QueryError, to_space
from stream_core.geometry.polylines import vertex_distances
from stream_core.search.live.ablation import Ablation
from trackmatch.formats.common.options import Reading
from trackmatch.formats.points.read import read_fixes
from trackmatch.formats.routes.read import read_routes

Line = np.ndarray  # (n, 2), of latitude and longitude

_METRES_PER_DEGREE = 111_195.0
_BLOCK_M, _SPEED, _SHORTEST_LEG_M, _LONGEST_LEG_M = 220.0, 10.0, 101.0, 2500.0


@dataclass(frozen=True)
class Workload:
    """Tracks are thinned and retimed so that cleaning leaves them alone, and a peer can be given the same windows."""

    name: str
    routes: dict[str, Line]
    tracks: list[Line]

    def matcher(self, ablation: Ablation | None = None, **settings: object) -> Matcher:
        matcher = Matcher(MatchSettings(**settings))
        matcher._runners.each[0].ablate(ablation or Ablation())
        register(matcher, self.routes)
        return matcher

    def fixes(self) -> tuple[np.ndarray, np.ndarray, Line]:
        """Every fix's track number, time and position, in time order."""
        times = np.concatenate([along(track) / _SPEED for track in self.tracks])
        numbers = np.repeat(np.arange(len(self.tracks)), [len(track) for track in self.tracks])
        order = np.argsort(times, kind="stable")
        return numbers[order], times[order], np.concatenate(self.tracks)[order]


def register(matcher: Matcher, routes: dict[str, Line]) -> None:
    for name, line in routes.items():
        matcher.register(name, lat=line[:, 0], lon=line[:, 1])


def along(line: Line) -> np.ndarray:
    return vertex_distances(to_space(*line.T))


def city_lines(count: int, blocks: int, seed: int, corner: tuple[float, float] = (10.0, 20.0)) -> list[Line]:
    """Drives of this many blocks through a grid of bent streets, 13 km across, each with its own GPS noise."""
    random, lines = np.random.default_rng(seed), []
    for _ in range(count):
        turns = random.choice([0, 1, -1], blocks, p=[0.84, 0.08, 0.08])
        heading = (random.integers(4) + turns.cumsum()) * np.pi / 2
        grid = random.integers(20, 40, 2) + np.column_stack([np.cos(heading), np.sin(heading)]).round().cumsum(axis=0)
        grid = 60 - np.abs(grid % 120 - 60)
        metres = (grid + 0.2 * np.sin(grid[:, ::-1] / 1.9)) * _BLOCK_M + random.normal(0, 5, grid.shape)
        lines.append(metres / _METRES_PER_DEGREE + corner)
    return lines


def city(routes: int, tracks: int, blocks: int = 50) -> Workload:
    """Four in five tracks follow a route, and the rest roam."""
    lines, random = city_lines(routes, blocks, seed=1), np.random.default_rng(2)
    noise = random.normal(0, 6 / _METRES_PER_DEGREE, (tracks - tracks // 5, blocks, 2))
    driven = [lines[random.integers(routes)] + jitter for jitter in noise] + city_lines(tracks // 5, blocks, seed=3)
    return Workload(f"city of {routes:,} routes", {f"route {n}": line for n, line in enumerate(lines)}, driven)


def from_files(routes: Path, points: Path, tracks: int) -> Workload:
    lines, trial = {}, Matcher()
    for query in read_routes(routes, Reading(), True, lambda note: None):
        try:
            register(trial, line := {query.id: query.coordinates[:, 1::-1]})
            lines |= line
        except QueryError:
            continue
    positions = defaultdict(list)
    for batch in read_fixes(points, Reading(), True, lambda note: None).batches(100_000):
        for name, *position in zip(batch.ids, batch.first, batch.second, strict=True):
            positions[name].append(position)
    names = np.random.default_rng(0).permutation(sorted(positions))[:tracks]
    return Workload(routes.parent.name, lines, [_thinned(np.array(positions[name])) for name in names])


def _thinned(track: Line) -> Line:
    space, kept = to_space(*track.T), [0]
    for index, point in enumerate(space):
        leg = np.linalg.norm(point - space[kept[-1]])
        if leg > _LONGEST_LEG_M:
            break
        if leg >= _SHORTEST_LEG_M:
            kept.append(index)
    return track[kept]
