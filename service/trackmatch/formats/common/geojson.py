"""GeoJSON: lines as lines, and points as records."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_core.compiled.arrays import Floats
from trackmatch.formats.common.model import Line
from trackmatch.formats.common.options import FormatError

Json = dict[str, Any]

AXES = ("coordinates[0]", "coordinates[1]", "coordinates[2]")  # the fields of a point's record
_FEATURE_MEMBERS = ("type", "id", "geometry", "properties", "bbox", "crs")
_GEOMETRIES = ("Point", "MultiPoint", "LineString", "MultiLineString", "Polygon", "MultiPolygon", "GeometryCollection")


def is_geojson(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    kind = value.get("type")
    return kind in ("FeatureCollection", "Feature") or (
        kind in _GEOMETRIES and bool(value.keys() & {"coordinates", "geometries"})
    )


def stated_crs(document: Any) -> str | None:
    """The `crs` member, which the standard has dropped but GIS programs still write."""
    match document:
        case {"crs": {"properties": {"name": str(name)}}} | {"crs": str(name)}:
            return name
        case {"crs": {"properties": {"code": code}}}:
            return f"EPSG:{code}"
    return None


class ParsedFeature(NamedTuple):
    geometry: Any
    properties: Json
    id: Any = None


def features(values: list[Any]) -> Iterator[ParsedFeature]:
    for value in values:
        match value:
            case {"type": "FeatureCollection", "features": list(members)}:
                yield from features(members)
            case {"geometry": geometry, "properties": dict(properties)}:
                yield ParsedFeature(geometry, properties, value.get("id"))
            case {"geometry": geometry}:
                beside = {name: member for name, member in value.items() if name not in _FEATURE_MEMBERS}
                yield ParsedFeature(geometry, beside, value.get("id"))
            case _:
                yield ParsedFeature(value, {})


def vertices(positions: Any) -> Floats:
    """An (n, 2) or (n, 3) array from a list of positions, of which only some may have a height."""
    try:
        rows = msgspec.convert(positions, list[list[float | None]], strict=False)
    except msgspec.ValidationError:
        raise FormatError("its coordinates are not lists of numbers") from None
    widths = set(map(len, rows))
    if min(widths, default=2) < 2:
        raise FormatError("it has a position with fewer than two numbers")
    width = min(max(widths, default=2), 3)
    array = np.array(rows if widths == {width} else [[*row, 0.0][:width] for row in rows], float).reshape(-1, width)
    array[:, 2:] = np.nan_to_num(array[:, 2:])
    return array


def line_parts(geometry: Any) -> list[Floats]:
    match geometry:
        case {"type": "LineString"}:
            return [vertices(geometry.get("coordinates"))]
        case {"type": "MultiLineString", "coordinates": [*parts]}:
            return [vertices(part) for part in parts]
        case {"type": "GeometryCollection", "geometries": [*members]}:
            return [*line_parts(member) for member in members]
    return []


def as_line(feature: ParsedFeature) -> Line | None:
    geometry, properties, own_id = feature
    parts = [part for part in line_parts(geometry) if len(part)]
    if not parts:
        return None
    # Converters from GPX and KML put each vertex's time in one of these.
    match properties:
        case (
            {"coordTimes": [*times]}
            | {"coordinateProperties": {"times": [*times]}}
            | {"times": [*times]}
            | {"timestamps": [*times]}
        ):
            times = [*(item if isinstance(item, list) else [item]) for item in times]
            if len(times) == sum(map(len, parts)):
                per_vertex = ("coordTimes", "coordinateProperties", "times", "timestamps")
                own = {name: value for name, value in properties.items() if name not in per_vertex}
                return Line(parts, own, [None if time is None else str(time) for time in times], own_id)
    return Line(parts, properties, id=own_id)


def as_record(feature: ParsedFeature) -> Json:
    record = {"id": feature.id} | feature.properties
    match feature.geometry:
        case {"type": "Point", "coordinates": [*position]}:
            return record | dict(zip(AXES, position, strict=False))
    return record
