"""The tables of a GTFS feed, in a zip or a folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import polars as pl

from trackmatch.formats.common import files
from trackmatch.formats.common.cells import trimmed
from trackmatch.formats.common.columns import find_name
from trackmatch.formats.common.model import Table
from trackmatch.formats.common.options import FormatError, Reading
from trackmatch.formats.readers.delimited import read_delimited

_MAIN_FILES = ("shapes.txt", "trips.txt", "stops.txt", "agency.txt")


def is_gtfs(source: files.Input) -> bool:
    return not source.members.keys().isdisjoint(_MAIN_FILES)


class GtfsFeed:
    def __init__(self, source: files.Input, reading: Reading) -> None:
        # A member whose name another folder has too is listed by its whole path.
        if any("/" in name and name.rpartition("/")[2].lower() in _MAIN_FILES for name in source.members):
            raise FormatError("it holds several GTFS feeds: unpack it and give one of them")
        self._source, self.reading = source, reading

    def table(self, name: str, *columns: str) -> pl.DataFrame:
        """Columns of a file such as "stop_times", as trimmed text. A missing file has no rows, and a column nulls."""
        empty = pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
        if (table := self.rows(name, columns)) is None:
            return empty
        found = {column: own for column in columns if (own := find_name(column, table.names))}
        chunks = table.chunks(list(found.values()))
        frames = (pl.DataFrame({column: trimmed(chunk[own]) for column, own in found.items()}) for chunk in chunks)
        return pl.concat([empty, *frames], how="diagonal").filter(pl.any_horizontal(pl.all().is_not_null()))

    def rows(self, name: str, columns: tuple[str, ...]) -> Table | None:
        """A file whose header has one of `columns`, or None if it is missing or empty."""
        if f"{name}.txt" not in self._source.members:
            return None
        if not files.opening(file := self._source.member(f"{name}.txt"), self.reading).strip():
            return None
        table = read_delimited(file, self.reading, lambda cells: any(cell.lower() in columns for cell in cells))
        return replace(table, unit=f"{name}.txt line")


@contextmanager
def open_gtfs(path: Path, reading: Reading) -> Iterator[GtfsFeed | None]:
    """The feed, or None if the path is something else. Within this, a FormatError becomes a UserError."""
    with files.naming_errors(str(path), reading), ExitStack() as stack:
        source = files.Input(path, stack)
        yield GtfsFeed(source, reading) if is_gtfs(source) else None
