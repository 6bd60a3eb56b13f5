"""Messages as tables."""

import csv

import msgspec
import polars as pl
import pytest

from stream_core.messages import Detour, Live, Match, Message, Progress, Verdict
from trackmatch.cli.outputs import open_output
from trackmatch.formats.output import tabular
from trackmatch.formats.output.table import message_table

LIVE = Live(
    id="a",
    time=1.0,
    lat=2.0,
    lon=3.0,
    window_m=4.0,
    matches=[Match("near", 5.0, 0.5, 6.0), Match("followed", 7.0, 0.25, 8.0)],
    following=["followed"],
    progress=[Progress("plan", 9.0, 10.0, 11.0), Progress("followed", 12.0, 13.0, 14.0)],
)
LEFT = Verdict("a", 2.0, [], ["followed"], "left", 2.0, 3.0, reason="detour", progress_m=15.0)
BACK = Verdict("a", 3.0, ["followed"], [], "joined", detour=Detour("followed", 2.0, 16.0, 17.0))


def test_progress_joins_the_row_of_its_query_or_gets_its_own():
    table = message_table([LIVE, LEFT, BACK])
    columns = "time", "lat", "rank", "query", "progress_m", "progress.progress_m", "reason", "detour.length_m"
    assert table.select(columns).rows() == [
        (1, 2, 1, "near", 6, None, None, None),
        (1, 2, 2, "followed", 8, 12, None, None),
        (1, 2, None, "plan", None, 9, None, None),
        (2, 2, None, None, 15, None, "detour", None),
        (3, None, None, None, None, None, None, 16),
    ]
    assert message_table([]).schema == table.schema


def test_the_released_columns_keep_their_places():
    assert ",".join(message_table([], curved=False).columns).startswith(
        "type,id,time,x,y,z,rank,query,distance_m,similarity,progress_m,window_m,following,previous,change,started,"
        "elapsed_s,length_m,reason,"
    )


class Call(msgspec.Struct):
    stop: str
    time: float


class Forecast(msgspec.Struct, tag=True):
    time: float
    calls: list[Call]


class Passed(msgspec.Struct, tag=True):
    time: float
    stop: str
    count: int | None = None


OTHERS = [Forecast(1.0, [Call("=a", 2.0), Call("", 3.0)]), Forecast(4.0, []), Passed(5.0, "b", 6)]


def test_any_message_types_as_csv(tmp_path):
    with open_output(path := tmp_path / "out", "csv", Forecast | Passed, texts=()) as writer:
        writer.write(OTHERS)
        writer.write([])
    assert list(csv.reader(path.read_text().splitlines())) == [
        ["type", "time", "rank", "stop", "calls.time", "count"],
        ["Forecast", "1.0", "1", "'=a", "2.0", ""],
        ["Forecast", "1.0", "2", "", "3.0", ""],
        ["Forecast", "4.0", "", "", "", ""],
        ["Passed", "5.0", "", "b", "", "6"],
    ]


@pytest.mark.parametrize(("types", "messages"), [(Message, [LIVE, LEFT, BACK]), (Passed, OTHERS[2:]), (Message, [])])
def test_parquet_holds_the_table(tmp_path, monkeypatch, types, messages):
    monkeypatch.setattr(tabular, "_MESSAGES_IN_A_PART", 2)
    with open_output(path := tmp_path / "out", "parquet", types) as writer:
        for message in messages:
            writer.write([message])
    assert pl.read_parquet(path).equals(message_table(messages, types))
