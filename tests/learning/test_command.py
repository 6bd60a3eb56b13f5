"""`trackmatch learn`, as a user runs it."""

import json

import numpy as np
import polars as pl
import pytest
import shapely
from click.testing import CliRunner

from stream_core import MatchSettings, resample
from tests.learning.history import MAIN, VARIANT, trips_on
from tests.shared_data import DATA, needs_real_data
from trackmatch.cli import main
from trackmatch.formats.common.options import Reading
from trackmatch.formats.routes.read import read_routes


def run(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


@pytest.fixture
def points(tmp_path, monkeypatch):
    """History across the antimeridian, with one detour whose id a spreadsheet would run."""
    monkeypatch.chdir(tmp_path)
    frame = trips_on({"usual": (MAIN, 15), "=detour": (VARIANT, 1)}, every=30)
    lon = (179.95 + pl.col("x") / 111_195 + 180) % 360 - 180
    frame.select("id", "time", lat=0.01 + pl.col("y") / 111_195, lon=lon).write_csv("points.csv")
    return tmp_path / "points.csv"


def test_it_writes_routes_trips_and_a_map_and_the_routes_can_be_matched(points):
    result = run("learn", points, "--output", "routes.geojson", "--trips", "trips.csv", "--map", "map.html")
    assert "Found 1 route and 1 unusual trip." in result.stderr
    (feature,) = json.loads(points.with_name("routes.geojson").read_text())["features"]
    trips = pl.read_csv("trips.csv")
    assert (feature["properties"]["trips"], set(trips["route"])) == (16, {feature["id"]})
    assert trips.select("id", "unusual", "unusual_rank").row(0) == ("'=detour0", "detour", 1)
    assert feature["id"] in points.with_name("map.html").read_text()
    lines = run("match", "--queries", "routes.geojson", "--points", points).stdout.splitlines()
    messages = list(map(json.loads, lines))
    assert {m["id"] for m in messages if m["type"] == "completed"} >= {f"usual{number}" for number in range(15)}
    assert {m["id"] for m in messages if m.get("change") == "left" and m["id"].startswith("=")} == {"=detour0"}


def test_it_reads_standard_input_and_prints_the_routes(points):
    printed = run("learn", "-", "--trips", "trips.parquet", input=points.read_bytes()).stdout
    assert (len(json.loads(printed)["features"]), pl.read_parquet("trips.parquet").height) == (1, 16)


def test_routes_can_be_learnt_again_into_the_same_file_under_the_ids_given_to_them(points):
    routes = json.loads(run("learn", points).stdout)
    routes["features"][0]["id"] = routes["features"][0]["properties"]["id"] = "Harbour line"
    (file := points.with_name("routes.geojson")).write_text(json.dumps(routes))
    assert run("learn", points, "--keep-ids", file, "-o", file).exit_code == 0
    assert json.loads(file.read_text()) == routes


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--min-trips", "99", "-o", "old.geojson"], "found no route that 99 trips share"),
        (["--trips", "trips.xlsx"], "end its name in .csv"),
        (["-o", "routes.csv"], "written as GeoJSON"),
        (["--trips", "points.csv"], "would be overwritten"),
    ],
)
def test_a_mistake_is_named_and_overwrites_nothing(points, flags, error):
    points.with_name("old.geojson").write_text("old")
    before = {path: path.read_bytes() for path in points.parent.iterdir()}
    result = run("learn", points, *flags)
    assert (result.exit_code, error in result.stderr) == (1, True)
    assert {path: path.read_bytes() for path in points.parent.iterdir()} == before


@needs_real_data
@pytest.mark.parametrize(
    ("city", "by", "least"), [("austin_bus", "id", 76), ("austin_bus", "vehicle", 68), ("wmata_bus", "id", 6)]
)
def test_real_buses_give_lines_that_lie_on_their_routes(city, by, least, tmp_path):
    run("learn", DATA / city / "points.csv.gz", "--column", f"id={by}", "-o", tmp_path / "routes.geojson")
    learnt, real = (
        [route.vertices(MatchSettings()) for route in read_routes(path, Reading(), True, print)]
        for path in (tmp_path / "routes.geojson", DATA / city / "routes.csv.gz")
    )
    level = np.linalg.svd(real[0][:1])[2][1:].T  # two axes at right angles to the vertical
    shapes = [shapely.LineString(route @ level) for route in real]
    shapely.prepare(shapes)
    samples = [shapely.points(resample(line, 100) @ level) for line in learnt]
    true = sum(any(shapely.dwithin(shape, own, 50).mean() >= 0.9 for shape in shapes) for own in samples)
    assert true >= least and len(learnt) <= 1.3 * least
