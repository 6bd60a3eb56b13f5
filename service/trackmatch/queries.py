"""A query as the queries topic holds it: a GeoJSON LineString, or a Feature with one, keyed by its id."""

import re
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, field_validator, model_validator

from stream_core import QueryError
from stream_core.compiled.arrays import Floats
from stream_core.settings import MAX_ID_LENGTH, MatchSettings
from trackmatch.settings import describe_invalid
from trackmatch.times import DATE, NOT_A_TIME, DateOrder, parse_time
lazy from stream_core import to_space

_Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)] | int


class BadQueryError(QueryError):
    """A value is not a query at all."""


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class LineString(_Strict):
    """Positions are [lon, lat] or [x, y], with an optional altitude or z."""

    type: Literal["LineString"]
    coordinates: Annotated[list[Annotated[list[float], Field(min_length=2)]], Field(min_length=2, fail_fast=True)]


class QueryStop(_Strict):
    """A stop has lat and lon, or x and y in planar space. Its id is read as text, and other fields are ignored."""

    id: str
    lat: Annotated[float, Field(ge=-90, le=90)] | None = None
    lon: Annotated[float, Field(ge=-180, le=180)] | None = None
    x: float | None = None
    y: float | None = None

    @field_validator("id", mode="before", json_schema_input_type=str | int)
    @classmethod
    def _as_text(cls, given: Any) -> Any:
        return str(given) if type(given) is int else given

    @model_validator(mode="after")
    def _has_position(self) -> Self:
        if None in (self.lat, self.lon) and None in (self.x, self.y):
            raise ValueError("a stop needs lat and lon, or x and y")
        return self


def validity_seconds(given: str | float, is_end: bool, zone: tzinfo = UTC, order: DateOrder | None = None) -> float:
    """`valid_from` or `valid_until` as epoch seconds. A date alone stands for that whole day. Raises ValueError."""
    text = str(given).removesuffix(".0")
    if re.fullmatch(DATE, text) and (not text.isdecimal() or re.fullmatch(r"20\d\d[01]\d[0-3]\d", text)):
        given = text + (" 23:59:59.999" if is_end else " 00:00:00")
    try:
        return parse_time(given, zone, order)
    except ValueError:
        raise ValueError(NOT_A_TIME) from None


class _MatchProperties(_Strict):
    model_config = ConfigDict(extra="allow")
    sigma: Annotated[float, Field(gt=0, le=1e9)] | None = None
    watch: bool | None = None


class Properties(_MatchProperties):
    """Fields other than these are the user's own."""

    objects: Annotated[
        list[_Id] | None, Field(fail_fast=True, description="Makes the query a plan of these objects only.")
    ] = None
    valid_from: Annotated[float | str | None, Field(description="It counts for no fix before this time.")] = None
    valid_until: Annotated[float | str | None, Field(description="It counts for no fix after this time.")] = None
    stops: Annotated[list[QueryStop] | None, Field(fail_fast=True, description="In order, for arrivals.")] = None

    @field_validator("valid_from", "valid_until")
    @classmethod
    def _is_time(cls, given: float | str | None) -> float | str | None:
        if given is not None:
            validity_seconds(given, is_end=False)
        return given

    @model_validator(mode="after")
    def _has_period(self) -> Self:
        start = None if self.valid_from is None else validity_seconds(self.valid_from, is_end=False)
        end = None if self.valid_until is None else validity_seconds(self.valid_until, is_end=True)
        if start is not None and end is not None and start > end:
            raise ValueError("valid_from is after valid_until")
        return self


class Feature(_Strict):
    type: Literal["Feature"]
    geometry: LineString
    properties: Properties | None = None


class _StoredFeature(_Strict):
    """Release 0.1.0 left the names objects, valid_from, valid_until and stops to users, so they may hold anything."""

    type: Literal["Feature"]
    geometry: LineString
    properties: _MatchProperties | None = None


QUERY_MESSAGE: TypeAdapter[LineString | Feature] = TypeAdapter(
    Annotated[LineString | Feature, Field(discriminator="type")]
)
_STORED_MESSAGE: TypeAdapter[LineString | _StoredFeature] = TypeAdapter(
    Annotated[LineString | _StoredFeature, Field(discriminator="type")]
)


@dataclass(frozen=True, eq=False)
class Query:
    """`objects`, `valid_from`, `valid_until` and `stops` are None where the property is absent or of another shape."""

    id: str
    coordinates: Floats  # (n, 2) or (n, 3), in GeoJSON's order
    properties: dict[str, Any] = field(default_factory=dict)
    times: Floats | None = None  # epoch seconds of each vertex, if it was read from a past trip; never stored

    @cached_property
    def objects(self) -> list[str] | None:
        """The objects whose plan this is. An empty list makes it nobody's."""
        ids = self._checked("objects")
        return None if ids is None else list(dict.fromkeys(map(str, ids)))

    @cached_property
    def valid_from(self) -> float | None:
        return None if (given := self._checked("valid_from")) is None else validity_seconds(given, is_end=False)

    @cached_property
    def valid_until(self) -> float | None:
        return None if (given := self._checked("valid_until")) is None else validity_seconds(given, is_end=True)

    @cached_property
    def stops(self) -> list[QueryStop] | None:
        stops: list[QueryStop] | None = self._checked("stops")
        return stops

    def position(self, curved: bool) -> tuple[Floats, Floats, Floats | None]:
        """Lat, lon and alt, or x, y and z."""
        east, north, *up = self.coordinates.T
        return (north if curved else east), (east if curved else north), (up[0] if up else None)

    def vertices(self, settings: MatchSettings) -> Floats:
        """In the space where a matcher with these settings measures them."""
        first, second, height = self.position(settings.curved)
        return to_space(first, second, height if settings.has_height else None, curved=settings.curved)

    def _checked(self, name: str) -> Any:
        if (given := self.properties.get(name)) is None:
            return None
        try:
            return getattr(Properties.model_validate({name: given}), name)
        except ValidationError:
            return None


def decode_query(name: str, value: bytes, *, strict: bool = False) -> Query:
    """Raises BadQueryError. Give `strict` for a new query, so that a plan's property of the wrong shape raises too."""
    try:
        message = (QUERY_MESSAGE if strict else _STORED_MESSAGE).validate_json(value)
    except ValidationError as error:
        raise BadQueryError(f"not a GeoJSON LineString or a Feature with one ({describe_invalid(error)})") from None
    if strict:  # the checked form would lose the user's own fields of a stop
        return decode_query(name, value)
    line, properties = (message, None) if isinstance(message, LineString) else (message.geometry, message.properties)
    width = min(max(map(len, line.coordinates)), 3)
    coordinates = np.array([[*position, 0.0][:width] for position in line.coordinates])
    return Query(name, coordinates, properties.model_dump(exclude_unset=True) if properties else {})


def encode_query(query: Query) -> bytes:
    geometry = {"type": "LineString", "coordinates": query.coordinates.tolist()}
    return msgspec.json.encode({"type": "Feature", "geometry": geometry, "properties": query.properties})
