"""Parquet and GeoParquet."""

import io
from collections.abc import Iterator, Sequence
from typing import IO, Any

import msgspec
import polars as pl

from trackmatch.formats.common.columns import find_name
from trackmatch.formats.common.model import FLAW, PLACE, Table
from trackmatch.formats.common.options import FormatError, Reading


class _Geo(msgspec.Struct):
    primary_column: str = ""
    columns: dict[str, dict[str, Any]] = {}


def read_parquet(file: IO[bytes], reading: Reading, curved: bool) -> Table:
    data = file if isinstance(file, io.BufferedReader) else file.read()  # only a real file can be read in parts
    scan = pl.scan_parquet(data)
    fields = dict(_fields(scan.collect_schema()))

    def chunks(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        rows = scan.select(fields[name].alias(name) for name in wanted).with_row_index(PLACE, 1)
        return iter(rows.with_columns(pl.lit(False).alias(FLAW)).collect_batches(chunk_size=250_000))

    try:
        geo = msgspec.json.decode(pl.read_parquet_metadata(data).get("geo", "{}"), type=_Geo)
    except msgspec.DecodeError as error:
        raise FormatError(f"its GeoParquet metadata is damaged ({error}): export it again") from None
    chosen = find_name(reading.columns.get("geometry", geo.primary_column), list(geo.columns))
    if chosen is None or reading.columns.keys() & {"lat", "x"}:
        crs = None if "lat" in reading.columns else _stated_crs(geo.columns.get(geo.primary_column))
        return Table(list(fields), chunks, "row", crs=crs)
    about = geo.columns[chosen]
    if "polygon" in str(about.get("encoding")):
        raise FormatError("its geometries are polygons, not lines or points")
    # The native encoding of points is a record of x, y and z.
    axes = zip(("lon", "lat", "alt") if curved else "xyz", (f"{chosen}.{axis}" for axis in "xyz"), strict=True)
    roles = {"geometry": chosen} if chosen in fields else {role: name for role, name in axes if name in fields}
    others = geo.columns.keys() - {chosen}
    names = [name for name in fields if name.partition(".")[0] not in (*others, "bbox")]
    return Table(names, chunks, "row", crs=_stated_crs(about), roles=roles)


def _fields(schema: pl.Schema) -> Iterator[tuple[str, pl.Expr]]:
    for number, (name, kind) in enumerate(schema.items()):
        column = pl.nth(number)
        if isinstance(kind, pl.Struct):
            yield from ((f"{name}.{field.name}", column.struct[at]) for at, field in enumerate(kind.fields))
        else:
            yield name, column.ext.storage() if isinstance(kind, pl.BaseExtension) else column


def _stated_crs(column: dict[str, Any] | None) -> str | None:
    match column:
        case {"crs": {"id": {"authority": authority, "code": code}}}:
            return f"{authority}:{code}"
        case {"crs": dict(definition)}:
            return msgspec.json.encode(definition).decode()
    return None
