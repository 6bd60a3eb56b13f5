"""Messages as Avro, read back by Confluent's own deserializer."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from msgspec import inspect

from stream_core.messages import Message
from tests.broker import eventually
from tests.registry.producers import record
from trackmatch.arrivals.messages import ArrivalMessage
from trackmatch.errors import UserError
from trackmatch.kafka.codecs import RecordCodec, message_encoder
from trackmatch.settings import Settings


def example(kind, full):
    """A value of this type, with every field or with only those required."""
    match kind:
        case inspect.StructType():
            return kind.cls(
                **{field.name: example(field.type, full) for field in kind.fields if full or field.required}
            )
        case inspect.UnionType():
            return example(next(option for option in kind.types if option != inspect.NoneType()), full)
        case inspect.ListType():
            return [example(kind.item_type, full)] * 2 * full
        case inspect.LiteralType():
            return kind.values[0]
    return {inspect.StrType: "é", inspect.FloatType: 0.1, inspect.IntType: 3, inspect.BoolType: True}[type(kind)]


@pytest.fixture
def settings(gateway):
    return Settings(schema_registry=gateway.url, publish_as="avro")


@pytest.mark.parametrize("message_type", [Message, ArrivalMessage], ids=["matches", "arrivals"])
def test_every_message_reads_back_as_its_json_does(settings, write, message_type):
    topic, codec = uuid.uuid4().hex, RecordCodec(settings)
    encode = message_encoder(settings, topic, message_type)
    assert write.client.get_versions(f"{topic}-value") == [1]
    for kind in inspect.type_info(message_type).types:
        full, least = example(kind, True), example(kind, False)
        assert write.read_avro(encode(full)) == json.loads(msgspec.json.encode(full))
        for message in full, least:
            assert msgspec.json.decode(codec.value(record(encode(message))), type=message_type) == message


def test_a_schema_that_is_there_needs_no_right_to_register(settings, gateway):
    topic = uuid.uuid4().hex
    message_encoder(settings, topic, Message)
    for name in topic, "other":
        gateway.answers[f"/subjects/{name}-value/versions"] = 403, {"error_code": 40301, "message": "Denied"}
    assert message_encoder(settings, topic, Message)
    with pytest.raises(UserError, match=r"refused the schema of other-value \(Denied\)"):
        message_encoder(settings, "other", Message)


def test_registering_waits_for_the_registry(settings, gateway):
    gateway.failure = 503
    with ThreadPoolExecutor() as pool:
        encoder = pool.submit(message_encoder, settings, uuid.uuid4().hex, Message)
        eventually(lambda: gateway.asked)
        assert not encoder.done()
        gateway.failure = None
        assert encoder.result(60)
