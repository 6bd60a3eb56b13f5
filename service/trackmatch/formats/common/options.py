"""What a user can say about a file that the file does not say itself. This module loads no heavy library."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import webencodings

from trackmatch import wording

Note = Callable[[str], object]
"""Is called with one line about anything that a reader left out or assumed."""

ROLES = ("id", "time", "date", "lat", "lon", "alt", "x", "y", "z", "accuracy", "end", "trip", "sequence", "geometry")
PLAN_ROLES = ("objects", "valid_from", "valid_until", "stops")  # the query properties that any column can be named for


@dataclass(frozen=True)
class Reading:
    """How to read one file. Each field is set by the flag of much the same name."""

    columns: Mapping[str, str] = field(default_factory=dict)  # role to name; an empty name means that there is none
    encoding: str = "utf-8"
    decimal_mark: Literal[".", ","] | None = None
    crs: str | None = None
    layer: str | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    time_format: str | None = None
    timezone: str = "UTC"
    polyline_precision: int = 5
    number_clashes: bool = False
    both_directions: bool = False
    flag_prefix: str = "--"

    @property
    def zone(self) -> tzinfo:
        """UTC works even on a system without a database of zones."""
        return UTC if self.timezone == "UTC" else ZoneInfo(self.timezone)

    def flag(self, name: str) -> str:
        """How the user spells a flag for this file, since one command may read both routes and points."""
        return self.flag_prefix + name


def known_encoding(label: str) -> str:
    """The standard name of an encoding. Raises ValueError."""
    if not (encoding := webencodings.lookup(label) or webencodings.lookup(label.replace("-", ""))):
        raise ValueError(f"{label!r} is no encoding: give one such as utf-8, windows-1252 or shift_jis")
    return encoding.name


def known_zone(name: str) -> str:
    """Raises ValueError."""
    try:
        return name if name == "UTC" else ZoneInfo(name).key
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ValueError(f"{name!r} is no time zone: give one such as Europe/Berlin") from None


class FormatError(Exception):
    """What is wrong with a file and how to mend it. The file's name is put in front."""


def quoted(text: object) -> str:
    """Text from a file, made short and harmless for a terminal."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: list[str], most: int = 20) -> str:
    return wording.listed(names, most, quoted)
