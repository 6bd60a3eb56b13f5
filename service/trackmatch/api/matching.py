"""`trackmatch.match`."""

from typing import Any, NamedTuple

from stream_core import Completed, Live, MatchSettings, Trip, Verdict
from trackmatch.api.frames import Frame, FrameLibrary, MessageTables, as_frame, library_for
from trackmatch.api.inputs import ReadOptions, fixes_from, notes_as_warnings, routes_from, settings_from
from trackmatch.file_matching import FileMatching
from trackmatch.formats.readers.content import Source


class MatchTables(NamedTuple):
    """A table for each type of message. `live` and `trips` have a row for each match, numbered by `rank`."""

    live: Frame
    verdicts: Frame
    completions: Frame
    trips: Frame


def match(
    points: Source,
    routes: Source,
    *,
    read_points: ReadOptions = None,
    read_routes: ReadOptions = None,
    frames: FrameLibrary | None = None,
    **settings: Any,
) -> MatchTables:
    """Match fixes against routes, as `trackmatch match` does.

    `points` and `routes` are paths or data frames. `read_points` and `read_routes` say how to read them, such as
    `{"columns": {"id": "mmsi"}, "timezone": "Europe/Oslo"}`. The tables are of the library named by `frames`, by
    default that of `points`. Other arguments are matching settings, such as `profile="sea"` or `k=1`.
    """
    given, library = settings_from(settings, [*MatchSettings.model_fields, "emit"]), library_for(points, frames)
    tables = MessageTables((Live, Verdict, Completed, Trip), given.curved)
    with notes_as_warnings() as note:
        fixes = fixes_from(points, read_points, given, note)
        matching = FileMatching(routes_from(routes, read_routes, given, note), given, note)
        for _, reports in matching.run(fixes):
            tables.add(matching.pipeline.emitted(reports))
        for line in matching.summary()[1:]:  # the first only counts the input
            note(line)
    return MatchTables(*(as_frame(table, library, given.curved) for table in tables.joined()))
