"""From records of the points topic to columns. Many are checked at once, and one by one if that fails."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec
import numpy as np
from confluent_kafka import Message

from stream_core.compiled.arrays import Floats
from stream_core.settings import MAX_ID_LENGTH, axis_names
from trackmatch.errors import UserError
from trackmatch.kafka.codecs import RecordCodec
from trackmatch.kafka.point_schema import GeographicPoint, PlanarPoint, Point, usable_trip
from trackmatch.kafka.rejects import Reason, RefusalError
from trackmatch.points import Points
from trackmatch.settings import Settings
from trackmatch.times import NOT_A_TIME, epoch_seconds, parse_time

MAX_POINT_BYTES = 65_536
MAX_NESTING = 256
_AT_ONCE = 512  # few enough to stay in the CPU's cache; a bad record slows only its own part

_STRINGS_AND_FILLER = re.compile(rb'"(?:[^"\\]|\\.)*+"?|[^"\[\]{}]++', re.DOTALL)


Refusal = tuple[Message, Reason, str]


class Decoded(NamedTuple):
    points: Points
    records: Sequence[Message]  # one for each point
    refused: list[Refusal]


class _Part(NamedTuple):
    ids: list[str]
    numbers: Floats  # a row each for the three coordinates, accuracy, end and time
    trips: list[str | None]
    records: Sequence[Message]
    refused: list[Refusal]


class PointDecoder:
    def __init__(self, settings: Settings, *, trips: bool = False) -> None:
        """With `trips`, each point's `trip` is read too. It is ignored unless it is text."""
        fields = msgspec.structs.fields(GeographicPoint if settings.curved else PlanarPoint)
        axes = dict(zip(axis_names(settings.curved), ("first", "second", "height"), strict=True))
        declared = [(axes.get(one.name, one.name), one.type, one.default) for one in fields if one.name != "trip"]
        names: dict[str, str] = {str(name): own for name, own in settings.point_fields.items()}
        names |= {attribute: names.get(axis, axis) for axis, attribute in axes.items()}
        self._with_trips = trips and ("trip" in names or "trip" not in names.values())  # or it is another field's name
        declared += [("trip", msgspec.Raw, msgspec.Raw())] if self._with_trips else []
        try:
            renamed = msgspec.defstruct("Point", declared, rename=names, kw_only=True, gc=False)
        except ValueError:
            raise UserError("point_fields gives two fields the same name: rename the other one too") from None
        self._parse: Any = msgspec.json.Decoder(renamed, strict=False).decode
        self._codec, self._id_field = RecordCodec(settings), names.get("id", "id")

    def decode(self, records: Sequence[Message]) -> Decoded:
        """Every record comes back, in order, either with its point or with the reason why it has none.

        Raises RegistryUnavailableError if a schema cannot be fetched just now. Call it again with the same records.
        """
        parts = [
            self._decode_part(records[first : first + _AT_ONCE]) for first in range(0, len(records) or 1, _AT_ONCE)
        ]
        refused = [*part.refused for part in parts]
        usable = [*part.records for part in parts] if refused else records
        first, second, height, accuracy, ends, times = np.concatenate([part.numbers for part in parts], axis=1)
        ids, trips = [*part.ids for part in parts], [*part.trips for part in parts]
        points = Points(
            ids, epoch_seconds(times), first, second, height, accuracy, ends > 0, trips if any(trips) else None
        )
        return Decoded(points, usable, refused)

    def _decode_part(self, records: Sequence[Message]) -> _Part:
        try:
            return self._columns(self._parse_all(records), records, [])
        except RefusalError, msgspec.DecodeError, UnicodeDecodeError:
            return self._decode_singly(records)

    def _decode_singly(self, records: Sequence[Message]) -> _Part:
        fixes, usable, refused = [], [], []
        for record in records:
            try:
                fix = self._parse_one(self._codec.value(record))
                fix.id, fix.time = self._id(fix, record), _time(fix, record)
            except RefusalError as refusal:
                refused.append((record, refusal.reason, str(refusal)))
            else:
                fixes.append(fix)
                usable.append(record)
        return self._columns(fixes, usable, refused)

    def _columns(self, fixes: list[Any], records: Sequence[Message], refused: list[Refusal]) -> _Part:
        numbers = np.empty((6, len(fixes)))
        numbers[0], numbers[1] = _column([fix.first for fix in fixes]), _column([fix.second for fix in fixes])
        numbers[2], numbers[3] = _column([fix.height for fix in fixes]), _column([fix.accuracy for fix in fixes])
        numbers[4], numbers[5] = _column([fix.end for fix in fixes]), _column(_times(fixes, records))
        trips = list(map(_trip, fixes)) if self._with_trips else []
        return _Part(self._ids(fixes, records), numbers, trips, records, refused)

    def _parse_all(self, records: Sequence[Message]) -> list[Point]:
        values: list[Any] = self._codec.values(records)
        is_plain = all(values) and max(map(len, values), default=0) <= 2 * MAX_NESTING
        return list(map(self._parse if is_plain else self._parse_one, values))

    def _parse_one(self, value: bytes | None) -> Point:
        if not value:
            raise RefusalError(Reason.MALFORMED, "the value is empty")
        if len(value) > MAX_POINT_BYTES:
            raise RefusalError(Reason.LIMIT, f"a point may have at most {MAX_POINT_BYTES:,} bytes")
        if value[0] in (0, 1):
            raise RefusalError(
                Reason.MALFORMED, "the value seems framed for a Schema Registry: give --schema-registry URL"
            )
        if value.count(b"[") + value.count(b"{") > MAX_NESTING and _nesting(value) > MAX_NESTING:
            raise RefusalError(Reason.LIMIT, f"a point may be nested at most {MAX_NESTING} deep")
        try:
            fix: Point = self._parse(value)
        except UnicodeDecodeError:
            raise RefusalError(Reason.MALFORMED, "the value is not UTF-8 text") from None
        except msgspec.DecodeError as error:
            raise RefusalError(Reason.MALFORMED, str(error)) from None
        return fix

    def _ids(self, fixes: list[Point], records: Sequence[Message]) -> list[str]:
        given: list[Any] = [fix.id for fix in fixes]
        are_plain = set(map(type, given)) == {str} and max(map(len, given)) <= MAX_ID_LENGTH
        return given if are_plain else list(map(self._id, fixes, records, strict=True))

    def _id(self, fix: Point, record: Message) -> str:
        if not (name := self._id_in_key(record) if fix.id is None else str(fix.id)):
            raise RefusalError(Reason.MALFORMED, "the point has neither an id nor a key")
        if len(name) > MAX_ID_LENGTH:
            raise RefusalError(Reason.LIMIT, f"an id may have at most {MAX_ID_LENGTH} characters")
        return name

    def _id_in_key(self, record: Message) -> str | None:
        try:
            key = self._codec.key(record)
        except RefusalError as refusal:
            raise RefusalError(refusal.reason, f"the point has no id, and {refusal}") from None
        if key is None or isinstance(key, str):
            return key
        if type(name := key.get(self._id_field) if isinstance(key, dict) else key) not in (str, int):
            raise RefusalError(Reason.MALFORMED, f"neither the point nor its key has a field {self._id_field}")
        return str(name)


def _nesting(value: bytes) -> int:
    brackets = _STRINGS_AND_FILLER.sub(b"", value)
    return max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0)


def _column(numbers: list[Any]) -> Floats | float:
    """None becomes NaN."""
    if numbers and numbers[0] is None and numbers.count(None) == len(numbers):
        return np.nan
    return np.fromiter(numbers, np.float64, len(numbers))


def _times(fixes: list[Point], records: Sequence[Message]) -> list[float]:
    given: list[Any] = [fix.time for fix in fixes]
    return given if set(map(type, given)) == {float} else list(map(_time, fixes, records, strict=True))


def _trip(fix: Any) -> str | None:
    """It is decoded apart from the point, so that a bad one never costs the fix."""
    try:
        return usable_trip(msgspec.json.decode(fix.trip, type=str)) if fix.trip else None
    except msgspec.DecodeError, UnicodeDecodeError:
        return None


def _time(fix: Point, record: Message) -> float:
    if fix.time is None:
        if (milliseconds := record.timestamp()[1]) < 0:
            raise RefusalError(Reason.MALFORMED, "the point has no time, and its record has no timestamp")
        return milliseconds / 1000
    if not isinstance(fix.time, str):
        return fix.time
    try:
        return parse_time(fix.time)
    except ValueError:
        raise RefusalError(Reason.MALFORMED, NOT_A_TIME) from None
