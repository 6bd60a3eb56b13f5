"""Made-up history on known routes, in a plane, and an independent measure of a learnt line."""

import numpy as np
import polars as pl
from shapely import LineString, distance, get_coordinates, line_interpolate_point, points

from stream_core import MatchSettings
from trackmatch.formats.common.options import Reading
from trackmatch.formats.points.read import read_fixes
from trackmatch.learning.results import learn

MAIN = [(0, 0), (2000, 0), (2000, 1500), (3500, 1500), (3500, 3000), (7000, 3000), (7000, 5000), (10_000, 5000)]
VARIANT = [*MAIN[:5], (4200, 3000), (4200, 3700), (6000, 3700), (6000, 3000), *MAIN[5:]]
LOOP = [(0, 0), (3000, 0), (3000, 2000), (1500, 2000), (1500, 3500), (0, 3500), (0, 0)]
SPEED = 7.0


def drive(rng, name, legs, every=120, noise=8.0, start=0.0):
    """The fixes of one object. `legs` are routes, and between them numbers of seconds for which it waits."""
    corners, times = [legs[0][0]], [0.0]
    for leg in legs:
        if np.isscalar(leg):
            corners, times = [*corners, corners[-1]], [*times, times[-1] + leg]
            continue
        speed = SPEED * rng.uniform(0.85, 1.15)
        for corner in leg[1:]:
            corners, times = (
                [*corners, corner],
                [*times, times[-1] + np.hypot(*np.subtract(corner, corners[-1])) / speed],
            )
    at = np.array([0, *np.arange(rng.uniform(0, every), times[-1], every), times[-1]])
    x, y = (np.interp(at, times, axis) + rng.normal(0, noise, len(at)) for axis in np.transpose(corners))
    return pl.DataFrame({"id": name, "time": 1.7e9 + start + at, "x": x, "y": y})


def trips_on(routes, seed=0, **options):
    """`routes` has a name, and a line and a number of trips, for each. Every trip has an id of its own."""
    rng = np.random.default_rng(seed)
    return pl.concat(
        drive(rng, f"{name}{number}", [line], start=rng.uniform(0, 86_400), **options)
        for name, (line, count) in routes.items()
        for number in range(count)
    )


def learnt(frame, min_trips=5, earlier=(), **settings):
    fixes = read_fixes(frame, Reading(), False, print)
    return learn(fixes, MatchSettings(space="planar", **settings), min_trips, earlier)


def is_like(route, truth, within=50.0, ends=300.0):
    """Whether a learnt route and a true line have the same ends, and each lies nearly all along the other."""
    lines = LineString(route.coordinates), LineString(truth)
    samples = [line_interpolate_point(line, np.linspace(0, 1, 300), normalized=True) for line in lines]
    is_near = all(
        (distance(own, other) <= within).mean() >= 0.93 for own, other in zip(samples, lines[::-1], strict=True)
    )
    has_ends = (distance(points(get_coordinates(samples[0])[[0, -1]]), samples[1][[0, -1]]) <= ends).all()
    return is_near and has_ends and abs(lines[0].length / lines[1].length - 1) < 0.1


def assert_routes(learning, *truths, **options):
    assert len(learning.routes) == len(truths)
    for truth in truths:
        assert sum(is_like(route, truth, **options) for route in learning.routes) == 1, truth
