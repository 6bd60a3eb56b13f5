"""The stops of a GTFS feed's trips and routes."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import polars as pl

from trackmatch.errors import UserError
from trackmatch.formats.common.options import Note, Reading
from trackmatch.formats.readers.gtfs import GtfsFeed, open_gtfs
from trackmatch.formats.routes.gtfs import trip_queries
from trackmatch.queries import Query
from trackmatch.wording import counted


def with_feed_stops(routes: list[Query], path: Path, reading: Reading, note: Note) -> list[Query]:
    """The routes that were read from `path`. If that is a GTFS feed, each gets the `stops` of most of its trips."""
    if reading.columns.get("stops") == "" or not (path.is_file() or path.is_dir()):
        return routes
    try:
        with open_gtfs(path, reading) as feed:
            stops = _usual_stops(feed) if feed else {}
    except UserError as error:
        note(f"The routes get no stops: {error}")
        return routes
    return [
        replace(route, properties=route.properties | {"stops": stops[route.id]}) if route.id in stops else route
        for route in routes
    ]


def _usual_stops(feed: GtfsFeed) -> dict[str, list[dict[str, object]]]:
    """By query, in the form of the property `stops`."""
    calls, queries = read_stop_times(feed, lambda _: None), trip_queries(feed)
    patterns = calls.group_by("trip_id", maintain_order=True).agg(pl.col("stop_id").str.join("\0"))
    counts = Counter((queries[trip], stops) for trip, stops in patterns.iter_rows() if trip in queries)
    usual = {query: stops.split("\0") for (query, stops), _ in reversed(counts.most_common())}
    names = feed.table("stops", "stop_id", "stop_name").unique("stop_id", keep="first")
    rows = calls.unique("stop_id").join(names, "stop_id")
    described = rows.select(id="stop_id", name="stop_name", lat="stop_lat", lon="stop_lon").iter_rows(named=True)
    by_id = {row["id"]: {key: value for key, value in row.items() if value is not None} for row in described}
    return {query: [by_id[stop] for stop in stops] for query, stops in usual.items()}


def clock_seconds(column: str) -> pl.Expr:
    """H:MM:SS, in which the hours may pass 24. Anything else is blank."""
    parts = pl.col(column).str.extract_groups(r"^([0-9]{1,3}):([0-5][0-9])(?::([0-5][0-9]))?$").struct
    hours, minutes, seconds = (parts[index].cast(pl.Int32) for index in range(3))
    return (3600 * hours + 60 * minutes + seconds.fill_null(0)).alias(column)


def read_stop_times(feed: GtfsFeed, note: Note) -> pl.DataFrame:
    """The stop times of each trip in order, with the positions of their stops."""
    stops = feed.table("stops", "stop_id", "stop_lon", "stop_lat").unique("stop_id", keep="first")
    stops = stops.with_columns(pl.col("stop_lon", "stop_lat").cast(pl.Float64, strict=False))
    stops = stops.filter(pl.col("stop_lon").abs() <= 180, pl.col("stop_lat").abs() <= 90)
    given = feed.table("stop_times", "trip_id", "stop_sequence", "stop_id", "arrival_time", "departure_time")
    calls = given.select(
        "trip_id",
        "stop_id",
        pl.col("stop_sequence").cast(pl.UInt32, strict=False),
        arrival=pl.coalesce(clock_seconds("arrival_time"), clock_seconds("departure_time")),
        departure=pl.coalesce(clock_seconds("departure_time"), clock_seconds("arrival_time")),
    )
    calls = calls.drop_nulls(["trip_id", "stop_sequence"]).join(stops, "stop_id", maintain_order="left")
    calls = calls.unique(["trip_id", "stop_sequence"], keep="first").sort("trip_id", "stop_sequence")
    if unusable := len(given) - len(calls):
        note(
            f"left out {counted(unusable, 'stop time')} without a sequence number of its own or a stop with a position"
        )
    return calls
