"""JSON answers and their place in the OpenAPI description. They are msgspec structs, which FastAPI does not know."""

from collections.abc import Sequence
from typing import Any

import msgspec
from fastapi import Response

_REFERENCE = "#/components/schemas/{name}"


class ApiError(msgspec.Struct):
    """Why a request was not answered."""

    detail: str


def json_response(content: object) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")


def encoded_in_parts(items: Sequence[object], part_size: int) -> msgspec.Raw:
    """A long list as JSON. No other thread runs during a call of the encoder, so each call gets only a part."""
    parts = (msgspec.json.encode(items[first : first + part_size]) for first in range(0, len(items), part_size))
    return msgspec.Raw(b"[%s]" % b",".join(part[1:-1] for part in parts))


class ResponseSchemas:
    """Collects the schemas that the endpoints refer to."""

    def __init__(self) -> None:
        self.components: dict[str, Any] = {}

    def describe(self, kind: Any, description: str = "OK") -> dict[str, Any]:
        """An OpenAPI response object for JSON of this type."""
        (schema,), components = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
        self.components |= components
        return {"description": description, "content": {"application/json": {"schema": schema}}}

    def errors(self, descriptions: dict[int, str]) -> dict[int | str, dict[str, Any]]:
        return {status: self.describe(ApiError, text) for status, text in descriptions.items()}
