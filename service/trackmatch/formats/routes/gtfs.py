"""The shapes of a GTFS feed, each with the route, direction and headsign of most of its trips."""

from dataclasses import replace
from typing import Any

import polars as pl

from trackmatch.formats.common.cells import trimmed
from trackmatch.formats.common.files import Input
from trackmatch.formats.common.model import Lines
from trackmatch.formats.common.options import FormatError, Note, Reading
from trackmatch.formats.common.projection import DEGREES
from trackmatch.formats.readers.delimited import read_delimited
from trackmatch.formats.routes.lines import table_lines

_SHAPE = {"id": "shape_id", "lat": "shape_pt_lat", "lon": "shape_pt_lon", "sequence": "shape_pt_sequence"}
_TRIP = ("shape_id", "route_id", "direction_id", "trip_headsign")
_ROUTE = ("route_id", "route_short_name", "route_long_name", "route_color")


def is_gtfs(source: Input) -> bool:
    return not source.members.keys().isdisjoint({"shapes.txt", "trips.txt", "stops.txt", "agency.txt"})


def read_gtfs(source: Input, reading: Reading, note: Note) -> Lines:
    if sum(name.endswith("shapes.txt") for name in source.members) > 1:
        raise FormatError("it holds several GTFS feeds: unpack it and give one of them")
    no_shapes = FormatError(
        "this GTFS feed has no shapes, so its routes have no paths: ask its publisher for shapes.txt"
    )
    if "shapes.txt" not in source.members:
        raise no_shapes
    table = read_delimited(source.member("shapes.txt"), reading, lambda cells: "shape_id" in map(str.lower, cells))
    if not any(chunk[table.names[0]].count() for chunk in table.chunks(table.names[:1])):
        raise no_shapes
    table = replace(table, unit="shapes.txt line")
    shapes = table_lines(table, Reading(_SHAPE, flag_prefix=reading.flag_prefix), True, "", note, with_properties=False)
    details = _details(source, reading)
    lines = [replace(line, properties=details.get(str(line.id), {"shape_id": line.id})) for line in shapes.lines]
    return Lines(lines, DEGREES)


def _columns(source: Input, member: str, wanted: tuple[str, ...], reading: Reading) -> pl.DataFrame:
    empty = pl.DataFrame(schema=dict.fromkeys(wanted, pl.String))
    if member not in source.members:
        return empty
    table = read_delimited(source.member(member), reading, lambda cells: "route_id" in cells)
    names = [name for name in wanted if name in table.names]
    chunks = (pl.DataFrame([trimmed(chunk[name]) for name in names]) for chunk in table.chunks(names))
    return pl.concat([empty, *chunks], how="diagonal")


def _details(source: Input, reading: Reading) -> dict[str, dict[str, Any]]:
    trips = _columns(source, "trips.txt", _TRIP, reading).group_by(_TRIP, maintain_order=True).len()
    usual = trips.sort("len", descending=True, maintain_order=True).unique("shape_id", keep="first").drop("len")
    routes = _columns(source, "routes.txt", _ROUTE, reading).unique("route_id", keep="first")
    rows = usual.join(routes, "route_id", "left").iter_rows(named=True)
    return {row["shape_id"]: {name: value for name, value in row.items() if value is not None} for row in rows}
