"""The query properties objects, valid_from, valid_until and stops."""

import json

import numpy as np
import pytest

from trackmatch.errors import UserError
from trackmatch.queries import BadQueryError, Query, decode_query, encode_query

DAY = 1710374400  # 14 March 2024
STOPS = [{"id": 1, "lat": 47, "lon": 8, "name": "Zoo"}, {"id": "b", "lat": 48, "lon": 9}]


def encoded(**properties):
    return encode_query(Query("a", np.array([[8.0, 47], [9, 48]]), properties))


def test_a_plan_on_the_topic():
    properties = {
        "objects": ["07", 7],
        "valid_from": 1000 * DAY,
        "valid_until": "2024-03-14T02:00+01:00",
        "stops": STOPS,
    }
    query = decode_query("a", encoded(**properties), strict=True)
    assert (query.objects, query.valid_from, query.valid_until) == (["07", "7"], DAY, DAY + 3600)
    assert [(stop.id, stop.lat, stop.lon) for stop in query.stops] == [("1", 47, 8), ("b", 48, 9)]
    assert query.properties == properties


@pytest.mark.parametrize("date", ["2024-03-14", "14.03.2024", "20240314", 20240314])
def test_a_date_alone_is_the_whole_day(date):
    query = decode_query("a", encoded(valid_from=date, valid_until=date))
    assert (query.valid_from, query.valid_until) == (DAY, DAY + 86399.999)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("objects", 12),
        ("objects", [["a"]]),
        ("objects", [True]),
        ("valid_from", "spring"),
        ("valid_from", "01/02/2024"),
        ("valid_until", True),
        ("stops", 14),
        ("stops", ["Zoo", "Mill"]),
        ("stops", [{"id": "a", "lat": 1}]),
    ],
)
def test_another_shape_is_ignored_on_the_topic_and_refused_when_new(queries, name, value):
    stored = decode_query("a", message := encoded(**{name: value}, sigma=5))
    assert (getattr(stored, name), stored.properties) == (None, {name: value, "sigma": 5})
    with pytest.raises(BadQueryError, match=name):
        decode_query("a", message, strict=True)
    with pytest.raises(UserError, match=f"bad property .{name}.*--route-column {name}="):
        queries(message)
    assert queries(message, columns={name: ""})["sample"].properties == {"sigma": 5}


def test_a_period_that_ends_before_it_starts_is_refused(queries):
    with pytest.raises(UserError, match="valid_from is after valid_until"):
        queries(encoded(valid_from=DAY, valid_until=DAY - 1))


@pytest.mark.parametrize(("date", "fix"), [("46156", "spreadsheet's days"), ("01/02/2024", "--route-date-order")])
def test_an_unclear_date_in_a_file_is_refused(queries, date, fix):
    with pytest.raises(UserError, match=fix):
        queries(encoded(valid_until=date))


def test_plans_from_columns(queries):
    stops = json.dumps(STOPS).replace('"', '""')
    text = (
        f'id,lat,lon,Objects,Valid From,stops\na,1,1,07|van 2,14.03.2024 01:00,"{stops}"\na,2,2,,,\nb,1,1,,,\nb,2,2,,,'
    )
    found = queries(text, timezone="Europe/Berlin", both_directions=True)
    assert (found["a"].objects, found["a"].valid_from, found["b"].properties) == (["07", "van 2"], DAY, {})
    assert [[stop.id for stop in found[name].stops] for name in ("a", "a:reverse")] == [["1", "b"], ["b", "1"]]


def test_any_column_can_be_named_for_a_plan(queries):
    text = "vehicle,lat,lon\n07,1,1\n07,2,2"
    assert queries(text, columns={"objects": "vehicle"})["07"].objects == ["07"]
    with pytest.raises(UserError, match="no route has a property 'van'"):
        queries(text, columns={"objects": "van"})
    with pytest.raises(UserError, match="several values in column 'objects'"):
        queries("id,lat,lon,objects\na,1,1,x\na,2,2,y")
