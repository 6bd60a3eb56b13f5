"""`trackmatch arrivals` as users run it, with the commands and examples of its page."""

import csv
import json
import re
import shlex
import subprocess
import threading
import time
import zipfile
from contextlib import ExitStack
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import msgspec
import polars as pl
import pytest
import requests
from click.testing import CliRunner
from google.transit.gtfs_realtime_pb2 import FeedMessage

from tests.arrivals.town import EAST, at, drive, predict, route, trip, write_feed
from tests.broker import eventually
from tests.shared_data import DATA, needs_real_data
from tests.test_docs import ROOT, blocks
from trackmatch.arrivals.messages import ArrivalMessage
from trackmatch.arrivals.metrics import PREFIX, ArrivalMetrics
from trackmatch.cli import main
from trackmatch.queries import encode_query

PAGE, REFERENCE = "docs/arrivals.md", "docs/arrivals-reference.md"
FIXES = drive("=one", EAST, at("08:01")) + drive("two", EAST, at("08:10"))


def arrivals(*arguments):
    return CliRunner().invoke(main, ["arrivals", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def feed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(FIXES).write_csv("positions.csv")
    return write_feed(tmp_path, [trip("first", "8:00"), trip("second", "8:10")])


def test_a_file_gives_json_lines_and_a_score(feed):
    result = arrivals("--queries", feed, "--points", "positions.csv")
    assert msgspec.json.Decoder(ArrivalMessage).decode_lines(result.stdout) == predict(feed, FIXES)
    assert "Found 12 arrivals in 62 fixes of 2 objects, 12 on scheduled trips." in result.stderr
    assert "ETAs 3-6m ahead: 100% of" in result.stderr


def test_the_pages_table_has_arrivals_delays_and_headways(feed):
    assert arrivals(*shlex.split(blocks(PAGE, "sh")[1])[2:]).exit_code == 0
    assert arrivals("--queries", feed, "--points", "positions.csv", "-o", "arrivals.parquet").exit_code == 0
    rows = list(csv.DictReader((feed.parent / "arrivals.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == 12 and not rows[0]["id"].startswith("=")
    assert (rows[-1]["stop"], rows[-1]["trip"], float(rows[-1]["headway_s"])) == ("E6", "second", 540)
    table = pl.read_parquet("arrivals.parquet")
    assert table["delay_s"].to_list() == [58] * 6 + [-2] * 6
    assert table["arrived"][0] == at("08:02:38")


def test_any_file_of_routes_gives_its_stops(feed):
    plan = json.loads(encode_query(route("plan", EAST, {"door": (4000, 0)}, objects=["two"]))) | {"id": "plan"}
    (feed.parent / "plans.geojson").write_text(json.dumps(plan))
    messages = map(json.loads, arrivals("--queries", "plans.geojson", "--points", "positions.csv").stdout.splitlines())
    assert [(m["id"], m["stop"]) for m in messages if m["type"] == "arrived"] == [("two", "door")]


def test_a_timetable_of_other_days_is_pointed_out(feed):
    pl.DataFrame(drive("bus", EAST, at("2019-06-03 08:00"))).write_csv("positions.csv")
    assert "calendar covers these days" in arrivals("--queries", feed, "--points", "positions.csv").stderr


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("--points positions.csv", "add --queries"),
        ("--queries gtfs.zip -o a.csv", "add --points"),
        ("--queries gtfs.zip --points positions.csv -o a.geojson", ".jsonl, .csv or .parquet"),
        ("--queries gtfs.zip --points positions.csv -o positions.csv", "would be overwritten"),
    ],
)
def test_mistakes_are_named(feed, line, advice):
    result = arrivals(*line.split())
    assert result.exit_code == 1 and advice in result.stderr


def test_the_pages_messages_and_metrics_are_the_real_ones():
    assert blocks(REFERENCE, "json")
    for text in blocks(REFERENCE, "json"):
        assert json.loads(msgspec.json.encode(msgspec.json.decode(text, type=ArrivalMessage))) == json.loads(text)
    names = [family.name for family in ArrivalMetrics().registry.collect() if family.name.startswith(PREFIX)]
    assert [name for name in names if f"`{name.removeprefix(PREFIX)}" not in (ROOT / REFERENCE).read_text()] == []


def position_feed(fixes):
    """A server that answers each request with the next fix, as GTFS-realtime without a trip. Then the bus stands."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            fix = fixes.pop(0) if len(fixes) > 1 else fixes[0] | {"time": time.time()}
            position = {"latitude": fix["lat"], "longitude": fix["lon"]}
            vehicle = {"vehicle": {"id": fix["id"]}, "timestamp": int(fix["time"]), "position": position}
            message = FeedMessage(header={"gtfs_realtime_version": "2.0"}, entity=[{"id": "1", "vehicle": vehicle}])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(message.SerializeToString())

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def test_the_page_leads_from_a_zip_and_positions_to_both_feeds(kafka, tmp_path):
    left = datetime.fromtimestamp(int(time.time()) - 150, UTC)
    agency = [{"agency_name": "Town", "agency_timezone": "UTC"}]
    write_feed(tmp_path, [trip("now", f"{left.hour}:{left.minute}")], agency=agency)
    source, log = position_feed(drive("bus", EAST, left.timestamp())[:8]), tmp_path / "log"
    commands = re.sub(r"https://\S+", f"http://127.0.0.1:{source.server_port} --every 0.1", blocks(PAGE, "sh")[0])
    with ExitStack() as stack:
        stack.callback(source.server_close)
        stack.callback(source.shutdown)
        options = {"cwd": tmp_path, "stdout": subprocess.DEVNULL, "stderr": stack.enter_context(log.open("a"))}
        for line in commands.replace("trackmatch serve", "trackmatch serve --port 0").splitlines():
            process = stack.enter_context(kafka.start(*line.split()[1:], **options))
            stack.callback(process.kill)
        address = eventually(lambda: re.search(r"Serving at (http://[\d.:]+)", log.read_text()), 240)[1]
        paths = re.findall(r"`http://127.0.0.1:8080(\S+)`", (ROOT / PAGE).read_text())

        def entities():
            answers = [requests.get(address + path, timeout=30) for path in paths]
            found = [FeedMessage.FromString(answer.content).entity for answer in answers if answer.ok]
            return len(found) == 2 and all(found) and found[1][0].vehicle.stop_id == "E2" and [one[0] for one in found]

        update, position = eventually(entities, 240)
    assert update.trip_update.trip.trip_id == position.vehicle.trip.trip_id == "now"
    assert update.trip_update.stop_time_update[-1].stop_id == "E6"


def test_a_feed_is_registered_with_the_stops_of_most_trips_also_over_routes_that_had_none(kafka, tmp_path):
    stops = [{"stop_id": name, "stop_name": f"Gate {name}", "stop_lat": 52.5, "stop_lon": 13.4} for name in "abc"]
    trips = [trip("short", "7:00", stops=list("ab")), *(trip(f"t{n}", f"8:0{n}", stops=list("cab")) for n in range(2))]
    feed = write_feed(tmp_path, trips)
    with zipfile.ZipFile(feed) as old, zipfile.ZipFile(named := tmp_path / "named.zip", "w") as new:
        for name in old.namelist():
            new.writestr(name, pl.DataFrame(stops).write_csv() if name == "stops.txt" else old.read(name))

    def registered():
        rows = map(json.loads, kafka.invoke("queries", "list").stdout.splitlines())
        return {row["id"]: row["properties"].get("stops") for row in rows}

    assert kafka.invoke("queries", "add", named, "--route-column", "stops=").exit_code == 0
    assert registered() == {"east": None, "west": None}
    assert "1 replaced, 1 unchanged" in kafka.invoke("queries", "add", named).stderr
    expected = [{"id": name, "name": f"Gate {name}", "lat": 52.5, "lon": 13.4} for name in "cab"]
    assert registered() == {"east": expected, "west": None}
    assert "pass --replace" in kafka.invoke("queries", "add", write_feed(tmp_path, [trip("t", "8:00")])).stderr


@needs_real_data
def test_real_buses_get_their_trips_from_their_fixes_alone(tmp_path):
    fixes = pl.read_csv(DATA / "wmata_transit/points.csv.gz", schema_overrides={"id": pl.String, "trip": pl.String})
    fixes.drop("trip", "route").write_csv(points := tmp_path / "points.csv")
    result = arrivals("--queries", DATA / "wmata_transit/gtfs.zip", "--points", points)
    said = pl.DataFrame(
        [
            (m["id"], int(m["time"]), m.get("trip"))
            for m in map(json.loads, result.stdout.splitlines())
            if "arrived" in m
        ],
        ["id", "time", "said"],
        orient="row",
        infer_schema_length=None,
    ).join(fixes, ["id", "time"])
    assert len(said) > 5000 and said["said"].eq_missing(said["trip"]).mean() > 0.93
    assert min(map(int, re.findall(r"(\d+)% of", result.stderr))) >= 80
