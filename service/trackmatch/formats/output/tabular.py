"""Messages as Parquet, or as CSV that is safe to open in a spreadsheet. Each row ends with its query's properties."""

import io
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import msgspec
import polars as pl

from trackmatch.formats.output.table import MessageTable
from trackmatch.queries import Query

_MOST_PROPERTIES = 100
_MESSAGES_IN_A_PART = 20_000

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|tember|t|ober|ember)?"
_FORMULA = re.compile(r"\s*[=+\-@]|['\t\r]")
_VALUE = re.compile(rf"(?i)true|false|#\S+[!?a]|({_MONTH}|[\s.,/($€£-])*+\d(\d|{_MONTH}|[ap]m|[\s.,:/e%)+-])*+")
_SURVIVES = re.compile(r"0|[1-9][0-9]{0,10}")  # a number that a spreadsheet shows and saves as it was
# Where the list separator is a semicolon, a spreadsheet starts a cell after each one, even within quotes.
_INNER_FORMULA = re.compile(r'([;\t\r\n][ "]*+)([=+@-])')


@lru_cache(1 << 17)
def as_text(text: str) -> str:
    """With an apostrophe before whatever a spreadsheet would run, or would turn into a number or a date."""
    text = text.replace("\0", "\ufffd")
    altered = _FORMULA.match(text) or (_VALUE.fullmatch(text.strip()) and not _SURVIVES.fullmatch(text))
    return _INNER_FORMULA.sub(r"\1'\2", "'" + text if altered else text)


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else msgspec.json.encode(value).decode()


def _properties(routes: Sequence[Query]) -> dict[str, list[Any]]:
    """Each property's value for every route. Stops are left out, since each row would repeat them all."""
    keys = list(dict.fromkeys(key for route in routes for key in route.properties if key != "stops"))
    return {f"query.{key}": [route.properties.get(key) for route in routes] for key in keys[:_MOST_PROPERTIES]}


class _RowWriter(ABC):
    """Collects messages into large parts, since each table costs Polars a fixed time. Rows end with `properties`."""

    def __init__(self, table: MessageTable, routes: Sequence[Query], properties: pl.DataFrame) -> None:
        self._table, self._properties, self._waiting = table, properties, list[Any]()
        self._numbers = {route.id: number for number, route in enumerate(routes)}

    def write(self, messages: Iterable[Any]) -> None:
        self._waiting += messages
        if len(self._waiting) >= _MESSAGES_IN_A_PART:
            self._flush()

    def finish(self) -> None:
        self._flush()

    def _flush(self) -> None:
        rows, self._waiting = self._table.rows(self._waiting), []
        if self._properties.width:
            numbers = rows["query"].replace_strict(self._numbers, default=None, return_dtype=pl.Int64)
            rows = rows.hstack(self._properties[numbers])
        self._write_rows(rows)

    @abstractmethod
    def _write_rows(self, rows: pl.DataFrame) -> None: ...


def _guarded(column: pl.Series) -> pl.Series:
    """A column with its lists joined, and its text as `as_text` gives it."""
    if isinstance(column.dtype, pl.List):
        column = column.cast(pl.List(pl.String)).list.join("|")
    if column.dtype != pl.String:
        return column
    changed = {
        text: safe or None for text in column.drop_nulls().unique() if (safe := as_text(text)) != text or not text
    }
    return column.replace(changed) if changed else column


def _property_cell(value: Any) -> str | None:
    return _text(value) if isinstance(value, int | float) else as_text(_text(value) or "") or None


class Csv(_RowWriter):
    """`texts` are the ids that the messages may hold. Unless all are known to be ASCII, it writes a byte-order mark."""

    def __init__(
        self, file: IO[bytes], table: MessageTable, routes: Sequence[Query], texts: Iterable[str] | None
    ) -> None:
        cells = {as_text(name): list(map(_property_cell, values)) for name, values in _properties(routes).items()}
        super().__init__(table, routes, pl.DataFrame(cells, dict.fromkeys(cells, pl.String)))
        self._file, header = file, pl.DataFrame(schema=[*table.columns, *cells]).write_csv()
        known = (header, *self._numbers, *(texts or ()), *(cell or "" for column in cells.values() for cell in column))
        # Without the mark, Excel misreads all but ASCII.
        file.write(header.encode("ascii" if texts is not None and all(map(str.isascii, known)) else "utf-8-sig"))

    def _write_rows(self, rows: pl.DataFrame) -> None:
        rows = rows.with_columns(_guarded(rows[name]) for name in self._table.columns)
        rows.write_csv(encoded := io.BytesIO(), include_header=False)  # so that a failed write is Python's own error
        self._file.write(encoded.getbuffer())


def _typed(name: str, values: list[Any]) -> pl.Series:
    """A property's column: numbers or booleans if all its values are such, and otherwise text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({bool}, {int}, {float}, {int, float}) and all(abs(value or 0) < 2**63 for value in values):
        return pl.Series(name, values, strict=False)
    return pl.Series(name, map(_text, values), pl.String)


class Parquet(_RowWriter):
    """Polars cannot append to a Parquet file, so the rows wait in files in `scratch` until `finish` merges them."""

    def __init__(self, file: IO[bytes], table: MessageTable, routes: Sequence[Query], scratch: Path) -> None:
        super().__init__(table, routes, pl.DataFrame([_typed(*column) for column in _properties(routes).items()]))
        self._file, self._scratch, self._parts = file, scratch, list[Path]()

    def finish(self) -> None:
        super().finish()
        pl.scan_parquet(self._parts, glob=False).sink_parquet(merged := self._scratch / "merged")
        with merged.open("rb") as file:
            shutil.copyfileobj(file, self._file)

    def _write_rows(self, rows: pl.DataFrame) -> None:
        self._parts.append(path := self._scratch / str(len(self._parts)))
        rows.write_parquet(path, compression="lz4", statistics=False)
