import json
import sys

import polars as pl
import pytest
import shapely

from tests.formats.samples import FEED, gpx, kml, zipped
from trackmatch.errors import UserError

A, B, C, D = [8.0, 47.0], [8.5, 47.25], [9.0, 47.5], [9.5, 47.75]


def line(*positions):
    return {"type": "LineString", "coordinates": list(positions)}


def feature(geometry, **properties):
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def collection(*features, **members):
    return json.dumps({"type": "FeatureCollection", "features": features, **members})


@pytest.mark.parametrize(
    "content",
    [
        "id,lat,lon\n07,47,8\n07,47.25,8.5",
        "shape_id,shape_pt_lat,shape_pt_lon,shape_pt_sequence\n07,47.25,8.5,10\n07,47,8,9",
        "route_id,date,lat,lon\n07,2024-01-02,47,8\n07,2024-01-02,47.25,8.5",
        "id,seq,lat,lon\n07,1,47,8\n07,1,47.25,8.5",
        "id,time,lat,lon\n07,20,47.25,8.5\n07,3,47,8",
        "id,lat,lon,*,^a$\n07,47,8,1,2\n07,47.25,8.5,1,2",
        'name,WKT\n07,"LINESTRING (8 47, 8.5 47.25)"',
        f"name,geom\n07,{shapely.LineString([A, B]).wkb_hex}",
        "id,polyline\n07,_uz}G_oyo@oyo@_t`B",
        '[{"id": "07", "polyline": "_uz}G_oyo@oyo@_t`B"}]',
        json.dumps(feature(line(A, B)) | {"id": "07"}),
        json.dumps([{"name": "07", "geometry": line(A, B)}]),
        collection(feature(line(A, B), NAME="07")),
        collection(feature({"type": "GeometryCollection", "geometries": [line(A, B)]}, id="07")),
        gpx('<rte><name>07</name><rtept lat="47" lon="8"><name>x</name></rtept><rtept lat="47.25" lon="8.5"/></rte>'),
        kml(
            "<Placemark><name>07</name><LineString><coordinates>8, 47\n8.5,47.25</coordinates></LineString></Placemark>"
        ),
    ],
)
def test_one_route_in_every_format(routes, notes, content):
    assert routes(content) == {"07": [A, B]}
    assert notes == []


def test_a_route_without_an_id_is_named_after_its_file(routes):
    assert routes(json.dumps(line(A, B))) == routes("lat,lon\n47,8\n47.25,8.5") == {"sample": [A, B]}
    assert list(routes("_uz}G_oyo@oyo@_t`B\n\n_uz}G_oyo@oyo@_t`B\n")) == ["sample#1", "sample#2"]


def test_polylines_of_six_decimals(routes):
    with pytest.raises(UserError, match=r"line 1: .*--polyline-precision 6"):
        routes("_{ssxA_ogN_hgN_qo]")
    assert routes("_{ssxA_ogN_hgN_qo]", polyline_precision=6)["sample"][0][1] == 47


def test_parts_that_meet_are_joined_and_others_are_never_bridged(routes, notes):
    parts = {"type": "MultiLineString", "coordinates": [[A, B], [B, C], [D, [9.0, 48.0]]]}
    assert routes(collection(feature(parts, id=5), feature(None))) == {"5#1": [A, B, C], "5#2": [D, [9, 48]]}
    assert "skipped 1 of 2 features" in notes[0]
    assert "2 parts" in notes[1]


def test_heights(routes):
    assert routes(json.dumps(line([*A, 5, 99], [*B, 7, 99]))) == {"sample": [[*A, 5], [*B, 7]]}
    assert [z for *_, z in routes("lat,lon,ele\n1,1,10\n2,1,\n3,1,30")["sample"]] == [10, 20, 30]


def test_ids_come_from_the_first_property_that_tells_routes_apart(routes):
    text = collection(
        feature(line(A, B), name="Main", ref="1", code=7.0), feature(line(B, C), name="Main", ref="2", code=8)
    )
    assert list(routes(text)) == ["1", "2"]
    assert list(routes(text, columns={"id": "code"})) == ["7", "8"]
    with pytest.raises(UserError, match=r"no property 'nope'.*'name', 'ref', 'code'"):
        routes(text, columns={"id": "nope"})


def test_a_features_own_id_comes_before_its_properties(routes):
    text = collection(feature(line(A, B), id="inner") | {"id": 0})
    assert (list(routes(text)), list(routes(text, columns={"id": "id"}))) == (["0"], ["inner"])


def test_clashing_ids_are_refused_or_numbered(routes):
    text = collection(*(feature(line(A, B), name=name) for name in ("a", "a", "a#1")))
    with pytest.raises(UserError, match=r"id 'a'.*--route-id.*--number-clashes"):
        routes(text)
    assert list(routes(text, number_clashes=True)) == ["a#2", "a#3", "a#1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,lat,lon\na,1,1\nb,1,1\na,2,2", "line 4: id 'a' comes back"),
        ("id,seq,lat,lon\na,1,1,1\na,2,1,2\na,1,2,2", "line 4: id 'a' repeats a sequence number"),
        ("id,lat,lon\na,1,1\na,,\na,2,2", "line 3: its position is missing"),
        ('{"id":1,"lat":1,"lon":1}\n{"id":1,"la\n{"id":1,"lat":2,"lon":1}', "line 2: it is not a JSON object"),
        ("id,polyline\na,_uz}G_oyo@oyo@_t", "line 2: its polyline is cut short"),
        ("~" * 1000 + "?", "line 1: .*too long"),
        (json.dumps(line([500000, 5200000], [500100, 5200000])), "projected.*--route-crs"),
        (collection(feature(line(A, [1]))), "feature 1: .*fewer than two"),
        (collection(feature(line(A, ["x", 1]))), "feature 1: .*not lists of numbers"),
        (collection(feature(line(A, B), sigma=-1)), "sigma"),
        ('n,linie\na,"LINESTRING (' + "8 47, " * 20_000 + '9 48)"', "columns 'n', 'linie':"),
        ("id,name,lat,lon\n", "no rows of data"),
        (collection(), "no LineString"),
        (collection(feature({"type": "Polygon", "coordinates": [[A, B, C, A]]})), "no LineString"),
        (zipped({"trips.txt": FEED["trips.txt"]}), "no shapes"),
        (zipped(FEED | {"shapes.txt": FEED["shapes.txt"].splitlines()[0]}), "no shapes"),
        (zipped({f"{city}/{name}": text for name, text in FEED.items() for city in "ab"}), "several GTFS feeds"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "bytes",
)
def test_a_file_with_a_bad_route_is_refused(routes, content, message):
    with pytest.raises(UserError, match=message):
        routes(content)


def test_both_directions(queries):
    there, back = queries(collection(feature(line(A, B, C), id="a", sigma=9)), both_directions=True).values()
    assert (there.coordinates.tolist(), back.coordinates.tolist()) == ([A, B, C], [C, B, A])
    assert (back.id, back.properties) == ("a:reverse", {"sigma": 9, "reverse_of": "a"})
    with pytest.raises(UserError, match="a:reverse"):
        queries(collection(feature(line(A, B), id="a"), feature(line(A, C), id="a:reverse")), both_directions=True)


def test_columns_that_are_constant_along_a_route_are_its_properties(queries):
    text = "id;lat;lon;operator;stop;sigma;watch\na;1;1; 007 ;x;2,5;yes\na;2;2;007;y;2,5;yes"
    assert queries(text)["a"].properties == {"operator": "007", "sigma": 2.5, "watch": True}


def test_a_stated_projection_is_applied_once(routes, tmp_path):
    metres, name = [[500000, 0], [500000, 1000]], "urn:ogc:def:crs:EPSG::32633"
    stated = collection(feature(line(*metres)), crs={"type": "name", "properties": {"name": name}})
    geo = {"primary_column": "geometry", "columns": {"geometry": {"crs": {"id": {"authority": "EPSG", "code": 32633}}}}}
    path = tmp_path / "sample.parquet"
    pl.DataFrame({"geometry": [shapely.LineString(metres).wkb]}).write_parquet(path, metadata={"geo": json.dumps(geo)})
    for read in routes(stated), routes(path), routes("x,y\n500000,0\n500000,1000", crs="EPSG:32633"):
        assert read["sample"][1] == pytest.approx([15, 0.009047], abs=1e-6)
    assert routes(stated, curved=False) == {"sample": metres}


def test_a_missing_extra_is_named(routes, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyproj", None)
    with pytest.raises(UserError, match=r"trackmatch\[geo\]"):
        routes("x,y\n1,2\n3,4", crs="EPSG:3395")  # one whose transformer no other test has cached


@pytest.mark.parametrize("packing", ["zip", "zip of a folder", "folder"])
def test_gtfs(queries, tmp_path, packing):
    for name, text in FEED.items():
        (tmp_path / name).write_text(text, "utf-8-sig")
    nested = {f"feed/{name}": text for name, text in FEED.items()} | {"__MACOSX/feed/._shapes.txt": "\0"}
    found = queries({"zip": zipped(FEED), "zip of a folder": zipped(nested), "folder": tmp_path}[packing])
    assert {name: query.coordinates.tolist() for name, query in found.items()} == {"01": [A, B, C], "02": [C, A]}
    assert found["01"].properties == {
        "shape_id": "01",
        "route_id": "R",
        "direction_id": "0",
        "trip_headsign": "Zoo, north gate",
        "route_short_name": "7",
    }
    assert found["02"].properties == {"shape_id": "02"}
