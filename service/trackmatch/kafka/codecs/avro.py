"""Avro payloads, through fastavro. Confluent's deserializer does the same at many times the cost for each record."""

import json
from collections.abc import Callable
from io import BytesIO
from typing import Any

import msgspec
from confluent_kafka.schema_registry.common.avro import parse_schema_with_repo
from fastavro import parse_schema, schemaless_reader, schemaless_writer
from fastavro.read import LOGICAL_READERS

from trackmatch.kafka.codecs.avro_schema import NAMESPACE
from trackmatch.kafka.codecs.errors import UnusableSchemaError

_UNITS_PER_SECOND = {"millis": 1e3, "micros": 1e6, "nanos": 1e9}
_encode_json = msgspec.json.Encoder(decimal_format="number").encode

# fastavro would make datetime objects, which are slow and end at the year 9999. These types give epoch seconds.
for _unit, _count in _UNITS_PER_SECOND.items():
    LOGICAL_READERS[f"long-epoch-{_unit}"] = lambda number, _writer, _reader, count=_count: number / count  # type: ignore[misc]


def reader(text: str, imports: dict[str, str]) -> Callable[[bytes], bytes]:
    """From a payload that was written with this schema to JSON. It raises ValueError if the payload does not fit."""
    try:
        named = {}
        for name, imported in imports.items():
            named[name] = named[_full_name(imported) or name] = json.loads(imported, object_hook=_for_reading)
        schema = parse_schema(parse_schema_with_repo(json.dumps(json.loads(text, object_hook=_for_reading)), named))
    except Exception as error:  # fastavro's errors have no common base
        raise UnusableSchemaError(f"is not valid Avro: {error}") from None

    def to_json(payload: bytes) -> bytes:
        stream = BytesIO(payload)
        try:
            encoded = _encode_json(schemaless_reader(stream, schema))
        except Exception as error:
            raise ValueError from error
        if stream.read(1):  # Avro has no checksum, so this is often the only sign of a wrong schema
            raise ValueError
        return encoded

    return to_json


def writer(schema: Any, prefix: bytes) -> Callable[[Any], bytes]:
    """From a struct to the prefix and its payload. The schema is a union that `avro_schema` made."""
    parsed = parse_schema(schema)

    def encode(message: Any) -> bytes:
        stream = BytesIO()
        stream.write(prefix)
        schemaless_writer(stream, parsed, (f"{NAMESPACE}.{type(message).__name__}", msgspec.to_builtins(message)))
        return stream.getvalue()

    return encode


def _full_name(text: str) -> str | None:
    """A registry lets a reference have any name, but the schema that uses it must give this one."""
    match json.loads(text):
        case {"name": str(name), "namespace": str(namespace)} if "." not in name:
            return f"{namespace}.{name}"
        case {"name": str(name)}:
            return name
    return None


def _for_reading(part: dict[str, Any]) -> dict[str, Any]:
    kind, _, unit = str(part.get("logicalType")).removeprefix("local-").partition("-")
    if kind == "timestamp" and unit in _UNITS_PER_SECOND:
        part["logicalType"] = f"epoch-{unit}"
    elif kind != "decimal":  # such as a date or a UUID: a bad one in a field that nobody reads must not cost the fix
        part.pop("logicalType", None)
    if part.get("items") == "null":  # nulls take no bytes, so a damaged count of them would fill the memory
        part["items"] = "boolean"
    return part
