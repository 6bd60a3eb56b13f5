"""JSON of every kind: GeoJSON, records in an array, and either of them one to a line."""

import re
from dataclasses import replace
from typing import IO, Any

import msgspec

from trackmatch.formats.common import files, geojson
from trackmatch.formats.common.model import Lines, Table, axis_roles
from trackmatch.formats.common.options import FormatError, Note, Reading
from trackmatch.formats.readers.records import json_object, read_records, split_lines

_RECORDS_IN_A_BLOCK = 50_000
_COMMENTS = re.compile(r"\A(?:\s*+(?://.*+|#.*+|/\*(?s:.*?)\*/))++")  # only at the top, where people put a title


def is_json(opening: str) -> bool:
    """Whether text starts with a JSON object or array, perhaps after comments, or has records in its first lines."""
    start = _COMMENTS.sub("", opening).lstrip()
    if start.startswith("{") or (start.startswith("[") and start[1:].lstrip()[:1] in '[]{"-0123456789'):
        return True
    return any(json_object(line) for line in split_lines(opening).head(6))


def read_json(file: IO[bytes], reading: Reading, curved: bool, note: Note) -> Table | Lines:
    lines = [line for line in split_lines(files.opening(file, reading)) if line][:20]
    # The last record of an array may stand alone on its line too, but only the last.
    records = [record for line in lines if (record := json_object(line)) is not None]
    if len(records) > 1 and not lines[0].startswith("[") and not _has_geometry(records):
        return read_records(lambda: files.blocks(file, reading), "line")
    text = files.open_text(file, reading).read().replace("\ufeff", "").replace("\x1e", "")
    values = _decode(_COMMENTS.sub(lambda comments: "\n" * comments[0].count("\n"), text))
    crs = geojson.stated_crs(values[0])
    values = _members(values[0]) if len(values) == 1 else values
    if not _has_geometry(values):
        return _as_table(values, "record", crs)
    features, found = list(geojson.features(values)), []
    for number, feature in enumerate(features, 1):
        try:
            found.append(geojson.as_line(feature))
        except FormatError as error:
            raise FormatError(f"feature {number}: {error}") from None
    if lines_found := [line for line in found if line]:
        if len(lines_found) < len(found):
            note(f"skipped {len(found) - len(lines_found):,} of {len(found):,} features, which are not lines")
        return Lines(lines_found, crs)
    table = _as_table(list(map(geojson.as_record, features)), "feature", crs)
    if not (roles := axis_roles(geojson.AXES, table.names, curved)):
        raise FormatError("it has no LineString, MultiLineString or Point features")
    return replace(table, roles=roles)


def _decode(text: str) -> list[Any]:
    try:
        return list(msgspec.json.Decoder().decode_lines(text))
    except msgspec.DecodeError as error:
        reason, _, byte = str(error).partition(" (byte ")
        line = text.encode()[: int(byte[:-1]) if byte else None].count(b"\n") + 1
        raise FormatError(f"line {line}: {reason}; mend it or export it again") from None


def _members(document: Any) -> list[Any]:
    """The records of a document: itself, or the one list of objects that it wraps."""
    if isinstance(document, list):
        return document
    if isinstance(document, dict) and not geojson.is_geojson(document):
        lists = [
            value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)
        ]
        if lists:
            return max(lists, key=len)
    return [document]


def _has_geometry(values: list[Any]) -> bool:
    objects = (value for value in values[:20] if isinstance(value, dict))
    return any(geojson.is_geojson(value) or geojson.is_geojson(value.get("geometry")) for value in objects)


def _as_table(records: list[Any], unit: str, crs: str | None) -> Table:
    encode, size = msgspec.json.Encoder().encode_lines, _RECORDS_IN_A_BLOCK
    blocks = [(first + 1, encode(records[first : first + size]).decode()) for first in range(0, len(records), size)]
    return read_records(lambda: blocks, unit, crs)
