"""What devices and tracking servers save, and the formats that are named as not read."""

import gzip
import json
import struct
from functools import reduce
from operator import xor

import polars as pl
import pytest
from confluent_kafka import Message
from fitdecode.utils import compute_crc
from google.transit.gtfs_realtime_pb2 import FeedMessage

from tests.formats.samples import zipped
from trackmatch.errors import UserError
from trackmatch.feeds.converter import Converter
from trackmatch.feeds.mapping import PRESETS

START = 1700006390  # ten seconds before the midnight that starts 15 November 2023
TRACK = [("sample", START, -45, -22.5, 100), ("sample", START + 20, -45, 11.25, 110)]
FIELDS = ("ids", "time", "first", "second", "height")


def fit():
    body = struct.pack("<BBBHB12B", 0x40, 0, 0, 20, 4, 253, 4, 0x86, 0, 4, 0x85, 1, 4, 0x85, 2, 2, 0x84)
    body += struct.pack("<BIiiH", 0, START - 631065605, 2**31 - 1, 2**31 - 1, 0)  # no position yet
    for _, time, lat, lon, alt in TRACK:
        body += struct.pack(
            "<BIiiH", 0, time - 631065600, int(lat / 180 * 2**31), int(lon / 180 * 2**31), alt * 5 + 2500
        )
    data = struct.pack("<BBHI4s", 12, 16, 100, len(body), b".FIT") + body
    return data + struct.pack("<H", compute_crc(data))


def nmea(*sentences, before=""):
    return "".join(f"{before}${text}*{reduce(xor, text.encode()):02X}\r\n" for text in sentences)


GGA = "GNGGA,235950.00,4500.0,S,02230.0,W,1,08,1.0,100,M,,M,,", "GNGGA,000010.00,4500.0,S,01115.0,E,1,08,1.0,110,M,,M,,"
RMC = "GPRMC,235950,A,4500.0,S,02230.0,W,1,9,141123,,,A", "GPRMC,000010,A,4500.0,S,01115.0,E,1,9,151123,,,A"
NO_FIX = "GPRMC,235940,V,4400.0,S,02230.0,W,,,060180,,,N", "GPGGA,235940,4400.0,S,02230.0,W,0,,,,M,,M,,", "GPGSV,1,1,00"
TCX = "".join(
    f"<Lap><Track><Trackpoint><Time>{time}</Time></Trackpoint><Trackpoint><Time>{time}</Time><Position>"
    f"<LatitudeDegrees>{lat}</LatitudeDegrees><LongitudeDegrees>{lon}</LongitudeDegrees></Position>"
    f"<AltitudeMeters>{alt}</AltitudeMeters></Trackpoint></Track></Lap>"
    for time, (*_, lat, lon, alt) in zip(("2023-11-14T23:59:50Z", "2023-11-15T00:00:10Z"), TRACK, strict=True)
)
RECORDED = {
    "fit": fit(),
    "gzipped fit": gzip.compress(fit()),
    "tcx": f'<TrainingCenterDatabase xmlns="urn:tcx"><Activity>{TCX}</Activity></TrainingCenterDatabase>',
    "nmea": nmea(*NO_FIX, GGA[0], RMC[0], RMC[1], GGA[1]),
    "nmea dated only before midnight": nmea(RMC[0], *GGA),
    "nmea dated only after midnight": nmea(*GGA, RMC[1]),
    "nmea dated by ZDA": nmea("GPZDA,235950.00,14,11,2023,00,00", *GGA),
    "nmea in a log, after stray bytes": b"\xff\0,W*7\n" + nmea(*GGA, RMC[1], before="12:00 ").encode(),
}


@pytest.mark.parametrize("way", RECORDED)
def test_a_devices_track_as_points_and_as_a_route(points, routes, way):
    assert points(RECORDED[way], FIELDS) == TRACK
    assert routes(RECORDED[way]) == {"sample": [[lon, lat, alt] for *_, lat, lon, alt in TRACK]}


def test_damage_is_reported(points, notes):
    assert points(fit()[:-6], FIELDS) == TRACK[:1]
    assert "cut short" in notes[0]
    assert len(points(nmea(*RMC).replace("01115", "01116"))) == 1
    assert any("skipped 1 damaged" in note for note in notes)
    with pytest.raises(UserError, match="FIT file is damaged"):
        points(fit()[:-4] + b"\1\1" + fit()[-2:])


def traccar(device, time, lat=47.5, lon=8.5, **others):
    position = {"id": time, "deviceId": 1, "fixTime": time, "deviceTime": 1, "valid": True, "accuracy": 0} | others
    return {"position": position | {"latitude": lat, "longitude": lon}, "device": {"id": 1, "uniqueId": device}}


def owntracks(phone, time, kind="location"):
    return {"_type": kind, "topic": f"owntracks/{phone}", "tid": "ne", "tst": time, "lat": 47, "lon": 8, "acc": 9}


@pytest.mark.parametrize(
    ("preset", "records"),
    [
        (
            "traccar",
            [traccar("07", 1), traccar("8", 2, accuracy=4), traccar("8", 3, valid=False), traccar("8", 4, 0, 0)],
        ),
        ("owntracks", [owntracks("a", 1), owntracks("b", 2), owntracks("a", 3, "waypoint"), {"_type": "lwt"}]),
    ],
)
def test_an_export_reads_as_the_preset_does(points, notes, preset, records):
    lines, converter = list(map(json.dumps, records)), Converter(PRESETS[preset], curved=True)
    fixes = [fix for line in lines for fix in converter.convert(Message("t", value=line.encode())).fixes]
    expected = [(fix["id"], fix["time"], fix["lat"], fix["lon"], fix.get("accuracy", float("nan"))) for fix in fixes]
    assert len(expected) == 2
    for content in "\n".join(lines), json.dumps({"data": records}), pl.json_normalize(records).write_csv():
        assert points(content, (*FIELDS[:4], "accuracy")) == [pytest.approx(fix, nan_ok=True) for fix in expected]
        assert "left out 2 records" in notes[-2]


def test_the_flat_exports_of_traccar_and_the_owntracks_recorder(points):
    assert points(json.dumps([traccar("a", 5)["position"], traccar("a", 6, valid=False)["position"]])) == [
        ("1", 5, 47.5, 8.5)
    ]
    rows = "username,device,tid,tst,lat,lon\nann,phone,ne,1,2,3\ntom,phone,ne,2,2,3"
    assert points(rows, ["ids"]) == [("ann/phone",), ("tom/phone",)]


def snapshot(time):
    vehicles = [
        {"vehicle": {"id": "moving"}, "trip": {"trip_id": "07"}},
        {"vehicle": {"id": "silent"}, "timestamp": 5},
    ]
    entities = [{"id": "e", "vehicle": v | {"position": {"latitude": 47, "longitude": 8}}} for v in vehicles]
    return {"header": {"gtfs_realtime_version": "2.0", "timestamp": time}, "entity": entities}


def test_saved_gtfs_realtime(points, tmp_path):
    feeds, fields = [snapshot(10), snapshot(20)], ("ids", "time", "trips")
    saved = {f"{number}.pb": FeedMessage(**feed).SerializeToString() for number, feed in enumerate(feeds)}
    (folder := tmp_path / "polls").mkdir()
    for name, data in saved.items():
        (folder / name).write_bytes(gzip.compress(data))
    expected = [("silent", 5, None), ("moving", 10, "07"), ("moving", 20, "07")]
    for content in folder, zipped(saved), "\n".join(map(json.dumps, feeds)), json.dumps(feeds):
        assert points(content, fields) == expected
    assert points(saved["0.pb"], fields) == points(json.dumps(feeds[0], indent=1), fields) == expected[:2]
    with pytest.raises(UserError, match="no usable vehicle positions"):
        points(FeedMessage(header=feeds[0]["header"]).SerializeToString())


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ('{"locations": [{"latitudeE7": 1, "longitudeE7": 2}]}', "Google Takeout"),
        ('{"semanticSegments": []}', "Google Timeline"),
        ('[{"visit": {"placeLocation": "geo:1,2"}}]', "Google Timeline"),
        ('{"type": "Topology", "arcs": []}', "TopoJSON"),
        ('<?xml version="1.0"?><osm version="0.6"/>', "OpenStreetMap"),
        ("!AIVDM,1,1,,A,13u?etPv2;0n:dDPwUM1U1Cb069D,0*24", "AIS"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "Excel"),
        (b"SQLite format 3\0" + bytes(100), "SQLite"),
        ("<osm generator='x' version='0.6'/>", "OpenStreetMap"),
        ('Version 300\nDelimiter ","\nCoordSys Earth Projection 1, 104\n', "MapInfo"),
        ("  0\nSECTION\n  2\nHEADER\n", "DXF"),
        (zipped({"Takeout/archive_browser.html": "", "Takeout/Location History/Records.json": ""}), "Google Takeout"),
        (b"ARROW1\0\0\xff", "Arrow"),
        (zipped({"a.gdb/a1.gdbtable": "", "a.gdb/gdb": ""}), "Geodatabase"),
        (bytes(range(256)), "binary format"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_format_that_is_not_read_is_named(points, content, name):
    with pytest.raises(UserError, match=f"{name}.* not read") as raised:
        points(content)
    assert "encoding" not in str(raised.value).partition(": ")[2]


def test_utf_16_without_a_mark_is_not_called_binary(points):
    with pytest.raises(UserError, match="--encoding utf-16le"):
        points(content := "id,time,lat,lon\na,1,2,3".encode("utf-16le"))
    assert points(content, encoding="utf-16le") == [("a", 1, 2, 3)]
