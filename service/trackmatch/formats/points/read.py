"""Any file or data frame as fixes in time order."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from stream_core.compiled.arrays import Floats
from trackmatch.formats.common.columns import Columns
from trackmatch.formats.common.model import PLACE, Lines, Table, frame_table
from trackmatch.formats.common.names import line_ids, numbered
from trackmatch.formats.common.options import FormatError, Note, Reading, listed, quoted
from trackmatch.formats.common.rows import read_rows, without_problems
from trackmatch.formats.readers.content import Source, open_content
from trackmatch.formats.readers.gtfs import GtfsFeed
from trackmatch.points import Points


class FixTable:
    """All the fixes of a file, in about 30 bytes each. Those of equal time keep the file's order."""

    def __init__(self, rows: pl.DataFrame, curved: bool) -> None:
        ids = rows["id"].unique(maintain_order=True)
        self.ids: list[str] = ids.to_list()
        self._names = np.empty(int(ids.to_physical().to_numpy().max()) + 1, object)
        self._names[ids.to_physical().to_numpy()] = self.ids
        order = slice(None) if rows["time"].is_sorted() else np.argsort(rows["time"].to_numpy(), kind="stable")
        roles = ("id", "time", "east", "north", "up", "accuracy", "end")
        self._trips = rows["trip"][order] if "trip" in rows and rows["trip"].count() else None
        # One column at a time, so that memory holds the file little more than once.
        self._columns = {
            role: rows.drop_in_place(role).to_physical().to_numpy()[order] for role in roles if role in rows
        }
        self._axes = ("north", "east", "up") if curved else ("east", "north", "up")

    def __len__(self) -> int:
        return len(self._columns["time"])

    def batches(self, size: int) -> Iterator[Points]:
        for first in range(0, len(self), size):
            batch = {role: column[first : first + size] for role, column in self._columns.items()}
            unknown: Floats = np.full(len(batch["time"]), np.nan)
            one, other, height = (batch.get(role, unknown) for role in self._axes)
            yield Points(
                self._names[batch["id"]].tolist(),
                batch["time"],
                one,
                other,
                height,
                batch.get("accuracy", unknown),
                batch.get("end", np.zeros(len(unknown), bool)),
                trips=None if self._trips is None else self._trips.slice(first, size).to_list(),
            )


def read_fixes(
    source: Source,
    reading: Reading,
    curved: bool,
    note: Note,
    on_progress: Callable[[float], object] = lambda share: None,
) -> FixTable:
    """The fixes of a file or a data frame. Rows that cannot be used are skipped, and `note` is told of them."""
    with open_content(source, reading, curved, note, wants_points=True) as (data, stem, share_read, note):
        if isinstance(data, GtfsFeed):
            raise FormatError("it is a GTFS timetable, so it can be routes but not points")
        if isinstance(data, Lines):
            data, reading = _timed_vertices(data, reading, curved, stem), replace(reading, columns={})
        columns = Columns(data, reading, curved)
        columns.add("time", "date", "accuracy", "end")
        columns.add_unusual_time()
        if "time" not in (roles := columns.roles):
            raise FormatError(f"found no time among the columns {listed(data.names)}: name it with --column time=NAME")
        columns.add_id()
        columns.add("trip")
        columns.describe(note)
        rows = read_rows(data, roles, reading, curved, on_chunk=lambda: on_progress(share_read()))
        rows = without_problems(rows, data, note)
        if "id" not in roles:
            if "id" not in reading.columns:
                _refuse_several_objects(rows)
                note(f"it has no ids, so it is read as the single track {quoted(stem)}")
            rows = rows.with_columns(id=pl.lit(stem, pl.Categorical))
        _note_steps_back(rows, data.unit, note)
        fixes = FixTable(rows, curved)
        if len(fixes.ids) == len(fixes) > 1:
            note(f"no id in {quoted(roles['id'])} has a second fix; if it only numbers rows, use --column id=NAME")
        return fixes


def _note_steps_back(rows: pl.DataFrame, unit: str, note: Note) -> None:
    """Sorting hides a clock that was set back, so say where it was. It shows in that sorting makes the tracks longer.

    Where rows, trips or days are merely out of order, sorting makes them shorter or leaves them as they are.
    """
    if rows["time"].is_sorted():
        return
    step = pl.col("time").diff().over("id")
    backward, forward = rows.select(backward=(step < 0).sum(), forward=(step > 0).sum()).row(0)
    if not 0 < 10 * backward <= forward:
        return
    places = pl.col("east", "north")
    paths = places, places.sort_by("time", maintain_order=True)
    given_legs, sorted_legs = (pl.sum_horizontal(path.diff() ** 2).sqrt() for path in paths)
    tracks = rows.group_by("id").agg(added=sorted_legs.sum() - given_legs.sum(), leg=given_legs.mean())
    lengthened = tracks.filter(pl.col("added") > pl.col("leg"), pl.col("added").sum() > 0)["id"]
    steps = rows.select(PLACE, "id", step).filter(pl.col("time") < 0, pl.col("id").is_in(lengthened.implode()))
    if len(steps):
        place, name, seconds = steps.row(0)
        others = f", and in {len(steps) - 1:,} other places" if len(steps) > 1 else ""
        note(
            f"{unit} {place}: the times of {quoted(name)} go backwards by {-seconds:g} s{others}. Fixes are sorted "
            "by time, so if a clock was set back, they are now out of order: correct the times"
        )


def _refuse_several_objects(rows: pl.DataFrame) -> None:
    if rows["time"].n_unique() < 0.6 * rows.n_unique(["time", "east", "north"]):
        raise FormatError(
            "found no id column, but many times have several positions: name it with --column id=NAME, "
            "or use --column id= if the file is a single track"
        )


def _timed_vertices(data: Lines, reading: Reading, curved: bool, stem: str) -> Table:
    if not any(line.times for line in data.lines):
        raise FormatError("its lines have no times, so they can be routes but not points")
    names = line_ids(data.lines, key := reading.columns.get("id"), stem)
    # Tracks that share a name may be different objects, unless the user chose that name as the id.
    names, ids, times = names if key else numbered(names), [], list[str | None]()
    for name, line in zip(names, data.lines, strict=True):
        count = sum(map(len, line.parts))
        ids += [name] * count
        times += line.times or [None] * count
    parts = (part for line in data.lines for part in line.parts)
    vertices = np.concatenate(
        [np.pad(part, ((0, 0), (0, 3 - part.shape[1])), constant_values=np.nan) for part in parts]
    )
    frame = pl.DataFrame(vertices, ["lon", "lat", "alt"] if curved else ["x", "y", "z"], orient="row")
    return frame_table(frame.with_columns(id=pl.Series(ids), time=pl.Series(times)), "point", data.crs)
