"""The two things that a file can hold: a table with a position in each row, or whole lines."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from stream_core.compiled.arrays import Floats

# Every chunk has these two columns, under names that no file uses.
PLACE = "\0place"  # the number of the row's line, or whatever the table's unit is
FLAW = "\0flaw"  # whether the row is malformed


@dataclass(frozen=True)
class Table:
    names: list[str]
    chunks: Callable[[Sequence[str]], Iterator[pl.DataFrame]]  # the named columns, from the first row at every call
    unit: str = "line"
    flaw: str = "malformed"
    crs: str | None = None  # what the file says of its coordinates
    roles: Mapping[str, str] = field(default_factory=dict)  # the columns whose roles the format itself decides
    unseen: Sequence[str] = ()  # columns that later rows may have, though the first do not


@dataclass(frozen=True)
class Line:
    """A feature, track or shape. Its parts are (n, 2) or (n, 3) arrays in GeoJSON's order."""

    parts: list[Floats]
    properties: dict[str, Any] = field(default_factory=dict)
    times: Sequence[str | None] = ()  # as the file spells them: one for each vertex of all parts, or none at all
    id: str | int | float | None = None
    is_track: bool = False  # whether its parts are the segments of one recording, in order
    seconds: Floats | None = None  # each vertex's time, if it comes from a table's rows


@dataclass(frozen=True)
class Lines:
    lines: list[Line]
    crs: str | None = None
    grouped: bool = False  # made from a table's rows, so already named and in their final coordinates


def frame_table(
    frame: pl.DataFrame | pl.LazyFrame, unit: str, crs: str | None = None, roles: Mapping[str, str] | None = None
) -> Table:
    """A table of a Polars frame. The fields of its records become columns, named like `position.lat`."""
    rows = frame.lazy().unnest(pl.selectors.struct(), separator=".")
    names = rows.collect_schema().names()

    def chunks(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        chosen = rows.select(pl.nth(list(map(names.index, wanted)))).with_row_index(PLACE, 1)
        chosen = chosen.with_columns(pl.lit(False).alias(FLAW))
        is_loaded = isinstance(frame, pl.DataFrame)
        return iter([chosen.collect()] if is_loaded else chosen.collect_batches(chunk_size=250_000))

    return Table(names, chunks, unit, crs=crs, roles=roles or {})


def axis_roles(columns: Sequence[str], names: Sequence[str], curved: bool) -> dict[str, str]:
    """The roles of a point's three `columns`, in GeoJSON's order, as far as they are among `names`."""
    axes = zip(("lon", "lat", "alt") if curved else "xyz", columns, strict=True)
    return {role: name for role, name in axes if name in names}
