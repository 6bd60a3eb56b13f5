"""A function's arguments as settings, routes and fixes, through the same readers as the commands."""

import os
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from trackmatch.errors import UserError
from trackmatch.formats.common.options import PLAN_ROLES, ROLES, Note, Reading, known_encoding, known_zone
from trackmatch.formats.points.read import FixTable, read_fixes
from trackmatch.formats.readers.content import Source
from trackmatch.formats.routes.read import read_routes
from trackmatch.past_trips import cleaned
from trackmatch.queries import Query
from trackmatch.settings import Settings, describe_invalid

type ReadOptions = Mapping[str, Any] | None


class DataWarning(UserWarning):
    """Something in the input was skipped, dropped or assumed."""


@contextmanager
def notes_as_warnings() -> Iterator[Note]:
    """Collect what a command would print, and warn of it at the line that called the function."""
    notes: list[str] = []
    try:
        yield notes.append
    finally:
        for note in notes:
            warnings.warn(note, DataWarning, stacklevel=4)


def _refuse_unknown(given: Mapping[str, Any], known: Collection[str], what: str) -> None:
    if unknown := [name for name in given if name not in known]:
        raise UserError(f"{unknown[0]!r} is not {what}; they are {', '.join(known)}")


def settings_from(given: Mapping[str, Any], known: Collection[str]) -> Settings:
    """Only from the arguments: the environment and settings files do not count."""
    _refuse_unknown(given, known, "one of this function's settings")
    try:
        return Settings(**given)
    except ValidationError as error:
        raise UserError(f"bad setting {describe_invalid(error)}") from None


def reading_from(options: ReadOptions) -> Reading:
    known = [field.name for field in fields(Reading) if field.name != "flag_prefix"]
    _refuse_unknown(options or {}, known, "one of the options for reading")
    reading = Reading(**options or {})
    _refuse_unknown(reading.columns, (*ROLES, *PLAN_ROLES), "one of the roles of columns")
    try:
        return replace(reading, encoding=known_encoding(reading.encoding), timezone=known_zone(reading.timezone))
    except ValueError as error:
        raise UserError(str(error)) from None


def as_source(given: Source) -> Source:
    return Path(given).expanduser() if isinstance(given, str | os.PathLike) else given


def fixes_from(points: Source, options: ReadOptions, settings: Settings, note: Note) -> FixTable:
    return read_fixes(as_source(points), reading_from(options), settings.curved, note)


def routes_from(routes: Source, options: ReadOptions, settings: Settings, note: Note) -> list[Query]:
    return cleaned(read_routes(as_source(routes), reading_from(options), settings.curved, note), settings.matching)
