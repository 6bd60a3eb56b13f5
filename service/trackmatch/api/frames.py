"""Results as data frames of the caller's library."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any, Literal, get_args

import narwhals as nw
import polars as pl

from stream_core.compiled.arrays import Floats
from trackmatch.errors import UserError
from trackmatch.formats.output.table import MessageTable
from trackmatch.formats.readers.content import Source

type Frame = Any
FrameLibrary = Literal["polars", "pandas", "geopandas"]

_TIMES = ("time", "started", "arrived", "eta", "departure")


class MessageTables:
    """Collects messages as a table for each of their types."""

    def __init__(self, kinds: Iterable[type], curved: bool) -> None:
        self._tables = [MessageTable(kind, curved) for kind in kinds]
        self._parts = [[table.rows([])] for table in self._tables]

    def add(self, messages: Iterable[Any]) -> None:
        listed = list(messages)
        for table, parts in zip(self._tables, self._parts, strict=True):
            parts.append(table.rows(listed))

    def joined(self) -> list[pl.DataFrame]:
        return [pl.concat(parts).drop("type") for parts in self._parts]


def library_for(points: Source, wanted: FrameLibrary | None) -> FrameLibrary:
    """The library that was asked for, or else that of the points, or else Polars."""
    if wanted is not None and wanted not in get_args(FrameLibrary):
        raise UserError(f"frames must be one of {', '.join(get_args(FrameLibrary))}, not {wanted!r}")
    if wanted or not nw.dependencies.is_pandas_dataframe(points):
        return wanted or "polars"
    return "geopandas" if hasattr(type(points), "active_geometry_name") else "pandas"


def as_wkt(lines: Iterable[Floats]) -> pl.Series:
    texts = (
        f"LINESTRING {'Z ' * (line.shape[1] == 3)}({', '.join(' '.join(map(repr, row)) for row in line.tolist())})"
        for line in lines
    )
    return pl.Series("geometry", list(texts), pl.String)


def as_frame(table: pl.DataFrame, library: FrameLibrary, curved: bool) -> Frame:
    """A table with its epoch seconds as times in UTC. In GeoPandas, a column `geometry` of WKT becomes lines."""
    times = [name for name in _TIMES if name in table]
    table = table.with_columns((pl.col(times) * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")))
    if library == "polars":
        return table
    # Through NumPy and lists, since Polars' own conversion to pandas needs pyarrow.
    columns = {c.name: c.to_list() if isinstance(c.dtype, pl.List) else c.to_numpy() for c in table.iter_columns()}
    built = nw.from_dict(columns, backend="pandas")
    frame = built.with_columns(nw.col(name).dt.replace_time_zone("UTC") for name in times).to_native()
    if library == "pandas" or "geometry" not in table:
        return frame
    geopandas = import_module("geopandas")  # the caller has it, or has asked for it

    lines = geopandas.GeoSeries.from_wkt(frame["geometry"], crs="EPSG:4326" if curved else None)
    return geopandas.GeoDataFrame(frame, geometry=lines)
