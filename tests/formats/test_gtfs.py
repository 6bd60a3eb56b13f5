"""GTFS feeds whose shapes are missing, or serve both directions."""

import pytest

from tests.formats.samples import FEED, zipped
from trackmatch.formats.common.options import Reading
from trackmatch.formats.readers.gtfs import open_gtfs
from trackmatch.formats.routes.gtfs import trip_queries

STOPS = {"a": [8.0, 47.0], "b": [8.01, 47.0], "c": [8.01, 47.01], "d": [8.02, 47.01]}


def path(stops):
    return [STOPS[stop] for stop in stops]


def feed(trips, **shapes):
    """Each trip is route, direction, shape and stops; its id is its number. Stop times are out of order."""
    calls = [f"{n},{stop},{5 * at}" for n, trip in enumerate(trips) for at, stop in enumerate(trip[3])]
    tables = {
        "stops": ["stop_id,stop_lon,stop_lat", "node,,", *(f"{stop},{x},{y}" for stop, (x, y) in STOPS.items())],
        "trips": ["trip_id,route_id,direction_id,shape_id", *(f"{n},{','.join(t[:3])}" for n, t in enumerate(trips))],
        "stop_times": ["trip_id,stop_id,stop_sequence", *calls[::-1]],
        "shapes": ["shape_id,shape_pt_lon,shape_pt_lat,shape_pt_sequence"]
        + [f"{name},{x},{y},{at}" for name, stops in shapes.items() for at, (x, y) in enumerate(path(stops))],
    }
    return zipped({f"{name}.txt": "\n".join(rows) for name, rows in tables.items() if len(rows) > 1})


@pytest.mark.parametrize(
    ("trips", "shapes", "expected", "ids"),
    [
        ([("R", "0", "", "abc")] * 2, {}, {"R": "abc"}, ["R", "R"]),
        ([("R", "0", "", "abc"), ("R", "1", "", "cba")], {}, {"R:0": "abc", "R:1": "cba"}, ["R:0", "R:1"]),
        ([("R", "", "", "ab"), *[("R", "", "", "abc")] * 2], {}, {"R#1": "abc", "R#2": "ab"}, ["R#2", "R#1", "R#1"]),
        ([("R", "0", "s", "ab"), ("Q", "0", "gone", "cd")], {"s": "ab"}, {"s": "ab", "Q": "cd"}, ["s", "Q"]),
        ([("R", "0", "R", "ab"), ("R", "1", "", "ba")], {"R": "ab"}, {"R": "ab", "R:stops": "ba"}, ["R", "R:stops"]),
        ([("R", "0", "s", "ad"), *[("R", "0", "", "ad")] * 2], {"s": "abcd"}, {"s": "abcd"}, ["s"] * 3),
        ([("R", "0", "s", "abca"), ("R", "1", "s", "abca")], {"s": "abca"}, {"s": "abca"}, ["s", "s"]),
    ],
    ids=["no shapes", "directions", "variants", "missing shape", "clash", "same stops as a shape", "one-way loop"],
)
def test_routes_and_the_query_of_each_trip(routes, save, trips, shapes, expected, ids):
    content = feed(trips, **shapes)
    assert routes(content) == {name: path(stops) for name, stops in expected.items()}
    with open_gtfs(save(content), Reading()) as opened:
        assert trip_queries(opened) == {str(number): name for number, name in enumerate(ids)}


@pytest.mark.parametrize(
    ("there", "back"),
    [
        (("0", "s", "abd"), ("1", "s", "dba")),
        (("1", "s", "ad"), ("0", "s", "cb")),
        (("", "s", "abd"), ("", "s", "dba")),
        (("0", "s", ""), ("1", "s", "")),
    ],
    ids=["usual", "drawn for direction 1", "no directions", "no stop times"],
)
def test_a_shape_that_serves_both_directions_gives_both(queries, notes, there, back):
    for both_directions in False, True:
        found = queries(feed([("R", *there), ("R", *back)], s="abcd"), both_directions=both_directions)
        assert {name: query.coordinates.tolist() for name, query in found.items()} == {
            "s": path("abcd"),
            "s:reverse": path("dcba"),
        }
    properties = found["s:reverse"].properties
    assert (properties["reverse_of"], properties.get("direction_id", "")) == ("s", back[0])
    assert "backward along 's'" in notes[0]


def test_a_route_without_a_path_is_named(routes, notes):
    assert list(routes(feed([("R", "0", "", "ab"), ("Q", "0", "", "a")]))) == ["R"]
    assert "left out 'Q'" in notes[-1]


def test_a_file_that_gtfs_does_not_define_is_ignored(routes):
    assert routes(zipped(FEED | {"route_shapes.txt": "route_id,shape_id\nR,01"})) == routes(zipped(FEED))


def test_any_table_can_be_read(save):
    with open_gtfs(save(zipped(FEED | {"calendar.txt": "", "stops.txt": "stop_id\n 07 \n\n"})), Reading()) as opened:
        assert opened.table("stops", "stop_id", "stop_name").rows() == [("07", None)]
        assert opened.table("calendar", "monday").rows() == opened.table("frequencies", "trip_id").rows() == []
    with open_gtfs(save("id,lat,lon"), Reading()) as opened:
        assert opened is None
