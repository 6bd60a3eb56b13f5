"""Data frames of Polars, pandas, GeoPandas and the other libraries that narwhals knows."""

from typing import Any

import narwhals as nw
import polars as pl

from trackmatch.formats.common.model import Table, frame_table
from trackmatch.formats.common.options import FormatError


def read_frame(frame: Any) -> Table:
    geometry = frame.active_geometry_name if hasattr(type(frame), "active_geometry_name") else None
    crs = frame.crs.to_string() if geometry and frame.crs else None
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        if nw.dependencies.is_pandas_like_dataframe(frame):  # its index often holds the times or the ids
            frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])
        try:
            frame = pl.DataFrame([_series(column) for column in nw.from_native(frame, eager_only=True).iter_columns()])
        except (TypeError, nw.exceptions.DuplicateError) as error:
            raise FormatError(f"give a path, or a data frame whose columns have different names ({error})") from None
    return frame_table(frame.lazy().collect(), "row", crs, {"geometry": str(geometry)} if geometry else {})


def _series(column: nw.Series[Any]) -> pl.Series:
    """Through NumPy or a list, since Polars' own conversion from pandas needs pyarrow."""
    name, dtype = str(column.name), column.dtype
    if isinstance(dtype, nw.Datetime):  # to_numpy gives a zoned time in UTC
        return pl.Series(name, column.to_numpy().astype("datetime64[us]")).dt.replace_time_zone(
            dtype.time_zone and "UTC"
        )
    if dtype.is_numeric() and (array := column.to_numpy()).dtype != object:
        return pl.Series(name, array, nan_to_null=True)
    values = [None if null else value for value, null in zip(column.to_list(), column.is_null().to_list(), strict=True)]
    if hasattr(next((value for value in values if value is not None), None), "wkb"):
        return pl.Series(name, [getattr(value, "wkb", None) for value in values], pl.Binary)
    series = pl.Series(name, values, strict=False)
    if series.dtype == pl.Object or series.null_count() > sum(value is None for value in values):  # of mixed types
        return pl.Series(name, [None if value is None else str(value) for value in values])
    return series
