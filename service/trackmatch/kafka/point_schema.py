"""A message of the points topic."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from stream_core.settings import MAX_ID_LENGTH

# The decoder checks the length, so that its reject can name the limit.
Id = Annotated[str, Meta(min_length=1, extra_json_schema={"maxLength": MAX_ID_LENGTH})]


class _Point(Struct, kw_only=True, gc=False):
    id: Annotated[Id | int | None, Meta(description="The object. By default, the record's key.")] = None
    time: Annotated[
        float | str | None,
        Meta(description="An epoch number, from seconds to nanoseconds, or ISO 8601. By default, the record's."),
    ] = None
    accuracy: Annotated[float | None, Meta(description="Metres.")] = None
    end: Annotated[bool | None, Meta(description="True on a trip's last fix.")] = None
    trip: Annotated[Any, Meta(description="The timetable's trip, as text. Another type is ignored.")] = None


class GeographicPoint(_Point, kw_only=True):
    """A fix in degrees, with an altitude in metres. Other fields are ignored."""

    lat: float | None
    lon: float | None
    alt: float | None = None


class PlanarPoint(_Point, kw_only=True):
    """A fix in planar space. Other fields are ignored."""

    x: float | None
    y: float | None
    z: float | None = None


Point = GeographicPoint | PlanarPoint


def usable_trip(given: object) -> str | None:
    """A point's `trip` counts only if it is text that could be an id."""
    return given if isinstance(given, str) and 0 < len(given) <= MAX_ID_LENGTH else None
