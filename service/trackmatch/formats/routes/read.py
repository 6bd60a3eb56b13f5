"""Any file as queries."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from stream_core.compiled.arrays import Floats
from trackmatch.formats.common.model import Table
from trackmatch.formats.common.names import line_ids, numbered, refuse_clashes
from trackmatch.formats.common.options import FormatError, Note, Reading, quoted
from trackmatch.formats.common.projection import to_degrees
from trackmatch.formats.common.rows import not_degrees
from trackmatch.formats.readers.content import open_content
from trackmatch.formats.routes.lines import table_lines
from trackmatch.queries import Properties, Query
from trackmatch.settings import describe_invalid

REVERSE = ":reverse"


def read_routes(path: Path, reading: Reading, curved: bool, note: Note) -> list[Query]:
    """Every line of a file, each with an id of its own. The tracks of a file of points are lines too."""
    with open_content(path, reading, curved, note) as (data, stem, _, note):
        key, crs = reading.columns.get("id"), reading.crs or data.crs
        if isinstance(data, Table):
            data = table_lines(data, reading, curved, stem, note)
            key, crs = (None, None) if data.grouped else (key, crs)
        if not data.lines:
            raise FormatError("it has no routes")
        ids = line_ids(data.lines, key, stem)
        queries = []
        for name, line in zip(numbered(ids) if reading.number_clashes else ids, data.lines, strict=True):
            parts, properties = list(_joined(line.parts)), _checked(line.properties, name)
            if len(parts) > 1:
                note(f"{quoted(name)} has {len(parts)} parts that do not meet, so each is a route of its own")
            for part_name, part in zip(numbered([name] * len(parts)), parts, strict=True):
                queries.append(Query(part_name, _placed(part, crs if curved else None), properties))
        if curved and 2 * sum((np.abs(query.coordinates[:, :2]) > (180, 90)).any() for query in queries) > len(queries):
            raise not_degrees(reading)
        if reading.both_directions:
            queries += [_reversed(query) for query in queries]
        refuse_clashes([query.id for query in queries])
        return queries


def _joined(parts: list[Floats]) -> Iterator[Floats]:
    """The parts, with those that start where the one before ends made one."""
    width = max(part.shape[1] for part in parts)
    run: list[Floats] = []
    for part in parts:
        part = part if part.shape[1] == width else np.pad(part, ((0, 0), (0, 1)))
        if run and not np.array_equal(run[-1][-1, :2], part[0, :2]):
            yield np.concatenate(run)
            run = []
        run.append(part[1:] if run and len(part) > 1 else part)
    yield np.concatenate(run)


def _placed(vertices: Floats, crs: str | None) -> Floats:
    """In degrees if there is a `crs`, and with a height at every vertex or at none."""
    vertices[:, 0], vertices[:, 1] = to_degrees(vertices[:, 0], vertices[:, 1], crs)
    if vertices.shape[1] == 2 or (unknown := np.isnan(vertices[:, 2])).all():
        return vertices[:, :2]
    vertices[unknown, 2] = np.interp(np.flatnonzero(unknown), np.flatnonzero(~unknown), vertices[~unknown, 2])
    return vertices


def _checked(properties: dict[str, Any], name: str) -> dict[str, Any]:
    """The properties, with the matcher's own in their right types, since CSV and KML have only text."""
    own = {key: value for key in Properties.model_fields if (value := properties.get(key)) not in (None, "")}
    if isinstance(own.get("sigma"), str):
        own["sigma"] = own["sigma"].replace(",", ".")
    try:
        typed = Properties.model_validate(own, strict=False).model_dump(exclude_unset=True) if own else {}
    except ValidationError as error:
        raise FormatError(f"route {quoted(name)} has a bad property ({describe_invalid(error)})") from None
    others = {key: value for key, value in properties.items() if key not in Properties.model_fields}
    return {key: value for key, value in others.items() if key != "id" or str(value) != name} | typed


def _reversed(query: Query) -> Query:
    return Query(query.id + REVERSE, query.coordinates[::-1].copy(), query.properties | {"reverse_of": query.id})
