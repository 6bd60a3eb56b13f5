"""Messages as the bytes of a topic, in the format that `publish_as` names."""

import time
from collections.abc import Callable
from typing import Any

import msgspec

from trackmatch.extras import import_extra
from trackmatch.kafka.codecs.avro_schema import avro_schema
from trackmatch.kafka.codecs.errors import RETRY_AFTER_S, RegistryUnavailableError
from trackmatch.settings import Settings
lazy from trackmatch.kafka.codecs import avro
lazy from trackmatch.kafka.codecs.registry import SchemaRegistry


def message_encoder(settings: Settings, topic: str, message_type: Any) -> Callable[[Any], bytes]:
    """The function that encodes each message. `message_type` is a union of tagged structs.

    For Avro, this registers the topic's schema, and waits for as long as the registry is away.
    """
    if settings.publish_as == "json":
        return msgspec.json.Encoder().encode
    import_extra(f"{__package__}.schemas", "schema-registry", "publishing Avro")
    registry, schema = SchemaRegistry(settings), avro_schema(message_type)
    while True:
        try:
            identifier = registry.register(f"{topic}-value", msgspec.json.encode(schema).decode())
        except RegistryUnavailableError:
            time.sleep(RETRY_AFTER_S)
        else:
            return avro.writer(schema, prefix=b"\0" + identifier.to_bytes(4))
