"""Any file or data frame as queries."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import numpy as np

from stream_core.compiled.arrays import Floats
from trackmatch.formats.common.columns import find_name
from trackmatch.formats.common.model import Line, Lines, Table
from trackmatch.formats.common.names import REVERSE, line_ids, numbered, refuse_clashes
from trackmatch.formats.common.options import PLAN_ROLES, FormatError, Note, Reading, listed, quoted
from trackmatch.formats.common.projection import to_degrees
from trackmatch.formats.common.rows import not_degrees
from trackmatch.formats.readers.content import Source, open_content
from trackmatch.formats.readers.gtfs import GtfsFeed
from trackmatch.formats.routes.gtfs import gtfs_lines
from trackmatch.formats.routes.joining import join_parts
from trackmatch.formats.routes.lines import table_lines
from trackmatch.formats.routes.properties import checked_properties
from trackmatch.queries import Query
from trackmatch.times import parse_time

_WIDEST_BRIDGE_M = 250  # between the segments of a track without times
_METRES_IN_A_DEGREE = 111_195
_NOTES_SHOWN = 5


def read_routes(source: Source, reading: Reading, curved: bool, note: Note) -> list[Query]:
    """Every line of a file or data frame, each with an id of its own. The tracks of a file of points are lines too."""
    with open_content(source, reading, curved, note, wants_points=False) as (data, stem, _, note):
        key = reading.columns.get("id")
        if isinstance(data, GtfsFeed):
            data = gtfs_lines(data, note)
        elif isinstance(data, Table):
            data = table_lines(data, reading, curved, stem, note)
        key, crs = (None, None) if data.grouped else (key, reading.crs or data.crs)
        if not data.lines:
            raise FormatError("it has no routes")
        _refuse_missing_properties(data, reading)
        ids, queries, remarks = line_ids(data.lines, key, stem), [], list[str]()
        for name, line in zip(numbered(ids) if reading.number_clashes else ids, data.lines, strict=True):
            properties = checked_properties(line.properties, name, reading)
            paths = _paths(line, crs if curved else None, curved, quoted(name), remarks.append)
            for part_name, (path, times) in zip(numbered([name] * len(paths)), paths, strict=True):
                queries.append(Query(part_name, _with_heights(path), properties, times))
        for remark in remarks[:_NOTES_SHOWN]:
            note(remark)
        if len(remarks) > _NOTES_SHOWN:
            note(f"and {len(remarks) - _NOTES_SHOWN:,} more such gaps or turns")
        if curved and 2 * sum((np.abs(query.coordinates[:, :2]) > (180, 90)).any() for query in queries) > len(queries):
            raise not_degrees(reading)
        if reading.both_directions:
            queries += list(_reverses(queries))
        refuse_clashes([query.id for query in queries])
        return queries


def _refuse_missing_properties(data: Lines, reading: Reading) -> None:
    for wanted in filter(None, map(reading.columns.get, PLAN_ROLES)):
        if not find_name(wanted, names := list({name: None for line in data.lines for name in line.properties})):
            raise FormatError(f"no route has a property {quoted(wanted)}; they have {listed(names) or 'none'}")


def _paths(line: Line, crs: str | None, curved: bool, name: str, note: Note) -> list[tuple[Floats, Floats | None]]:
    """The unbroken stretches of a line, in degrees if there is a `crs`, each with its times if it has them."""
    times, width = _seconds(line), max(part.shape[1] for part in line.parts)
    parts = [part if part.shape[1] == width else np.pad(part, ((0, 0), (0, 1))) for part in line.parts]
    for part in parts:
        part[:, 0], part[:, 1] = to_degrees(part[:, 0], part[:, 1], crs)
    if len(parts) == 1:
        return [(parts[0], times)]
    if times is not None:  # they go through the joining as a last column
        starts = np.cumsum([len(part) for part in parts[:-1]])
        parts = [np.column_stack(pair) for pair in zip(parts, np.split(times, starts), strict=True)]
    paths, turned = (parts, False) if line.is_track and times is not None else join_parts(parts, curved)
    if turned:
        note(f"{name} has parts that run against the rest, which were turned round to join it")
    if line.is_track:
        paths = _bridged(paths, np.inf if times is not None else _WIDEST_BRIDGE_M, name, note)
    if len(paths) > 1:
        note(f"{name} has {len(paths)} parts that do not meet end to end, so each is a route of its own")
    return [(path[:, :width], None if times is None or turned else path[:, -1]) for path in paths]


def _seconds(line: Line) -> Floats | None:
    """The time of each vertex, if all have one and they never go back."""
    with suppress(ValueError):
        if line.times and (np.diff(times := np.array([parse_time((t or "").strip()) for t in line.times])) >= 0).all():
            return times
    return line.seconds


def _bridged(segments: list[Floats], widest_m: float, name: str, note: Note) -> list[Floats]:
    """A track's segments, joined across the gaps that a receiver leaves when it loses its signal."""
    runs, gaps = [[segments[0]]], []
    for before, after in pairwise(segments):
        east, north = (after[0, :2] - before[-1, :2] + 180) % 360 - 180
        if (gap := np.hypot(east * np.cos(np.radians(after[0, 1])), north) * _METRES_IN_A_DEGREE) > widest_m:
            runs.append([after])
        else:
            runs[-1].append(after)
            gaps.append(gap)
    if max(gaps, default=0) >= 1:
        note(f"{name} has segments that do not meet: gaps of up to {max(gaps):,.0f} m are bridged by straight lines")
    return list(map(np.concatenate, runs))


def _with_heights(vertices: Floats) -> Floats:
    """With a height at every vertex or at none."""
    if vertices.shape[1] == 2 or (unknown := np.isnan(vertices[:, 2])).all():
        return vertices[:, :2]
    vertices[unknown, 2] = np.interp(np.flatnonzero(unknown), np.flatnonzero(~unknown), vertices[~unknown, 2])
    return vertices


def _reverses(queries: list[Query]) -> Iterator[Query]:
    """The reverse of each query, except where a GTFS feed has given both directions already."""
    paired = {query.id for query in queries if query.id == f"{query.properties.get('reverse_of')}{REVERSE}"}
    for query in queries:
        if query.id not in paired and query.id + REVERSE not in paired:
            stops = {"stops": query.properties["stops"][::-1]} if query.stops else {}
            times = None if query.times is None else query.times[0] + query.times[-1] - query.times[::-1]
            properties = query.properties | stops | {"reverse_of": query.id}
            yield Query(query.id + REVERSE, query.coordinates[::-1].copy(), properties, times)
