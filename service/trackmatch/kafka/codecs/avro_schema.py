"""The Avro schema of a topic, generated from its message types."""

from typing import Any

import msgspec
from msgspec import inspect

NAMESPACE = "trackmatch"

# A choice between words is a string and not an enum, so that a new word does not break readers.
_SIMPLE: dict[type, str] = {
    inspect.NoneType: "null",
    inspect.BoolType: "boolean",
    inspect.IntType: "long",
    inspect.FloatType: "double",
    inspect.StrType: "string",
    inspect.LiteralType: "string",
}


def avro_schema(message_type: Any) -> Any:
    """A record for each struct, with the fields of its JSON. A field that JSON may leave out has a default."""
    return _schema(inspect.type_info(message_type), set())


def _schema(kind: inspect.Type, defined: set[str]) -> Any:
    match kind:
        case inspect.Metadata():
            return _schema(kind.type, defined)
        case inspect.ListType():
            return {"type": "array", "items": _schema(kind.item_type, defined)}
        case inspect.UnionType():
            # Avro wants the type of a field's default to come first.
            return sorted((_schema(option, defined) for option in kind.types), key=lambda option: option != "null")
        case inspect.StructType():
            return _record(kind, defined)
    return _SIMPLE[type(kind)]


def _record(struct: inspect.StructType, defined: set[str]) -> Any:
    name = f"{NAMESPACE}.{struct.cls.__name__}"
    if name in defined:
        return name
    defined.add(name)
    fields = [{"name": struct.tag_field, "type": "string", "default": struct.tag}] if struct.tag_field else []
    for field in struct.fields:
        entry = {"name": field.encode_name, "type": _schema(field.type, defined)}
        if not field.required:
            entry["default"] = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
        fields.append(entry)
    return {"type": "record", "name": name, "fields": fields}
