"""Framed records to JSON, with a real registry."""

import json
import random
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.transit.gtfs_realtime_pb2 import TripUpdate
from google.type.interval_pb2 import Interval
from google.type.latlng_pb2 import LatLng

from tests.broker import eventually
from tests.registry.producers import BY_TOPIC, FIX, avro_record, new_context, record
from trackmatch.errors import UserError
from trackmatch.kafka.codecs import RecordCodec, RegistryUnavailableError, schemas
from trackmatch.kafka.rejects import RefusalError
from trackmatch.settings import Settings

POINT = {"id": "bus-17", "time": 1700000000.5, "lat": 30.25, "lon": -97.75}
PROTO = """
syntax = "proto3";
package fleet;
// import "not/needed.proto";
import "google/protobuf/timestamp.proto";
message Other {}
message Report {
  message Fix { string vehicle_id = 1; google.protobuf.Timestamp time = 2; double lat = 3; double lon = 4; }
}
"""
# The path [1, 0], then the fields of Report.Fix, without lat.
PROTO_FIX = b"\x04\x02\x00" + b"\x0a\x03van" + b"\x12\x02\x08\x3c" + b"\x21" + bytes(6) + b"\x04\x40"


@pytest.fixture
def codec(gateway):
    return RecordCodec(Settings(schema_registry=gateway.url))


@pytest.fixture
def read(codec):
    return lambda value: json.loads(codec.value(record(value)))


def once_available(step):
    def attempt():
        try:
            return step()
        except RegistryUnavailableError:
            return None

    return eventually(attempt)


def test_one_topic_may_mix_formats_and_each_schema_is_fetched_once(write, read, gateway):
    values = [write.avro(FIX)(POINT), write.json({"lat": {"type": "number"}})(POINT), json.dumps(POINT).encode()]
    assert [read(value) for value in values * 3] == [POINT] * 9
    assert len(gateway.asked) == 2


def test_avro_s_logical_types_become_plain_numbers(write, read):
    def stamp(name):
        return ["null", {"type": "long", "logicalType": name}]

    moment, decimal = datetime.fromtimestamp(90.5, UTC), {"type": "bytes", "logicalType": "decimal", "precision": 9}
    schema = avro_record(
        millis=stamp("timestamp-millis"),
        micros=stamp("timestamp-micros"),
        local=stamp("local-timestamp-millis"),
        never=stamp("timestamp-millis"),
        lat=decimal | {"scale": 6},
        lon="double",
    )
    given = {"millis": moment, "micros": moment, "local": 90_500, "never": 2**62, "lat": Decimal("30.267200")}
    expected = {"millis": 90.5, "micros": 90.5, "local": 90.5, "never": 2**62 / 1000, "lat": 30.2672, "lon": None}
    assert read(write.avro(schema)(given | {"lon": float("nan")})) == expected


def test_an_avro_schema_may_refer_to_others(write, read, gateway):
    """This version of Apicurio has no references, so the gateway answers."""
    place = avro_record("Place", lat="double", at={"type": "long", "logicalType": "timestamp-millis"})
    place["namespace"] = "geo"
    references = [{"name": "place.avsc", "subject": "place", "version": 2}]
    outer = json.dumps(avro_record(a="geo.Place", b="geo.Place"))
    gateway.answers["/schemas/ids/9000"] = 200, {"schema": outer, "references": references}
    gateway.answers["/subjects/place/versions/2"] = 200, {"schema": json.dumps(place), "id": 1, "version": 2}
    payload = write.avro(place)({"lat": 1.5, "at": 2000})[5:]
    assert read(b"\0" + (9000).to_bytes(4) + 2 * payload) == {key: {"lat": 1.5, "at": 2} for key in "ab"}


def test_protobuf_from_a_registry_that_sends_source(write, read):
    expected = {"vehicle_id": "van", "time": "1970-01-01T00:01:00Z", "lat": 0, "lon": 2.5}
    assert read(write.prefix(PROTO, "PROTOBUF") + PROTO_FIX) == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (LatLng(latitude=1.5), {"latitude": 1.5, "longitude": 0}),
        (Interval(start_time={"seconds": 60}), {"start_time": "1970-01-01T00:01:00Z"}),
        (TripUpdate.StopTimeEvent(delay=5), {"delay": 5}),
    ],
    ids=["plain", "with an import", "nested in proto2"],
)
def test_protobuf_from_a_registry_that_sends_descriptors(read, gateway, message, expected):
    """Apicurio refuses what Confluent's serializer registers, so the client's own mock holds the schema."""
    mock = SchemaRegistryClient.new_client({"url": "mock://"})
    value = ProtobufSerializer(type(message), mock, BY_TOPIC)(message, new_context())
    identifier = int.from_bytes(value[1:5])
    gateway.answers[f"/schemas/ids/{identifier}"] = 200, mock.get_schema(identifier).to_dict()
    assert read(value) == expected
    assert "format=serialized" in gateway.asked[-1]


def test_a_protobuf_schema_may_import_others(read, gateway):
    source = 'syntax = "proto3"; import "fleet/report.proto"; message Outer { fleet.Report.Fix fix = 1; }'
    references = [{"name": "fleet/report.proto", "subject": "report", "version": 1}]
    gateway.answers["/schemas/ids/9000"] = 200, {"schema": source, "schemaType": "PROTOBUF", "references": references}
    gateway.answers["/subjects/report/versions/1"] = 200, {"schema": PROTO, "schemaType": "PROTOBUF"}
    value = b"\0" + (9000).to_bytes(4) + b"\0\x0a" + bytes([len(PROTO_FIX) - 3]) + PROTO_FIX[3:]
    assert read(value)["fix"]["vehicle_id"] == "van"


def test_an_id_in_a_header_is_read_and_then_travels_with_the_value(codec, read, gateway):
    mock, context = SchemaRegistryClient.new_client({"url": "mock://"}), SerializationContext("points", "value", [])
    conf = BY_TOPIC | {"schema.id.serializer": header_schema_id_serializer}
    source = record(AvroSerializer(mock, json.dumps(FIX), conf=conf)(POINT, context), headers=context.headers)
    gateway.answers[f"/schemas/guids/{uuid.UUID(bytes=context.headers[0][1][1:])}"] = 200, {"schema": json.dumps(FIX)}
    assert json.loads(codec.value(source)) == json.loads(codec.value(source)) == read(source.value()) == POINT


@pytest.mark.parametrize(
    ("schema", "key", "expected"),
    [
        ("string", "bus-17", "bus-17"),
        ("long", 17, 17),
        (avro_record(vehicle="string"), {"vehicle": "bus-17"}, "bus-17"),
        (avro_record(fleet="int", id="string"), {"fleet": 1, "id": "a"}, {"fleet": 1, "id": "a"}),
    ],
)
def test_keys(write, codec, schema, key, expected):
    assert codec.key(record(b"{}", write.avro(schema)(key))) == expected
    assert codec.key(record(b"{}", b"plain")) == "plain"


def test_what_can_never_be_read_is_refused_with_its_cause(write, read, gateway):
    good = write.avro(FIX)(POINT)
    gateway.answers["/schemas/ids/9000"] = 200, {"schema": '{"type": "nothing"}'}
    gateway.answers["/schemas/ids/9001"] = 200, {"schema": "message {", "schemaType": "PROTOBUF"}
    nulls = write.avro({"type": "array", "items": "null"})([])[:5]
    causes = {
        good[:-1]: "does not fit",
        good + b"\0": "does not fit",
        nulls + b"\xfe" + b"\xff" * 7 + b"\x01": "does not fit",
        write.prefix(PROTO, "PROTOBUF") + b"\x02\x0e": "does not fit",
        good[:3]: "too short",
        b"\0\0\1\0\0x": "schema 65536 is not in the Schema Registry",
        b"\0\xff\xff\xff\xffx": "is not in the Schema Registry",
        b"\1" + bytes(17): "is not in the Schema Registry",
        b"\0" + (9000).to_bytes(4): "is not valid Avro",
        b"\0" + (9001).to_bytes(4): "is not valid Protobuf",
    }
    for value, cause in causes.items():
        with pytest.raises(RefusalError, match=cause):
            once_available(lambda value=value: read(value))
    assert read(good) == POINT


def test_damaged_payloads_are_read_or_refused_and_never_crash(write, codec):
    chance, refused = random.Random(1), 0
    wide = avro_record(id=["null", "string"], tags={"type": "map", "values": {"type": "array", "items": "long"}})
    for good in write.avro(wide)({"id": "a", "tags": {"b": [1, 2]}}), write.prefix(PROTO, "PROTOBUF") + PROTO_FIX:
        for _ in range(2000):
            at = chance.randrange(5, len(good))
            try:
                json.loads(codec.value(record(good[:at] + chance.randbytes(chance.randrange(12)) + good[at + 1 :])))
            except RefusalError:
                refused += 1
    assert 2000 < refused < 4000


@pytest.mark.parametrize("failure", ["hang up", 503, 429, 401, 403, 404, 200])
def test_a_failing_registry_refuses_no_record(write, read, gateway, failure, monkeypatch):
    monkeypatch.setattr("trackmatch.kafka.codecs.registry.RETRY_AFTER_S", 0)
    known, new = write.avro(FIX)(POINT), write.avro(FIX | {"name": "New"})(POINT)
    read(known)
    gateway.failure = failure
    with pytest.raises(RegistryUnavailableError, match=r"cannot use the Schema Registry at 127\.0\.0\.1"):
        read(new)
    assert read(known) == POINT
    gateway.failure = None
    assert read(new) == POINT


def test_a_wrong_path_is_not_taken_for_a_missing_schema(registry, write):
    codec = RecordCodec(Settings(schema_registry=registry.removesuffix("/v6")))
    with pytest.raises(RegistryUnavailableError, match="check the path"):
        codec.value(record(write.avro(FIX)(POINT)))


def test_credentials_are_sent_and_never_logged(write, gateway, caplog):
    caplog.set_level("INFO")
    value, gateway.login = record(write.avro(FIX)(POINT)), "me:hidden"
    config = {"basic.auth.user.info": "me:hidden", "timeout": "60"}
    assert RecordCodec(Settings(schema_registry=gateway.url, schema_registry_config=config)).value(value)
    assert RecordCodec(Settings(schema_registry=gateway.url.replace("//", "//me:hidden@"))).value(value)
    with pytest.raises(RegistryUnavailableError, match="check the credentials"):
        RecordCodec(Settings(schema_registry=gateway.url.replace("//", "//you:hidden@"))).value(value)
    assert "HTTP 401" in caplog.text
    assert "hidden" not in caplog.text


def test_many_unknown_ids_give_the_caller_turns_and_are_each_asked_for_once(codec, gateway, monkeypatch):
    monkeypatch.setattr(schemas, "_LONGEST_SEARCH_S", 0)
    sources, turns = [record(b"\0" + (70_000 + number).to_bytes(4)) for number in range(5)], []

    def refuse_all():
        turns.append(1)
        for source in sources:
            with pytest.raises(RefusalError):
                codec.value(source)
        return True

    once_available(refuse_all)
    assert (len(turns), len(gateway.asked)) == (5, 5)


def test_a_misspelt_client_setting_is_named():
    with pytest.raises(UserError, match=r"schema_registry_config.*basic\.auth\.userinfo"):
        RecordCodec(Settings(schema_registry="http://127.0.0.1:1", schema_registry_config={"basic.auth.userinfo": "x"}))
