"""The routes of a GTFS feed: its shapes, and lines through the stops of trips that have none."""

from collections import defaultdict
from typing import Any

import numpy as np
import polars as pl

from stream_core.compiled.arrays import Floats
from trackmatch.formats.common.model import Line, Lines
from trackmatch.formats.common.names import REVERSE, numbered
from trackmatch.formats.common.numbers import Numbers
from trackmatch.formats.common.options import FormatError, Note, Reading, listed
from trackmatch.formats.common.projection import DEGREES
from trackmatch.formats.readers.gtfs import GtfsFeed
from trackmatch.formats.routes.lines import table_lines

_SHAPE = {"id": "shape_id", "lat": "shape_pt_lat", "lon": "shape_pt_lon", "sequence": "shape_pt_sequence"}
_TRIP = ("shape_id", "route_id", "direction_id", "trip_headsign")
_ROUTE = ("route_id", "route_short_name", "route_long_name", "route_color")


def gtfs_lines(feed: GtfsFeed, note: Note) -> Lines:
    """Each line has the route, direction and headsign of most of its trips."""
    paths, trips = _paths_and_trips(feed, note)
    if not paths:
        raise FormatError("this GTFS feed has no shapes, and no trips with two stops to draw routes through")
    kinds = trips.group_by("query", *_TRIP, maintain_order=True).len()
    usual = kinds.sort("len", descending=True, maintain_order=True).unique("query", keep="first").drop("len")
    routes = feed.table("routes", *_ROUTE).unique("route_id", keep="first")
    details = {row.pop("query"): row for row in usual.join(routes, "route_id", "left").iter_rows(named=True)}
    lines = []
    for name, path in paths.items():
        own = {key: value for key, value in details.get(name, {"shape_id": name}).items() if value is not None}
        reverse = {"reverse_of": own["shape_id"]} if own.get("shape_id", name) != name else {}
        lines.append(Line([path], own | reverse, id=name))
    return Lines(lines, DEGREES)


def trip_queries(feed: GtfsFeed) -> dict[str, str]:
    """The id of the query that each trip runs on, by trip_id. A trip that has no path is left out."""
    return dict(_paths_and_trips(feed, lambda _: None)[1].select("trip_id", "query").drop_nulls().iter_rows())


def _paths_and_trips(feed: GtfsFeed, note: Note) -> tuple[dict[str, Floats], pl.DataFrame]:
    """The vertices of each query, and the trips with their queries in the column `query`."""
    paths, shape, direction = _shapes(feed, note), pl.col("shape_id"), pl.col("direction_id")
    trips = feed.table("trips", "trip_id", *_TRIP).with_columns(pl.when(shape.is_in(list(paths))).then(shape))
    # Stop times are most of a feed, so they are read only where the shapes and directions leave a doubt.
    doubtful = shape.is_null() | direction.is_null() | (direction.n_unique().over(shape) > 1)
    trips = trips.with_columns(doubtful=doubtful, both_ways=direction.drop_nulls().n_unique().over(shape) > 1)
    if not trips["doubtful"].any():
        return paths, trips.with_columns(query=shape)
    places, calls = _stops(feed)
    trips = trips.join(calls, "trip_id", "left", maintain_order="left")
    keys = ["shape_id", "route_id", "direction_id", "calls", "doubtful", "both_ways"]
    patterns = trips.group_by(keys, maintain_order=True).len().sort("len", descending=True, maintain_order=True)
    rows = patterns.to_dicts()
    for row in rows:
        row["stops"] = np.array([places[stop] for stop in row["calls"].split("\0")] if row["calls"] else [])
    _follow_shapes([row for row in rows if row["shape_id"]], paths, note)
    _follow_stops(rows, paths, note)
    patterns = patterns.select(*keys, query=pl.Series([row.get("query") for row in rows], dtype=pl.String))
    trips = trips.join(patterns, keys, "left", nulls_equal=True, maintain_order="left")
    borrowed = pl.col("query").is_in(trips.drop_nulls("shape_id")["query"].implode()) & shape.is_null()
    return paths, trips.with_columns(shape.fill_null(pl.when(borrowed).then(shape.max().over("query"))))


def _shapes(feed: GtfsFeed, note: Note) -> dict[str, Floats]:
    table = feed.rows("shapes", ("shape_id",))
    if table is None or not any(chunk[table.names[0]].count() for chunk in table.chunks(table.names[:1])):
        return {}
    reading = Reading(_SHAPE, flag_prefix=feed.reading.flag_prefix)
    return {str(line.id): line.parts[0] for line in table_lines(table, reading, True, "", note, False).lines}


def _stops(feed: GtfsFeed) -> tuple[dict[str, tuple[float, float]], pl.DataFrame]:
    """Each stop's longitude and latitude, and each trip's stops as one text. Stops with no position are left out."""
    stops = feed.table("stops", "stop_id", "stop_lon", "stop_lat")
    lon, lat = Numbers(feed.reading, degrees=True).coordinates(stops["stop_lon"], stops["stop_lat"])
    stops = stops.with_columns(lon, lat).drop_nulls().filter((pl.col("stop_lon") != 0) | (pl.col("stop_lat") != 0))
    calls = feed.table("stop_times", "trip_id", "stop_id", "stop_sequence")
    calls = calls.filter(pl.col("stop_id").is_in(stops["stop_id"].implode()))
    in_order = pl.col("stop_id").sort_by(pl.col("stop_sequence").cast(pl.Float64, strict=False), maintain_order=True)
    places = {stop: (east, north) for stop, east, north in stops.iter_rows()}
    return places, calls.group_by("trip_id").agg(calls=in_order.str.join("\0"))


def _follow_shapes(patterns: list[dict[str, Any]], paths: dict[str, Floats], note: Note) -> None:
    """Give each pattern of stops its shape as `query`, or the shape's reverse, which is then added to `paths`."""
    both_ways: dict[str, None] = {}
    for pattern in patterns:
        pattern["query"] = name = pattern["shape_id"]
        if len(pattern["stops"]) < 2:
            backward = pattern["both_ways"] and pattern["direction_id"] == "1"
        else:
            backward = pattern["doubtful"] and _runs_backward(pattern["stops"], paths[name])
        if backward:
            pattern["query"], both_ways[name] = name + REVERSE, None
            paths.setdefault(name + REVERSE, paths[name][::-1].copy())
    if both_ways:
        note(f"trips run backward along {listed(list(both_ways), 5)}, so the reverse is added as ID{REVERSE}")


def _follow_stops(patterns: list[dict[str, Any]], paths: dict[str, Floats], note: Note) -> None:
    """Give each pattern without a shape the query of one with the same stops, or else a new path through its stops."""
    shaped = {pattern["calls"]: pattern["query"] for pattern in reversed(patterns) if "query" in pattern}
    drawn, directions = [], defaultdict[str, set[str | None]](set)
    for pattern in patterns:
        if "query" not in pattern and len(pattern["stops"]) > 1:
            if pattern["calls"] in shaped:
                pattern["query"] = shaped[pattern["calls"]]
            else:
                drawn.append(pattern)
                directions[pattern["route_id"]].add(pattern["direction_id"])
    names = []
    for pattern in drawn:
        route, direction = pattern["route_id"], pattern["direction_id"]
        name = f"{route}:{direction}" if direction and len(directions[route]) > 1 else route or "route"
        names.append(f"{name}:stops" if name in paths else name)
    for name, pattern in zip(numbered(names), drawn, strict=True):
        pattern["query"], paths[name] = name, pattern["stops"]
    if drawn:
        note(f"trips of {listed(list(directions), 5)} have no shape, so they run straight from stop to stop")
    served = {pattern["route_id"] for pattern in patterns if "query" in pattern}
    if missing := sorted({pattern["route_id"] for pattern in patterns} - served - {None}):
        note(f"left out {listed(missing, 5)}, whose trips have neither a shape nor two stops")


def _runs_backward(stops: Floats, path: Floats) -> bool:
    """Whether the stops, taken in order, lie much nearer to the reverse of the path than to the path."""
    scale = np.cos(np.radians(path[0, 1]))
    line, places = (((part[:, 0] - path[0, 0] + 180) % 360) * scale + 1j * part[:, 1] for part in (path, stops))
    along = np.concatenate([[0], np.abs(np.diff(line)).cumsum()])
    samples = np.interp(np.linspace(0, along[-1], 1000), along, line)

    def least_total_distance(samples: Floats) -> float:
        totals = np.zeros(len(samples))
        for place in places:
            totals = np.minimum.accumulate(totals) + np.abs(samples - place)
        return float(totals.min())

    return least_total_distance(samples[::-1]) < 0.5 * least_total_distance(samples)
