"""Whole-trip kNN against dtaidistance, tslearn and aeon, and what whole trips cost the matcher. All on one thread.

\b
    python -m venv /tmp/peers && /tmp/peers/bin/pip install aeon dtaidistance tslearn
    python -m benchmarks.whole_trips knn --peers /tmp/peers/bin/python [FILE ...] [--planar FILE ...]
    python -m benchmarks.whole_trips matcher

With no command, it runs both on generated trips.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks import whole_trip_peers
from stream_core import PRESORTS, Collection, Matcher, MatchSettings
from trackmatch.cli.evaluate import read_in_space
from trackmatch.formats.common.options import Reading
from trackmatch.settings import Settings

POINTS, BAND = 128, 13
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


def town_trip(rng, spread_m=5000):
    """A drive of 2 to 8 km along the streets of a grid."""
    heading = rng.integers(4) + rng.choice([0, 0, 1], rng.integers(10, 40))
    legs = 200 * np.column_stack([np.cos(heading * np.pi / 2), np.sin(heading * np.pi / 2)])
    return (legs.cumsum(axis=0) + 200 * rng.integers(spread_m // 200, size=2)) + rng.normal(0, 5, legs.shape)


def race(title, trajectories, curved, searches, k, peers):
    collection, rng = Collection(POINTS, BAND, curved=curved, by_distance=False), np.random.default_rng(0)
    prepared = rng.permutation([collection.prepare(trajectory) for trajectory in trajectories])
    prepared = prepared if prepared[..., 2:].any() else prepared[..., :2]  # spare the peers a flat third axis
    queries, others = np.split(np.ascontiguousarray(prepared), [min(searches, len(prepared) // 2)])
    for number, trajectory in enumerate(others):
        collection.add(str(number), trajectory)

    def search(query, presort):
        return collection.nearest(query, k, presort=presort).distances

    rows = {f"trackmatch, {p}": whole_trip_peers.timed(partial(search, presort=p), queries, k) for p in PRESORTS}
    own_seconds, own_distances = rows["trackmatch, best_bound"]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "set.npz"), collection=others, queries=queries, band=BAND, k=k)
        command = [peers, "-W", "ignore", whole_trip_peers.__file__, path]
        rows |= json.loads(subprocess.check_output(command, env=os.environ | ONE_THREAD))
    print(f"\n{title}: the {k} nearest of {len(others):,}, for {len(queries)} held-out trajectories")
    for name, (seconds, distances) in rows.items():
        np.testing.assert_allclose(distances, own_distances[: len(distances)], rtol=1e-6, err_msg=name)
        print(f"  {name:<44}{seconds * 1e6:>12,.0f} us{seconds / own_seconds:>10,.1f}x")


@click.group(help=__doc__, invoke_without_command=True)
@click.pass_context
def main(context):
    if not context.invoked_subcommand:
        knn.main([], standalone_mode=False)
        matcher.main([], standalone_mode=False)


@main.command()
@click.argument("files", nargs=-1, type=click.Path(path_type=Path))
@click.option("--planar", multiple=True, type=click.Path(path_type=Path), help="A file of x and y. May be repeated.")
@click.option("--peers", default=sys.executable, envvar="PEERS_PYTHON", show_envvar=True, help="The peers' Python.")
@click.option("--generated", default=2000, help="How many trips to generate if no file is given.")
@click.option("--searches", default=60)
@click.option("-k", default=1)
def knn(files, planar, peers, generated, searches, k):
    """Time every presort and every peer, and check that all find the same distances."""
    for space, paths in {"geographic": files, "planar": planar}.items():
        for path in paths:
            settings = Settings(space=space)
            race(path, read_in_space(path, Reading(), settings).values(), settings.curved, searches, k, peers)
    if not files and not planar:
        rng = np.random.default_rng(0)
        race("Generated", [town_trip(rng) for _ in range(generated)], False, searches, k, peers)


def seconds_for(action, *arguments, **options):
    started = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - started


@main.command()
@click.option("--near", default=300, help="Queries in the trips' town.")
@click.option("--far", default=[0, 10_000, 100_000], multiple=True, help="Queries elsewhere. May be repeated.")
@click.option("--trips", default=2000)
def matcher(near, far, trips):
    """Time the end of a trip, and adding and removing a query, as far queries are added."""
    Matcher.compile()
    rng, live, count = np.random.default_rng(0), Matcher(MatchSettings(space="planar", verdicts=False)), 0
    tracks = [town_trip(rng) for _ in range(trips)]
    ids = [str(number) for number, track in enumerate(tracks) for _ in track]
    times, (x, y) = np.concatenate([np.arange(len(track)) * 30 for track in tracks]), np.concatenate(tracks).T

    def register(number):
        route = town_trip(rng, 5000 if number < near else 2_000_000)
        return seconds_for(live.register, str(number), x=route[:, 0], y=route[:, 1])

    for total in sorted(near + extra for extra in far):
        adding, count = [register(number) for number in range(count, total)], total
        changing = []
        for number in rng.choice(total, min(total, 200), replace=False):
            changing += [seconds_for(live.remove, str(number)), register(number)]
        live.push(ids, times, x=x, y=y)
        ending = seconds_for(live.end) / trips
        live.forget(ids)
        print(
            f"{total:>8,} queries: a trip ends in {ending * 1e6:,.0f} us; adding {len(adding):,} took "
            f"{sum(adding):.2f} s; the slowest of {len(changing)} changes took {max(changing) * 1e3:.1f} ms"
        )


if __name__ == "__main__":
    main()
