"""The notebook functions, on each library's frames and against the commands."""

import doctest
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import trackmatch
from tests.learning.history import MAIN, VARIANT, trips_on
from tests.shared_data import DATA, needs_real_data
from trackmatch.cli import main

DOCS = Path(__file__).parents[2] / "docs"


def history(scale=1):
    frame = trips_on({"usual": (MAIN, 8), "back": (MAIN[::-1], 6), "odd": (VARIANT, 1)}, every=30)
    return frame.select("id", "time", lat=0.01 + pl.col("y") * scale / 111_195, lon=10 + pl.col("x") * scale / 111_195)


def as_pandas(frame):
    return pd.DataFrame(frame.to_dict(as_series=False))


def as_geopandas(frame):
    """Projected, so that the reader has to convert it."""
    places = geopandas.points_from_xy(frame["lon"], frame["lat"], crs="EPSG:4326")
    return geopandas.GeoDataFrame(as_pandas(frame.drop("lat", "lon")), geometry=places).to_crs("EPSG:3857")


def printed(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("convert", "plain", "with_lines"),
    [
        (pl.DataFrame, pl.DataFrame, pl.DataFrame),
        (as_pandas, pd.DataFrame, pd.DataFrame),
        (as_geopandas, pd.DataFrame, geopandas.GeoDataFrame),
    ],
)
def test_learnt_routes_go_into_the_other_functions_in_the_callers_library(convert, plain, with_lines):
    points = convert(history())
    routes, trips = trackmatch.learn_routes(points)
    assert (type(routes), type(trips)) == (with_lines, with_lines)
    assert (list(routes["trips"]), trips["trip"][0]) == ([9, 6], "odd0#1")
    found, expected = trackmatch.match(points, routes), trackmatch.predict_arrivals(points, routes)
    assert {type(table) for table in (*found, *expected)} == {plain}
    route_of = {name: route for name, route in zip(trips["id"], trips["route"], strict=True) if name != "odd0"}
    completed, arrived = (dict(zip(t["id"], t["query"], strict=True)) for t in (found.completions, expected.arrivals))
    assert completed == route_of
    assert len(arrived) > 10 and arrived.items() <= route_of.items()
    assert list(trackmatch.learn_routes(points, keep_ids=routes).routes["id"]) == list(routes["id"])
    assert found.live["time"][0].utcoffset().total_seconds() == 0


def test_the_tables_hold_what_the_commands_print(tmp_path):
    points, routes = tmp_path / "points.csv", tmp_path / "routes.geojson"
    history().write_csv(points)
    printed("learn", points, "-o", routes)
    learnt = trackmatch.learn_routes(str(points)).routes.drop("geometry")
    assert learnt.to_dicts() == [feature["properties"] for feature in json.loads(routes.read_text())["features"]]

    messages = list(map(json.loads, printed("match", "--queries", routes, "--points", points, "--k", 1).splitlines()))
    matches = [(m["id"], match["query"], match["distance_m"]) for m in messages for match in m.get("matches", ())]
    found = trackmatch.match(points, routes, k=1)
    rows = [
        row
        for table in (found.live, found.trips)
        for row in table.drop_nulls("rank")["id", "query", "distance_m"].rows()
    ]
    assert len(rows) > 500 and sorted(rows) == sorted(matches)

    messages = list(map(json.loads, printed("arrivals", "--queries", routes, "--points", points).splitlines()))
    etas = [stop["time"] for message in messages for stop in message.get("stops", ())]
    own = trackmatch.predict_arrivals(points, routes).etas["eta"].dt.epoch("us") / 1e6
    assert etas and np.abs(own.to_numpy() - etas).max() < 1e-3


@pytest.mark.parametrize("frames", ["polars", "pandas", "geopandas"])
def test_empty_tables_keep_their_columns(frames):
    points = history()
    routes = trackmatch.learn_routes(points, frames=frames).routes
    none = trackmatch.learn_routes(points.head(1), frames=frames)
    assert [len(table) for table in none] == [0, 0] and list(none.routes.columns) == list(routes.columns)
    found = trackmatch.match(points, routes, emit="completed", frames=frames)
    assert len(found.completions) > 0 == len(found.live) and "distance_m" in found.live.columns


def test_reading_options_are_used_and_what_is_left_out_is_warned_of_at_the_callers_line():
    points = history().rename({"id": "hull"}).with_columns(id=pl.lit("one"))
    points[3, "lat"] = None
    with pytest.warns(trackmatch.DataWarning) as caught:
        trips = trackmatch.learn_routes(points, read_points={"columns": {"id": "hull"}}).trips
    assert (trips["id"].n_unique(), {warning.filename for warning in caught}) == (15, {__file__})
    assert any("row 4: its position is missing" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"profil": "sea"}, "'profil' is not one of this function's settings"),
        ({"profile": "space"}, "bad setting profile"),
        ({"frames": "excel"}, "frames must be"),
        ({"min_trips": 1}, "min_trips must be"),
        ({"read_points": {"column": {}}}, "'column' is not"),
        ({"read_points": {"columns": {"mmsi": "id"}}}, "'mmsi' is not one of the roles"),
        ({"read_points": {"timezone": "Mars"}}, "no time zone"),
        ({"read_points": {"encoding": "runes"}}, "no encoding"),
    ],
)
def test_a_mistake_is_named(arguments, error):
    with pytest.raises(trackmatch.UserError, match=error):
        trackmatch.learn_routes(history(), **arguments)


@needs_real_data
@pytest.mark.filterwarnings("ignore::trackmatch.DataWarning")
def test_a_gtfs_feed_gives_arrivals_their_trips_and_delays():
    points = pl.read_csv(DATA / "wmata_transit" / "points.csv.gz").drop("trip", "route").head(3000)
    arrivals = trackmatch.predict_arrivals(points, DATA / "wmata_transit" / "gtfs.zip").arrivals
    assert arrivals["trip"].count() > 0.5 * len(arrivals) > 100
    assert arrivals["delay_s"].abs().median() < 600


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, trackmatch; print(sorted({'numpy', 'polars', 'pydantic'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_the_notebook_pages_example():
    result = doctest.testfile(str(DOCS / "notebooks.md"), module_relative=False)
    assert (result.failed, result.attempted > 5) == (0, True)


def test_the_worked_example_goes_from_a_csv_to_lanes_unusual_trips_and_a_plot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    history(scale=2).write_csv("history.csv")
    page, names = (DOCS / "lanes.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert (list(names["routes"]["trips"]), list(names["unusual"]["id"])) == ([9, 6], ["odd0"])
    printed(*shlex.split(re.search(r"^trackmatch (learn .*)", page, re.MULTILINE)[1]))
    assert {"lanes.png", "routes.geojson", "trips.csv", "lanes.html"} < {path.name for path in tmp_path.iterdir()}
