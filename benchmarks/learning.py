"""Learning routes: how its time and memory grow, and its quality and time beside a DTW matrix with HDBSCAN.

\b
    python -m benchmarks.learning growth [--trips 100000]
    python -m benchmarks.learning peer [--data ROUTES POINTS]
    python -m benchmarks.learning matrix

With no command, it runs all three on a generated city, with up to 10,000 trips.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import polars as pl
import shapely
from dtaidistance import dtw_ndim
from sklearn.cluster import HDBSCAN

from stream_core import Collection, MatchSettings, resample
from stream_core.geometry.polylines import points_at, vertex_distances
from trackmatch.formats.common.options import Reading
from trackmatch.formats.points.read import read_fixes
from trackmatch.formats.routes.read import read_routes
from trackmatch.learning.options import MIN_TRIPS
from trackmatch.learning.results import learn

POINTS, BAND = 128, 13
NEAR_M = 50
METRES_IN_A_DEGREE = 111_195


def grid_route(rng):
    """8 to 20 km along the streets of a city that is about 30 km wide."""
    heading = (
        rng.integers(4) + np.repeat(rng.integers(2, size=50), rng.integers(1, 5, 50))[: rng.integers(20, 50)]
    ) % 4
    legs = 400 * np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])[heading]
    return 400 * rng.integers(-25, 25, 2) + np.vstack([(0, 0), legs.cumsum(axis=0)])


def in_degrees(name, metres, **columns):
    lon, lat = (metres / METRES_IN_A_DEGREE + (10, 0)).T
    return pl.DataFrame({"id": name, **columns, "lat": lat, "lon": lon})


def city(trips, every=60):
    """Routes and fixes. There is a route for every 100 trips, and a tenth of the trips go their own way."""
    rng = np.random.default_rng(0)
    routes, frames = [grid_route(rng) for _ in range(max(trips // 100, 1))], []
    for number in range(trips):
        route = routes[rng.integers(len(routes))] if number % 10 else grid_route(rng)
        distances = vertex_distances(route)
        along = (rng.uniform(2, 12, int(distances[-1] / every)) * every).cumsum() - 2 * every
        fixes = points_at(along[along < distances[-1]], distances, route)
        times = 1.7e9 + rng.uniform(0, 3e6) + every * np.arange(len(fixes))
        frames.append(in_degrees(f"trip{number}", fixes + rng.normal(0, 10, fixes.shape), time=times))
    return pl.concat(in_degrees(f"route{n}", route) for n, route in enumerate(routes)), pl.concat(frames)


def lines_of(source):
    return [route.vertices(MatchSettings()) for route in read_routes(source, Reading(), True, lambda _: None)]


def quality(lines, routes):
    """The share of lines that are 90% on one route, and how many routes such a line runs 80% of, in their direction."""
    level = np.linalg.svd(routes[0][:1])[2][1:].T
    shapes = [[shapely.LineString(line @ level) for line in side] for side in (lines, routes)]
    samples = [[shapely.points(resample(line, 100) @ level) for line in side] for side in (lines, routes)]
    shapely.prepare([*shapes[0], *shapes[1]])
    true, found = set(), set()
    middles = [own[len(own) // 2] for own in samples[0]]
    for line, route in shapely.STRtree(shapes[1]).query(middles, "dwithin", 10 * NEAR_M).T:
        is_on = shapely.dwithin(shapes[1][route], samples[0][line], NEAR_M).mean() >= 0.9
        if is_on and np.median(np.diff(shapely.line_locate_point(shapes[1][route], samples[0][line]))) > 0:
            true.add(line)
            if shapely.dwithin(shapes[0][line], samples[1][route], NEAR_M).mean() >= 0.8:
                found.add(route)
    return f"{len(lines):,} lines, {len(true) / len(lines):.1%} true, {len(found):,} of {len(routes):,} routes found"


def medoids(points):
    """The usual recipe: a DTW matrix of the trips, HDBSCAN on it, and each cluster's most central trip."""
    trips = [trip for trip in lines_of(points) if np.isfinite(trip).all() and len(trip) >= 8]
    spaced = [points_at(np.linspace(0, (d := vertex_distances(trip))[-1], POINTS), d, trip) for trip in trips]
    matrix = dtw_ndim.distance_matrix_fast(np.array(spaced), window=BAND + 1)
    labels = HDBSCAN(min_cluster_size=MIN_TRIPS, metric="precomputed", copy=True).fit_predict(matrix)
    clusters = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    return [trips[own[matrix[np.ix_(own, own)].sum(axis=1).argmin()]] for own in clusters]


def learnt(points):
    learning = learn(read_fixes(points, Reading(), True, lambda _: None), MatchSettings(), MIN_TRIPS)
    return [route.vertices(MatchSettings()) for route in learning.routes]


@click.group(help=__doc__, invoke_without_command=True)
@click.pass_context
def main(context):
    learnt(city(200)[1])  # so that compiling is not timed
    if not context.invoked_subcommand:
        for part in (growth, peer, matrix):
            part.main([], standalone_mode=False)


@main.command()
@click.option("--trips", default=[1000, 10_000], multiple=True, help="May be repeated.")
def growth(trips):
    """Time the whole command, from a CSV file to routes and a list of trips."""
    for count in trips:
        routes, points = city(count)
        with tempfile.TemporaryDirectory() as folder:
            given, lines, listed = (Path(folder, name) for name in ("points.csv", "routes.geojson", "trips.parquet"))
            points.write_csv(given)
            command, started = ["-m", "trackmatch", "learn", given, "-o", lines, "--trips", listed], time.perf_counter()
            usage = os.wait4(subprocess.Popen([sys.executable, *command], stderr=subprocess.DEVNULL).pid, 0)[2]
            print(
                f"{count:,} trips, {len(points):,} fixes: {time.perf_counter() - started:.1f} s, "
                f"{usage.ru_utime + usage.ru_stime:.1f} CPU s, {usage.ru_maxrss / 1024:,.0f} MB; "
                + quality(lines_of(lines), lines_of(routes))
            )


@main.command()
@click.option("--data", type=(Path, Path), multiple=True, metavar="ROUTES POINTS", help="Real files; an id is a trip.")
def peer(data):
    """Score and time both ways of finding routes."""
    for routes, points in data or [city(2000)]:
        print(points if data else "A generated city of 2,000 trips")
        for name, way in {"trackmatch": learnt, "dtaidistance, HDBSCAN and medoids": medoids}.items():
            started = time.process_time()
            lines = way(points)
            print(f"  {name:<36}{time.process_time() - started:>8.1f} CPU s   {quality(lines, lines_of(routes))}")


@main.command()
@click.option("--trips", default=600)
def matrix(trips):
    """Time a full DTW matrix on one thread, and check that its values equal dtaidistance's."""
    walks, collection = (
        np.random.default_rng(0).normal(size=(trips, POINTS, 2)).cumsum(axis=1),
        Collection(POINTS, BAND),
    )
    for number, walk in enumerate(walks):
        collection.add(str(number), walk)
    ways, results = (
        {
            "trackmatch": lambda: collection.distance_matrix(threads=1),
            "dtaidistance": lambda: dtw_ndim.distance_matrix_fast(walks, window=BAND + 1, parallel=False),
        },
        [],
    )
    for name, way in ways.items():
        started = time.process_time()
        results.append(way())
        print(f"{name:<14}{(time.process_time() - started) / (trips * (trips - 1) / 2) * 1e6:>7.2f} us a pair")
    np.testing.assert_allclose(*results, rtol=1e-12)


if __name__ == "__main__":
    main()
