"""The writers' schemas, each fetched once and made into a function from a payload to JSON."""

import time
from collections.abc import Callable
from uuid import UUID

from trackmatch.kafka.codecs import avro, protobuf
from trackmatch.kafka.codecs.errors import RegistryUnavailableError, UnusableSchemaError
from trackmatch.kafka.codecs.registry import SchemaRegistry

ToJson = Callable[[bytes], bytes]
"""Raises ValueError if the payload does not fit the schema."""

_REMEMBER_UNUSABLE_S = 30.0
_MOST_UNUSABLE = 1_000_000
_LONGEST_SEARCH_S = 1.0


class WriterSchemas(dict[bytes, ToJson]):
    """By the prefix that holds a schema's id. A look-up raises UnusableSchemaError or RegistryUnavailableError."""

    def __init__(self, registry: SchemaRegistry) -> None:
        self._registry = registry
        self._unusable: dict[bytes, str] = {}
        self._forget_at = self._wasted_s = 0.0

    def __missing__(self, prefix: bytes) -> ToJson:
        started = time.monotonic()
        if started > self._forget_at or len(self._unusable) > _MOST_UNUSABLE:
            self._unusable, self._forget_at = {}, started + _REMEMBER_UNUSABLE_S
        if prefix in self._unusable:
            raise UnusableSchemaError(self._unusable[prefix])
        if self._wasted_s > _LONGEST_SEARCH_S:
            # In data that only looks framed, each record may seem to have another id. Give the caller a turn, and
            # keep the answers so far for when it comes back.
            self._wasted_s, self._forget_at = 0.0, started + _REMEMBER_UNUSABLE_S
            raise RegistryUnavailableError("many records name schemas that the Schema Registry does not have")
        identifier = UUID(bytes=prefix[1:]) if prefix[0] else int.from_bytes(prefix[1:])
        try:
            self[prefix] = self._load(identifier)
        except UnusableSchemaError as error:
            self._unusable[prefix] = f"schema {identifier} {error}"
            self._wasted_s += time.monotonic() - started
            raise UnusableSchemaError(self._unusable[prefix]) from None
        return self[prefix]

    def _load(self, identifier: int | UUID) -> ToJson:
        schema = self._registry.schema(identifier)
        if schema.schema_type == "JSON":
            return bytes
        if not (make := {"AVRO": avro.reader, "PROTOBUF": protobuf.reader}.get(schema.schema_type or "AVRO")):
            raise UnusableSchemaError(f"is {schema.schema_type}, not Avro, Protobuf or JSON Schema")
        return make(schema.schema_str or "", self._registry.imports(schema))
