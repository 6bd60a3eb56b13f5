"""Records as other people's producers write them: with Confluent's own serializers."""

import json
import uuid

from confluent_kafka import TIMESTAMP_CREATE_TIME, Message
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import SerializationContext

BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}


def avro_record(name="Fix", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": field, "type": kind} for field, kind in fields.items()]}


FIX = avro_record(id="string", time="double", lat="double", lon="double")


def record(value, key=b"key", headers=None):
    return Message("points", 0, 0, key, value, headers, timestamp=(TIMESTAMP_CREATE_TIME, 1_700_000_000_000))


def new_context():
    return SerializationContext(uuid.uuid4().hex, "value")


class Serializers:
    def __init__(self, url):
        self.client = SchemaRegistryClient({"url": url, "timeout": 60})

    def avro(self, schema):
        """A function from a value to its framed bytes, as are the next."""
        return self._bound(AvroSerializer(self.client, json.dumps(schema), conf=BY_TOPIC))

    def json(self, properties):
        schema = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Fix", "properties": properties}
        return self._bound(JSONSerializer(json.dumps(schema), self.client, conf=BY_TOPIC))

    def prefix(self, text, kind):
        """Register a schema, and return the bytes that its records start with."""
        return b"\0" + self.client.register_schema(uuid.uuid4().hex, Schema(text, kind)).to_bytes(4)

    def read_avro(self, value):
        return AvroDeserializer(self.client)(value)

    def _bound(self, serializer):
        context = new_context()
        return lambda value: serializer(value, context)
