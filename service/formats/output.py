"""Messages as JSON lines, CSV or GeoJSON."""

from collections.abc import Iterable, Sequence
from typing import IO, Any, Protocol

import msgspec
import polars as pl

from service.points import axis_names
from service.queries import Query
from stream_core.messages import Live, Message

_ENCODER = msgspec.json.Encoder()

_FORMULA = r"^\s*[=+\-@]|^['\t\r]"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_VALUE = rf"(?i)^\s*(true|false|#.*|({_MONTH}|[\s.,/($€£-])*\d(\d|{_MONTH}|( [ap]|[ap]m)$|[\s.,:/e%)+-])*)\s*$"
_SURVIVES = r"^(0|[1-9]\d{0,10})$"  # a number that a spreadsheet shows and saves as it was


class Writer(Protocol):
    def write(self, messages: Iterable[Message]) -> None: ...

    def finish(self) -> None: ...


class JsonLines:
    """The very messages of the matches topic."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def write(self, messages: Iterable[Message]) -> None:
        self._file.write(_ENCODER.encode_lines(messages))

    def finish(self) -> None:
        pass


class _Feature(msgspec.Struct, tag="Feature", gc=False):
    geometry: dict[str, Any] | None
    properties: Message


class GeoJson:
    """A feature for each message. Only live ones have a position, so the others have no geometry."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._separator = file, b"\n"
        file.write(b'{"type":"FeatureCollection","features":[')

    def write(self, messages: Iterable[Message]) -> None:
        if lines := _ENCODER.encode_lines(_Feature(_point(message), message) for message in messages):
            self._file.write(self._separator + lines[:-1].replace(b"\n", b",\n"))
            self._separator = b",\n"

    def finish(self) -> None:
        self._file.write(b"\n]}\n")


def _point(message: Message) -> dict[str, Any] | None:
    if not isinstance(message, Live):
        return None
    position = (message.x, message.y, message.z) if message.lat is None else (message.lon, message.lat, message.alt)
    return {"type": "Point", "coordinates": position[:2] if position[2] is None else position}


def as_text(cells: pl.Series) -> pl.Series:
    """With an apostrophe before whatever a spreadsheet would run, or would turn into a number or a date."""
    distinct, text = cells.drop_nulls().unique(), pl.first()
    altered = text.str.contains(_FORMULA) | (text.str.contains(_VALUE) & ~text.str.contains(_SURVIVES))
    # Where the list separator is a semicolon, a spreadsheet starts a cell after each, even within quotes.
    guarded = pl.when(altered).then("'" + text).otherwise(text).str.replace_all(r'([;\t\r\n][ "]*)([=+@-])', "$1'$2")
    safe = distinct.to_frame().select(guarded).to_series()
    return cells if safe.equals(distinct) else cells.replace_strict(distinct, safe, default=None)


class Csv:
    """A row for each match of each message, or one if it has none, followed by the properties of the row's query."""

    def __init__(self, file: IO[bytes], routes: Sequence[Query], objects: Iterable[str], curved: bool) -> None:
        self._file = file
        match = pl.Struct({"query": pl.String} | dict.fromkeys(("distance_m", "similarity", "progress_m"), pl.Float64))
        numbers = ("time", *axis_names(curved), "distance_m", "window_m", "started", "elapsed_s", "length_m")
        self._schema: dict[str, Any] = {
            **dict.fromkeys(("type", "id", "query", "change", "reason"), pl.String),
            **dict.fromkeys(numbers, pl.Float64),
            **dict.fromkeys(("following", "previous"), pl.List(pl.String)),
            "matches": pl.List(match),
        }
        self._properties = _property_table(routes)
        self._columns = [
            *("type", "id", "time", *axis_names(curved), "rank", "query", "distance_m", "similarity", "progress_m"),
            *("window_m", "following", "previous", "change", "started", "elapsed_s", "length_m", "reason"),
            *self._properties.columns[1:],
        ]
        # Without a byte-order mark, Excel reads other letters than ASCII's wrongly.
        is_ascii = all(map(str.isascii, objects)) and self._properties.write_csv().isascii()
        header = pl.DataFrame(schema=list(as_text(pl.Series(self._columns)))).write_csv()
        file.write(header.encode("ascii" if is_ascii else "utf-8-sig"))

    def write(self, messages: Iterable[Message]) -> None:
        if not (lines := _ENCODER.encode_lines(messages)):
            return
        match = pl.col("matches").struct.field
        rows = (
            pl.read_ndjson(lines, schema=self._schema)
            .with_columns(pl.col("following", "previous").list.join("|").replace("", None))
            .with_columns(rank=pl.int_ranges(1, pl.col("matches").list.len() + 1))
            .explode("matches", "rank", empty_as_null=True)
            .with_columns(
                match("similarity", "progress_m"), *(pl.coalesce(n, match(n)) for n in ("query", "distance_m"))
            )
            .join(self._properties, "query", "left", maintain_order="left")
        )
        rows = rows.with_columns(as_text(rows[name]) for name in ("id", "query", "following", "previous"))
        self._file.write(rows.select(rows[name] for name in self._columns).write_csv(include_header=False).encode())

    def finish(self) -> None:
        pass


def _property_table(routes: Sequence[Query], most: int = 100) -> pl.DataFrame:
    columns = [pl.Series("query", [route.id for route in routes], pl.String)]
    for key in list(dict.fromkeys(key for route in routes for key in route.properties))[:most]:
        values = [route.properties.get(key) for route in routes]
        cells = [
            value if value is None or isinstance(value, str) else _ENCODER.encode(value).decode() for value in values
        ]
        column = pl.Series(f"query.{key}", cells, pl.String)
        columns.append(as_text(column) if any(isinstance(value, str) for value in values) else column)
    return pl.DataFrame(columns)
