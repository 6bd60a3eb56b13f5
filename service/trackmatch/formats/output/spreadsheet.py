"""Messages as CSV that is safe to open in a spreadsheet."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import IO, Any

import msgspec
from msgspec import Raw

from stream_core.messages import Completed, Live, Message, Trip, Verdict
from stream_core.settings import axis_names
from trackmatch.queries import Query

_MATCH_COLUMNS = ("rank", "query", "distance_m", "similarity", "progress_m")
_OWN_COLUMNS = ("window_m", "following", "previous", "change", "started", "elapsed_s", "length_m", "reason")
_MOST_PROPERTIES = 100

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|tember|t|ober|ember)?"
_FORMULA = re.compile(r"\s*[=+\-@]|['\t\r]")
_VALUE = re.compile(rf"(?i)true|false|#\S+[!?a]|({_MONTH}|[\s.,/($€£-])*+\d(\d|{_MONTH}|[ap]m|[\s.,:/e%)+-])*+")
_SURVIVES = re.compile(r"0|[1-9][0-9]{0,10}")  # a number that a spreadsheet shows and saves as it was
# Where the list separator is a semicolon, a spreadsheet starts a cell after each one, even within quotes.
_INNER_FORMULA = re.compile(r'([;\t\r\n][ "]*+)([=+@-])')


def as_text(text: str) -> str:
    """With an apostrophe before whatever a spreadsheet would run, or would turn into a number or a date."""
    text = text.replace("\0", "\ufffd")
    altered = _FORMULA.match(text) or (_VALUE.fullmatch(text.strip()) and not _SURVIVES.fullmatch(text))
    return _INNER_FORMULA.sub(r"\1'\2", "'" + text if altered else text)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


@lru_cache(1 << 17)
def _cell(*texts: str) -> Raw:
    return Raw(_quoted(as_text("|".join(texts))))


def _property(value: Any) -> str:
    text = "" if value is None else value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return text if isinstance(value, int | float) else _quoted(as_text(text))


def _blanks(count: int) -> Raw:
    return Raw("," * (count - 1))


# A row of numbers and raw cells is CSV once its JSON has lost its brackets, and msgspec writes that several times
# faster than the csv module does. Each row starts with a NUL, which no cell holds, to show where the brackets are.
_LIVE, _VERDICT, _COMPLETED, _TRIP = (Raw(f"\0{name}") for name in ("live", "verdict", "completed", "trip"))
_BLANK = _blanks(1)


class Csv:
    """A row for each match of each message, or one if it has none, followed by the properties of the row's query."""

    def __init__(self, file: IO[bytes], routes: Sequence[Query], objects: Iterable[str], curved: bool) -> None:
        self._file, self._curved = file, curved
        keys = list(dict.fromkeys(key for route in routes for key in route.properties))[:_MOST_PROPERTIES]
        cells = {route.id: [_property(route.properties.get(key)) for key in keys] for route in routes}
        self._properties = {name: (Raw(",".join(own)),) if keys else () for name, own in cells.items()}
        self._no_properties = (_blanks(len(keys)),) if keys else ()
        columns = ("type", "id", "time", *axis_names(curved), *_MATCH_COLUMNS, *_OWN_COLUMNS)
        header = ",".join([*columns, *(_property(f"query.{key}") for key in keys)]) + "\n"
        # Without a byte-order mark, Excel misreads all but ASCII.
        texts = (header, *objects, *cells, *(cell for own in cells.values() for cell in own))
        file.write(header.encode("ascii" if all(map(str.isascii, texts)) else "utf-8-sig"))

    def write(self, messages: Iterable[Message]) -> None:
        if rows := list(self._rows(messages)):
            self._file.write(msgspec.json.encode(rows)[3:-2].replace(b"],[\0", b"\n") + b"\n")

    def finish(self) -> None:
        pass

    def _rows(self, messages: Iterable[Message]) -> Iterator[tuple[Any, ...]]:
        properties, nowhere, six_blanks = self._properties, _blanks(3), _blanks(6)
        found: list[tuple[Any, ...]]
        for message in messages:
            start: tuple[Any, ...] = (_cell(message.id), message.time)
            end: tuple[Any, ...]
            match message:
                case Live():
                    position = (message.lat, message.lon) if self._curved else (message.x, message.y)
                    height = message.alt if self._curved else message.z
                    start = (_LIVE, *start, *position, _BLANK if height is None else height)
                    found = [(m.query, m.distance_m, m.similarity, m.progress_m) for m in message.matches]
                    end = (message.window_m, _cell(*message.following), six_blanks)
                case Verdict():
                    start, found = (_VERDICT, *start, nowhere), []
                    lists = _cell(*message.following), _cell(*message.previous)
                    end = (_BLANK, *lists, _cell(message.change), _blanks(4))
                case Completed():
                    start, found = (_COMPLETED, *start, nowhere), [(message.query, message.distance_m, _BLANK, _BLANK)]
                    end = (_blanks(4), message.started, message.elapsed_s, _blanks(2))
                case Trip():
                    start = (_TRIP, *start, nowhere)
                    found = [(m.query, m.distance_m, m.similarity, _BLANK) for m in message.matches]
                    end = (_blanks(4), message.started, _BLANK, message.length_m, _cell(message.reason))
            for rank, (query, distance, similarity, progress) in enumerate(found, 1):
                yield *start, rank, _cell(query), distance, similarity, progress, *end, *properties[query]
            if not found:
                yield *start, _blanks(len(_MATCH_COLUMNS)), *end, *self._no_properties
