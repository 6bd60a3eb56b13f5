"""Parquet and GeoParquet."""

import io
from dataclasses import replace
from typing import IO, Any

import msgspec
import polars as pl

from trackmatch.formats.common.columns import find_name
from trackmatch.formats.common.model import Table, axis_roles, frame_table
from trackmatch.formats.common.options import FormatError, Reading


class _Geo(msgspec.Struct):
    primary_column: str = ""
    columns: dict[str, dict[str, Any]] = {}


def read_parquet(file: IO[bytes], reading: Reading, curved: bool) -> Table:
    data = file if isinstance(file, io.BufferedReader) else file.read()  # only a real file can be read in parts
    scan = pl.scan_parquet(data)
    extensions = [name for name, kind in scan.collect_schema().items() if isinstance(kind, pl.BaseExtension)]
    table = frame_table(scan.with_columns(pl.col(name).ext.storage() for name in extensions), "row")
    try:
        geo = msgspec.json.decode(pl.read_parquet_metadata(data).get("geo", "{}"), type=_Geo)
    except msgspec.DecodeError as error:
        raise FormatError(f"its GeoParquet metadata is damaged ({error}): export it again") from None
    chosen = find_name(reading.columns.get("geometry", geo.primary_column), list(geo.columns))
    if chosen is None or reading.columns.keys() & {"lat", "x"}:
        crs = None if "lat" in reading.columns else _stated_crs(geo.columns.get(geo.primary_column))
        return replace(table, crs=crs)
    about = geo.columns[chosen]
    if "polygon" in str(about.get("encoding")):
        raise FormatError("its geometries are polygons, not lines or points")
    native = axis_roles([f"{chosen}.{axis}" for axis in "xyz"], table.names, curved)  # a point as a record
    others = geo.columns.keys() - {chosen}
    names = [name for name in table.names if name.partition(".")[0] not in (*others, "bbox")]
    return replace(table, names=names, crs=_stated_crs(about), roles=native or {"geometry": chosen})


def _stated_crs(column: dict[str, Any] | None) -> str | None:
    match column:
        case {"crs": {"id": {"authority": authority, "code": code}}}:
            return f"{authority}:{code}"
        case {"crs": dict(definition)}:
            return msgspec.json.encode(definition).decode()
    return None
