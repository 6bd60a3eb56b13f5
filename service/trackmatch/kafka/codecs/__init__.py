"""Between records framed for a Schema Registry and the JSON that the rest of trackmatch reads and writes.

Only this package knows of Avro and Protobuf, and it imports their libraries only if a registry is set.
"""

from trackmatch.kafka.codecs.errors import RETRY_AFTER_S, RegistryUnavailableError
from trackmatch.kafka.codecs.reading import RecordCodec
from trackmatch.kafka.codecs.writing import message_encoder

__all__ = ["RETRY_AFTER_S", "RecordCodec", "RegistryUnavailableError", "message_encoder"]
