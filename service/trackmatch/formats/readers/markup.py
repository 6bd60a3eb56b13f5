"""GPX, TCX and KML. Names are matched in any namespace, and no entity is expanded or fetched."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

import numpy as np
import polars as pl
from lxml import etree

from trackmatch.formats.common.model import Line, Lines, Table, frame_table
from trackmatch.formats.common.options import FormatError, Note, quoted
from trackmatch.formats.common.projection import DEGREES

Element = etree._Element
_Point = tuple[str | None, str | None, str | None, str | None]  # lon, lat, alt, time
_TAGS = ("trk", "rte", "trkpt", "rtept", "wpt", "Placemark", "Trackpoint", "Activity", "Course")


def read_markup(documents: Iterable[IO[bytes]], note: Note) -> Table | Lines:
    """The lines or the timed points of one document, or of all those in a KMZ."""
    lines: list[Line] = []
    loose: list[tuple[str | None, ...]] = []  # waypoints and placemarks that have a time, each with its name
    segments: dict[Element | None, list[_Point]] = {}  # of the track that is being read, by their elements
    others = 0
    for tag, element in (*_elements(file) for file in documents):
        try:
            if tag in ("trkpt", "rtept"):
                segments.setdefault(element.getparent(), []).append(_gpx_point(element))
            elif tag == "Trackpoint":
                if (point := _tcx_point(element)) is not None:
                    segments.setdefault(None, []).append(point)
            elif tag in ("trk", "rte", "Activity", "Course"):
                if segments:
                    properties = _texts(element, "name", "desc", "type", "number", "Name")
                    lines.append(replace(_line(list(segments.values()), properties), is_track=True))
                segments = {}
            elif parts := _kml_parts(element):
                lines.append(_line(parts, _kml_properties(element)))
            elif (point := _gpx_point(element) if tag == "wpt" else _kml_point(element)) and point[3]:
                loose.append((*point, element.findtext("{*}name")))
            else:
                others += 1
        except FormatError as error:
            raise FormatError(f"line {element.sourceline}: {error}") from None
    # Loggers write a fix to each placemark, and often a line through them all, which has no times.
    vertex_count = sum(len(part) for line in lines for part in line.parts)
    if loose and not any(line.times for line in lines) and len(lines) <= 1 and len(loose) >= vertex_count:
        schema = dict.fromkeys(("lon", "lat", "alt", "time", "label"), pl.String)
        return frame_table(pl.DataFrame(loose, schema, orient="row"), "point", DEGREES)
    if not lines:
        raise FormatError("it holds no GPX track or route, no TCX track with positions, and no KML line or track")
    if others or loose:
        note(f"skipped {others + len(loose):,} waypoints or placemarks that are not lines")
    return Lines(lines, DEGREES)


def _elements(file: IO[bytes]) -> Iterator[tuple[str, Element]]:
    """The elements of interest as they close. Each is emptied afterwards, so that the tree stays small."""
    file.seek(0)
    start = file.read(1024)
    file.seek(len(start) - len(start.lstrip()))  # the parser allows nothing before the declaration
    tags = [f"{{*}}{tag}" for tag in _TAGS]
    events = etree.iterparse(
        file, tag=tags, resolve_entities=False, no_network=True, remove_comments=True, recover=True
    )
    with suppress(etree.XMLSyntaxError):
        for _, element in events:
            yield str(element.tag).rpartition("}")[2], element
            element.clear(keep_tail=True)
            if (before := element.getprevious()) is not None and before.tag == element.tag:
                element.getparent().remove(before)  # type: ignore[union-attr]
    # Real files often use a prefix that they never declare. Nothing else is forgiven.
    for error in events.error_log.filter_from_errors():
        if error.domain != etree.ErrorDomains.NAMESPACE:
            raise FormatError(f"line {error.line} is not valid XML ({quoted(error.message)}): export it again")
    definitions = None if events.root is None else events.root.getroottree().docinfo.internalDTD
    if definitions is not None and definitions.entities():
        raise FormatError("it defines XML entities, which are not read: export it without a DOCTYPE")


def _gpx_point(element: Element) -> _Point:
    texts = {str(child.tag).rpartition("}")[2]: child.text for child in element}
    return element.get("lon"), element.get("lat"), texts.get("ele"), texts.get("time")


def _tcx_point(element: Element) -> _Point | None:
    """None for a sample without a position, such as one of heart rate alone."""
    if (lon := element.findtext("{*}Position/{*}LongitudeDegrees")) is None:
        return None
    lat = element.findtext("{*}Position/{*}LatitudeDegrees")
    return lon, lat, element.findtext("{*}AltitudeMeters"), element.findtext("{*}Time")


def _texts(element: Element, *tags: str) -> dict[str, Any]:
    return {tag.lower(): text for tag in tags if (text := element.findtext(f"{{*}}{tag}", "").strip())}


def _line(parts: list[list[_Point]], properties: dict[str, Any]) -> Line:
    try:
        arrays = [
            np.array([(lon, lat, (alt or "").strip() or None) for lon, lat, alt, _ in part], float) for part in parts
        ]
    except ValueError:
        raise FormatError("it has a coordinate that is not a number") from None
    times = [point[3] for part in parts for point in part]
    flat = all(np.isnan(array[:, 2]).all() for array in arrays)
    return Line([array[:, :2] if flat else array for array in arrays], properties, times if any(times) else ())


def _kml_position(numbers: list[str], time: str | None = None) -> _Point:
    lon, lat, alt, *_ = *numbers, None, None, None
    return lon, lat, alt, time


def _kml_positions(element: Element) -> list[list[str]]:
    text = re.sub(r"\s*,\s*", ",", " ".join(element.findtext("{*}coordinates", "").split()))
    return [position.split(",") for position in text.split()]


def _kml_parts(placemark: Element) -> list[list[_Point]]:
    parts = [list(map(_kml_position, _kml_positions(line))) for line in placemark.iter("{*}LineString")]
    for track in placemark.iter("{*}Track"):
        positions = [(coord.text or "").replace(",", " ").split() for coord in track.iterchildren("{*}coord")]
        times = [when.text for when in track.iterchildren("{*}when")] or [None] * len(positions)
        if len(times) != len(positions):
            raise FormatError(f"its track has {len(times)} times for {len(positions)} positions")
        parts.append([_kml_position(*pair) for pair in zip(positions, times, strict=True) if pair[0]])
    return [part for part in parts if part]


def _kml_point(placemark: Element) -> _Point | None:
    positions = [position for point in placemark.iter("{*}Point") for position in _kml_positions(point)]
    time = placemark.findtext("{*}TimeStamp/{*}when") or placemark.findtext("{*}TimeSpan/{*}begin")
    return _kml_position(positions[0], time) if positions else None


def _kml_properties(placemark: Element) -> dict[str, Any]:
    data = {
        item.get("name", ""): item.findtext("{*}value", item.text)
        for item in placemark.iter("{*}Data", "{*}SimpleData")
    }
    return (
        data
        | _texts(placemark, "name", "description")
        | ({"placemark": placemark.get("id")} if placemark.get("id") else {})
    )
