"""Geometries that fit in a cell: encoded polylines, WKT, WKB and lists of vertices."""

import re
from typing import Any

import numpy as np
import polars as pl
import polyline

from stream_core.compiled.arrays import Floats
from trackmatch.extras import import_extra
from trackmatch.formats.common.geojson import line_parts, vertices
from trackmatch.formats.common.options import FormatError, Reading

POLYLINE = re.compile(r"[?-~]{4,}")
_ENDLESS = re.compile(r"[_-~]{10}")  # each of these characters continues a number
_HEX = re.compile(r"0[01][0-9A-Fa-f]{40,}")


def _shapes(cells: list[Any]) -> Any:
    """Shapely's geometries, or None for cells that hold none."""
    shapely = import_extra("shapely", "geo", "reading WKT or WKB geometry")
    first = next((cell for cell in cells if cell), "")
    if isinstance(first, bytes) or _HEX.fullmatch(first):
        return shapely.from_wkb(np.array(cells, object), on_invalid="ignore")
    return shapely.from_wkt(np.array(cells, object), on_invalid="ignore")


def holds_points(cell: object) -> bool:
    if not isinstance(cell, str | bytes) or (isinstance(cell, str) and POLYLINE.fullmatch(cell)):
        return False
    return getattr(_shapes([cell])[0], "geom_type", None) == "Point"


def point_coordinates(cells: pl.Series) -> dict[str, pl.Series]:
    shapely = import_extra("shapely", "geo", "reading WKT or WKB geometry")
    shapes = _shapes(cells.to_list())
    axes = {"east": shapely.get_x, "north": shapely.get_y, "up": shapely.get_z}
    return {role: pl.Series(get(shapes), nan_to_null=True) for role, get in axes.items()}


def cell_parts(cell: object, reading: Reading) -> list[Floats]:
    """The lines of a geometry. A list is one of GeoParquet's native encodings, in which a vertex is a record."""
    if isinstance(cell, list):
        if cell and isinstance(cell[0], dict):
            return [vertices([[vertex.get(axis) for axis in "xyz" if axis in vertex] for vertex in cell if vertex])]
        return [*cell_parts(member or [], reading) for member in cell]
    if isinstance(cell, str) and POLYLINE.fullmatch(cell):
        return [decode_polyline(cell, reading)]
    if not isinstance(cell, str | bytes) or (shape := _shapes([cell])[0]) is None:
        raise FormatError("its geometry is not WKT, WKB or an encoded polyline")
    return [] if shape.is_empty else [part for part in line_parts(shape.__geo_interface__) if len(part)]


def decode_polyline(text: str, reading: Reading) -> Floats:
    if _ENDLESS.search(text):
        raise FormatError("its polyline holds a number that is too long")
    try:
        decoded = np.array(polyline.decode(text, reading.polyline_precision, geojson=True), float)
    except IndexError:
        raise FormatError("its polyline is cut short or has its backslashes doubled") from None
    if (np.abs(decoded) > (180, 90)).any():
        raise FormatError("its polyline is out of range: if it is from Valhalla or OSRM, use --polyline-precision 6")
    return decoded
