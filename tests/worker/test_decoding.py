import json
import math

import pytest

from tests.worker.memory_worker import START, record
from trackmatch.errors import UserError
from trackmatch.kafka.decoding import MAX_NESTING, MAX_POINT_BYTES, PointDecoder
from trackmatch.kafka.points import encode_points
from trackmatch.settings import Settings

GOOD = b'{"id": "good", "time": 5, "lat": 1, "lon": 2}'


def decode(value, key=b"key", timestamp=1000 * START + 250, **settings):
    value = json.dumps(value).encode() if isinstance(value, dict) else value
    return PointDecoder(Settings(**settings)).decode([record(key, value, timestamp=timestamp)])


def nested(depth):
    return b'{"lat": 1, "lon": 2, "note": "]]\\"]", "extra": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        (START, START),
        (START + 0.5, START + 0.5),
        (1000 * START + 500, START + 0.5),
        (10**6 * START + 500_000, START + 0.5),
        (10**9 * START, START),
        (str(START), START),
        ("2023-11-14 22:13:20.500000001 +0000 UTC", START + 0.5),
        ("14.11.2023 22:13:20", START),
        ("2023-11-14T22:13:20Z", START),
        ("2023-11-14 22:13:20.5", START + 0.5),
        ("2023-11-14T23:13:20+01:00", START),
        (None, START + 0.25),
    ],
)
def test_times(given, seconds):
    assert decode({"time": given, "lat": 1, "lon": 2}).points.time.tolist() == [seconds]


@pytest.mark.parametrize(("given", "name"), [("007", "007"), (7, "7"), (None, "key"), ("é" * 256, "é" * 256)])
def test_ids(given, name):
    assert decode({"id": given, "lat": 1, "lon": 2}).points.ids == [name]


def test_all_fields_and_unknown_ones():
    points = decode({"lat": "1.5", "lon": 2, "alt": 3, "accuracy": 4, "end": True, "speed": {"a": [1]}}).points
    assert [column[0] for column in list(points)[2:]] == [1.5, 2, 3, 4, True]


def test_trips_are_read_when_asked_for_and_never_cost_a_fix():
    given = [b'"07"', b"7", b'{"a": 1}', b'""', b'"\xff"', b'"%s"' % (b"t" * 257)]
    records = [record(b"k", GOOD), *(record(b"k", GOOD[:-1] + b', "trip": %s}' % trip) for trip in given)]
    points = PointDecoder(Settings(), trips=True).decode(records).points
    assert points.trips == [None, "07", *[None] * 5]
    assert [json.loads(value).get("trip") for value in encode_points(points[1:3])] == ["07", None]
    assert PointDecoder(Settings()).decode(records).points.trips is None


def test_a_null_position_is_left_for_cleaning_to_count():
    points = decode({"lat": None, "lon": None, "end": None}).points
    assert math.isnan(points.first[0]) and math.isnan(points.height[0]) and not points.end[0]


def test_planar_points_with_renamed_fields():
    names = {"id": "unit", "x": "east", "y": "x"}
    points = decode({"unit": "a", "id": [], "east": 1, "x": 2, "z": 3}, space="planar", point_fields=names).points
    assert (points.ids, points.first[0], points.second[0], points.height[0]) == (["a"], 1, 2, 3)


def test_two_fields_cannot_share_a_name():
    with pytest.raises(UserError, match="same name"):
        PointDecoder(Settings(point_fields={"lat": "lon"}))


def test_input_at_the_limits_is_taken():
    assert not decode(nested(MAX_NESTING)).refused
    assert not decode(GOOD.ljust(MAX_POINT_BYTES)).refused
    assert not decode({"lat": 1, "lon": 2, "wide": [[]] * 1000, "text": "[" * 1000}).refused


@pytest.mark.parametrize(
    ("key", "value", "reason", "detail"),
    [
        (b"k", None, "malformed", "empty"),
        (b"k", b"", "malformed", "empty"),
        (b"k", GOOD + GOOD, "malformed", "trailing"),
        (b"k", b'{"lat": 1}', "malformed", "lon"),
        (b"k", b'{"lat": true, "lon": 2}', "malformed", "lat"),
        (b"k", b'{"lat": NaN, "lon": 2}', "malformed", "malformed"),
        (b"k", b'{"id": "\xff", "lat": 1, "lon": 2}', "malformed", "UTF-8"),
        (b"k", b'{"id": "\\ud800", "lat": 1, "lon": 2}', "malformed", "surrogate"),
        (b"k", b'{"time": "soon", "lat": 1, "lon": 2}', "malformed", "ISO 8601"),
        (b"k", b"\0\0\0\0\1" + GOOD, "malformed", "Schema Registry"),
        (None, b'{"lat": 1, "lon": 2}', "malformed", "neither an id nor a key"),
        (b"\xff", b'{"lat": 1, "lon": 2}', "malformed", "UTF-8"),
        (b"k" * 257, b'{"lat": 1, "lon": 2}', "limit", "256"),
        (b"k", b'{"id": "%s", "lat": 1, "lon": 2}' % (b"i" * 257), "limit", "256 characters"),
        (b"k", GOOD.ljust(MAX_POINT_BYTES + 1), "limit", "65,536 bytes"),
        (b"k", nested(MAX_NESTING + 1), "limit", "nested"),
        (b"k", nested(30_000), "limit", "nested"),
    ],
    ids=lambda given: repr(given)[:24],
)
def test_a_bad_record_is_refused_and_its_neighbours_are_not(key, value, reason, detail):
    records = [record(b"k", GOOD), record(key, value), record(b"k", GOOD)]
    points, usable, [(refused, given_reason, given_detail)] = PointDecoder(Settings()).decode(records)
    assert (points.ids, list(usable), refused) == (["good", "good"], records[::2], records[1])
    assert given_reason == reason and detail in given_detail


def test_a_point_needs_a_time_from_somewhere():
    assert "no timestamp" in decode({"lat": 1, "lon": 2}, timestamp=-1).refused[0][2]
