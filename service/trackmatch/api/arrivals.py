"""`trackmatch.predict_arrivals`."""

from pathlib import Path
from typing import Any, NamedTuple

from stream_core import MatchSettings
from trackmatch.api.frames import Frame, FrameLibrary, MessageTables, as_frame, library_for
from trackmatch.api.inputs import (
    ReadOptions,
    as_source,
    fixes_from,
    notes_as_warnings,
    reading_from,
    routes_from,
    settings_from,
)
from trackmatch.arrivals.gtfs import read_timetable
from trackmatch.arrivals.messages import Arrived, Eta
from trackmatch.arrivals.pipeline import ArrivalPipeline
from trackmatch.errors import UserError
from trackmatch.formats.readers.content import Source
from trackmatch.pipeline import SWAPPED

_BATCH = 4096
_SETTINGS = [name for name in MatchSettings.model_fields if name not in ("k", "verdicts")]


class ArrivalTables(NamedTuple):
    """`arrivals` has a row for each stop reached. `etas` has one for each stop that was ahead at each prediction."""

    arrivals: Frame
    etas: Frame


def predict_arrivals(
    points: Source,
    routes: Source,
    *,
    err_early: bool = True,
    read_points: ReadOptions = None,
    read_routes: ReadOptions = None,
    frames: FrameLibrary | None = None,
    **settings: Any,
) -> ArrivalTables:
    """When each object reached its stops, and when it was expected at the next, as `trackmatch arrivals` gives them.

    `routes` is the path of a GTFS feed, whose timetable is used, or any other routes. `err_early` is the command's
    flag of that name. The other arguments are those of `match`.
    """
    given, library = settings_from(settings, _SETTINGS), library_for(points, frames)
    tables = MessageTables((Arrived, Eta), given.curved)
    with notes_as_warnings() as note:
        queries, fixes = routes_from(routes, read_routes, given, note), fixes_from(points, read_points, given, note)
        source = as_source(routes)
        timetable = read_timetable(source, reading_from(read_routes), note) if isinstance(source, Path) else None
        pipeline = ArrivalPipeline(given, timetable, errs_early=err_early)
        if refusals := pipeline.register_all(queries):
            if len(refusals) == len(queries):
                raise UserError(f"none of the routes can be used; {refusals[0][1]}")
            note(f"Skipped {len(refusals):,} of {len(queries):,} routes, such as: {refusals[0][1]}")
        for batch in fixes.batches(_BATCH):
            tables.add(pipeline.push(batch))
        if pipeline.matching.looks_swapped:
            note(SWAPPED)
        if pipeline.drops:
            counts = ", ".join(f"{count:,} {why.name.lower()}" for why, count in pipeline.drops.most_common())
            note(f"Fixes that were of no use: {counts}.")
    arrivals, etas = tables.joined()
    # A row without a time is a skipped stop, or a message that only withdraws earlier ones.
    etas = etas.rename({"stops.time": "eta"}).drop_nulls("eta").drop("skipped.sequence")
    return ArrivalTables(as_frame(arrivals, library, given.curved), as_frame(etas, library, given.curved))
