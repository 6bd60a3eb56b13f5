"""Protobuf payloads, read with classes that are made from the registry's schemas."""

import base64
import functools
import re
import tempfile
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

import confluent_kafka.schema_registry.common.protobuf  # noqa: F401  # puts the files that need no reference in the default pool
import msgspec
from confluent_kafka.schema_registry.common.serde import SchemaId
from confluent_kafka.serialization import SerializationError
from google.protobuf import descriptor_pool, json_format, message, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_tools import protoc  # type: ignore[import-untyped]

from trackmatch.kafka.codecs.errors import UnusableSchemaError

_ROOT = "trackmatch-root.proto"
_IMPORT = re.compile(r"""\bimport\s+(?:public\s+|weak\s+)?["']([^"']+)["']\s*;""")
_COMMENT = re.compile(r"""("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*.*?\*/""", re.DOTALL)
_ANY_PREFIX = bytes(5)


def reader(text: str, imports: dict[str, str]) -> Callable[[bytes], bytes]:
    """From a payload to Protobuf's JSON, with the schema's own field names. It raises ValueError if it does not fit."""
    files: dict[str, FileDescriptorProto] = {}
    pool = descriptor_pool.DescriptorPool()
    try:
        _describe(_ROOT, imports | {_ROOT: text}, files)
        for file in files.values():
            pool.Add(file)
    except (KeyError, TypeError, ValueError, RecursionError, message.Error) as error:
        raise UnusableSchemaError(f"is not valid Protobuf: {error}") from None

    @functools.cache
    def message_class(path: tuple[int, ...]) -> Any:
        """The path counts a message's place in the file, and then in each message that it is nested in."""
        names, choices = [files[_ROOT].package], files[_ROOT].message_type
        for index in path:
            names.append(choices[index].name)
            choices = choices[index].nested_type
        return message_factory.GetMessageClass(pool.FindMessageTypeByName(".".join(names).lstrip(".")))

    def to_json(payload: bytes) -> bytes:
        frame = SchemaId("PROTOBUF")
        try:
            rest = frame.from_bytes(BytesIO(_ANY_PREFIX + payload)).read()
            decoded = message_class(tuple(frame.message_indexes or ())).FromString(rest)
            fields = json_format.MessageToDict(
                decoded,
                always_print_fields_with_no_presence=True,
                preserving_proto_field_name=True,
                descriptor_pool=pool,
            )
        except (SerializationError, EOFError, IndexError, TypeError, message.Error, json_format.Error) as error:
            raise ValueError from error
        # proto3 cannot tell an empty string from none, and a point with no id takes it from its key.
        return msgspec.json.encode({name: value for name, value in fields.items() if value != ""})

    return to_json


def _describe(name: str, texts: dict[str, str], files: dict[str, FileDescriptorProto]) -> None:
    """Add this file to `files`, after all that it imports."""
    if name in files:
        return
    text = texts.get(name)
    if text and not re.fullmatch(r"[\w+/=]+", text):  # a registry that cannot serialize a schema sends its source
        for imported in _IMPORT.findall(_COMMENT.sub(r"\1", text)):
            _describe(imported, texts, files)
        file = _compile(text, files)
    else:
        built_in = descriptor_pool.Default().FindFileByName
        file = FileDescriptorProto.FromString(base64.b64decode(text) if text else built_in(name).serialized_pb)
        for imported in file.dependency:
            _describe(imported, texts, files)
    file.name = name
    files[name] = file


def _compile(source: str, imports: dict[str, FileDescriptorProto]) -> FileDescriptorProto:
    with tempfile.TemporaryDirectory() as folder:
        given, known, made = (Path(folder, name) for name in (_ROOT, "imports", "output"))
        given.write_text(source, "utf-8")
        known.write_bytes(FileDescriptorSet(file=imports.values()).SerializeToString())
        if protoc.main(["protoc", f"-I{folder}", f"--descriptor_set_in={known}", f"-o{made}", _ROOT]):
            raise ValueError("protoc has printed why")
        return FileDescriptorSet.FromString(made.read_bytes()).file[0]
