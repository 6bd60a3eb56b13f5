import pytest

from tests.shared_data import DATA, needs_real_data

pytestmark = needs_real_data


@pytest.mark.parametrize(
    ("name", "count", "first", "vertices"),
    [
        ("bullrunner-gtfs.zip", 6, "0", 245),
        ("cerknicko-without-times.gpx", 7, "ACTIVE LOG #2", 173),
        ("korita-zbevnica.gpx", 3, "03-OCT-10 #2", 358),
        ("route.gpx", 1, "route", 55),
        ("linestring.kml", 2, "unextruded", 2),
        ("multigeometry.kml", 2, "SF Marina Harbor Master#1", 2),
    ],
)
def test_routes(routes, name, count, first, vertices):
    found = routes(DATA / "formats" / name)
    assert (len(found), len(found[first])) == (count, vertices)


@pytest.mark.parametrize(
    ("name", "count", "objects", "earliest"),
    [
        ("5A_8062.csv", 145, 1, ("8062", 1462445109, 38.88489, -77.02115)),
        ("NYHarbor_2020_06_30_first_hour.csv", 8689, 295, ("367000140", 1593475200, 40.64409, -74.07157)),
        ("route14_outbound.csv", 1533, 8, ("4836", 1769442912, 53.447185, -2.91799)),
        ("gxtrack.kml", 7, 1, ("gxtrack", 1275012129, 37.371915, -122.207881)),
        ("korita-zbevnica.gpx", 513, 2, ("ACTIVE LOG", 1286098590, 45.452595614, 14.018194014)),
        ("track-with-empty-segment.gpx", 9, 1, ("2013-07-06T14:59:00Z", 1373131586, 50.7772126, 6.0819695)),
        ("louisville-positions.json.gz", 78, 78, ("2148", 1775069747, 38.25333, -85.73944)),
    ],
)
def test_points(points, name, count, objects, earliest):
    fixes = points(DATA / "formats" / name)
    assert (len(fixes), len({fix[0] for fix in fixes}), fixes[0]) == (count, objects, earliest)


def test_trips_that_are_listed_out_of_order_give_no_note(points, notes):
    assert len(points(DATA / "austin_bus/points.csv.gz", ["ids"], columns={"id": "vehicle"})) == 56_918
    assert notes == []


def test_an_owntracks_log(points):
    assert ("NE", 1440395361, 52.37888580984668, 10.02785726730668) in points(DATA / "formats/demo-iphone.rec")


def test_a_feed_without_shapes_has_the_same_routes_through_its_stops(queries):
    shaped, drawn = (queries(DATA / f"formats/bullrunner-gtfs{end}.zip") for end in ("", "-no-shapes"))
    assert {query.properties["route_id"] for query in drawn.values()} == {
        query.properties["route_id"] for query in shaped.values()
    }


def test_saved_gtfs_realtime(points):
    as_json, as_protobuf = (points(DATA / f"formats/louisville-positions.{end}") for end in ("json.gz", "pb.bz2"))
    assert sorted(as_protobuf) == [pytest.approx(fix, abs=1e-5) for fix in sorted(as_json)]
    assert len(points(DATA / "formats/bullrunner-vehicle-positions")) == 10


def test_planar_tracks_as_routes(queries):
    found = queries(DATA / "characters/points.csv.gz", curved=False)
    assert (len(found), found["train0"].properties) == (1429, {"label": "b"})
