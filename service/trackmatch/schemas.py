"""JSON Schemas and Avro schemas of the topics' messages. `python -m trackmatch.schemas docs/schemas` writes them."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from stream_core.messages import Message
from trackmatch.arrivals.messages import ArrivalMessage
from trackmatch.kafka.codecs.avro_schema import avro_schema
from trackmatch.kafka.point_schema import GeographicPoint, PlanarPoint
from trackmatch.queries import QUERY_MESSAGE

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def _points() -> dict[str, Any]:
    options, definitions = msgspec.json.schema_components([GeographicPoint, PlanarPoint])
    return {"anyOf": list(options), "$defs": definitions}


def schema_files() -> dict[str, str]:
    """The text of each file, by name."""
    schemas = {"points": _points(), "queries": QUERY_MESSAGE.json_schema(), "matches": msgspec.json.schema(Message)}
    files = {
        f"{topic}.schema.json": {"$schema": _DIALECT, "title": f"trackmatch.{topic}"} | schema
        for topic, schema in schemas.items()
    }
    files |= {"matches.avsc": avro_schema(Message), "arrivals.avsc": avro_schema(ArrivalMessage)}
    return {name: json.dumps(schema, indent=2) + "\n" for name, schema in files.items()}


if __name__ == "__main__":
    for name, text in schema_files().items():
        Path(sys.argv[1], name).write_text(text, "utf-8")
