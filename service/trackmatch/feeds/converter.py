"""The step from one message of a feed to fixes. Its only I/O is fetching a schema that it has not seen."""

from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

import jmespath
from confluent_kafka import TIMESTAMP_NOT_AVAILABLE, Message
from jmespath.exceptions import ArityError, JMESPathError, UnknownFunctionError
from jmespath.functions import Functions, signature
from jmespath.visitor import TreeInterpreter

from stream_core.settings import axis_names
from trackmatch.errors import UserError
from trackmatch.feeds.mapping import Mapping
from trackmatch.feeds.payloads import MalformedError, shared_labels
from trackmatch.feeds.values import Fix, NoPositionError, make_fix
from trackmatch.kafka.codecs import RecordCodec
from trackmatch.kafka.rejects import RefusalError

_DEFAULT_FIELDS = {"id": "key()", "time": "received()"}
_MOST_SHARED_LABELS = 100_000


@dataclass
class Converted:
    """A message's fixes in time order, and a reason for each record that gave none."""

    fixes: list[Fix] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    malformed: list[str] = field(default_factory=list)


class _MessageFunctions(Functions):
    """JMESPath functions that give an expression what lies outside its record."""

    source: Message
    document: Any

    def __init__(self, codec: RecordCodec) -> None:
        self._codec = codec
        self._shared_labels: set[str] = set()
        self._counted: Any = None  # the document whose labels were last counted

    @signature()
    def _func_key(self) -> Any:
        try:
            return self._codec.key(self.source)
        except RefusalError as refusal:
            raise MalformedError(str(refusal)) from None

    @signature({"types": ["string"]})
    def _func_header(self, name: str) -> str | None:
        given = dict(self.source.headers() or ()).get(name)
        try:
            return given.decode() if isinstance(given, bytes) else given
        except UnicodeDecodeError:
            raise MalformedError("the header is not UTF-8 text") from None

    @signature()
    def _func_message(self) -> Any:
        return self.document

    @signature({"types": []}, {"types": []})
    def _func_label_or_entity(self, label: Any, entity: Any) -> Any:
        """The name of a GTFS-realtime vehicle that has no id: its label, with its entity's id if others have that too.

        A shared label is remembered, so that a vehicle keeps its name when the others have left the feed.
        """
        if self._counted is not self.document:
            self._counted, kept = self.document, len(self._shared_labels) < _MOST_SHARED_LABELS
            self._shared_labels = (self._shared_labels if kept else set()) | shared_labels(self.document)
        if label is None or label == "":
            return entity
        return f"{label}/{entity}" if str(label) in self._shared_labels else label

    @signature()
    def _func_received(self) -> float | None:
        kind, milliseconds = self.source.timestamp()
        return None if kind == TIMESTAMP_NOT_AVAILABLE or milliseconds < 0 else milliseconds / 1000


class _Expression(NamedTuple):
    flag: str
    parsed: Any


def _parse(expression: str, flag: str) -> _Expression:
    try:
        return _Expression(flag, jmespath.compile(expression).parsed)
    except JMESPathError as error:
        raise UserError(f"{flag} is not valid JMESPath: {' '.join(str(error).split()).rstrip(' ^')}") from None


class Converter:
    def __init__(self, mapping: Mapping, curved: bool, codec: RecordCodec | None = None) -> None:
        known = ("id", "time", *axis_names(curved), "accuracy", "end", "trip")
        if unknown := sorted(mapping.fields.keys() - known):
            raise UserError(f"there is no field {unknown[0]!r} in this --space: the fields are {', '.join(known)}")
        if missing := [name for name in axis_names(curved)[:2] if name not in mapping.fields]:
            raise UserError(f"say where the feed has its positions: give --preset, or --field {missing[0]}=EXPRESSION")
        self._decode, self._curved = mapping.decode, curved
        self._records = _parse(mapping.records, "--records")
        # Negated, so that JMESPath decides what is false: 0 is not, and an empty list is.
        self._unless = mapping.when and _parse(mapping.when, "--when") and _parse(f"!({mapping.when})", "--when")
        self._fields = {
            name: _parse(text, f"--field {name}") for name, text in (_DEFAULT_FIELDS | mapping.fields).items()
        }
        self._codec = codec or RecordCodec()
        self._functions = _MessageFunctions(self._codec)
        self._evaluate = TreeInterpreter(jmespath.Options(custom_functions=self._functions)).visit

    def convert(self, source: Message) -> Converted:
        """Raises RegistryUnavailableError if a schema cannot be fetched just now."""
        try:
            if not (value := self._codec.value(source)):
                return Converted(skipped=["an empty message"])
            self._functions.source, self._functions.document = source, self._decode(value)
            records = self._search(self._records, self._functions.document)
        except (MalformedError, RefusalError) as error:
            return Converted(malformed=[str(error)])
        except RecursionError:
            return Converted(malformed=["nested too deeply"])
        if records is None or records == []:
            return Converted(skipped=["no records"])
        converted = Converted()
        for record in records if isinstance(records, list) else [records]:
            try:
                converted.fixes.append(self._fix(record))
            except NoPositionError as reason:
                converted.skipped.append(str(reason))
            except MalformedError as error:
                converted.malformed.append(str(error))
        converted.fixes.sort(key=itemgetter("time"))
        return converted

    def _fix(self, record: Any) -> Fix:
        if not isinstance(record, dict | list):
            raise MalformedError("a record is not a JSON object or array")
        if self._unless and self._search(self._unless, record):
            raise NoPositionError("not a position")
        return make_fix({name: self._search(way, record) for name, way in self._fields.items()}, self._curved)

    def _search(self, expression: _Expression, within: Any) -> Any:
        try:
            return self._evaluate(expression.parsed, within)
        except (UnknownFunctionError, ArityError) as error:
            raise UserError(f"{expression.flag} is not valid JMESPath: {error}") from None
        except MalformedError:
            raise
        except ValueError, TypeError, ArithmeticError, RecursionError:  # their own texts quote the value
            raise MalformedError(f"a value has the wrong type for the expression of {expression.flag}") from None
