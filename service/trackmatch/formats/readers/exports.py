"""Exports of Traccar and OwnTracks, and saved GTFS-realtime feeds, read as `ingest` reads the live feeds."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

import msgspec
import polars as pl
lazy from confluent_kafka import Message

from trackmatch.formats.common import files
from trackmatch.formats.common.cells import id_text
from trackmatch.formats.common.columns import find_name
from trackmatch.formats.common.model import FLAW, Table, frame_table
from trackmatch.formats.common.options import FormatError, Note
from trackmatch.formats.common.projection import DEGREES
from trackmatch.formats.readers.records import json_object
lazy from trackmatch.feeds.converter import Converter
lazy from trackmatch.feeds.mapping import PRESETS

# A FeedMessage in JSON has a mark from each of these groups.
_JSON_MARKS = (
    (b'"entity":[', b'"entities":['),
    (b'"header":{', b'"vehicle":{'),
    (b'realtime_version"', b'realtimeversion"', b'"position":{'),
    (b'realtime_version"', b'realtimeversion"', b'"latitude"'),
)
_FIX = {"id": pl.String, "time": pl.Float64, "lat": pl.Float64, "lon": pl.Float64, "trip": pl.String}


def as_export(table: Table, note: Note) -> Table:
    """The table with its producer's roles and without rows that hold no position. Another table is left as it is.

    The presets' own expressions are not used, since they work on one record at a time, which is too slow for a file.
    """

    def find(*names: str) -> str | None:
        return next((found for name in names if (found := find_name(name, table.names))), None)

    if find("tst") and find("_type", "tid", "topic") and find("lat"):
        # The MQTT topic, or its last two levels as the Recorder exports them. Two phones may share a `tid`.
        ids = [[name] for name in (find("topic"), find("device"), find("tid")) if name]
        ids = [["username", *parts] if parts == ["device"] and "username" in table.names else parts for parts in ids]
        roles = {"time": find("tst"), "lat": find("lat"), "lon": find("lon"), "accuracy": find("acc")}
        flag, is_wanted = find("_type"), _cell(find("_type")) == "location"
    elif (time := find("position.fixTime", "fixTime")) and find("position.valid", "valid", "device.uniqueId"):
        ids = [[name] for name in [find("device.uniqueId", "uniqueId", "position.deviceId", "deviceId")] if name]
        roles = {
            "time": time,
            "lat": find("position.latitude", "latitude"),
            "lon": find("position.longitude", "longitude"),
        }
        is_wanted = ~_cell(flag := find("position.valid", "valid")).is_in(["false", "0"])
    else:
        return table
    if not (position := [name for role in ("lat", "lon") if (name := roles[role])]):
        return table
    is_nowhere = pl.all_horizontal(*(_cell(name).fill_null("0").str.contains(r"^-?[0.,]*$") for name in position))
    needed = [*position, *(name for parts in ids for name in parts), *([flag] if flag else [])]

    def chunks(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        skipped = 0
        for chunk in table.chunks(list(dict.fromkeys([*wanted, *needed]))):
            if ids and ids[0][-1] in wanted:
                options = (pl.concat_str([id_text(chunk[name]) for name in parts], separator="/") for parts in ids)
                chunk = chunk.with_columns(pl.coalesce(options).alias(ids[0][-1]))
            kept = chunk.filter((is_wanted.fill_null(True) & ~is_nowhere) | pl.col(FLAW))
            skipped += len(chunk) - len(kept)
            yield kept
        if skipped:
            note(f"left out {skipped:,} records that hold no valid position")

    known = {role: name for role, name in (roles | {"id": ids[0][-1] if ids else None}).items() if name}
    return replace(table, chunks=chunks, roles=known | dict(table.roles))


def _cell(name: str | None) -> pl.Expr:
    return (pl.col(name) if name else pl.lit(None)).cast(pl.String).str.strip_chars().str.to_lowercase()


def is_realtime(file: IO[bytes], in_json: bool = True) -> bool:
    start = files.signature(file)
    is_json = in_json and all(any(mark in start for mark in marks) for marks in _JSON_MARKS)
    return is_json or _is_protobuf(files.head(file))


def _is_protobuf(start: bytes) -> bool:
    """Field 1 and its length, and within it field 1 with the length of a version such as 2.0."""
    return start[:1] == b"\n" and any(b"\n\x01" <= start[at : at + 2] <= b"\n\x08" for at in (2, 3))


def _messages(data: bytes) -> list[bytes]:
    """A file holds one message, or several as JSON lines or as a JSON array."""
    with suppress(msgspec.DecodeError):
        return list(map(bytes, msgspec.json.decode(data, type=list[msgspec.Raw])))
    return data.splitlines() if json_object(data.partition(b"\n")[0].decode(errors="replace")) else [data]


def read_realtime(snapshots: Iterable[IO[bytes]], note: Note) -> Table:
    """The vehicle positions in saved FeedMessages. A fix that several of them repeat is taken once."""
    converter = Converter(PRESETS["gtfs-realtime"], curved=True)
    fixes, faults = dict[tuple[Any, ...], None](), Counter[str]()
    for file in snapshots:
        with file:
            data = files.head(file, -1)
        for value in _messages(data):
            converted = converter.convert(Message("file", value=value))
            fixes.update((tuple(map(fix.get, _FIX)), None) for fix in converted.fixes)
            faults.update(reason.partition(": say")[0] for reason in converted.malformed)
    reasons = "; ".join(f"{count:,} {reason}" for reason, count in faults.most_common(3))
    if not fixes:
        raise FormatError("this GTFS-realtime feed has no usable vehicle positions" + (reasons and f" ({reasons})"))
    if faults:
        note(f"skipped {faults.total():,} records or messages ({reasons})")
    return frame_table(pl.DataFrame(list(fixes), _FIX, orient="row"), "vehicle position", DEGREES, {"id": "id"})
