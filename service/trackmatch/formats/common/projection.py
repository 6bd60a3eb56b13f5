"""From a stated coordinate system to longitude and latitude."""

import re
from functools import cache
from typing import Any

import numpy as np

from stream_core.compiled.arrays import Floats
from trackmatch.extras import import_extra
from trackmatch.formats.common.options import FormatError, quoted

DEGREES = "EPSG:4326"


def is_degrees(crs: str | None) -> bool:
    return crs is None or bool(re.search(r"(CRS:?84|EPSG[:/][\d.]*[:/]?4326|^4326|^WGS ?84)$", crs, re.IGNORECASE))


@cache
def _transformer(crs: str) -> Any:
    pyproj = import_extra("pyproj", "geo", f"reading coordinates in {quoted(crs)}")
    try:
        return pyproj.Transformer.from_crs(crs, DEGREES, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise FormatError(f"{quoted(crs)} is not a known coordinate system: give one such as EPSG:32633") from None


def to_degrees(east: Floats, north: Floats, crs: str | None) -> tuple[Floats, Floats]:
    """Longitudes and latitudes, NaN where there are none."""
    if is_degrees(crs):
        return east, north
    # A single point goes as a list, or pyproj would take it for a scalar.
    lon, lat = np.array(_transformer(crs).transform(*((east, north) if len(east) > 1 else (list(east), list(north)))))
    known = np.isfinite(lon) & np.isfinite(lat)
    return np.where(known, lon, np.nan), np.where(known, lat, np.nan)
