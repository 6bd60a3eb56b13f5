"""Messages of any msgspec types as a flat table, with a row for each match of each message."""

from collections.abc import Iterable
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl
from msgspec import inspect

from stream_core.compiled.arrays import Array
from stream_core.messages import Message
from stream_core.settings import axis_names

_NUMBER = "\0message"
_DTYPES: dict[type, Any] = {inspect.FloatType: pl.Float64, inspect.IntType: pl.Int64, inspect.BoolType: pl.Boolean}
# The matcher's messages keep these columns in this order, whatever fields they gain.
_MATCH_COLUMNS = ("rank", "query", "distance_m", "similarity", "progress_m", "window_m", "following", "previous")
_EVENT_COLUMNS = ("change", "started", "elapsed_s", "length_m", "reason")


class MessageTable:
    """The columns for a Struct type, or for a union of them, and the rows for messages.

    A message's first list of records, such as `matches`, gives its rows, numbered by `rank`. A record of a later list,
    such as `progress`, joins the row that has its first field's value, or else gets a row of its own. The columns of
    later lists and of single records are named like `detour.length_m`.
    """

    def __init__(self, types: Any = Message, curved: bool = True) -> None:
        self._of_matcher, info = types == Message, inspect.type_info(types)
        self._kinds: list[Any] = list(getattr(info, "types", [info]))
        own = ("type", "id", "time", *axis_names(curved), *_MATCH_COLUMNS, *_EVENT_COLUMNS) if self._of_matcher else ()
        columns = (name for name in self._all_rows([]).columns if name not in (_NUMBER, *axis_names(not curved)))
        self.columns = list(dict.fromkeys([*own, *columns]))

    def rows(self, messages: Iterable[Any]) -> pl.DataFrame:
        rows = self._all_rows(list(messages)).select(self.columns)
        if self._of_matcher:  # a completion is its own best match
            return rows.with_columns(rank=pl.when(type="completed").then(1).otherwise("rank"))
        return rows

    def _all_rows(self, messages: list[Any]) -> pl.DataFrame:
        frames = []
        for kind in self._kinds:
            numbers = [number for number, message in enumerate(messages) if type(message) is kind.cls]
            frames.append(_rows(kind, [messages[number] for number in numbers], np.array(numbers, np.int64)))
        return pl.concat(frames, how="diagonal_relaxed").sort(_NUMBER, maintain_order=True)


def message_table(messages: Iterable[Any], types: Any = Message, curved: bool = True) -> pl.DataFrame:
    """A row for each match of each message, or one if it has none. See MessageTable."""
    return MessageTable(types, curved).rows(messages)


def _plain(kind: Any) -> Any:
    """A type without its annotations and without None."""
    if isinstance(kind, inspect.UnionType):
        return _plain(next(member for member in kind.types if not isinstance(member, inspect.NoneType)))
    return _plain(kind.type) if isinstance(kind, inspect.Metadata) else kind


def _rows(kind: inspect.StructType, messages: list[Any], numbers: Array) -> pl.DataFrame:
    """The rows of messages of one type."""
    tag = {kind.tag_field: pl.repeat(kind.tag, len(messages), eager=True)} if kind.tag_field else {}
    columns, records = {_NUMBER: pl.Series(numbers)} | tag, None
    for field in kind.fields:
        name, own, values = field.name, _plain(field.type), list(map(attrgetter(field.name), messages))
        if isinstance(own, inspect.StructType):
            for member in own.fields:
                columns[f"{name}.{member.name}"] = _series(member.type, [v and getattr(v, member.name) for v in values])
        elif not isinstance(item := getattr(own, "item_type", None), inspect.StructType):
            columns[name] = _series(own, values)
        elif records is None:
            taken = {other.name for other in kind.fields}
            records = _records(item, values, numbers)
            records = records.rename({key: f"{name}.{key}" for key in records.columns if key in taken})
        else:
            key, *others = (member.name for member in item.fields)
            later = _records(item, values, numbers).drop("rank").rename({other: f"{name}.{other}" for other in others})
            records = records.join(later, [_NUMBER, key], "full", coalesce=True, maintain_order="left_right")
    rows = pl.DataFrame(columns)
    return rows if records is None else rows.join(records, _NUMBER, "left", maintain_order="left_right")


def _records(kind: inspect.StructType, lists: list[Any], numbers: Array) -> pl.DataFrame:
    """A row for each record in the lists, with the number of its message and its place in its list."""
    lists = [records or () for records in lists]
    counts, records = np.fromiter(map(len, lists), np.int64, len(lists)), list(chain.from_iterable(lists))
    ranks = np.arange(1, len(records) + 1) - np.repeat(counts.cumsum() - counts, counts)
    fields = {field.name: _series(field.type, list(map(attrgetter(field.name), records))) for field in kind.fields}
    return pl.DataFrame({_NUMBER: np.repeat(numbers, counts), "rank": ranks} | fields)


def _series(kind: Any, values: list[Any]) -> pl.Series:
    if not isinstance(kind := _plain(kind), inspect.CollectionType):
        return pl.Series(values, dtype=_DTYPES.get(type(kind), pl.String))
    # Polars is slow to take lists, and most messages repeat one.
    distinct: dict[tuple[Any, ...], int] = {}
    places = [distinct.setdefault(tuple(items or ()), len(distinct)) for items in values]
    return pl.Series(list(map(list, distinct)), dtype=pl.List(_series(kind.item_type, []).dtype)).gather(places)
