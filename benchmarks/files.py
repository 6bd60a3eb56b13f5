"""Time each reader on a small and a large file, and `trackmatch match` against the library on the same fixes.

    python benchmarks/files.py [--rows 5000000] [--reader-rows 500000]

Each step runs in a process of its own, so that peak memory is its alone.
"""

import argparse
import gzip
import json
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

SMALL, VEHICLES, FIX_GAP_S, BATCH = 1000, 1000, 5, 16_384


def alone[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def megabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def simulate(rows: int) -> Any:
    import polars as pl

    from trackmatch.demo.town import town_routes
    from trackmatch.demo.traffic import Traffic

    vehicles = max(1, min(VEHICLES, rows // 100))
    traffic = Traffic(town_routes(), vehicles)
    ticks = (traffic.advance(FIX_GAP_S) for _ in range(rows // vehicles))
    columns = ({"id": p.ids, "time": p.time.astype(int), "lat": p.first, "lon": p.second, "end": p.end} for p in ticks)
    return pl.concat(map(pl.DataFrame, columns), rechunk=True)


def geojson(lines: dict[str, Any]) -> str:
    features = [
        {"type": "Feature", "id": name, "geometry": {"type": "LineString", "coordinates": vertices}}
        for name, vertices in lines.items()
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})


def samples(rows: int) -> Iterator[tuple[str, str]]:
    """The name and text of each sample in a text format."""
    import polars as pl
    import polyline

    fixes = simulate(rows)
    dated = fixes.with_columns(pl.from_epoch("time").dt.strftime("%Y-%m-%dT%H:%M:%SZ"))
    local = fixes.with_columns(pl.from_epoch("time").dt.strftime("%d.%m.%Y %H:%M:%S"))
    yield "points.csv", fixes.write_csv()
    yield "points-iso-newest-first.csv", dated.reverse().write_csv()
    yield "points-decimal-commas.csv", local.write_csv(separator=";", decimal_comma=True)
    yield "points.jsonl", fixes.write_ndjson()
    tracks = dated.select("id", "time", "lon", "lat").rows_by_key("id")
    gpx, kml = [], []
    for name, track in tracks.items():
        points = "".join(f'<trkpt lat="{lat}" lon="{lon}"><time>{at}</time></trkpt>\n' for at, lon, lat in track)
        gpx.append(f"<trk><name>{name}</name><trkseg>{points}</trkseg></trk>")
        points = "".join(f"<when>{at}</when><coord>{lon} {lat}</coord>\n" for at, lon, lat in track)
        kml.append(f"<Placemark><name>{name}</name><Track>{points}</Track></Placemark>")
    yield "points.gpx", f"<gpx>{''.join(gpx)}</gpx>"
    yield "points.kml", f"<kml>{''.join(kml)}</kml>"
    lines = {name: [(lon, lat) for _, lon, lat in track] for name, track in tracks.items()}
    yield "routes.csv", fixes.sort("id", maintain_order=True).select("id", "lat", "lon").write_csv()
    yield "routes.geojson", geojson(lines)
    yield "routes.polyline", "\n".join(polyline.encode(line, geojson=True) for line in lines.values())


def write_samples(folder: Path, rows: int) -> None:
    folder.mkdir()
    for name, text in samples(rows):
        (folder / name).write_text(text)
    fixes = simulate(rows)
    fixes.write_parquet(folder / "points.parquet")
    (folder / "points.csv.gz").write_bytes(gzip.compress(fixes.write_csv().encode(), 6))
    shapes = fixes.select(shape_id="id", shape_pt_lat="lat", shape_pt_lon="lon", shape_pt_sequence="time")
    with zipfile.ZipFile(folder / "routes-gtfs.zip", "w", zipfile.ZIP_DEFLATED) as feed:
        feed.writestr("shapes.txt", shapes.write_csv())


def time_reader(path: Path) -> tuple[float, float]:
    """Seconds, with the imports that reading takes, and peak megabytes."""
    began = time.perf_counter()
    from trackmatch.formats.common.options import Reading
    from trackmatch.formats.points.read import read_fixes
    from trackmatch.formats.routes.read import read_routes

    (read_routes if path.name.startswith("routes") else read_fixes)(path, Reading(), True, print)
    return time.perf_counter() - began, megabytes(resource.getrusage(resource.RUSAGE_SELF))


def time_library(folder: Path, rows: int) -> float:
    """Writes the files for `match`, and returns the seconds that the matcher alone takes, making no messages."""
    from stream_core import Matcher
    from trackmatch.demo.town import town_routes

    fixes, matcher = simulate(rows), Matcher()
    fixes.write_csv(folder / "points.csv")
    (folder / "routes.geojson").write_text(geojson({route.id: route.coordinates.tolist() for route in town_routes()}))
    Matcher.compile()
    for route in town_routes():
        matcher.register(route.id, lat=route.coordinates[:, 1], lon=route.coordinates[:, 0])
    ids, (times, lat, lon, end) = fixes["id"].to_list(), (column.to_numpy() for column in fixes.drop("id"))
    began = time.perf_counter()
    for batch in (slice(first, first + BATCH) for first in range(0, len(ids), BATCH)):
        matcher.push(ids[batch], times[batch], lat=lat[batch], lon=lon[batch], end=end[batch])
    matcher.end()
    return time.perf_counter() - began


def time_match(folder: Path, form: str) -> tuple[float, float]:
    """Seconds from start to exit, and peak megabytes."""
    files = ["--queries", str(folder / "routes.geojson"), "--points", str(folder / "points.csv")]
    command, began = [sys.executable, "-m", "trackmatch", "match", *files, "--format", form], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        _, status, usage = os.wait4(process.pid, 0)
        if status and process.stderr:
            sys.exit(process.stderr.read())
    return time.perf_counter() - began, megabytes(usage)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=5_000_000, help="fixes for match")
    parser.add_argument("--reader-rows", type=int, default=500_000, help="fixes or vertices in each large file")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        alone(write_samples, folder / "small", SMALL)
        alone(write_samples, folder / "large", given.reader_rows)
        print(f"| File | {SMALL:,} rows, s | {given.reader_rows:,} rows, s | Peak MB |\n|---|---|---|---|")
        for path in sorted((folder / "large").iterdir()):
            (small, _), (large, peak) = alone(time_reader, folder / "small" / path.name), alone(time_reader, path)
            print(f"| {path.name} | {small:.2f} | {large:.2f} | {peak:.0f} |", flush=True)

        library = alone(time_library, folder, given.rows)
        print(f"\n| {given.rows:,} fixes | Fixes a second | Of the library's rate | Peak MB |\n|---|---|---|---|")
        print(f"| library | {given.rows / library:,.0f} | | |")
        for form in ("jsonl", "csv", "geojson"):
            seconds, peak = time_match(folder, form)
            print(f"| match, {form} | {given.rows / seconds:,.0f} | {library / seconds:.0%} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
