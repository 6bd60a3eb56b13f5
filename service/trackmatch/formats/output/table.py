"""Messages of any msgspec types as a flat table, with a row for each match of each message."""

from collections.abc import Iterable
from typing import Any

import msgspec
import polars as pl
from msgspec import inspect

from stream_core.messages import Message
from stream_core.settings import axis_names

_NUMBER = "\0message"
_ENCODER = msgspec.json.Encoder()
_TYPES = {inspect.FloatType: pl.Float64(), inspect.IntType: pl.Int64(), inspect.BoolType: pl.Boolean()}
# The matcher's messages keep these columns in this order, whatever fields they gain.
_MATCH_COLUMNS = ("rank", "query", "distance_m", "similarity", "progress_m", "window_m", "following", "previous")
_EVENT_COLUMNS = ("change", "started", "elapsed_s", "length_m", "reason")

_Fields = dict[str, pl.DataType]


def _dtype(kind: inspect.Type) -> pl.DataType:
    match kind:
        case inspect.Metadata():
            return _dtype(kind.type)
        case inspect.UnionType():
            return _dtype(next(member for member in kind.types if not isinstance(member, inspect.NoneType)))
        case inspect.CollectionType():
            return pl.List(_dtype(kind.item_type))
        case inspect.StructType():
            return pl.Struct(_fields(kind))
    return _TYPES.get(type(kind), pl.String())  # type: ignore[arg-type]


def _fields(kind: inspect.StructType) -> _Fields:
    tag: _Fields = {kind.tag_field: pl.String()} if kind.tag_field else {}
    return tag | {field.encode_name: _dtype(field.type) for field in kind.fields}


def _members(dtype: Any) -> _Fields:
    """The fields of a record, or of the records in a list. Other types have none."""
    inner = dtype.inner if isinstance(dtype, pl.List) else dtype
    return dict(inner.to_schema()) if isinstance(inner, pl.Struct) else {}


class MessageTable:
    """The columns for a Struct type, or for a union of them, and the rows for messages.

    A message's first list of records, such as `matches`, gives its rows, numbered by `rank`. A record of a later list,
    such as `progress`, joins the row that has its first field's value, or else gets a row of its own. The columns of
    later lists and of single records are named like `detour.length_m`.
    """

    def __init__(self, types: Any = Message, curved: bool = True) -> None:
        self._of_matcher = types == Message
        self._fields: _Fields = {}
        self._ranked: dict[str, dict[str, str]] = {}  # for each first list, the column of each field of its records
        info = inspect.type_info(types)
        for kind in getattr(info, "types", [info]):
            self._add(_fields(kind))
        columns = [name for name in self._flat(b"").columns if name not in (_NUMBER, *axis_names(not curved))]
        first = (
            ("type", "id", "time", *axis_names(curved), *_MATCH_COLUMNS, *_EVENT_COLUMNS) if self._of_matcher else ()
        )
        self.columns = list(dict.fromkeys([*first, *columns]))

    def rows(self, messages: Iterable[Any]) -> pl.DataFrame:
        rows = self._flat(_ENCODER.encode_lines(messages)).select(self.columns)
        if self._of_matcher:  # a completion is its own best match
            return rows.with_columns(rank=pl.when(type="completed").then(1).otherwise("rank"))
        return rows

    def _add(self, fields: _Fields) -> None:
        lists = [name for name, dtype in fields.items() if isinstance(dtype, pl.List) and _members(dtype)]
        for name, dtype in fields.items():
            members = _members(self._fields.get(name)) | _members(dtype)
            self._fields[name] = pl.List(pl.Struct(members)) if name in lists else dtype
        for name in lists[:1]:
            columns = {key: f"{name}.{key}" if key in fields else key for key in _members(fields[name])}
            self._ranked[name] = columns | self._ranked.get(name, {})

    def _flat(self, lines: bytes) -> pl.DataFrame:
        frame = pl.read_ndjson(lines, schema=self._fields) if lines else pl.DataFrame(schema=self._fields)
        frame = frame.with_row_index(_NUMBER)
        nested = [name for name, dtype in self._fields.items() if _members(dtype)]
        singles = [name for name in nested if isinstance(self._fields[name], pl.Struct)]
        rows = frame.drop(set(nested) - set(singles)).unnest(singles, separator=".")
        if not self._ranked:
            return rows
        ranked = (_records(frame, name).rename(columns) for name, columns in self._ranked.items())
        records = pl.concat(ranked, how="diagonal")
        for name in (name for name in nested if name not in (*singles, *self._ranked)):
            key, *others = _members(self._fields[name])
            later = _records(frame, name).drop("rank").rename({other: f"{name}.{other}" for other in others})
            if key in records:
                records = records.join(later, [_NUMBER, key], "full", coalesce=True, maintain_order="left_right")
            else:
                records = pl.concat([records, later.rename({key: f"{name}.{key}"})], how="diagonal")
        shared = [name for name in records.columns if name in rows and name != _NUMBER]
        rows = rows.join(records, _NUMBER, "left", suffix="\1", maintain_order="left_right")
        return rows.with_columns(pl.coalesce(name, f"{name}\1") for name in shared).drop(f"{name}\1" for name in shared)


def _records(frame: pl.DataFrame, name: str) -> pl.DataFrame:
    """A row for each record in a column of lists, with the number of its message and its place in the list."""
    lists = frame.select(_NUMBER, name).filter(pl.col(name).list.len() > 0)
    lists = lists.select(_NUMBER, pl.int_ranges(1, pl.col(name).list.len() + 1).alias("rank"), name)
    return lists.explode("rank", name).unnest(name)


def message_table(messages: Iterable[Any], types: Any = Message, curved: bool = True) -> pl.DataFrame:
    """A row for each match of each message, or one if it has none. See MessageTable."""
    return MessageTable(types, curved).rows(messages)
