"""A query as the queries topic holds it: a GeoJSON LineString, or a Feature with one, keyed by its id."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from stream_core import QueryError
from stream_core.compiled.arrays import Floats
from stream_core.settings import MatchSettings
from trackmatch.settings import describe_invalid


class BadQueryError(QueryError):
    """A value is not a query at all."""


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class LineString(_Strict):
    """Positions are [lon, lat] or [x, y], with an optional altitude or z."""

    type: Literal["LineString"]
    coordinates: Annotated[list[Annotated[list[float], Field(min_length=2)]], Field(min_length=2, fail_fast=True)]


class Properties(_Strict):
    """Fields other than these are the user's own."""

    model_config = ConfigDict(extra="allow")
    sigma: Annotated[float, Field(gt=0, le=1e9)] | None = None
    watch: bool | None = None


class Feature(_Strict):
    type: Literal["Feature"]
    geometry: LineString
    properties: Properties | None = None


QUERY_MESSAGE: TypeAdapter[LineString | Feature] = TypeAdapter(
    Annotated[LineString | Feature, Field(discriminator="type")]
)


@dataclass(frozen=True, eq=False)
class Query:
    id: str
    coordinates: Floats  # (n, 2) or (n, 3), in GeoJSON's order
    properties: dict[str, Any] = field(default_factory=dict)

    def position(self, curved: bool) -> tuple[Floats, Floats, Floats | None]:
        """Lat, lon and alt, or x, y and z."""
        east, north, *up = self.coordinates.T
        return (north if curved else east), (east if curved else north), (up[0] if up else None)

    def vertices(self, settings: MatchSettings) -> Floats:
        """In the space where a matcher with these settings measures them."""
        from stream_core import to_space

        first, second, height = self.position(settings.curved)
        return to_space(first, second, height if settings.has_height else None, curved=settings.curved)


def decode_query(name: str, value: bytes) -> Query:
    try:
        message = QUERY_MESSAGE.validate_json(value)
    except ValidationError as error:
        raise BadQueryError(f"not a GeoJSON LineString or a Feature with one ({describe_invalid(error)})") from None
    line, properties = (message.geometry, message.properties) if isinstance(message, Feature) else (message, None)
    width = min(max(map(len, line.coordinates)), 3)
    coordinates = np.array([[*position, 0.0][:width] for position in line.coordinates])
    return Query(name, coordinates, properties.model_dump(exclude_unset=True) if properties else {})


def encode_query(query: Query) -> bytes:
    geometry = {"type": "LineString", "coordinates": query.coordinates.tolist()}
    return msgspec.json.encode({"type": "Feature", "geometry": geometry, "properties": query.properties})
