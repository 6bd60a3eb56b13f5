"""Parquet and GeoParquet."""

import io
from collections.abc import Iterator, Sequence
from typing import IO, Any

import msgspec
import polars as pl

from trackmatch.formats.common.model import FLAW, PLACE, Table
from trackmatch.formats.common.options import FormatError


class _Geo(msgspec.Struct):
    primary_column: str = ""
    columns: dict[str, Any] = {}


def read_parquet(file: IO[bytes]) -> Table:
    data = file if isinstance(file, io.BufferedReader) else file.read()  # only a real file can be read in parts
    scan = pl.scan_parquet(data)
    fields = dict(_fields(scan.collect_schema()))

    def chunks(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        rows = scan.select(fields[name].alias(name) for name in wanted).with_row_index(PLACE, 1)
        return iter(rows.with_columns(pl.lit(False).alias(FLAW)).collect_batches(chunk_size=250_000))

    return Table(list(fields), chunks, "row", crs=_stated_crs(pl.read_parquet_metadata(data).get("geo", "{}")))


def _fields(schema: pl.Schema) -> Iterator[tuple[str, pl.Expr]]:
    for number, (name, kind) in enumerate(schema.items()):
        column = pl.nth(number)
        if isinstance(kind, pl.Struct):
            yield from ((f"{name}.{field.name}", column.struct[at]) for at, field in enumerate(kind.fields))
        else:
            yield name, column.ext.storage() if isinstance(kind, pl.BaseExtension) else column


def _stated_crs(metadata: str) -> str | None:
    try:
        geo = msgspec.json.decode(metadata, type=_Geo)
    except msgspec.DecodeError as error:
        raise FormatError(f"its GeoParquet metadata is damaged ({error}): export it again") from None
    match geo.columns.get(geo.primary_column):
        case {"crs": {"id": {"authority": authority, "code": code}}}:
            return f"{authority}:{code}"
        case {"crs": dict(definition)}:
            return msgspec.json.encode(definition).decode()
    return None
