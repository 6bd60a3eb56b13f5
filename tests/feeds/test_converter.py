import bz2
import gzip
import json
import random
import re
import shlex
from pathlib import Path

import pytest
from confluent_kafka import TIMESTAMP_CREATE_TIME, Message
from google.transit.gtfs_realtime_pb2 import FeedMessage

from tests.shared_data import DATA, needs_real_data
from trackmatch.cli import ingest
from trackmatch.errors import UserError
from trackmatch.feeds.converter import Converter
from trackmatch.feeds.mapping import PRESETS, Mapping

FLAT = Mapping({name: name for name in ("id", "time", "lat", "lon", "end")})
FIX = {"id": "a", "time": 1700000000, "lat": 47.0, "lon": 8.0}
TRACCAR = {
    "device": {"id": 3, "uniqueId": "007"},
    "position": {"valid": True, "latitude": 47, "longitude": 8, "accuracy": 0, "fixTime": "2023-11-14T23:13:20+01:00"},
}


def convert(mapping, value, key=None, headers=None, curved=True):
    value = value if value is None or isinstance(value, bytes) else json.dumps(value).encode()
    source = Message("feed", value=value, key=key, headers=headers, timestamp=(TIMESTAMP_CREATE_TIME, 1234500))
    return Converter(PRESETS.get(mapping) if isinstance(mapping, str) else mapping, curved).convert(source)


def documented(topic):
    """The mapping that docs/feeds.md gives for this topic."""
    page = (Path(__file__).parents[2] / "docs" / "feeds.md").read_text().replace("\\\n", "")
    given = ingest.command.make_context(
        "ingest", shlex.split(re.search(f"trackmatch ingest ({topic} .*)", page)[1])
    ).params
    return ingest.mapping_from(given["preset"], given["records"], given["when"], given["fields"])


def test_traccar():
    assert convert("traccar", TRACCAR, key=b"3").fixes == [FIX | {"id": "007"}]
    assert convert("traccar", TRACCAR | {"position": TRACCAR["position"] | {"valid": False}}).skipped
    assert convert("traccar", {"device": TRACCAR["device"], "event": {"type": "deviceOnline"}}).skipped


def test_owntracks_is_named_by_its_mqtt_topic():
    payload = {"_type": "location", "tid": "NE", "tst": 1700000000, "lat": 47, "lon": 8, "acc": 12}
    named = [FIX | {"id": "owntracks/jo/phone", "accuracy": 12}]
    assert convert("owntracks", payload, headers=[("mqtt-topic", b"owntracks/jo/phone")]).fixes == named
    assert convert("owntracks", payload, key=b"owntracks/jo/phone").fixes == named
    assert convert("owntracks", payload).malformed[0].startswith("no id")
    assert convert("owntracks", payload | {"_type": "waypoint"}).skipped == ["not a position"]


def test_gtfs_realtime_falls_back_for_ids_and_times():
    position = {"latitude": 47, "longitude": 8}
    entities = [
        {"id": "e1", "vehicle": {"position": position, "vehicle": {"id": "v", "label": "x"}, "timestamp": 1}},
        {"id": "e2", "vehicle": {"position": position, "vehicle": {"label": "label"}, "timestamp": 0}},
        {"id": "e3", "vehicle": {"position": position}},
        {"id": "deleted", "is_deleted": True, "vehicle": {"position": position}},
        {"id": "alert", "alert": {}},
    ]
    feed = {"header": {"gtfs_realtime_version": "2.0", "timestamp": 9}, "entity": entities}
    camel_case = json.dumps(feed).replace("is_deleted", "isDeleted").replace(": 9", ': "9"').encode()
    for value in feed, camel_case, FeedMessage(**feed).SerializeToString():
        converted = convert("gtfs-realtime", value)
        assert [(fix["id"], fix["time"]) for fix in converted.fixes] == [("v", 1), ("label", 9), ("e3", 9)]
        assert (len(converted.skipped), converted.malformed) == (2, [])
    assert convert("gtfs-realtime", {"error": "quota"}).malformed
    assert convert("gtfs-realtime", b"\n\xffcut short").malformed


def test_gtfs_realtime_vehicles_of_one_label_stay_apart_and_need_no_timestamp():
    converter = Converter(PRESETS["gtfs-realtime"], curved=True)

    def poll(**labels):
        about = {"position": {"latitude": 47, "longitude": 8}, "trip": {"trip_id": "07"}}
        entities = [{"id": name, "vehicle": about | {"vehicle": {"label": label}}} for name, label in labels.items()]
        value = json.dumps({"entity": entities}).encode()
        return converter.convert(Message("feed", value=value, timestamp=(TIMESTAMP_CREATE_TIME, 5000))).fixes

    assert [fix["id"] for fix in poll(a="Zoo", b="Zoo", c="Mill")] == ["Zoo/a", "Zoo/b", "Mill"]
    assert poll(b="Zoo") == [FIX | {"id": "Zoo/b", "time": 5, "trip": "07"}]


def test_geojson():
    point = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [8, 47]}, "properties": None}
    assert convert("geojson", point, key=b"a").fixes == [FIX | {"time": 1234.5}]
    named = point | {"id": 0, "properties": {"time": "2023-11-14T22:13:20Z"}}
    collection = {"type": "FeatureCollection", "features": [named, point, point | {"geometry": None}]}
    converted = convert("geojson", collection, key=b"feed")
    assert (converted.fixes, len(converted.malformed), len(converted.skipped)) == ([FIX | {"id": "0"}], 1, 1)


def test_the_documented_aisstream_mapping():
    about = {"MMSI": 250013879, "latitude": 47, "longitude": 8, "time_utc": "2023-11-14 22:13:20.500000001 +0000 UTC"}
    mapping = documented("aisstream")
    for kind in "PositionReport", "StandardClassBPositionReport":
        fixes = convert(mapping, {"MessageType": kind, "MetaData": about}).fixes
        assert fixes == [FIX | {"id": "250013879", "time": 1700000000.5}]
    assert convert(mapping, {"MessageType": "ShipStaticData", "MetaData": about}).skipped


def test_the_documented_opensky_mapping():
    states = [
        ["4b1805", "SWR1  ", "CH", 1700000000, 1700000001, 8, 47, 900.5],
        ["4b1806", "", "CH", None, 1, None, None],
    ]
    converted = convert(documented("opensky"), {"time": 1700000002, "states": states})
    assert (converted.fixes, converted.skipped) == ([FIX | {"id": "4b1805", "alt": 900.5}], ["no lat"])
    assert convert(documented("opensky"), {"time": 1, "states": None}).skipped == ["no records"]


def test_the_documented_hsl_mapping():
    report = {"oper": 22, "veh": 869, "tst": "2023-11-14T22:13:20.000Z", "lat": 47, "long": 8, "acc": 0.4}
    assert convert(documented("hsl"), {"VP": report}).fixes == [FIX | {"id": "22/869"}]


@needs_real_data
def test_real_feeds():
    folder = DATA / "formats"
    as_json = convert("gtfs-realtime", gzip.decompress((folder / "louisville-positions.json.gz").read_bytes()))
    as_protobuf = convert("gtfs-realtime", bz2.decompress((folder / "louisville-positions.pb.bz2").read_bytes()))
    assert len(as_json.fixes) > 50
    assert as_protobuf.fixes == [pytest.approx(fix, abs=1e-5) for fix in as_json.fixes]
    assert len(convert("gtfs-realtime", (folder / "bullrunner-vehicle-positions").read_bytes()).fixes) == 10
    lines = (folder / "demo-iphone.rec").read_bytes().splitlines()
    phone = [convert("owntracks", line.split(b"\t")[2], key=b"phone") for line in lines]
    assert (sum(len(c.fixes) for c in phone), sum(len(c.skipped) for c in phone)) == (23, 2)


@pytest.mark.parametrize("changes", [{"lat": None}, {"lon": ""}, {"lat": 91, "lon": 181}, {"lat": 0, "lon": 0}])
def test_no_position_is_skipped(changes):
    converted = convert(FLAT, FIX | changes)
    assert (converted.fixes, len(converted.skipped), converted.malformed) == ([], 1, [])


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"{", "not JSON"),
        (b"\x00\x00\x00\x00\x07{}", "Schema Registry"),
        (b"[" * 100_000, "nested too deeply"),
        (7, "not a JSON object"),
        (FIX | {"lat": True}, "lat is not a number"),
        (FIX | {"lat": 122.4}, "swapped"),
        (FIX | {"lon": 10**400}, "not a number|not JSON"),
        (FIX | {"id": "x" * 257}, "256"),
        (FIX | {"id": ["a"]}, "id is not"),
        (FIX | {"time": "01/02/2023"}, "time is not"),
        (FIX | {"time": None}, "no time"),
        (FIX | {"end": "no"}, "end is not"),
    ],
    ids=lambda given: str(given)[:20],
)
def test_malformed_is_rejected_with_its_reason(value, reason):
    converted = convert(FLAT, value)
    assert converted.fixes == []
    assert re.search(reason, converted.malformed[0])


def test_numbers_as_text_the_equator_and_a_backlog_newest_first():
    later = {"id": 17.0, "time": "1700000001", "lat": "0", "lon": "8.5", "end": True}
    assert convert(FLAT, [later, FIX]).fixes == [
        FIX,
        {"id": "17", "time": 1700000001, "lat": 0, "lon": 8.5, "end": True},
    ]


def test_planar_fields_with_the_default_id_and_time():
    fixes = convert(Mapping({"x": "[0]", "y": "[1]"}, records="[@]"), [0, 500], key=b"a", curved=False).fixes
    assert fixes == [{"id": "a", "time": 1234.5, "x": 0, "y": 500}]


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"lat": "a..b"}, "--field lat is not valid"), ({"speed": "v"}, "no field 'speed'"), ({"id": "nope()"}, "nope")],
)
def test_a_bad_mapping_is_the_users_to_mend(fields, message):
    with pytest.raises(UserError, match=message):
        convert(Mapping(FLAT.fields | fields), FIX)


def test_damaged_messages_never_raise():
    chance = random.Random(0)
    vehicle = {"position": {"latitude": 47, "longitude": 8}, "vehicle": {"id": "bus"}}
    feed = {"header": {"gtfs_realtime_version": "2.0", "timestamp": 9}, "entity": [{"id": "e", "vehicle": vehicle}]}
    sound = [json.dumps(TRACCAR).encode(), json.dumps(feed).encode(), FeedMessage(**feed).SerializeToString()]
    for _ in range(2000):
        value = bytearray(chance.choice(sound))
        value[chance.randrange(len(value))] = chance.choice([chance.randrange(256), *b'0e-"[{'])
        converted = convert(chance.choice(["traccar", "gtfs-realtime", "geojson"]), bytes(value))
        assert converted.fixes or converted.skipped or converted.malformed
