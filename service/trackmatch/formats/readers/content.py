"""Telling a file's format by what it holds, whatever its name, and handing it to that format's reader."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import polars as pl

from trackmatch.errors import UserError
from trackmatch.formats.common import files
from trackmatch.formats.common.columns import has_position, with_joined_id
from trackmatch.formats.common.geometry import POLYLINE
from trackmatch.formats.common.model import Lines, Table, whole_table
from trackmatch.formats.common.options import FormatError, Note, Reading, listed
from trackmatch.formats.common.projection import is_degrees
from trackmatch.formats.readers.delimited import read_delimited
from trackmatch.formats.readers.jsonfile import read_json
from trackmatch.formats.readers.parquet import read_parquet
from trackmatch.formats.routes.gtfs import is_gtfs, read_gtfs

# An object, an array, or records that follow a comment or end the lines of a log.
_JSON = re.compile(r'\{|\[\s*[\[\]{"\d-]|(.*\n){0,5}\{"|[^{\n]*\t\{"')
_FORMATS = "give CSV, JSON, GeoJSON, Parquet, GPX, KML, GTFS or encoded polylines"


class Content(NamedTuple):
    data: Table | Lines
    stem: str  # the id of a line that has no other
    file: IO[bytes]
    note: Note


@contextmanager
def open_content(path: Path, reading: Reading, curved: bool, note: Note) -> Iterator[Content]:
    """Within this, every problem with the file becomes a UserError that names it."""
    name = "standard input" if str(path) == "-" else str(path)

    def note_with_name(text: str) -> None:
        note(f"{name}: {text}")

    try:
        with ExitStack() as stack:
            source = files.Input(path, stack)
            if is_gtfs(source):
                file = source.file
                data: Table | Lines = read_gtfs(source, reading, note_with_name)
            else:
                file = source.member(_only_member(source)) if source.members or path.is_dir() else source.file
                data = _read(file, reading, curved, note_with_name)
            if not curved and (reading.crs or (data.crs and is_degrees(data.crs))):
                raise FormatError("it is read as latitude and longitude: drop --space planar")
            data = with_joined_id(data, reading) if isinstance(data, Table) else data
            yield Content(data, source.stem, file, note_with_name)
    except FormatError as error:
        raise UserError(f"{name}: {error}") from None
    except UnicodeError:
        flag = reading.flag("encoding")
        raise UserError(
            f"{name} is not {reading.encoding} text: name its encoding, as in {flag} windows-1252"
        ) from None
    except RecursionError:
        raise UserError(f"{name} is nested too deeply: {_FORMATS}") from None
    except pl.exceptions.PolarsError as error:
        raise UserError(f"{name} cannot be read ({str(error).splitlines()[0]!r}): export it again") from None


def _only_member(source: files.Input) -> str:
    names = list(source.members)
    if "workbook.xml" in names or "content.xml" in names:
        raise FormatError("it is a spreadsheet: save it as CSV")
    wanted = [name for name in names if name.endswith(".kml")] or [
        name for name in names if not name.startswith(("readme", "licen", "."))
    ]
    if len(wanted) != 1:
        raise FormatError(f"it is no GTFS feed, and holds {listed(wanted, 5) or 'nothing'}: give a single file")
    return wanted[0]


def _read(file: IO[bytes], reading: Reading, curved: bool, note: Note) -> Table | Lines:
    if files.head(file).startswith(b"PAR1"):
        return read_parquet(file)
    opening = files.opening(file, reading).lstrip(" \t\n\x1e")
    if not opening:
        raise FormatError("it is empty")
    if opening[:1000].count("\0") > 10:
        raise FormatError(f"it is not {reading.encoding} text: {_FORMATS}, or name its {reading.flag('encoding')}")
    if opening.startswith("<") and not has_position(opening.partition("\n")[0].split(","), reading):
        from trackmatch.formats.readers.markup import read_markup

        return read_markup(file, note)
    if all(POLYLINE.fullmatch(word) for word in opening.split()[:100]) and not has_position(
        opening.split()[:1], reading
    ):
        lines = [line.strip() or None for _, block in files.blocks(file, reading) for line in block.splitlines()]
        return whole_table(pl.DataFrame({"polyline": lines}), "line")
    if _JSON.match(opening):
        return read_json(file, reading, curved, note)
    return read_delimited(file, reading, lambda cells: has_position(cells, reading))
