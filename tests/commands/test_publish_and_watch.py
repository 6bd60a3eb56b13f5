import io
import json
import subprocess
import time

import numpy as np
import pytest
from rich.console import Console

from stream_core.messages import Completed, Detour, Live, Match, Verdict
from tests.broker import eventually
from trackmatch import pacing
from trackmatch.arrivals.messages import Eta, StopEta
from trackmatch.cli.board import StatusTable
from trackmatch.points import Points
from trackmatch.settings import Settings
from trackmatch.view.fleet import FleetView

LEFT = {"type": "verdict", "id": "a", "time": 1.0, "following": [], "previous": ["r"], "change": "left"}


def test_publish_keys_orders_and_stamps_its_records(kafka):
    rows = "vehicle_id,timestamp,lat,lng,accuracy\n007,1500000060,47.1,8,\n007,1500000000,47,8,5\n"
    before = time.time()
    assert "Published 2 fixes" in kafka.invoke("publish", "-", input=rows).stderr
    records = kafka.read(kafka.settings.points_topic)
    assert [json.loads(record.value()) for record in records] == [
        {"id": "007", "time": 1500000000, "lat": 47, "lon": 8, "accuracy": 5},
        {"id": "007", "time": 1500000060, "lat": 47.1, "lon": 8},
    ]
    assert all(record.key() == b"007" and record.timestamp()[1] >= int(before * 1000) for record in records)


def test_a_missing_file_is_one_line(kafka):
    result = kafka.invoke("publish", "absent.csv")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "absent.csv" in result.stderr


def test_paced_fixes_leave_when_they_are_due(monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    def batch(*times):
        return Points(["a"] * len(times), *[np.array(times, float)] * 5, np.zeros(len(times), bool))

    monkeypatch.setattr(pacing, "time", clock := Clock())
    left = [(clock.now, part.time.tolist()) for part in pacing.paced([batch(100, 100, 110), batch(1100)], speed=10)]
    assert left == [(0, [100, 100]), (1, [110]), (100, [1100])]


def test_piped_watch_prints_the_chosen_objects(kafka):
    kafka.create(kafka.settings.matches_topic)
    kafka.write(kafka.settings.matches_topic, [("a", LEFT), ("b", LEFT | {"id": "b"}), ("a", "junk")])
    result = kafka.invoke("watch", "--no-follow", "--id", "a")
    assert list(map(json.loads, result.stdout.splitlines())) == [LEFT]
    assert "Skipped 1 record" in result.stderr


def test_watch_follows_until_it_is_stopped(kafka):
    kafka.create(kafka.settings.matches_topic)
    kafka.write(kafka.settings.matches_topic, [("a", LEFT)])
    with kafka.start("watch", "--from-start", stdout=subprocess.PIPE) as watch:
        try:
            assert json.loads(watch.stdout.readline()) == LEFT
            kafka.write(kafka.settings.matches_topic, [("a", LEFT | {"time": 2})])
            assert json.loads(watch.stdout.readline())["time"] == 2
        finally:
            watch.terminate()
    assert watch.returncode == 0


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_commands_work_over_tls_and_sasl(kafka, mechanism):
    secure = {"bootstrap": kafka.broker.secure_bootstrap, "kafka": kafka.broker.credentials(mechanism=mechanism)}
    for topic in kafka.settings.points_topic, kafka.settings.matches_topic:
        kafka.create(topic, 1)
    kafka.write(kafka.settings.matches_topic, [("a", LEFT)])
    results = [
        kafka.invoke("publish", "-", input="id,time,lat,lon\na,1500000000,47,8\n", settings=secure),
        kafka.invoke("queries", "add", "-", input="id,lat,lon\nr,47,8\nr,47.1,8\n", settings=secure),
        kafka.invoke("watch", "--no-follow", settings=secure),
    ]
    assert [result.exit_code for result in results] == [0, 0, 0]
    assert json.loads(results[-1].stdout) == LEFT
    assert eventually(lambda: kafka.read(kafka.settings.queries_topic))[0].key() == b"r"
    assert not any("secret" in result.output for result in results)


def drawn(messages):
    view, console = FleetView(Settings(), live=True), Console(file=io.StringIO(), width=80, height=24)
    view.apply(messages)
    (board := StatusTable(view)).count(messages)
    console.print(board)
    return console.file.getvalue()


def live(name, query="r"):
    return Live(name, 3661.0, window_m=1000, matches=[Match(query, 8.14, 0.974, 4125)], following=[query])


def test_the_board_shows_matches_and_events():
    lines = drawn([live("a"), live("b"), Verdict("b", 3700, [], ["r"], "left"), Completed("a", 3661, "r", 0, 125, 5)])
    words = [" ".join(line.split()) for line in lines.splitlines()]
    assert "a 01:01:01 r r 8 m 0.97 4.1 km" in words
    assert any(line.startswith("b 01:01:40 left r") for line in words)
    assert {"01:01:40 b left r", "01:01:01 a completed r in 2 min 5 s"} <= set(words)


def test_the_board_shows_detours_first_and_tells_them_from_finishing():
    text = drawn(
        [
            *(live(f"a{number}") for number in range(50)),
            Verdict("z", 60, [], ["r"], "left", reason="detour", progress_m=1200),
            Verdict("a1", 61, [], ["r"], "left", reason="finished"),
            Verdict("a2", 62, ["r"], [], "joined", detour=Detour("r", 0, 1900, 450)),
            Eta(id="a0", time=3661, query="r", stops=[StopEta("s", 3725)]),
        ]
    )
    words = [" ".join(line.split()) for line in text.splitlines()]
    assert words[2:5] == [
        "z 00:01:00 left r -",
        "a0 01:01:01 r r 8 m 0.97 4.1 km 01:02:05",
        "a1 01:01:01 finished r 8 m 0.97 4.1 km",
    ]
    assert words[-5:-2] == [
        "00:01:00 z left r on a detour, 1.2 km along",
        "00:01:01 a1 finished r",
        "00:01:02 a2 came back to r after a detour of 1.9 km, up to 450 m away",
    ]
    assert "50 live reports, 1 detour, 3 verdicts" in words[-1]


def test_the_board_fits_the_terminal():
    text = drawn([message for n in range(500) for message in (live(f"o{n}"), Verdict(f"o{n}", 0, ["r"], [], "joined"))])
    assert text.count("\n") < 24
    assert "13 of 500 objects" in text


def test_long_names_give_way_to_numbers():
    row = drawn([live("o" * 200, "long name " * 20)]).splitlines()[2]
    assert row.split()[-5:] == ["8", "m", "0.97", "4.1", "km"]


def test_ids_stay_text_on_the_board():
    text = drawn([live("\x1b[2J", "[red]r"), Verdict("\x1b[2J", 0, ["[red]r"], [], "joined")])
    assert "\x1b" not in text
    assert r"\x1b[2J joined [red]r" in text
