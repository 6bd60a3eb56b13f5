"""From a feed's bytes to plain lists and dicts."""

from collections import defaultdict
from typing import Any

import msgspec
lazy from google.protobuf.json_format import MessageToDict, SerializeToJsonError
lazy from google.protobuf.message import DecodeError

from trackmatch.extras import import_extra


class MalformedError(ValueError):
    """A message or a record cannot be read. The text says why, and holds no id or position."""


def from_json(value: bytes) -> Any:
    try:
        return msgspec.json.decode(value.removeprefix(b"\xef\xbb\xbf"))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if value[0] in (0, 1):
            raise MalformedError("it looks framed for a Schema Registry: give --schema-registry URL") from None
        raise MalformedError(f"not JSON: {error}") from None


def from_gtfs_realtime(value: bytes) -> Any:
    """A FeedMessage in protobuf or JSON, with its field names in lower case and without underscores."""
    try:
        message = from_json(value)
    except MalformedError:
        if value[0] not in (0x0A, 0x12):  # the tags of the header and of an entity
            raise
        message = _from_protobuf(value)
    if not isinstance(message := _one_spelling(message), dict) or not message.keys() & {"header", "entity", "entities"}:
        raise MalformedError("not a GTFS-realtime FeedMessage: it has no header and no entities")
    return message


def shared_labels(feed: Any) -> set[str]:
    """The labels that several vehicles without ids have, in a FeedMessage as `from_gtfs_realtime` gives it."""
    entities = defaultdict[str, set[str]](set)
    match feed:
        case {"entity": list(members)} | {"entities": list(members)}:
            for entity in members:
                match entity:
                    case {"vehicle": {"vehicle": {"label": label} as vehicle}} if not vehicle.get("id"):
                        entities[str(label)].add(str(entity.get("id")))
    return {label for label, ids in entities.items() if len(ids) > 1}


def _from_protobuf(value: bytes) -> dict[str, Any]:
    bindings = import_extra("google.transit.gtfs_realtime_pb2", "gtfs-realtime", "GTFS-realtime in protobuf")
    try:
        message = bindings.FeedMessage.FromString(value)
        for entity in message.entity:
            entity.ClearField("trip_update")  # often most of a feed, and slow to convert
        return MessageToDict(message)
    except DecodeError, SerializeToJsonError, UnicodeDecodeError:
        raise MalformedError("not GTFS-realtime in protobuf or JSON") from None


def _one_spelling(given: Any) -> Any:
    """Writers spell names as is_deleted, isDeleted or IsDeleted, and some write a missing timestamp as 0."""
    if isinstance(given, list):
        return [_one_spelling(item) for item in given]
    if not isinstance(given, dict):
        return given
    fields = ((name.replace("_", "").lower(), value) for name, value in given.items())
    return {name: _one_spelling(value) for name, value in fields if name != "timestamp" or value not in (0, "0")}
