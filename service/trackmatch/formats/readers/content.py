"""Telling a file's format by what it holds, whatever its name, and handing it to that format's reader."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import polars as pl

from trackmatch.formats.common import files
from trackmatch.formats.common.columns import has_position, with_joined_id
from trackmatch.formats.common.geometry import POLYLINE
from trackmatch.formats.common.model import Lines, Table, frame_table
from trackmatch.formats.common.options import FormatError, Note, Reading, listed
from trackmatch.formats.common.projection import is_degrees
from trackmatch.formats.readers import unread
from trackmatch.formats.readers.delimited import read_delimited
from trackmatch.formats.readers.devices import is_nmea, read_fit, read_nmea
from trackmatch.formats.readers.exports import as_export, is_realtime, read_realtime
from trackmatch.formats.readers.gis import gis_ending, read_gis
from trackmatch.formats.readers.gtfs import GtfsFeed, is_gtfs
from trackmatch.formats.readers.jsonfile import is_json, read_json
from trackmatch.formats.readers.parquet import read_parquet
lazy from trackmatch.formats.readers.frames import read_frame
lazy from trackmatch.formats.readers.markup import read_markup

type Source = Any
"""A path, in which - is standard input, or a data frame of Polars, pandas or GeoPandas."""


class Content(NamedTuple):
    data: Table | Lines | GtfsFeed
    stem: str  # the id of a line that has no other
    share_read: Callable[[], float]
    note: Note  # puts the file's name in front


@contextmanager
def open_content(given: Source, reading: Reading, curved: bool, note: Note, wants_points: bool) -> Iterator[Content]:
    """Within this, every problem with the input becomes a UserError that names it."""
    is_path = isinstance(given, str | os.PathLike)
    name = "the data frame" if not is_path else "standard input" if str(given) == "-" else str(given)

    def note_with_name(text: str) -> None:
        note(f"{name}: {text}")

    with files.naming_errors(name, reading), ExitStack() as stack:
        data: Table | Lines | GtfsFeed
        if is_path:
            source = files.Input(Path(given), stack)
            data, stem = _read(source, reading, curved, note_with_name, wants_points), source.stem
            file = source.file
        else:
            data, stem, file = read_frame(given), "track" if wants_points else "route", io.BytesIO()
        if not curved and (reading.crs or isinstance(data, GtfsFeed) or (data.crs and is_degrees(data.crs))):
            raise FormatError("it is read as latitude and longitude: drop --space planar")
        if isinstance(data, Table):
            data = with_joined_id(as_export(data, note_with_name) if curved else data, reading)
        size = 0 if file.closed else file.seek(0, io.SEEK_END)
        yield Content(data, stem, lambda: file.tell() / size if size else 1.0, note_with_name)


def _read(
    source: files.Input, reading: Reading, curved: bool, note: Note, wants_points: bool
) -> Table | Lines | GtfsFeed:
    if is_gtfs(source):
        return GtfsFeed(source, reading)
    name = source.path.name
    if source.members or source.path.is_dir():
        unread.refuse_unread_archive(source.members)
        names = [name for name in source.members if not name.startswith(("readme", "licen", "."))]
        if documents := [name for name in names if name.lower().endswith(".kml")]:
            return _read_markup(list(map(source.member, documents)), note)
        layers = {name: source.member(name) for name in names if name.lower().endswith((".shp", ".gpkg", ".fgb"))}
        if layers and all(map(gis_ending, layers.values())):
            return read_gis(source, layers, reading, wants_points)
        if len(names) > 1 and is_realtime(source.member(names[0])):
            return read_realtime(map(source.member, names), note)
        if len(names) != 1:
            raise FormatError(f"it is no GTFS feed, and holds {listed(names, 5) or 'nothing'}: give a single file")
        source.file = source.member(name := names[0])
    if gis_ending(source.file):
        return read_gis(source, {name: source.file}, reading, wants_points)
    return _read_file(source.file, reading, curved, note)


def _read_markup(documents: list[IO[bytes]], note: Note) -> Table | Lines:
    return read_markup(documents, note)


def _read_file(file: IO[bytes], reading: Reading, curved: bool, note: Note) -> Table | Lines:
    start = files.head(file, 12)
    if start.startswith(b"PAR1"):
        return read_parquet(file, reading, curved)
    if start[8:12] == b".FIT" and start[0] in (12, 14):
        return read_fit(file, note)
    if is_realtime(file, in_json=not reading.columns):  # named columns are those of the plain JSON
        return read_realtime([file], note)
    unread.refuse_unread(file)
    if not (opening := files.opening(file, reading).lstrip(" \t\n\x1e")):
        raise FormatError("it is empty")
    is_header = any(has_position(opening.partition("\n")[0].split(mark), reading) for mark in ",;\t")
    if is_nmea(opening) and not is_header and not opening.startswith(("{", "<")):
        return read_nmea(file, reading, note)
    unread.refuse_binary(file, reading)
    if opening.startswith("<") and not is_header:
        return _read_markup([file], note)
    words = opening.split(maxsplit=100)[:100]
    if all(map(POLYLINE.fullmatch, words)) and not is_header:
        lines = [line.strip() or None for _, block in files.blocks(file, reading) for line in block.splitlines()]
        return frame_table(pl.DataFrame({"polyline": lines}), "line")
    if is_json(opening):
        return read_json(file, reading, curved, note)
    return read_delimited(file, reading, lambda cells: has_position(cells, reading))
