"""GIS files and data frames."""

import json

import geopandas
import numpy as np
import pandas
import polars as pl
import pytest
import shapely

from tests.formats.samples import zipped
from trackmatch.errors import UserError

PATHS = {"Zoë": [[8, 47], [8.5, 47.25]], "07": [[9, 48], [9.5, 48.5]]}
LINES = geopandas.GeoDataFrame(
    {"name": [*PATHS, "none"], "sigma": [5, np.nan, 1], "valid_until": ["2024-03-14T00:00:00Z", None, None]},
    geometry=[*map(shapely.LineString, PATHS.values()), None],
    crs="EPSG:4326",
)
FIXES = [("07", 1700000000, 47, 8), ("07", 1700000010.5, 48, 9)]
TABLE = pandas.DataFrame(FIXES, columns=["id", "time", "lat", "lon"])
TABLE["time"] = pandas.to_datetime(TABLE["time"], unit="s", utc=True).dt.tz_convert("Asia/Tokyo")
POINTS = geopandas.GeoDataFrame(TABLE[["id", "time"]], geometry=shapely.points(TABLE[["lon", "lat"]].values), crs=4326)

pytestmark = pytest.mark.filterwarnings("ignore:Column names longer", "ignore:Normalized/laundered")


@pytest.mark.parametrize("form", ["shp", "zipped shp", "folder", "gpkg", "fgb", "frame"])
def test_projected_routes(queries, notes, tmp_path, form):
    source = lines = LINES.to_crs("EPSG:32632")
    if form != "frame":
        source = tmp_path / f"Lines.{form if form in ('gpkg', 'fgb') else 'shp'}"
        lines.to_file(source, **({"SPATIAL_INDEX": "NO"} if form == "fgb" else {}))
    if form == "zipped shp":
        source = zipped({f"export/{path.name.upper()}": path.read_bytes() for path in tmp_path.iterdir()})
    found = queries(tmp_path if form == "folder" else source)
    assert {name: query.coordinates.round(6).tolist() for name, query in found.items()} == PATHS
    assert found["Zoë"].properties == {"name": "Zoë", "sigma": 5, "valid_until": 1710374400}
    assert found["07"].properties == {"name": "07"}
    assert "skipped 1 of 3" in notes[0]


def test_the_layer_that_fits_is_read_and_a_choice_is_never_guessed(routes, points, tmp_path):
    POINTS.to_file(path := tmp_path / "all.gpkg", layer="fixes")
    LINES.to_file(path, layer="summer")
    assert (routes(path), points(path)) == (PATHS, FIXES)
    LINES[:1].to_file(path, layer="winter")
    with pytest.raises(UserError, match="--route-layer: 'summer', 'winter'"):
        routes(path)
    assert list(routes(path, layer="winter")) == ["Zoë"]


def test_incomplete_files_are_explained(routes, tmp_path):
    LINES.to_file(path := tmp_path / "lines.shp")
    with pytest.raises(UserError, match=r"needs its \.shx and \.dbf"):
        routes(zipped({"lines.shp": path.read_bytes()}))
    LINES.to_file(path := tmp_path / "lines.gpkg")
    with pytest.raises(UserError, match="damaged"):
        routes(path.read_bytes()[:5000])


def geoparquet(path, columns, encoding="WKB", **others):
    about = {"path": {"encoding": encoding}} | others
    pl.DataFrame(columns).write_parquet(
        path, metadata={"geo": json.dumps({"primary_column": "path", "columns": about})}
    )
    return path


def test_geoparquet_gives_its_primary_column(routes, tmp_path):
    columns = {"name": LINES["name"].tolist(), "path": LINES.to_wkb()["geometry"].replace(np.nan, None).tolist()}
    decoys = {"geometry": [shapely.LineString([[500000, 0], [500000, 9]]).wkb] * 3, "lat": [1] * 3, "lon": [2] * 3}
    crs = {"crs": {"id": {"authority": "EPSG", "code": 32633}}}
    path = geoparquet(tmp_path / "a", columns | decoys, geometry=crs)
    assert routes(path) == PATHS
    assert routes(path, columns={"geometry": "geometry"})["07"][0] == pytest.approx([15, 0])


def test_geoparquet_in_its_native_encodings(routes, points, tmp_path):
    lines = [[{"x": float(x), "y": float(y)} for x, y in path] for path in PATHS.values()]
    for encoding, cells in ("linestring", lines), ("multilinestring", [[line] for line in lines]):
        assert routes(geoparquet(tmp_path / "a", {"id": [*PATHS, "none"], "path": [*cells, None]}, encoding)) == PATHS
    rows = [{"id": name, "time": float(time), "path": {"x": lon, "y": lat}} for name, time, lat, lon in FIXES]
    assert points(geoparquet(tmp_path / "a", rows, "point")) == FIXES


FRAMES = {
    "pandas": TABLE,
    "indexed": TABLE.set_index(["id", "time"]),
    "other types": TABLE.astype({"id": "category", "lat": "Float64"}).assign(note=[1, "a"], gap=[None, pandas.NA]),
    "naive times": TABLE.assign(time=TABLE["time"].dt.tz_convert(None)),
    "unusual name": TABLE.rename(columns={"time": "gps_fix_time"}).assign(dwell_time=pandas.Timedelta(1, "h")),
    "geopandas": POINTS.rename_geometry("where").set_index("time"),
    "polars": pl.DataFrame(FIXES, {"id": str, "time": float, "lat": float, "lon": float}, orient="row"),
}
FRAMES["lazy and nested"] = FRAMES["polars"].lazy().select("id", "time", position=pl.struct("lat", "lon"))


@pytest.mark.parametrize("kind", FRAMES)
def test_data_frames(points, routes, kind):
    assert points(FRAMES[kind]) == FIXES
    assert routes(FRAMES[kind]) == {"07": [[8, 47], [9, 48]]}


def test_what_is_wrong_with_a_frame_is_said(points, notes):
    assert points(TABLE.assign(lat=pandas.array([47, None], "Int64"))) == FIXES[:1]
    assert notes[1] == "the data frame: row 2: its position is missing or not a number"
    with pytest.raises(UserError, match="a path, or a data frame"):
        points([1, 2])
