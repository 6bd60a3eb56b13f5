"""Any record's value as JSON, and its key as plain data.

Confluent's framing is a zero byte and a 4-byte schema id, or a one and a 16-byte GUID, before the payload.
Neither JSON nor a bare Protobuf message can start with those bytes, so one topic may hold any mix.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from confluent_kafka import Message

from trackmatch.extras import import_extra
from trackmatch.kafka.codecs.errors import UnusableSchemaError
from trackmatch.kafka.rejects import Reason, RefusalError
from trackmatch.settings import Settings

_PREFIX_BYTES = (5, 17)  # by the first byte
_KEY_HEADER, _VALUE_HEADER = "__key_schema_id", "__value_schema_id"


class RecordCodec:
    """Its methods raise RefusalError for a record that can never be read, and else RegistryUnavailableError.

    With no `schema_registry` in the settings, they do no I/O and give what the record holds.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        self._schemas = None
        if settings and settings.schema_registry:
            schemas = import_extra(f"{__package__}.schemas", "schema-registry", "a Schema Registry")
            self._schemas = schemas.WriterSchemas(schemas.SchemaRegistry(settings))

    def values(self, records: Sequence[Message]) -> list[bytes | None]:
        return list(map(Message.value if self._schemas is None else self.value, records))

    def value(self, record: Message) -> bytes | None:
        if self._schemas is None:
            return record.value()
        if record.headers():
            _move_ids_from_headers(record)
        value = record.value()
        return self._to_json(value, "value") if value and value[0] < 2 else value

    def key(self, record: Message) -> Any:
        """Text or None, unless the key is framed. Then a record of one field gives that field. Call `value` first."""
        key = record.key()
        try:
            if self._schemas is None or not key or key[0] > 1:
                return None if key is None else key.decode()
            decoded = msgspec.json.decode(self._to_json(key, "key"))
        except UnicodeDecodeError:
            raise RefusalError(Reason.MALFORMED, "the key is not UTF-8 text") from None
        except msgspec.DecodeError, RecursionError:
            raise RefusalError(Reason.MALFORMED, "the key does not fit its schema") from None
        return next(iter(decoded.values())) if isinstance(decoded, dict) and len(decoded) == 1 else decoded

    def _to_json(self, framed: bytes, part: str) -> bytes:
        size = _PREFIX_BYTES[framed[0]]
        if len(framed) < size:
            raise RefusalError(Reason.MALFORMED, f"the {part} is too short to hold a schema's id")
        try:
            json: bytes = self._schemas[framed[:size]](framed[size:])  # type: ignore[index]
        except UnusableSchemaError as error:
            raise RefusalError(Reason.MALFORMED, f"the {part}'s {error}") from None
        except ValueError:
            raise RefusalError(Reason.MALFORMED, f"the {part} does not fit its schema") from None
        return json


def _move_ids_from_headers(record: Message) -> None:
    """A serializer may put the prefix in a header, which a stored, republished or rejected copy would lose."""
    headers: dict[str, Any] = dict(record.headers() or ())
    key_prefix, value_prefix = headers.pop(_KEY_HEADER, None), headers.pop(_VALUE_HEADER, None)
    if key_prefix and (key := record.key()) is not None:
        record.set_key(key_prefix + key)
    if value_prefix and (value := record.value()) is not None:
        record.set_value(value_prefix + value)
    if key_prefix or value_prefix:
        record.set_headers(list(headers.items()))
