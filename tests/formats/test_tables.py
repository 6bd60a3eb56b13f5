"""Points in CSV, JSON and Parquet, as people really save them."""

import csv
import io
import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
import shapely

from trackmatch.errors import UserError
from trackmatch.feeds.values import make_fix
from trackmatch.formats.common import files
from trackmatch.formats.common.model import PLACE
from trackmatch.formats.common.options import Reading
from trackmatch.formats.points.read import read_fixes
from trackmatch.formats.readers.delimited import read_delimited
from trackmatch.times import epoch_seconds, parse_time

CLEAN = "id,time,lat,lon\n007,1700000000,47.5,-8.25\nZoë,1700000010,47.25,-8.5\n007,1700000020,47.125,-8.75\n"
FIXES = [("007", 1700000000, 47.5, -8.25), ("Zoë", 1700000010, 47.25, -8.5), ("007", 1700000020, 47.125, -8.75)]
HEADER, *ROWS = CLEAN.splitlines()
RECORDS = [dict(zip(HEADER.split(","), fix, strict=True)) for fix in FIXES]


def lines(*parts):
    return "\n".join(parts) + "\n"


def parquet(frame, **options):
    frame.write_parquet(file := io.BytesIO(), **options)
    return file.getvalue()


def feature(record):
    geometry = {"type": "Point", "coordinates": [record["lon"], record["lat"]]}
    properties = {"id": record["id"], "time": record["time"], "latitude": "rounded", "longitude": "rounded"}
    return {"type": "Feature", "id": record["time"], "geometry": geometry, "properties": properties}


NESTED = [{"device": {"id": i}, "fixTime": t, "position": {"latitude": a, "lng": b}} for i, t, a, b in FIXES]
SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lines(*('"' + '","'.join(row.split(",")) + '"' for row in (HEADER, *ROWS))).replace(
        ".", ","
    ),
    "pipes": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": lines(*(", ".join(f'"{cell}"' for cell in row.split(",")) for row in (HEADER, *ROWS))),
    "title": lines("sep=,", 'Export of lat lon, "March', "", CLEAN),
    "blank rows": lines(HEADER, "", ROWS[0], ",,,", "  ", *ROWS[1:], ""),
    "newest first": lines(HEADER, *ROWS[::-1]),
    "other names": lines("# Vehicle ID,BaseDateTime,Latitude (deg),LNG", *ROWS),
    "row numbers called id": lines("id,vehicle_id,time,lat,lon", *(f"{n},{row}" for n, row in enumerate(ROWS))),
    "trailing separators": lines(HEADER, *(row + "," for row in ROWS)),
    "stray quotes": lines(HEADER + ",note", *(row + ',5" pipe' for row in ROWS)),
    "unclosed quote": lines(HEADER + ",note", ROWS[0] + ',"oops', *ROWS[1:]),
    "stray and sound quotes": lines(HEADER + ",a,b", *(row + ',"x,y",5"' for row in ROWS)),
    "quoted cells between spaces": lines(
        *(" ".join(f'"{cell}"' for cell in row.split(",")) for row in (HEADER, *ROWS))
    ),
    "line break in a cell": lines(HEADER + ",note", *(row + ',"a\nb"' for row in ROWS)),
    "milliseconds among seconds": CLEAN.replace("1700000010", "1700000010000"),
    "text among epoch times": CLEAN.replace("1700000010", "2023-11-14T22:13:30Z"),
    "digits of a date among epoch times": CLEAN.replace("1700000010", "20231114221330"),
    "hemispheres": CLEAN.replace("47.5,-8.25", "47°30'N,W 8.25").replace("-8.5", "\u22128.5"),
    "spreadsheet text": CLEAN.replace("007", '"=""007"""'),
    "wkt": lines("id,time,WKT", *(f"{i},{t},POINT ({b} {a})" for i, t, a, b in FIXES)),
    "json lines": lines(*map(json.dumps, RECORDS)),
    "nested json lines": lines(*map(json.dumps, NESTED)),
    "log of json": lines(*(f"12:00\t*\t{json.dumps(record)}" for record in RECORDS)),
    "commented json": "// March\n/* by\nhand */" + json.dumps(RECORDS, indent=1),
    "json array": json.dumps(RECORDS, indent=1),
    "json array by line": "[\n" + ",\n".join(map(json.dumps, RECORDS)) + "\n]",
    "entities that are not gtfs-realtime": json.dumps({"header": {}, "entities": RECORDS}),
    "entities with positions": json.dumps({"header": {}, "entities": [r | {"position": {"n": 1}} for r in RECORDS]}),
    "wrapped json array": json.dumps({"count": 3, "data": RECORDS}),
    "geojson": json.dumps({"type": "FeatureCollection", "features": list(map(feature, RECORDS))}),
    "geojson sequence": lines(*("\x1e" + json.dumps(feature(record)) for record in RECORDS)),
    "parquet": parquet(pl.DataFrame(RECORDS)),
    "nested parquet": parquet(pl.DataFrame(NESTED)),
    "typed parquet": parquet(
        pl.DataFrame(RECORDS).with_columns(
            pl.col("id").cast(pl.Categorical),
            pl.from_epoch("time").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
            pl.col("lat").cast(pl.Decimal(9, 6)),
        )
    ),
    "geoparquet": parquet(
        pl.DataFrame([{"id": i, "t": t, "geometry": shapely.Point(b, a).wkb} for i, t, a, b in FIXES])
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_like_a_clean_one(points, notes, way):
    assert points(SAVED[way]) == FIXES
    assert notes == []


@pytest.mark.parametrize("way", ["clean", "blank rows", "stray quotes", "line break in a cell", "json lines"])
def test_blocks_may_end_anywhere(points, monkeypatch, way):
    for size in range(1, 60, 7):
        monkeypatch.setattr(files, "BLOCK", size)
        assert points(SAVED[way]) == FIXES


MARCH = datetime(2024, 3, 14, 15, 4, 5, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("text", "later"),
    [
        ("2024-03-14T15:04:05", 0),
        ("2024-03-14 15:04:05.25Z", 0.25),
        ("2024-03-14 15:04:05,25", 0.25),
        ("2024-03-14T17:04:05+02:00", 0),
        ("2024-03-14 10:04:05-05", 0),
        ("2024-03-14 16:04:05 +0100", 0),
        ("2024-03-14 15:04:05 UTC", 0),
        ("2024/3/14 15:04", -5),
        ("14.03.2024 15:04:05", 0),
        ("14.03.24, 15:04:05", 0),
        ("14/03/2024 15:04:05", 0),
        ("3/14/2024 3:04:05 PM", 0),
        ("3/14/24 3:04\u202fpm", -5),
        ("14-MAR-24 15.04.05", 0),
        ("March 14, 2024 at 3:04:05 PM", 0),
        ("Thu, 14 Mar 2024 15:04:05 GMT", 0),
        ("20240314T150405Z", 0),
        ("20240314150405", 0),
        ("1710428645250", 0.25),
        ("1710428645250000", 0.25),
        ("1710428645000000000", 0),
        ("1,710,428,645", 0),
        ("2024-03-14 16:04:05.250000000 +0100 CET", 0.25),
        ("2024-W11-4T15:04:05", 0),
        ("2024-03-14T15Z", -245),
    ],
)
def test_spellings_of_a_time(points, text, later):
    assert points(f'id;time;lat;lon\na;"{text}";1.5;2.5', ["time"]) == [(MARCH + later,)]
    if text[:2] in ("14", "3/") and "/" in text:  # one value cannot show the order of day and month
        with pytest.raises(ValueError, match="only one way"):
            parse_time(text)
    elif text != "1,710,428,645":
        assert (
            parse_time(text) == make_fix({"id": "a", "time": text, "lat": 1, "lon": 2}, True)["time"] == MARCH + later
        )
    if text.isdecimal():
        assert epoch_seconds(np.array([5, float(text)])).tolist() == [5, MARCH + later]


@pytest.mark.parametrize(
    ("header", "cells", "taken"),
    [
        ("time,timestamp_ms", "2024-03-14T15:04:05Z,1710428645000", None),
        ("timestamp,datetime", ",2024-03-14T15:04:05Z", "'datetime' as time"),
        ("gps_fix_timestamp,travel_time", "1710428645,30", "'gps_fix_timestamp' as time"),
        ("Date,local_time", "14.03.2024,15:04:05", "'local_time' as time"),
        ("date,upload_time", "2024-03-14T15:04:05Z,2024-03-15T00:00:00Z", "'date' as time"),
    ],
)
def test_which_column_is_the_time(points, notes, header, cells, taken):
    rows = [f"a,1,2,{cells}", *(["a,1,2,1710428645,2024-03-14T15:04:05Z"] if cells[0] == "," else [])]
    assert set(points(lines(f"id,lat,lon,{header}", *rows), ["time"])) == {(MARCH,)}
    assert notes.columns == taken


@pytest.mark.parametrize("name", ["time_ms", "Time (ms)", "timeMillis", "timestampMs"])
def test_a_unit_in_the_name_counts(points, name):
    assert points(f"id,{name},lat,lon\na,1500,1,2\na,1710428645000,1,2", ["time"]) == [(1.5,), (MARCH,)]


def test_the_columns_that_were_taken_are_named_and_acc_is_not_one(points, notes):
    assert np.isnan(points("MMSI,ts,Latitude,lon,acc\na,1,2,3,0.4", ["accuracy"])).all()
    assert notes.columns == "'Latitude' as lat, 'ts' as time, 'MMSI' as id"


def test_a_loggers_changing_provider_is_not_taken_for_an_id(points):
    rows = (f"{n},47,8,{'gps' if n % 3 else 'network'}" for n in range(9))
    assert points(lines("time,lat,lon,provider", *rows), ["ids"]) == [("sample",)] * 9


def test_trips(points, save):
    assert points("vehicle,trip_id,time,lat,lon\na,07,2,1,2\na,,1,1,2", ["trips"]) == [(None,), ("07",)]
    numbers = parquet(pl.DataFrame(RECORDS).with_columns(trip=7))
    assert points(numbers, ["trips"], columns={"trip": "trip"}) == [("7",)] * 3
    for content in CLEAN, SAVED["json lines"], numbers:
        assert next(read_fixes(save(content), Reading(), True, print).batches(9)).trips is None


def timed(*times):
    return lines("id,time,lat,lon", *(f"a,{time},1,2" for time in times))


def test_time_flags_and_mixed_spellings(points):
    assert (
        points(timed("2024-03-14 16:04:05", "2024-03-14T15:04:05Z"), ["time"], timezone="Europe/Berlin")
        == [(MARCH,)] * 2
    )
    assert points(timed("074/2024 15h04"), ["time"], time_format="%j/%Y %Hh%M") == [(MARCH - 5,)]
    assert points(timed(45365.5), ["time"], time_format="excel") == [(MARCH - 3 * 3600 - 245,)]
    assert points("id,Date,Time,lat,lon\na,14/03/2024,15:04:05,1,2", ["time"]) == [(MARCH,)]


def test_a_later_block_settles_day_or_month(points, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 20)
    first, last = points(timed("03/12/2024 15:04:05", "03/14/2024 15:04:05"), ["time"])
    assert (first, last) == ((MARCH - 2 * 86400,), (MARCH,))
    assert points(timed("12/03/2024 15:04:05"), ["time"], date_order="dmy") == [first]


def test_an_hour_that_the_clocks_repeat_is_skipped(points, notes):
    assert len(points(timed("2024-10-27 01:30:00", "2024-10-27 02:30:00"), timezone="Europe/Berlin")) == 1
    assert "line 3: its time is missing or unclear" in notes[1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (timed("01/02/2024 10:00", "01/03/2024 10:00"), "'01/02/2024 10:00'.*--date-order"),
        (timed("13/02/2024 10:00", "02/13/2024 10:00"), "--date-order"),
        (timed(45365.5, 45365.501), "--time-format excel"),
        (timed("1.71043E+12", "1.71043E+12"), "lost digits"),
        (timed("noon"), "line 2.*'noon'.*--time-format"),
        (timed("2024-03-14 10:00:00 EST"), "--time-format"),
        ("id,time,timestamp,lat,lon\na,1,2,3,4", "'time', 'timestamp'.*--column time=NAME"),
        ("mmsi,vehicle_id,time,lat,lon\na,1,2,3,4", "--column id=NAME"),
        ("Wagen,time,lat,lon\na,1,3,4\nb,2,3,4\na,3,3,4\nb,4,3,4", "'Wagen' may hold ids"),
        ("route_id,time,lat,lon\n1,1,3,4\n2,2,3,4\n1,3,3,4\n2,4,3,4", "'route_id' may hold ids"),
        ("Wagen,time,lat,lon\n1,1,3,4\n2,1,5,4\n1,2,3,4\n2,2,5,4", "several positions"),
        ("Export\nid;time;Breite;Länge\na;1;2;3", "'Breite', 'Länge'.*--column lat=NAME"),
        ("id,gps_ts_utc,server_time,lat,lon\na,1700000000,1700000009,1,2", "could each be the time"),
        ("id,lat,lon\na,1,2", "--column time=NAME"),
        ("id,time,x,y\na,1,2,3", "may not be degrees.*--crs"),
        ("id,time,lat,lon\na,1,5200000,400000", "projected.*--crs"),
        (CLEAN.encode("cp1252"), "--encoding"),
        ("", "empty"),
        (HEADER, "no rows"),
        ("[1," * 100_000, "nested too deeply"),
        ('[\n{"id": 1},\n{"id": oops}]', "line 3: JSON is malformed"),
        (parquet(pl.DataFrame(RECORDS))[:-20], "cannot be read"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "bytes",
)
def test_what_is_unclear_gets_one_line_with_the_fix(points, content, message):
    with pytest.raises(UserError, match=message) as raised:
        points(content)
    assert "\n" not in str(raised.value)


def test_flags_settle_what_is_unclear(points):
    assert (
        points(lines("Wagen,Zeit,B,L", *ROWS), columns={"id": "wagen", "time": "Zeit", "lat": "B", "lon": "L"}) == FIXES
    )
    assert points(lines(*ROWS), columns={"id": "1", "time": "2", "lat": "3", "lon": "4"}) == FIXES
    assert points(CLEAN.encode("cp1252"), encoding="windows-1252") == FIXES
    assert points(lines("id,time,y,x", *ROWS), crs="EPSG:4326") == FIXES
    assert points(CLEAN, ["ids"], columns={"id": ""}) == [("sample",)] * 3
    assert points("bus,trip,time,lat,lon\n07,2,1,2,3", ["ids"], columns={"id": "bus+trip"}) == [("07:2",)]


def test_projected_points(points):
    ((lat, lon),) = points("id,time,easting,northing\na,1,500000,0", ["first", "second"], crs="EPSG:32633")
    assert (lat, lon) == pytest.approx((0, 15))


def test_planar_points(points):
    fields, doubtful = ["first", "second", "height"], 'id,time,x,y,z\na,1,"1,500","2,250",3'
    assert points("id;time;x;y;z\na;1;1.000,5;2,25;3", fields, curved=False) == [(1000.5, 2.25, 3)]
    assert points(doubtful, fields, curved=False, decimal_mark=".") == [(1500, 2250, 3)]
    assert points(doubtful, fields, curved=False, decimal_mark=",") == [(1.5, 2.25, 3)]
    with pytest.raises(UserError, match="--decimal-mark"):
        points(doubtful, curved=False)
    with pytest.raises(UserError, match="--space planar"):
        points(CLEAN, curved=False)


def test_optional_columns(points):
    text = "id,time,lat,lon,alt_ft,accuracy,end\na,1,2,3,1000,5,\na,2,2,3,,n/a,TRUE"
    np.testing.assert_equal(points(text, ["height", "accuracy", "end"]), [(304.8, 5, False), (np.nan, np.nan, True)])
    assert points("id,time,lat,lon,end\na,1,2,3,1\na,2,2,3,7\na,3,2,3,8", ["end"]) == [(False,)] * 3


def test_a_json_field_that_first_appears_late_is_read(points, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 20)
    assert points(lines(*map(json.dumps, [*RECORDS[:2], RECORDS[2] | {"end": True}])), ["end"])[-1] == (True,)


@pytest.mark.parametrize("delimiter", ",;\t")
def test_rows_and_line_numbers_agree_with_pythons_csv_module(delimiter):
    chance = np.random.default_rng(0)
    for _ in range(100):
        cells = ["".join(chance.choice([*'ab",;\n'], size)) for size in chance.integers(0, 4, 18)]
        rows = [cells[first : first + chance.integers(0, 4)] for first in range(0, 18, 3)]
        csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(["xyz", *rows])
        reader, expected = csv.reader(io.StringIO(text.getvalue()), delimiter=delimiter), []
        for row in reader:
            expected += [(*row, *[""] * (3 - len(row)), reader.line_num - "".join(row).count("\n"))] * any(row)
        table = read_delimited(io.BytesIO(text.getvalue().encode()), Reading(), lambda cells: cells == [*"xyz"])
        found = [row[:4] for chunk in table.chunks("xyz") for row in chunk.select(*"xyz", PLACE).fill_null("").rows()]
        assert [row for row in found if any(row[:3])] == expected[1:]


DRIVE = [f"b,{1000 + 10 * n},47,{8 + n / 1000}" for n in range(60)]
ORDERS = {
    "newest first": DRIVE[::-1],
    "shuffled": np.random.default_rng(0).permutation(DRIVE),
    "halves swapped": DRIVE[30:] + DRIVE[:30],
    "a trip listed after later ones": DRIVE[:20] + DRIVE[40:] + DRIVE[20:40],
    "one row late": [*DRIVE[:20], *DRIVE[21:30], DRIVE[20], *DRIVE[30:]],
}


@pytest.mark.parametrize("order", ORDERS)
def test_rows_out_of_order_are_not_taken_for_a_clock_that_steps_back(points, notes, order):
    assert points(lines(HEADER, *ORDERS[order])) == points(lines(HEADER, *DRIVE))
    assert notes == []


@pytest.mark.parametrize("step", [60, 3600])
def test_a_clock_that_steps_back_is_pointed_out(points, notes, step):
    rows = (
        f"{name},{9000 + 10 * n - step * (name == 'b' and n >= 15)},47,{8 + n / 1000}"
        for n in range(30)
        for name in "ab"
    )
    points(lines(HEADER, *rows))
    assert f"line 33: the times of 'b' go backwards by {step - 10} s." in notes[0]


def test_equal_times_keep_the_files_order(points):
    rows = [(f"bus{n}", n % 3) for n in range(200)]
    read = points(lines(HEADER, *(f"{name},{time},1,2" for name, time in rows)), ["ids", "time"])
    assert read == sorted(rows, key=lambda row: row[1])


@pytest.mark.parametrize("block", [30, 1000])
def test_skipped_rows_are_counted_and_shown_by_line(points, notes, monkeypatch, block):
    monkeypatch.setattr(files, "BLOCK", block)
    bad = ["a,1,NaN,2", ",1,2,3", "a,,2,3", "a,1,91,181", "a,1,47,5,8,25", "a" * 300 + ",1,2,3"]
    assert points(lines("Title", HEADER, '"007\n",1700000000,47.5,-8.25', "", *bad, *ROWS[1:])) == FIXES
    assert [note.partition(": ")[2] for note in notes] == [
        "skipped 6 of 9 rows",
        "line 6: its position is missing or not a number",
        "line 7: it has no id",
        "line 8: its time is missing or unclear",
        "line 9: its position is out of range for degrees",
        "line 10: it has more cells than the header",
    ]


@pytest.mark.parametrize(
    "bad", ['{"id": "a", "ti', "[1]", "# note", '{"id": "a"}{"id": "b"}', '{"id": "a", "lat": NaN}']
)
def test_a_bad_json_line_costs_only_itself(points, notes, bad):
    first, *rest = map(json.dumps, RECORDS)
    assert points(lines(first, "", bad, *rest)) == FIXES
    assert notes[1].endswith("line 3: it is not a JSON object")
