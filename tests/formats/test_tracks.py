"""GPX and KML, and lines with times as points."""

import json

import pytest

from tests.formats.samples import gpx, kml, zipped
from trackmatch.errors import UserError

TIMES = "2023-11-14T22:13:20Z", "2023-11-14T23:13:30+01:00"
FIRST = f'<trkpt lat="47" lon="8"><ele>5</ele><time>{TIMES[0]}</time><extensions><time>1</time></extensions></trkpt>'
SECOND = f'<trkpt lon="9" lat="48">\n<time>\n{TIMES[1]}\n</time></trkpt>'
TRACK = f"<trk><name>Zoë</name><trkseg>{FIRST}</trkseg><trkseg/><trkseg>{SECOND}</trkseg></trk>"
WHEN = [f"<when>{time}</when>" for time in TIMES]
KML_TRACK = kml(
    f"<Placemark><name>Zoë</name><gx:MultiTrack><gx:Track>{WHEN[0]}<gx:coord>8 47 5</gx:coord></gx:Track>"
    f"<gx:Track>{WHEN[1]}{WHEN[1]}<gx:coord>9 48</gx:coord><gx:coord/></gx:Track></gx:MultiTrack></Placemark>"
)
LINE = {"type": "LineString", "coordinates": [[8, 47], [9, 48]]}
SAVED = {
    "gpx": gpx(TRACK),
    "no namespace": f"\n <gpx>{TRACK}</gpx>",
    "undeclared prefix": f'<gpx xsi:schemaLocation="a b">{TRACK}</gpx>',
    "latin-1": f'<?xml version="1.0" encoding="ISO-8859-1"?><gpx>{TRACK}</gpx>'.encode("latin-1"),
    "utf-16": gpx(TRACK).encode("utf-16"),
    "kml": KML_TRACK,
    "kmz": zipped({"doc.kml": KML_TRACK, "files/icon.png": "x"}),
    "geojson": json.dumps({"type": "Feature", "geometry": LINE, "properties": {"name": "Zoë", "coordTimes": TIMES}}),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_track_in_every_format(points, way):
    assert points(SAVED[way]) == [("Zoë", 1700000000, 47, 8), ("Zoë", 1700000010, 48, 9)]


def test_placemarks_with_times_are_one_track(points):
    marks = (
        f"<Placemark><TimeStamp>{when}</TimeStamp><Point><coordinates>8,{lat}</coordinates></Point></Placemark>"
        for when, lat in zip(WHEN, (47, 48), strict=True)
    )
    assert points(kml("".join(marks))) == [("sample", 1700000000, 47, 8), ("sample", 1700000010, 48, 8)]


def test_tracks_of_one_name_stay_apart(points):
    assert points(gpx(TRACK * 2), ["ids"]) == [("Zoë#1",), ("Zoë#2",)] * 2


def test_a_long_track_loses_nothing_as_the_tree_is_emptied(routes):
    vertices = "\n".join(f'<trkpt lat="{n / 1000}" lon="8"><ele>{n}</ele></trkpt>' for n in range(5000))
    assert routes(gpx(f"<trk><trkseg>{vertices}</trkseg><name>a</name></trk>")) == {
        "a": [[8, n / 1000, n] for n in range(5000)]
    }


def test_kml_data_become_properties(queries):
    data = (
        '<ExtendedData><Data name="line"><value>07</value></Data><SimpleData name="sigma">9</SimpleData></ExtendedData>'
    )
    text = kml(f"<Placemark>{data}<LineString><coordinates>8,47 9,48</coordinates></LineString></Placemark>")
    assert queries(text, columns={"id": "line"})["07"].properties == {"line": "07", "sigma": 9}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gpx(TRACK + TRACK)[:-40], "not valid XML"),
        (gpx(TRACK.replace("Zoë", "A & B")), "not valid XML"),
        (gpx(TRACK.replace('"47"', '"north"')), "not a number"),
        (gpx('<rte><rtept lat="1" lon="2"/></rte>'), "no times"),
        (KML_TRACK.replace("<gx:coord/>", ""), "2 times for 1 positions"),
        ("<html><body>Not found</body></html>", "no GPX track"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused(points, content, message):
    with pytest.raises(UserError, match=message):
        points(content)


def test_entities_are_neither_expanded_nor_fetched(routes, save):
    private = save("private words", "private.txt")
    nested = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    for definitions in f'<!ENTITY e9 SYSTEM "{private.as_uri()}">', f'<!ENTITY e0 "ha">{nested}':
        with pytest.raises(UserError, match=r"(?i)entit") as raised:
            routes(gpx(TRACK.replace("Zoë", "&e9;"), f"<!DOCTYPE gpx [{definitions}]>"))
        assert "private words" not in str(raised.value)


def test_degrees_are_not_read_as_a_plane(routes):
    with pytest.raises(UserError, match="--space planar"):
        routes(gpx(TRACK), curved=False)
