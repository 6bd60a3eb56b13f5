"""Shapefile, GeoPackage and FlatGeobuf, through GDAL.

GDAL gets a private copy, and only of a file that starts as these formats do: others, such as VRT, can name any path or
URL for it to open.
"""

import shutil
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import polars as pl

from trackmatch.extras import import_extra
from trackmatch.formats.common import files
from trackmatch.formats.common.columns import find_name
from trackmatch.formats.common.model import Table, frame_table
from trackmatch.formats.common.options import FormatError, Reading, listed, quoted

_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")


def gis_ending(file: IO[bytes]) -> str | None:
    """The ending by which GDAL knows the file's format, if it is one of these."""
    start = files.head(file, 72)
    if start.startswith(b"SQLite format 3\0") and start[68:70] == b"GP":
        return ".gpkg"
    if start.startswith(b"\0\0\x27\x0a"):
        return ".shp"
    return ".fgb" if start.startswith(b"fgb\x03") else None


def read_gis(source: files.Input, members: dict[str, IO[bytes]], reading: Reading, wants_points: bool) -> Table:
    """One layer of `members`, which are the source's GIS files by name."""
    pyogrio = import_extra("pyogrio", "geo", "reading a Shapefile, a GeoPackage or FlatGeobuf")
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        try:
            layers = {}
            for number, (name, file) in enumerate(members.items()):
                path = _copy(source, name, file, Path(folder, str(number)))
                for layer, kind in pyogrio.list_layers(path):
                    own = name.rpartition(".")[0] if path.suffix == ".shp" else f"{name}/" * (len(members) > 1) + layer
                    layers[own] = path, layer, kind
            path, layer, _ = layers[_choose({name: kind for name, (*_, kind) in layers.items()}, reading, wants_points)]
            encoding = None if reading.encoding == "utf-8" else reading.encoding
            about, _, geometry, columns = pyogrio.raw.read(path, layer, encoding, datetime_as_string=True)
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise FormatError(f"it is damaged ({quoted(str(error).replace(folder, ''))}): export it again") from None
    fields = {str(name): _series(column) for name, column in zip(about["fields"], columns, strict=True)}
    frame = pl.DataFrame(fields | {"geometry": pl.Series(geometry.tolist(), dtype=pl.Binary)})
    return frame_table(frame, "feature", about["crs"], {"geometry": "geometry"})


def _copy(source: files.Input, name: str, file: IO[bytes], stem: Path) -> Path:
    parts = {(ending := gis_ending(file) or ""): file}
    if ending == ".shp":
        beside = source if source.members else source.folder()
        wanted = {part: Path(name.lower()).with_suffix(part).as_posix() for part in _SHAPEFILE_PARTS}
        known = {member.lower(): member for member in beside.members}
        parts |= {part: beside.member(known[member]) for part, member in wanted.items() if member in known}
        if name.lower().endswith(".shx") or not parts.keys() >= {".shx", ".dbf"}:
            raise FormatError("a Shapefile needs its .shx and .dbf files: give the .shp with them beside it, or a zip")
    for part, content in parts.items():
        content.seek(0)
        with stem.with_suffix(part).open("wb") as copy:
            shutil.copyfileobj(content, copy)
    return stem.with_suffix(ending)


def _choose(kinds: dict[str, str | None], reading: Reading, wants_points: bool) -> str:
    """The layer that the user names, or else the only one whose kind of geometry fits."""
    spatial = [name for name, kind in kinds.items() if kind]
    if reading.layer is not None:
        fitting = [name] if (name := find_name(reading.layer, spatial)) else []
    else:
        words = ("Point", "Unknown") if wants_points else ("Line", "Unknown", "Collection", "Point")
        fitting = next(filter(None, ([name for name in spatial if word in str(kinds[name])] for word in words)), [])
    if len(fitting) == 1:
        return fitting[0]
    if not fitting and reading.layer is None:
        raise FormatError(f"it has no layer of {'points' if wants_points else 'lines'}")
    raise FormatError(f"choose one of its layers with {reading.flag('layer')}: {listed(fitting or spatial)}")


def _series(column: Any) -> pl.Series:
    if column.dtype != object:
        return pl.Series(column, nan_to_null=True)
    return pl.Series([value.tolist() if hasattr(value, "tolist") else value for value in column], strict=False)
